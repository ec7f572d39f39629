//! A hash table of groups, each with its sums and perhaps its latencies.

use hashbrown::HashTable;

use super::{Spread, Sums};
use crate::model::memo::SPREAD;
use crate::model::sample::{Batch, Column};
use crate::model::vector;

/// The hash of a key without columns.
const EMPTY_HASH: u64 = SPREAD;

/// The hash of a key with one more column.
#[inline]
fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash ^ value).wrapping_mul(SPREAD);
    product ^ product >> 32
}

#[inline]
pub fn hash(key: impl Iterator<Item = u64>) -> u64 {
    key.fold(EMPTY_HASH, mix)
}

/// Replaces `hashes` with the [`hash`] of each row's values in `columns`.
pub fn hash_rows(batch: &Batch, columns: &[Column], hashes: &mut Vec<u64>) {
    hashes.clear();
    hashes.resize(batch.len, EMPTY_HASH);
    columns.iter().for_each(|&column| vector::combine(hashes, &batch[column], mix));
}

/// What each group has beside its sums.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Kept {
    pub spread: bool,
    pub instruction_latency: bool,
}

/// Groups are numbered from 0, in the order in which they came.
#[derive(Clone)]
pub struct GroupTable {
    /// How many columns a key has.
    pub width: usize,
    pub kept: Kept,
    /// One value for each column, one group after another.
    keys: Vec<u64>,
    pub sums: Vec<Sums>,
    pub spreads: Vec<Spread>,
    /// The sums again, with the latency of the whole instruction in place of the cache's.
    pub instruction_sums: Vec<Sums>,
    index: HashTable<u32>,
}

impl GroupTable {
    pub fn new(width: usize, kept: Kept) -> Self {
        let (keys, sums, spreads, instruction_sums, index) = Default::default();
        Self { width, kept, keys, sums, spreads, instruction_sums, index }
    }

    pub fn len(&self) -> usize {
        self.sums.len()
    }

    #[inline]
    pub fn key(&self, group: usize) -> &[u64] {
        &self.keys[group * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, key: impl Iterator<Item = u64> + Clone) -> Option<u32> {
        let is_match =
            |&group: &u32| self.key(group as usize).iter().zip(key.clone()).all(|(&own, other)| own == other);
        self.index.find(hash, is_match).copied()
    }

    /// Adds a group that is not there yet.
    #[inline(never)]
    pub fn insert(&mut self, key_hash: u64, key: impl Iterator<Item = u64>) -> u32 {
        let (group, width) = (self.len() as u32, self.width);
        self.keys.extend(key);
        self.sums.push(Sums::default());
        self.spreads.extend(self.kept.spread.then(Spread::default));
        self.instruction_sums.extend(self.kept.instruction_latency.then(Sums::default));
        self.index.insert_unique(key_hash, group, |&group| {
            hash(self.keys[group as usize * width..][..width].iter().copied())
        });
        group
    }

    /// Finds or adds a group.
    #[inline(always)]
    pub fn group_of(&mut self, key: impl Iterator<Item = u64> + Clone) -> u32 {
        let hash = hash(key.clone());
        self.find(hash, key.clone()).unwrap_or_else(|| self.insert(hash, key))
    }

    /// Takes samples as their group, latency and period.
    #[inline(always)]
    pub fn add(&mut self, samples: impl Iterator<Item = (u32, u32, u32)> + Clone) {
        let (sums, spreads) = (self.sums.as_mut_slice(), self.spreads.as_mut_slice());
        samples.clone().for_each(|(group, latency, period)| sums[group as usize].add(latency, period));
        if self.kept.spread {
            samples.for_each(|(group, latency, period)| spreads[group as usize].add(latency, period));
        }
    }

    /// Takes the same samples with their instructions' latencies, if those are kept.
    #[inline(always)]
    pub fn add_instructions(&mut self, samples: impl Iterator<Item = (u32, u32, u32)>) {
        if self.kept.instruction_latency {
            let sums = self.instruction_sums.as_mut_slice();
            samples.for_each(|(group, latency, period)| sums[group as usize].add(latency, period));
        }
    }

    /// Adds a group of a table whose keys start with the same columns.
    pub fn absorb_one(&mut self, other: &Self, index: usize) {
        let group = self.group_of(other.key(index)[..self.width].iter().copied()) as usize;
        self.sums[group] += &other.sums[index];
        if self.kept.spread {
            self.spreads[group].merge(&other.spreads[index]);
        }
        if self.kept.instruction_latency {
            self.instruction_sums[group] += &other.instruction_sums[index];
        }
    }

    /// Adds all of them.
    pub fn absorb(&mut self, other: &Self) {
        (0..other.len()).for_each(|index| self.absorb_one(other, index));
    }
}
