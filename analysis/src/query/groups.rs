//! Sums samples by the values of some columns.

use std::collections::BTreeMap;

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::direct::{DirectIndex, UNSEEN};
use super::{Condition, Spread, Sums};
use crate::memo::SPREAD;
use crate::sample::{Batch, Column, Columns};
use crate::vector;

/// What to group by, and which samples.
#[derive(Clone)]
pub struct Query {
    columns: Vec<Column>,
    pub(super) conditions: Vec<Condition>,
    keeps_spread: bool,
}

impl Query {
    /// Sums every sample by these columns.
    pub fn by(columns: &[Column]) -> Self {
        Self { columns: columns.to_vec(), conditions: Vec::new(), keeps_spread: false }
    }

    /// Takes only the samples that meet `condition`.
    pub fn only(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Keeps each group's latencies too, for percentiles and histograms.
    pub fn with_spread(self) -> Self {
        Self { keeps_spread: true, ..self }
    }

    pub(super) fn needs(&self) -> Columns {
        let tested = self.conditions.iter().map(|condition| condition.column);
        self.columns.iter().copied().chain(tested).chain([Column::Latency, Column::Period]).collect()
    }
}

/// The result of a [`Query`]. The order of the groups depends on thread timing, so sort before showing them.
pub struct Groups {
    columns: Vec<Column>,
    keeps_spread: bool,
    /// One value for each column, one group after another.
    keys: Vec<u64>,
    sums: Vec<Sums>,
    spreads: Vec<Spread>,
    table: HashTable<u32>,
    direct: DirectIndex,
    /// Each selected row's group, and each row's hash, for the batch at hand.
    scratch: (Vec<u32>, Vec<u64>),
}

#[inline]
fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash ^ value).wrapping_mul(SPREAD);
    product ^ product >> 32
}

#[inline]
fn hash(key: impl Iterator<Item = u64>) -> u64 {
    key.fold(SPREAD, mix)
}

impl Groups {
    pub(super) fn new(query: &Query) -> Self {
        Self {
            columns: query.columns.clone(),
            keeps_spread: query.keeps_spread,
            keys: Vec::new(),
            sums: Vec::new(),
            spreads: Vec::new(),
            table: HashTable::new(),
            direct: DirectIndex::default(),
            scratch: Default::default(),
        }
    }

    #[inline(always)]
    fn group_of(&mut self, hash: u64, key: impl Iterator<Item = u64> + Clone) -> u32 {
        let is_match =
            |&group: &u32| self.key(group as usize).iter().zip(key.clone()).all(|(&own, other)| own == other);
        match self.table.find(hash, is_match) {
            Some(&group) => group,
            None => self.insert(hash, key),
        }
    }

    #[inline(never)]
    fn insert(&mut self, key_hash: u64, key: impl Iterator<Item = u64>) -> u32 {
        let (group, width) = (self.len() as u32, self.columns.len());
        self.keys.extend(key);
        self.sums.push(Sums::default());
        self.spreads.extend(self.keeps_spread.then(Spread::default));
        self.table.insert_unique(key_hash, group, |&group| {
            hash(self.keys[group as usize * width..][..width].iter().copied())
        });
        group
    }

    pub(super) fn add(&mut self, batch: &Batch, rows: &[u32]) {
        if rows.is_empty() {
            return;
        }
        let (mut groups, mut hashes) = std::mem::take(&mut self.scratch);
        groups.resize(rows.len(), 0);
        self.find_groups(batch, rows, &mut groups, &mut hashes);
        let (latencies, periods) = (&batch[Column::Latency][..batch.len], &batch[Column::Period][..batch.len]);
        let samples = rows
            .iter()
            .zip(&groups)
            .map(|(&row, &group)| (group as usize, latencies[row as usize] as u32, periods[row as usize] as u32));
        let (sums, spreads) = (self.sums.as_mut_slice(), self.spreads.as_mut_slice());
        for (group, latency, period) in samples {
            sums[group].add(latency, period);
            if let Some(spread) = spreads.get_mut(group) {
                spread.add(latency, period);
            }
        }
        self.scratch = (groups, hashes);
    }

    fn find_groups(&mut self, batch: &Batch, rows: &[u32], groups: &mut [u32], hashes: &mut Vec<u64>) {
        let columns: SmallVec<[&[u64]; 16]> = self.columns.iter().map(|&column| batch[column].as_slice()).collect();
        let key = |row: u32| columns.iter().map(move |column| column[row as usize]);
        let mut direct = std::mem::take(&mut self.direct);
        if let Some((packed, slots)) = direct.pack(batch, &self.columns) {
            for (group, &row) in groups.iter_mut().zip(rows) {
                let slot = &mut slots[packed[row as usize] as usize];
                if *slot == UNSEEN {
                    std::hint::cold_path();
                    *slot = self.group_of(hash(key(row)), key(row));
                }
                *group = *slot;
            }
        } else {
            hashes.clear();
            hashes.resize(batch.len, SPREAD);
            columns.iter().for_each(|column| vector::combine(hashes, column, mix));
            for (group, &row) in groups.iter_mut().zip(rows) {
                *group = self.group_of(hashes[row as usize], key(row));
            }
        }
        self.direct = direct;
    }

    pub(super) fn merge(self, other: Self) -> Self {
        let (mut larger, smaller) = if self.len() >= other.len() { (self, other) } else { (other, self) };
        larger.absorb(&smaller);
        larger
    }

    /// The same samples, grouped by only the first `columns` columns.
    pub fn coarsened(&self, columns: usize) -> Self {
        let mut coarse = Self::new(&Query { keeps_spread: self.keeps_spread, ..Query::by(&self.columns[..columns]) });
        coarse.absorb(self);
        coarse
    }

    fn absorb(&mut self, other: &Self) {
        for index in 0..other.len() {
            let key = other.key(index)[..self.columns.len()].iter().copied();
            let group = self.group_of(hash(key.clone()), key) as usize;
            self.sums[group] += &other.sums[index];
            if let Some(spread) = self.spreads.get_mut(group) {
                spread.merge(&other.spreads[index]);
            }
        }
    }

    /// How many groups there are.
    pub fn len(&self) -> usize {
        self.sums.len()
    }

    /// Whether no sample was selected.
    pub fn is_empty(&self) -> bool {
        self.sums.is_empty()
    }

    /// A group's values, in the order of the query's columns.
    #[inline]
    pub fn key(&self, group: usize) -> &[u64] {
        &self.keys[group * self.columns.len()..][..self.columns.len()]
    }

    /// A group's sums.
    #[inline]
    pub fn sums(&self, group: usize) -> &Sums {
        &self.sums[group]
    }

    /// A group's latencies. The query must have asked for them.
    pub fn spread(&self, group: usize) -> &Spread {
        &self.spreads[group]
    }

    /// Each group's key and sums.
    pub fn iter(&self) -> impl Iterator<Item = (&[u64], &Sums)> + Clone {
        (0..self.len()).map(|group| (self.key(group), self.sums(group)))
    }

    /// The sums of all groups.
    pub fn total(&self) -> Sums {
        self.sums.iter().sum()
    }

    /// Merges the groups that `coarser` maps to the same key, and drops those that it maps to none.
    pub fn roll_up<K: Ord>(&self, coarser: impl Fn(&[u64]) -> Option<K>) -> BTreeMap<K, (Sums, Spread)> {
        let mut merged: BTreeMap<K, (Sums, Spread)> = BTreeMap::new();
        for group in 0..self.len() {
            let Some(key) = coarser(self.key(group)) else { continue };
            let (sums, spread) = merged.entry(key).or_default();
            *sums += self.sums(group);
            if let Some(own) = self.spreads.get(group) {
                spread.merge(own);
            }
        }
        merged
    }
}
