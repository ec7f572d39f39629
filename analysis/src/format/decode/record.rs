//! The header that every perf record starts with, and the record types that memlat knows.

use crate::format::bytes::Bytes;

pub const MMAP: u32 = 1;
pub const LOST: u32 = 2;
pub const COMM: u32 = 3;
pub const EXIT: u32 = 4;
pub const THROTTLE: u32 = 5;
pub const FORK: u32 = 7;
pub const SAMPLE: u32 = 9;
pub const MMAP2: u32 = 10;
pub const LOST_SAMPLES: u32 = 13;

// These are perf's own, not the kernel's.
pub const ATTR: u32 = 64;
pub const TRACING_DATA: u32 = 66;
pub const BUILD_ID: u32 = 67;
pub const ID_INDEX: u32 = 69;
pub const AUXTRACE: u32 = 71;
pub const EVENT_UPDATE: u32 = 78;
pub const FEATURE: u32 = 80;
pub const COMPRESSED: u32 = 81;
pub const COMPRESSED2: u32 = 83;

/// The size field has 16 bits.
pub const MAX_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct RecordHeader {
    pub kind: u32,
    pub misc: u16,
    /// Includes the header.
    pub size: usize,
}

impl RecordHeader {
    pub const BYTES: usize = 8;
    /// The bits of those fields when the header is read as one word.
    pub const KIND_AND_SIZE: u64 = 0xffff_0000_ffff_ffff;

    #[inline]
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut bytes = Bytes(bytes.get(..Self::BYTES)?);
        Some(Self { kind: bytes.u32()?, misc: bytes.u16()?, size: bytes.u16()?.into() })
    }

    /// The header of a whole record, and what follows it.
    pub(crate) fn split(record: &[u8]) -> Option<(Self, Bytes<'_>)> {
        Some((Self::read(record)?, Bytes(&record[Self::BYTES..])))
    }
}

pub fn is_compressed(kind: u32) -> bool {
    kind == COMPRESSED || kind == COMPRESSED2
}

/// How much data follows a record without being counted in its size.
pub fn trailing_bytes(record: &[u8]) -> usize {
    let trailing = RecordHeader::split(record).and_then(|(header, mut body)| match header.kind {
        AUXTRACE => body.u64(),
        TRACING_DATA => body.u32().map(u64::from),
        _ => None,
    });
    trailing.unwrap_or(0) as usize
}
