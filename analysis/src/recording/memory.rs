//! Samples that are held in memory.

use crate::format::store::{ChunkReader, Store};
use crate::model::sample::{Batch, Columns};

pub struct MemoryStore {
    /// None has more than [`Batch::ROWS`] samples.
    batches: Vec<Batch>,
    samples: Vec<u32>,
}

impl MemoryStore {
    pub fn new<'a>(given: impl IntoIterator<Item = &'a Batch>) -> Self {
        let mut batches: Vec<Batch> = Vec::new();
        for batch in given {
            for start in (0..batch.len).step_by(Batch::ROWS) {
                let rows = start..batch.len.min(start + Batch::ROWS);
                match batches.last_mut().filter(|last| last.len + rows.len() <= Batch::ROWS) {
                    Some(last) => last.append(batch, rows),
                    None => batches.push_mut(Batch::default()).append(batch, rows),
                }
            }
        }
        Self { samples: batches.iter().map(|batch| batch.len as u32).collect(), batches }
    }
}

impl Store for MemoryStore {
    fn chunks(&self) -> &[u32] {
        &self.samples
    }

    fn reader(&self) -> Box<dyn ChunkReader + '_> {
        Box::new(MemoryReader { store: self, copy: Batch::default() })
    }
}

/// Hands out a copy, since a query adds its derived columns to the batch.
struct MemoryReader<'a> {
    store: &'a MemoryStore,
    copy: Batch,
}

impl ChunkReader for MemoryReader<'_> {
    fn read(&mut self, chunk: usize, _: Columns, each: &mut dyn FnMut(&mut Batch)) -> Option<()> {
        let batch = &self.store.batches[chunk];
        self.copy.clear();
        self.copy.append(batch, 0..batch.len);
        each(&mut self.copy);
        Some(())
    }
}
