//! Where a recording is written, and what becomes of the file that had its name.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use memlat_analysis::Recording;
use nix::poll::{PollFd, PollFlags, poll};
use tempfile::TempPath;

use crate::output::{self, PRIVATE, say};
use crate::workload;

/// After a request to stop, a pipe's reader gets this many milliseconds to take more.
const READER_PATIENCE: u16 = 1000;

/// Dropping it before [`Self::publish`] leaves any earlier recording as it was.
pub struct Destination {
    path: PathBuf,
    /// A pipe or a device, which is written in place.
    stream: Option<File>,
    file: Option<File>,
    /// The file's name until it is published.
    temporary: Option<TempPath>,
}

impl Destination {
    /// Checks the path. Opening a FIFO waits for its reader, so call this before catching signals.
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(path != Path::new("-"), "a recording cannot go to standard output, which belongs to the workload");
        let mut destination = Self { path: path.to_owned(), stream: None, file: None, temporary: None };
        destination.stream = output::open_device(path).map_err(|error| destination.cannot_write(error))?;
        if destination.stream.is_none() {
            refuse_to_replace(path)?;
            if path.symlink_metadata().is_ok() {
                refuse_to_replace(&destination.old_path())?;
            }
        }
        Ok(destination)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn old_path(&self) -> PathBuf {
        self.path.with_added_extension("old")
    }

    /// The file that is being written, unless that is a pipe or a device.
    pub(super) fn regular_file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    pub(super) fn create(&mut self) -> io::Result<Output> {
        if let Some(stream) = &self.stream {
            return Ok(Output::Stream(stream.try_clone()?));
        }
        let (file, temporary) = output::create_beside(&self.path, PRIVATE)?.into_parts();
        self.temporary = Some(temporary);
        Ok(Output::File(self.file.insert(file).try_clone()?))
    }

    /// Gives the recording its name, and keeps an earlier one as `.old`.
    pub(super) fn publish(&mut self) -> Result<()> {
        let Some(temporary) = self.temporary.take() else { return Ok(()) };
        let temporary = temporary.keep()?;
        let set_aside = match fs::rename(&self.path, self.old_path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        };
        // The workload is running by now, and its recording is worth more than its name.
        if let Err(error) = set_aside.and_then(|()| fs::rename(&temporary, &self.path)) {
            let (wanted, actual) = (self.path.display(), temporary.display());
            say(format_args!("memlat: cannot replace {wanted} ({error}); writing {actual} instead"));
            self.path = temporary;
        }
        Ok(())
    }

    pub(super) fn cannot_write(&self, error: io::Error) -> anyhow::Error {
        // Not a source of the error: a closed pipe here is a failure, not a reader that has seen enough.
        anyhow!("cannot write {}: {error}", self.path.display())
    }
}

/// An empty file, as `mktemp` makes, holds nothing to lose. Nor does a link: what it points to is left alone.
fn refuse_to_replace(path: &Path) -> Result<()> {
    let has_content = path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    // Another user's recording, such as root's, cannot be read.
    let is_closed_recording = File::open(path).is_err() && path.to_string_lossy().contains(".mlat");
    ensure!(
        !has_content || is_closed_recording || Recording::is_at(path),
        "{} is not a recording, and would be lost; name another file with -o",
        path.display()
    );
    Ok(())
}

pub(super) enum Output {
    File(File),
    Stream(File),
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.write(bytes),
            // Signals are blocked, so a write that waited for a stuck reader could not be interrupted.
            Self::Stream(stream) => {
                while poll(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)], READER_PATIENCE)? == 0 {
                    if workload::was_asked_to_stop() {
                        return Err(io::Error::other("its reader has stopped reading"));
                    }
                }
                stream.write(&bytes[..bytes.len().min(libc::PIPE_BUF)])
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
