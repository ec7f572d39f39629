//! Makes blocks and appends them. Any thread can make blocks; one appends.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use super::block::{Block, BlockKind};
use super::codec::Packer;
use super::{FRAMES_ID, MAGIC, VERSION};
use crate::model::header::Header;
use crate::model::limits;
use crate::model::sample::{Batch, Columns};
use crate::model::sideband::Sideband;

/// A block of side-band records ends at this size, so that losing one loses little.
const SIDEBAND_BYTES: usize = 1 << 20;
/// Keeps a block of deep stacks within the size limit.
const MAX_FRAMES: usize = 1 << 20;
/// So many samples compress about as well as a full block.
const BLOCK_OF_ITS_OWN: RangeInclusive<usize> = 8192..=limits::BLOCK_SAMPLES;

/// Gathers samples into blocks.
pub struct Encoder {
    pending: Batch,
    packer: Packer,
}

impl Default for Encoder {
    fn default() -> Self {
        Self { pending: Batch::default(), packer: Packer::new() }
    }
}

impl Encoder {
    /// Takes samples that have every stored column, and adds the blocks that they fill to `blocks`.
    pub fn push(&mut self, batch: &Batch, blocks: &mut Vec<Block>) {
        // Copying would cost as much as packing does.
        if BLOCK_OF_ITS_OWN.contains(&batch.len) && batch.frames.len() <= MAX_FRAMES {
            blocks.extend(self.flush());
            return blocks.push(pack(batch, &mut self.packer));
        }
        for start in (0..batch.len).step_by(Batch::ROWS) {
            if self.pending.len + Batch::ROWS > limits::BLOCK_SAMPLES || self.pending.frames.len() > MAX_FRAMES {
                blocks.extend(self.flush());
            }
            self.pending.append(batch, start..batch.len.min(start + Batch::ROWS));
        }
    }

    /// The samples that are not yet in a block.
    pub fn flush(&mut self) -> Option<Block> {
        let block = (self.pending.len > 0).then(|| pack(&self.pending, &mut self.packer));
        self.pending.clear();
        block
    }
}

fn pack(batch: &Batch, packer: &mut Packer) -> Block {
    Block::new(BlockKind::Samples, batch.len, |out| {
        let columns = Columns::STORED.iter().map(|column| (column as u32, &batch[column]));
        for (id, values) in columns.chain([(FRAMES_ID, &batch.frames)]) {
            // A reader takes a column that is left out for unknown.
            if id != FRAMES_ID && values.iter().all(|&value| value == 0) {
                continue;
            }
            let start = out.len();
            out.extend([0; 4]);
            out.extend(id.to_le_bytes());
            out.extend((values.len() as u32).to_le_bytes());
            packer.pack(values, out);
            let length = (out.len() - start - 4) as u32;
            out[start..start + 4].copy_from_slice(&length.to_le_bytes());
        }
    })
}

pub(super) fn json_block(kind: BlockKind, lines: &[u8]) -> io::Result<Block> {
    let compressed = zstd::bulk::compress(lines, 1)?;
    Ok(Block::new(kind, lines.len(), |out| out.extend(compressed)))
}

/// Appends to a recording. Whatever it has written is readable, even if it never finishes.
pub struct Writer<W> {
    out: W,
    bytes: u64,
}

impl<W: Write> Writer<W> {
    /// Starts the file.
    pub fn new(mut out: W, header: &Header) -> io::Result<Self> {
        let header = json_block(BlockKind::Header, &serde_json::to_vec(header)?)?;
        // Twice, because no other block can be understood without it.
        let start = [MAGIC, &VERSION.to_le_bytes(), &header.bytes, &header.bytes].concat();
        out.write_all(&start)?;
        Ok(Self { out, bytes: start.len() as u64 })
    }

    /// Appends a block of samples.
    pub fn block(&mut self, block: &Block) -> io::Result<()> {
        self.bytes += block.bytes.len() as u64;
        self.out.write_all(&block.bytes)
    }

    /// Appends side-band records.
    pub fn sideband<'a>(&mut self, sideband: impl IntoIterator<Item = &'a Sideband>) -> io::Result<()> {
        let mut sideband = sideband.into_iter().peekable();
        let mut lines = Vec::new();
        while let Some(record) = sideband.next() {
            serde_json::to_writer(&mut lines, record)?;
            lines.push(b'\n');
            if lines.len() >= SIDEBAND_BYTES || sideband.peek().is_none() {
                self.block(&json_block(BlockKind::Sideband, &lines)?)?;
                lines.clear();
            }
        }
        Ok(())
    }

    /// The size of the file so far.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Marks the recording as whole, and returns its size.
    pub fn finish(mut self) -> io::Result<u64> {
        self.block(&Block::new(BlockKind::End, 0, |_| {}))?;
        self.out.flush()?;
        Ok(self.bytes)
    }
}
