//! Tells the formats apart.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use super::Recording;
use crate::format::compressed::{Compression, Decompressed};
use crate::format::error::Error;
use crate::format::store::{Contents, FirstPass};
use crate::format::{mlat, perf_data};
use crate::model::sideband::Sideband;

/// Enough to know the format, and for perf.data whether it is a stream.
const PREFIX_BYTES: u64 = 16;

/// Files that people may take for readable, by their first bytes.
const REFUSED: [(&[u8], &str); 5] = [
    (b"2ELIFREP", "it is a perf.data file of a big-endian machine"),
    (b"PERFFILE", "it has the old PERFFILE format of perf 3.3 and earlier, which holds no memory samples"),
    (b"\xfd7zXZ\0", "it is compressed with xz, and memlat unpacks only gzip and zstd; run xz -d first"),
    (b"BZh", "it is compressed with bzip2, and memlat unpacks only gzip and zstd; run bzip2 -d first"),
    (b"PK\x03\x04", "it is a zip archive; unzip it first"),
];

fn read_prefix(input: impl Read) -> io::Result<Vec<u8>> {
    let mut prefix = Vec::new();
    input.take(PREFIX_BYTES).read_to_end(&mut prefix)?;
    Ok(prefix)
}

fn starts_a_recording(prefix: &[u8]) -> bool {
    prefix.starts_with(mlat::MAGIC) || prefix.starts_with(perf_data::MAGIC)
}

impl Recording {
    /// Opens a `.mlat` or perf.data file, which may be compressed with gzip or zstd, or a folder that perf wrote.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (contents, _) = read_path::<()>(path.as_ref(), None)?;
        Ok(Self::new(contents))
    }

    /// Reads an open file from its start. A pipe is first copied to a temporary file.
    pub fn from_file(file: File) -> Result<Self, Error> {
        let (contents, _) = read_file::<()>(file, None)?;
        Ok(Self::new(contents))
    }

    /// Opens a file, and runs `query` on its bare samples in the pass that opening perf.data takes anyway.
    /// There is no answer for other formats, or if it would differ from that of the opened recording.
    pub(crate) fn open_and_query<T>(
        path: &Path,
        query: impl Fn(&Self) -> Option<T> + Sync,
    ) -> Result<(Self, Option<T>), Error> {
        let (contents, answer) = read_path(path, Some(&|samples| query(&Self::new(samples))))?;
        Ok((Self::new(contents), answer))
    }

    /// Whether a plain file at `path` starts as a recording does, compressed or not.
    pub fn is_at(path: &Path) -> bool {
        let read = || {
            let mut file = File::open(path)?;
            let prefix = read_prefix(&file)?;
            let Some(compression) = Compression::of(&prefix) else { return Ok(prefix) };
            file.rewind()?;
            read_prefix(compression.decoder(&file)?)
        };
        path.is_file() && read().is_ok_and(|prefix| starts_a_recording(&prefix))
    }
}

fn read_path<T>(path: &Path, first_pass: FirstPass<T>) -> Result<(Contents, Option<T>), Error> {
    // By itself, the head of a folder would read as a recording without samples.
    let is_head = path.file_name().is_some_and(|name| name == perf_data::FOLDER_HEAD);
    if is_head && path.with_extension("0").is_file() {
        return perf_data::read_folder(&path.with_file_name("."), first_pass);
    }
    if path.is_dir() && Recording::is_at(&path.join(perf_data::FOLDER_HEAD)) {
        return perf_data::read_folder(path, first_pass);
    }
    read_file(File::open(path)?, first_pass)
}

fn read_file<T>(mut file: File, first_pass: FirstPass<T>) -> Result<(Contents, Option<T>), Error> {
    let is_seekable = file.metadata()?.is_file() && file.rewind().is_ok();
    let prefix = read_prefix(&file)?;
    if perf_data::is_stream(&prefix) {
        return perf_data::read_stream(file, first_pass);
    }
    let compression = Compression::of(&prefix);
    if compression.is_none() {
        check_kind(&prefix)?;
    }
    if !is_seekable {
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut prefix.as_slice().chain(file), &mut copy)?;
        file = copy;
    }
    match compression {
        Some(compression) => read_compressed(file, compression, first_pass),
        None if starts_like(&prefix, mlat::MAGIC) => Ok((mlat::read(file)?, None)),
        None => perf_data::read(file, first_pass),
    }
}

/// A file that is cut off inside its signature still starts like one.
fn starts_like(prefix: &[u8], magic: &[u8]) -> bool {
    prefix.iter().zip(magic).all(|(byte, expected)| byte == expected)
}

fn check_kind(prefix: &[u8]) -> Result<(), Error> {
    if prefix.is_empty() {
        return Err(Error::Empty);
    }
    if let Some((_, reason)) = REFUSED.iter().find(|(magic, _)| prefix.starts_with(magic)) {
        return Err(Error::Unsupported((*reason).to_owned()));
    }
    if starts_like(prefix, mlat::MAGIC) || starts_like(prefix, perf_data::MAGIC) {
        Ok(())
    } else {
        Err(Error::OtherKind)
    }
}

fn read_compressed<T>(
    mut packed: File,
    compression: Compression,
    first_pass: FirstPass<T>,
) -> Result<(Contents, Option<T>), Error> {
    // Look inside first, so that a large archive of something else is refused at once.
    packed.rewind()?;
    let prefix = read_prefix(compression.decoder(&packed)?).map_err(|_| Error::Damaged("it cannot be decompressed"))?;
    check_kind(&prefix)?;
    let Decompressed { file, failure } = compression.unpack(&packed)?;
    let (mut contents, answer) = read_file(file, first_pass)?;
    if let Some(error) = failure {
        contents
            .sideband
            .push(Sideband::Defect { text: format!("its compressed data is cut off or damaged ({error})") });
    }
    Ok((contents, answer))
}
