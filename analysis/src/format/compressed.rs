//! Unpacks a recording that was compressed as a whole, as people do before they attach one to a ticket.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use super::error::Error;
use crate::model::limits;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// `pzstd` starts its files with a frame that decoders skip.
const ZSTD_SKIPPABLE_MAGIC: &[u8] = b"\x50\x2a\x4d\x18";
/// `zstd --long=31` needs this much.
const MAX_WINDOW_LOG: u32 = 31;
const BUFFER_BYTES: usize = 1 << 18;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

pub struct Decompressed {
    pub file: File,
    /// Why the end is missing, if it is.
    pub failure: Option<io::Error>,
}

impl Compression {
    /// From a file's first bytes.
    pub fn of(prefix: &[u8]) -> Option<Self> {
        let known = [(GZIP_MAGIC, Self::Gzip), (ZSTD_MAGIC, Self::Zstd), (ZSTD_SKIPPABLE_MAGIC, Self::Zstd)];
        known.into_iter().find(|(magic, _)| prefix.starts_with(magic)).map(|(_, compression)| compression)
    }

    pub fn decoder(self, file: &File) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(file)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::new(file)?;
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }

    /// Unpacks a whole file, or as much of it as is sound, into an unnamed one.
    pub fn unpack(self, mut packed: &File) -> Result<Decompressed, Error> {
        packed.rewind()?;
        let (mut decoder, stored_bytes) = (self.decoder(packed)?, packed.metadata()?.len());
        let (mut file, mut buffer, mut unpacked_bytes) = (tempfile::tempfile()?, vec![0; BUFFER_BYTES], 0);
        loop {
            let count = match decoder.read(&mut buffer) {
                Ok(0) => return Ok(Decompressed { file, failure: None }),
                Ok(count) => count,
                Err(error) => return Ok(Decompressed { file, failure: Some(error) }),
            };
            unpacked_bytes += count as u64;
            limits::EXPANDED_BYTES.check(unpacked_bytes, stored_bytes)?;
            file.write_all(&buffer[..count])?;
        }
    }
}
