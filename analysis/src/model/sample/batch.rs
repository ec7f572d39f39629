//! A run of samples, one vector per column. Batches are reused, so filling one allocates nothing.

use std::ops::{Index, IndexMut, Range};

use strum::EnumCount;

use super::{Column, Columns};

/// Samples in no particular order. Columns that were not asked for are empty or stale.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// How many samples it holds.
    pub len: usize,
    columns: [Vec<u64>; Column::COUNT],
    /// The return addresses of every sample's callers, innermost first, one sample after another.
    ///
    /// If the interrupt came after the sampled instruction, a sample's frames start with that instruction's own address
    /// as a mark. The interrupted address plus 1 follows, and then the callers of the interrupted code.
    pub frames: Vec<u64>,
}

impl Default for Batch {
    fn default() -> Self {
        Self { len: 0, columns: std::array::from_fn(|_| Vec::new()), frames: Vec::new() }
    }
}

impl Batch {
    /// Few enough samples that all their columns stay in the second-level cache.
    pub const ROWS: usize = 2048;

    /// Empties it and keeps its memory.
    pub fn clear(&mut self) {
        self.len = 0;
        self.columns.iter_mut().for_each(Vec::clear);
        self.frames.clear();
    }

    /// Adds one sample. Stored columns that `values` does not name are unknown, and the period is 1.
    pub fn push(&mut self, values: &[(Column, u64)]) {
        for column in Columns::STORED.iter() {
            let given = values.iter().find(|(named, _)| *named == column);
            self[column].push(given.map_or((column == Column::Period).into(), |&(_, value)| value));
        }
        self.len += 1;
    }

    /// Adds some rows of a batch that has every stored column.
    pub fn append(&mut self, other: &Self, rows: Range<usize>) {
        for column in Columns::STORED.iter() {
            self[column].extend_from_slice(&other[column][rows.clone()]);
        }
        self.frames.extend_from_slice(other.frames_of(rows.clone()));
        self.len += rows.len();
    }

    /// Keeps only these rows, which ascend. Columns other than `columns` become stale.
    pub(crate) fn keep_rows(&mut self, columns: Columns, rows: &[u32]) {
        if columns.contains(Column::StackDepth) && !self.frames.is_empty() {
            let mut rest = self.frames.as_slice();
            let depths = self[Column::StackDepth].iter();
            let stacks: Vec<_> = depths.map(|&depth| rest.split_off(..depth as usize).unwrap_or_default()).collect();
            self.frames = rows.iter().flat_map(|&row| stacks[row as usize]).copied().collect();
        }
        for column in columns.iter() {
            let values = &mut self[column];
            for (kept, &row) in rows.iter().enumerate() {
                values[kept] = values[row as usize];
            }
            values.truncate(rows.len());
        }
        self.len = rows.len();
    }

    /// The callers of some rows. Needs [`Column::StackDepth`].
    pub fn frames_of(&self, rows: Range<usize>) -> &[u64] {
        let before = |row| self[Column::StackDepth][..row].iter().sum::<u64>() as usize;
        if self.frames.is_empty() { &[] } else { &self.frames[before(rows.start)..before(rows.end)] }
    }
}

impl Index<Column> for Batch {
    type Output = Vec<u64>;

    #[inline]
    fn index(&self, column: Column) -> &Vec<u64> {
        &self.columns[column as usize]
    }
}

impl IndexMut<Column> for Batch {
    #[inline]
    fn index_mut(&mut self, column: Column) -> &mut Vec<u64> {
        &mut self.columns[column as usize]
    }
}
