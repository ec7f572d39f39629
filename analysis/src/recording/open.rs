//! Tells the formats apart.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use super::Recording;
use crate::Error;
use crate::format::mlat;
use crate::format::perf_data;

/// Enough to know the format, and for perf.data whether it is a stream.
const PREFIX_BYTES: u64 = 16;

fn read_prefix(input: impl Read) -> io::Result<Vec<u8>> {
    let mut prefix = Vec::new();
    input.take(PREFIX_BYTES).read_to_end(&mut prefix)?;
    Ok(prefix)
}

impl Recording {
    /// Opens a `.mlat` or perf.data file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if path.join("data.0").exists() {
            let advice = "it is a folder from `perf record --threads`; record without that option";
            return Err(Error::Unsupported(advice.to_owned()));
        }
        Self::from_file(File::open(path)?)
    }

    /// Whether a plain file at `path` starts as a recording does.
    pub fn is_at(path: &Path) -> bool {
        let prefix = path.is_file().then(|| File::open(path).and_then(read_prefix).ok()).flatten();
        prefix.is_some_and(|prefix| prefix.starts_with(mlat::MAGIC) || prefix.starts_with(perf_data::MAGIC))
    }

    /// Reads an open file from its start. A pipe is first copied to a temporary file.
    pub fn from_file(mut file: File) -> Result<Self, Error> {
        let is_seekable = file.metadata()?.is_file() && file.rewind().is_ok();
        let prefix = read_prefix(&file)?;
        let starts_like = |magic: &[u8]| prefix.iter().zip(magic).all(|(byte, expected)| byte == expected);
        let read = match () {
            () if prefix.is_empty() => return Err(Error::Empty),
            () if perf_data::is_stream(&prefix) => return perf_data::read_stream(file).map(Self::new),
            () if starts_like(mlat::MAGIC) => mlat::read,
            () if starts_like(perf_data::MAGIC) => perf_data::read,
            () if prefix.starts_with(b"2ELIFREP") => {
                return Err(Error::Unsupported("it is a perf.data file of a big-endian machine".to_owned()));
            }
            () => return Err(Error::OtherKind),
        };
        if !is_seekable {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut prefix.as_slice().chain(file), &mut copy)?;
            file = copy;
        }
        read(file).map(Self::new)
    }
}
