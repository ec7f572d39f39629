//! Unpacks the blocks of samples in a `.mlat` file, and of each only the columns that a query needs.

use std::fs::File;

use zstd::bulk::Decompressor;

use super::block::Located;
use super::codec::Unpacked;
use super::{FRAMES_ID, version_1};
use crate::format::bytes::Bytes;
use crate::format::store::{ChunkReader, Store};
use crate::model::limits;
use crate::model::sample::{Batch, Column, Columns};

pub struct MlatStore {
    file: File,
    version: u32,
    blocks: Vec<Located>,
    samples: Vec<u32>,
}

impl MlatStore {
    pub fn new(file: File, version: u32, blocks: Vec<Located>) -> Self {
        let samples = blocks.iter().map(|block| block.frame.count).collect();
        Self { file, version, blocks, samples }
    }
}

impl Store for MlatStore {
    fn chunks(&self) -> &[u32] {
        &self.samples
    }

    fn reader(&self) -> Box<dyn ChunkReader + '_> {
        Box::new(BlockReader {
            store: self,
            payload: Vec::new(),
            zstd: Decompressor::default(),
            columns: Columns::STORED.iter().map(|_| Unpacked::default()).collect(),
            frames: Unpacked::default(),
            batch: Batch::default(),
        })
    }
}

struct BlockReader<'a> {
    store: &'a MlatStore,
    payload: Vec<u8>,
    zstd: Decompressor<'static>,
    columns: Vec<Unpacked>,
    frames: Unpacked,
    batch: Batch,
}

impl BlockReader<'_> {
    /// Decompresses the wanted columns, steps over the others, and returns those that the block has.
    fn load(&mut self, rows: usize, wanted: Columns) -> Option<Columns> {
        let mut payload = Bytes(&self.payload);
        let mut implied_ids = version_1::COLUMN_IDS.into_iter();
        let mut loaded = Columns::default();
        let mut has_frames = false;
        while !payload.0.is_empty() {
            let mut packed = Bytes(payload.sized()?);
            let id = if self.store.version == 1 { implied_ids.next()? } else { packed.u32()? };
            if id == FRAMES_ID && wanted.contains(Column::StackDepth) {
                let count = packed.u32().filter(|&count| count as usize <= rows * limits::STACK_FRAMES)?;
                self.frames.load(&mut packed, count as usize, &mut self.zstd)?;
                has_frames = true;
            } else if let Some(column) = wanted.stored().iter().find(|&column| column as u32 == id) {
                packed.u32().filter(|&count| count as usize == rows)?;
                self.columns[column as usize].load(&mut packed, rows, &mut self.zstd)?;
                self.columns[column as usize].confine(column.range());
                loaded = loaded | Columns::of(&[column]);
            }
        }
        (has_frames || !loaded.contains(Column::StackDepth)).then_some(loaded)
    }
}

impl ChunkReader for BlockReader<'_> {
    fn read(&mut self, chunk: usize, columns: Columns, each: &mut dyn FnMut(&mut Batch)) -> Option<()> {
        let block = &self.store.blocks[chunk];
        let rows = block.frame.count as usize;
        block.read(&self.store.file, &mut self.payload)?;
        let loaded = self.load(rows, columns)?;
        for start in (0..rows).step_by(Batch::ROWS) {
            let batch = &mut self.batch;
            batch.len = Batch::ROWS.min(rows - start);
            for column in columns.stored().iter() {
                let rows = batch.len;
                if loaded.contains(column) {
                    self.columns[column as usize].take(rows, &mut batch[column]);
                } else {
                    batch[column].clear();
                    batch[column].resize(rows, *column.range().start());
                }
            }
            batch.frames.clear();
            if loaded.contains(Column::StackDepth) {
                let frames = batch[Column::StackDepth].iter().sum::<u64>();
                self.frames.take(frames as usize, &mut batch.frames);
                if batch.frames.len() as u64 != frames {
                    batch.frames.clear();
                    batch[Column::StackDepth].fill(0);
                }
            }
            each(batch);
        }
        Some(())
    }
}
