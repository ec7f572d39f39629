//! Packs a row's key into one word, so that its group is found without comparing column after column.
//!
//! Most columns vary in few bits: nodes, levels, threads, the numbers of names. Only those bits are packed. If they are
//! few enough, the word is itself the index into a table.

use foldhash::HashMap;
use strum::EnumCount;

use crate::model::sample::{Batch, Column, Columns};
use crate::model::vector;

/// A table with an index of this many bits still fits the second-level cache.
const MAX_DIRECT_BITS: u32 = 16;

/// Marks a slot whose group is not yet known.
pub const UNSEEN: u32 = u32::MAX;

/// How a column has varied in one thread's batches.
#[derive(Clone, Copy, PartialEq)]
struct Variation {
    first: u64,
    /// How many low bits have differed from that.
    bits: u32,
}

/// The variation of each column, measured once a batch for all the queries of a pass.
pub struct Variations {
    by_column: [Option<Variation>; Column::COUNT],
    /// Those that cover the batch at hand.
    measured: Columns,
}

impl Default for Variations {
    fn default() -> Self {
        Self { by_column: [None; Column::COUNT], measured: Columns::default() }
    }
}

impl Variations {
    pub fn start_batch(&mut self) {
        self.measured = Columns::default();
    }

    fn of(&mut self, batch: &Batch, column: Column) -> Variation {
        let values = &batch[column][..batch.len];
        let variation = self.by_column[column as usize].get_or_insert(Variation { first: values[0], bits: 0 });
        if !self.measured.contains(column) {
            self.measured = self.measured | Columns::of(&[column]);
            let differing = vector::differing_bits(values, variation.first);
            variation.bits = variation.bits.max(u64::BITS - differing.leading_zeros());
        }
        *variation
    }
}

/// The group of each packed key that has been seen.
pub enum Seen {
    Direct(Vec<u32>),
    Hashed(HashMap<u64, u32>),
}

/// One thread's packed keys for one query.
pub struct PackedIndex {
    /// By the query's column. When these change, so does every packed key.
    variations: Vec<Variation>,
    /// By row of the batch at hand.
    keys: Vec<u64>,
    seen: Seen,
}

impl Default for PackedIndex {
    fn default() -> Self {
        Self { variations: Vec::new(), keys: Vec::new(), seen: Seen::Direct(vec![UNSEEN]) }
    }
}

impl PackedIndex {
    fn bits(&self) -> u32 {
        self.variations.iter().map(|variation| variation.bits).sum()
    }

    /// Each row's packed key, and the keys seen so far. `None` once the keys no longer fit a word.
    pub fn pack(&mut self, batch: &Batch, columns: &[Column], all: &mut Variations) -> Option<(&[u64], &mut Seen)> {
        if self.bits() >= u64::BITS {
            return None;
        }
        if !columns.iter().map(|&column| all.of(batch, column)).eq(self.variations.iter().copied()) {
            self.variations = columns.iter().map(|&column| all.of(batch, column)).collect();
            self.seen = match self.bits() {
                bits @ ..=MAX_DIRECT_BITS => Seen::Direct(vec![UNSEEN; 1 << bits]),
                ..u64::BITS => Seen::Hashed(HashMap::default()),
                _ => return None,
            };
        }
        let mut varying = columns.iter().zip(&self.variations).filter(|(_, variation)| variation.bits > 0);
        match varying.next() {
            Some((&column, &Variation { first, .. })) => {
                vector::map_into(&batch[column][..batch.len], &mut self.keys, move |value| value ^ first);
            }
            None => self.keys.resize(batch.len, 0),
        }
        for (&column, &Variation { first, bits }) in varying {
            vector::combine(&mut self.keys, &batch[column], move |key, value| key << bits | (value ^ first));
        }
        Some((&self.keys, &mut self.seen))
    }
}
