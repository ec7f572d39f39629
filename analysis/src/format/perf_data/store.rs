//! The second pass over perf.data: decodes one indexed chunk at a time.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::index::Chunk;
use crate::format::decode::{Decoder, Row, Scratch};
use crate::format::store::{ChunkReader, Store};
use crate::model::sample::{Batch, Columns};

pub struct PerfStore {
    file: File,
    decoder: Decoder,
    chunks: Vec<Chunk>,
    /// By event: whether its samples belong to the recording.
    kept: Vec<bool>,
    /// By chunk.
    kept_samples: Vec<u32>,
}

impl PerfStore {
    pub fn new(file: File, decoder: Decoder, chunks: Vec<Chunk>, kept: Vec<bool>) -> Self {
        let count =
            |chunk: &Chunk| chunk.samples.iter().filter(|(event, _)| kept[*event as usize]).map(|(_, n)| n).sum();
        Self { kept_samples: chunks.iter().map(count).collect(), file, decoder, chunks, kept }
    }
}

impl Store for PerfStore {
    fn chunks(&self) -> &[u32] {
        &self.kept_samples
    }

    fn reader(&self) -> Box<dyn ChunkReader + '_> {
        Box::new(PerfReader {
            store: self,
            buffer: Vec::new(),
            rows: Vec::new(),
            scratch: Scratch::default(),
            batch: Batch::default(),
        })
    }
}

struct PerfReader<'a> {
    store: &'a PerfStore,
    buffer: Vec<u8>,
    rows: Vec<Row>,
    scratch: Scratch,
    batch: Batch,
}

impl ChunkReader for PerfReader<'_> {
    fn read(&mut self, index: usize, columns: Columns, each: &mut dyn FnMut(&mut Batch)) -> Option<()> {
        let PerfStore { file, decoder, chunks, kept, kept_samples } = self.store;
        let (chunk, expected) = (&chunks[index], kept_samples[index] as usize);
        self.buffer.resize(chunk.bytes, 0);
        file.read_exact_at(&mut self.buffer, chunk.start).ok()?;
        self.rows.clear();
        decoder.split(&self.buffer, chunk.bytes, &mut self.rows, |_| {});
        if self.rows.len() != expected {
            self.rows.retain(|row| kept[row.event as usize]);
        }
        // The file can have been rewritten since it was indexed.
        (self.rows.len() == expected).then(|| {
            for rows in self.rows.chunks(Batch::ROWS) {
                decoder.fill(&self.buffer, rows, columns, &mut self.scratch, &mut self.batch);
                each(&mut self.batch);
            }
        })
    }
}
