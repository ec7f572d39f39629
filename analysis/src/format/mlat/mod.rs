//! The `.mlat` format: a signature, then independent checksummed blocks. docs/file-format.md describes it.

mod block;
mod codec;
mod reader;
mod sample_reader;
mod version_1;
mod writer;

pub use block::Block;
pub(crate) use reader::read;
pub use writer::{Encoder, Writer};

pub(crate) const MAGIC: &[u8] = b"\x89MLAT\r\n\x1a";

/// The format version that this crate writes.
pub const VERSION: u32 = 2;

/// The id of the return addresses among the columns of a block. Each other column's is its position in `Column`.
const FRAMES_ID: u32 = 0xffff;

#[cfg(test)]
mod tests;
