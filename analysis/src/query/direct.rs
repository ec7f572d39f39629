//! Finds a row's group without hashing, while the key's columns differ in few bits: nodes, levels, CPUs, threads.

use crate::model::vector;

/// The table of this many bits still fits the second-level cache.
const MAX_BITS: u32 = 16;

/// Marks a slot whose group is not yet known.
pub const UNSEEN: u32 = u32::MAX;

#[derive(Default)]
pub struct DirectIndex {
    /// For each column, its first value and how many low bits have differed from that.
    columns: Vec<(u64, u32)>,
    /// The bits of each row's key, side by side.
    packed: Vec<u32>,
    /// A group for each value of those bits.
    slots: Vec<u32>,
}

impl DirectIndex {
    fn bits(&self) -> u32 {
        self.columns.iter().map(|(_, width)| width).sum()
    }

    /// Each row's slot, and the slots. `None` once the keys have grown too wide.
    pub fn pack(&mut self, columns: &[&[u64]], rows: usize) -> Option<(&[u32], &mut [u32])> {
        if self.slots.is_empty() {
            self.columns = columns.iter().map(|column| (column[0], 0)).collect();
            self.slots.push(UNSEEN);
        }
        if self.bits() > MAX_BITS {
            return None;
        }
        for (&column, (base, width)) in columns.iter().zip(&mut self.columns) {
            *width = (u64::BITS - vector::differing_bits(column, *base).leading_zeros()).max(*width);
        }
        let slots = 1 << Some(self.bits()).filter(|&bits| bits <= MAX_BITS)?;
        if slots != self.slots.len() {
            self.slots = vec![UNSEEN; slots];
        }
        self.packed.clear();
        self.packed.resize(rows, 0);
        for (&column, &(base, width)) in columns.iter().zip(&self.columns).filter(|(_, (_, width))| *width > 0) {
            vector::combine(&mut self.packed, column, move |packed, value| packed << width | (value ^ base) as u32);
        }
        Some((&self.packed, &mut self.slots))
    }
}
