//! The recording on disk. A thread of its own writes it, so that a slow disk does not stop the draining at once.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use memlat_analysis::Recording;
use memlat_analysis::format::mlat::{Block, Writer};
use memlat_analysis::model::header::Header;
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::resolve::symbols::Binaries;
use tempfile::TempPath;

use crate::output::{self, PRIVATE};

/// How many appends may wait for the disk. After that the rings fill, and the kernel counts what is lost.
const BACKLOG: usize = 32;
/// Naming reads all notes back, and beyond this many they would take about a gigabyte beside the workload.
const MAX_NOTES: usize = 4 << 20;
/// A power cut costs at most about this much.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// Tells the user now, and the report's reader later.
pub fn remark(text: String) -> Sideband {
    output::say(format_args!("memlat: {text}"));
    Sideband::Remark { text }
}

/// A recording that has begun under a temporary name. Dropping it leaves any earlier recording as it was.
pub struct Draft {
    path: PathBuf,
    file: File,
    /// `None` for a device or a pipe.
    temporary: Option<TempPath>,
}

impl Draft {
    pub fn create(path: &Path) -> Result<Self> {
        let create = || match output::open_device(path)? {
            Some(device) => Ok((device, None)),
            None => output::create_beside(path, PRIVATE)
                .map(|file| file.into_parts())
                .map(|(file, name)| (file, Some(name))),
        };
        let (file, temporary) = create().map_err(|error: io::Error| cannot_write(path, error))?;
        Ok(Self { path: path.to_owned(), file, temporary })
    }

    /// Writes the header, which also finds a full disk before the workload starts.
    pub fn begin(&self, header: &Header) -> Result<Writer<File>> {
        self.file
            .try_clone()
            .and_then(|file| Writer::new(file, header))
            .map_err(|error| cannot_write(&self.path, error))
    }

    /// Gives the recording its name, keeps an earlier one as `.old`, and starts the writing thread.
    pub fn publish(self, mut writer: Writer<File>) -> Result<RecordingFile> {
        let Self { mut path, file, temporary } = self;
        let is_file = temporary.is_some();
        if let Some(temporary) = temporary {
            let temporary = temporary.keep()?;
            let set_aside = fs::rename(&path, path.with_added_extension("old"));
            let set_aside =
                set_aside.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) });
            // The workload is running by now, and its recording is worth more than its name.
            if let Err(error) = set_aside.and_then(|()| fs::rename(&temporary, &path)) {
                output::say(format_args!(
                    "memlat: cannot replace {} ({error}); writing {} instead",
                    path.display(),
                    temporary.display()
                ));
                path = temporary;
            }
        }
        let (sender, receiver) = mpsc::sync_channel::<(Vec<Sideband>, Vec<Block>)>(BACKLOG);
        let synced = file.try_clone()?;
        let mut unsynced_folder = File::open(output::folder_of(&path)).ok();
        let thread = thread::spawn(move || {
            let (mut last_sync, mut note_count) = (Instant::now(), 0);
            for (notes, blocks) in receiver {
                note_count += notes.len();
                writer.notes(&notes)?;
                blocks.iter().try_for_each(|block| writer.block(block))?;
                if is_file && last_sync.elapsed() >= SYNC_INTERVAL {
                    last_sync = Instant::now();
                    synced.sync_data()?;
                    // This makes the name last too, where the file system can.
                    let _ = unsynced_folder.take().map(|folder| folder.sync_all());
                }
            }
            Ok((writer, note_count))
        });
        Ok(RecordingFile { path, readable: is_file.then_some(file), sender, thread })
    }
}

fn cannot_write(path: &Path, error: io::Error) -> anyhow::Error {
    // Not a source of the error: a closed pipe here is a failure, not a reader that has seen enough.
    anyhow!("cannot write {}: {error}", path.display())
}

pub struct RecordingFile {
    pub path: PathBuf,
    readable: Option<File>,
    sender: SyncSender<(Vec<Sideband>, Vec<Block>)>,
    thread: JoinHandle<io::Result<(Writer<File>, usize)>>,
}

impl RecordingFile {
    /// Returns false once writing has failed. [`Self::finish`] says why.
    pub fn append(&self, notes: Vec<Sideband>, blocks: Vec<Block>) -> bool {
        self.sender.send((notes, blocks)).is_ok()
    }

    /// Stores the names of everything that was sampled, ends the file, and returns its size.
    pub fn finish(self, binaries: Arc<dyn Binaries>) -> Result<u64> {
        drop(self.sender);
        let written = self.thread.join().map_err(|_| anyhow!("the thread that writes the recording failed"))?;
        let finish = |(mut writer, note_count): (Writer<File>, usize)| {
            if note_count > MAX_NOTES {
                let text =
                    "the recording is too long to store names, so they come from binaries with a matching build id";
                writer.notes(&[remark(text.to_owned())])?;
                return writer.finish();
            }
            // Opened anew, because reading must not move the writer's position.
            let reopened =
                self.readable.and_then(|file| Recording::open(format!("/proc/self/fd/{}", file.as_raw_fd())).ok());
            writer.notes(
                &reopened
                    .map(|recording| {
                        memlat_analysis::analyses::convert::resolve_names(&recording.with_binaries(binaries))
                    })
                    .unwrap_or_default(),
            )?;
            writer.finish()
        };
        written
            .and_then(finish)
            .map_err(|error| anyhow!("{}; what was written before that can be read", cannot_write(&self.path, error)))
    }
}
