//! The frame around every block. It has a checksum of its own, so that a reader can find the next block after damage.

use std::fs::File;
use std::os::unix::fs::FileExt;

use strum::FromRepr;

use crate::format::bytes::Bytes;
use crate::model::limits;

pub(super) const MARK: &[u8] = b"MLBK";
pub(super) const FRAME_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u32)]
pub(super) enum BlockKind {
    Header = 1,
    Sideband = 2,
    Samples = 3,
    End = 4,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BlockFrame {
    /// `None` for a kind that a later release added.
    pub kind: Option<BlockKind>,
    pub payload_bytes: usize,
    /// Samples, or for JSON its decompressed size.
    pub count: u32,
    checksum: u32,
}

impl BlockFrame {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (covered, own_checksum) = bytes.get(..FRAME_BYTES)?.split_last_chunk()?;
        let mut fields = Bytes(covered.strip_prefix(MARK)?);
        let kind = BlockKind::from_repr(fields.u32()?);
        let frame = Self { kind, payload_bytes: fields.u32()? as usize, count: fields.u32()?, checksum: fields.u32()? };
        let most = if kind == Some(BlockKind::Samples) { limits::BLOCK_SAMPLES } else { limits::BLOCK_BYTES };
        let is_within_limits = frame.payload_bytes <= limits::BLOCK_BYTES && frame.count as usize <= most;
        (is_within_limits && crc32fast::hash(covered) == u32::from_le_bytes(*own_checksum)).then_some(frame)
    }

    pub fn matches(&self, payload: &[u8]) -> bool {
        crc32fast::hash(payload) == self.checksum
    }
}

/// A block in a file, whose frame is sound.
pub(super) struct Located {
    pub frame: BlockFrame,
    pub payload_at: u64,
}

impl Located {
    pub fn read(&self, file: &File, payload: &mut Vec<u8>) -> Option<()> {
        payload.resize(self.frame.payload_bytes, 0);
        file.read_exact_at(payload, self.payload_at).ok().filter(|()| self.frame.matches(payload))
    }

    pub fn json(&self, file: &File) -> Option<String> {
        let mut payload = Vec::new();
        self.read(file, &mut payload)?;
        String::from_utf8(zstd::bulk::decompress(&payload, self.frame.count as usize).ok()?).ok()
    }
}

/// A block, framed and ready to append.
pub struct Block {
    pub(super) bytes: Vec<u8>,
    /// How many samples it holds.
    pub samples: u64,
}

impl Block {
    /// Frames what `fill` appends.
    pub(super) fn new(kind: BlockKind, count: usize, fill: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut bytes = vec![0; FRAME_BYTES];
        fill(&mut bytes);
        let (frame, payload) = bytes.split_at_mut(FRAME_BYTES);
        let fields = [kind as u32, payload.len() as u32, count as u32, crc32fast::hash(payload)];
        let covered = [MARK, fields.map(u32::to_le_bytes).as_flattened()].concat();
        frame.copy_from_slice(&[&covered[..], &crc32fast::hash(&covered).to_le_bytes()].concat());
        Self { bytes, samples: if kind == BlockKind::Samples { count as u64 } else { 0 } }
    }
}
