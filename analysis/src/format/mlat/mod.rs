//! The `.mlat` format: a signature, then independent checksummed blocks. docs/file-format.md describes it.

mod block;
mod codec;
mod reader;
mod writer;

pub use block::Block;
pub(crate) use reader::read;
pub use writer::{Encoder, Writer};

pub(crate) const MAGIC: &[u8] = b"\x89MLAT\r\n\x1a";

/// The format version that this crate writes.
pub const VERSION: u32 = 1;

#[cfg(test)]
mod tests;
