//! The sink that writes a `.mlat` file. A thread of its own does the writing, so that a slow disk does not stop the draining.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use memlat_analysis::Recording;
use memlat_analysis::analyses::convert::resolve_names;
use memlat_analysis::format::mlat::{Block, Encoder, Writer};
use memlat_analysis::model::sample::Batch;
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::resolve::symbols::Binaries;

use super::destination::{Destination, Output};
use super::sink::{Beginning, RecordSink};
use crate::output::{self, say};

/// How many parcels may wait for the disk. After that the rings fill, and the kernel counts what is lost.
const BACKLOG: usize = 32;
/// Waking the writing thread is costly, so a parcel waits for a flush or for this many samples.
const MAX_WAITING_SAMPLES: u64 = 1 << 18;
/// A power cut costs at most about this much.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// What is written at one time.
#[derive(Default)]
struct Parcel {
    sideband: Vec<Sideband>,
    blocks: Vec<Block>,
}

/// One drainer's samples.
#[derive(Default)]
struct Lane {
    encoder: Encoder,
    blocks: Vec<Block>,
}

pub struct FileSink {
    destination: Destination,
    lanes: Vec<Mutex<Lane>>,
    waiting: Parcel,
    binaries: Option<Arc<dyn Binaries>>,
    /// From the beginning until the thread takes it over.
    writer: Option<Writer<Output>>,
    thread: Option<WritingThread>,
}

struct WritingThread {
    parcels: SyncSender<Parcel>,
    handle: JoinHandle<io::Result<Writer<Output>>>,
}

impl FileSink {
    pub fn new(destination: Destination) -> Self {
        Self { destination, lanes: Vec::new(), waiting: Parcel::default(), binaries: None, writer: None, thread: None }
    }

    /// Stores the names of everything that was sampled, and ends the file. Returns its path and size.
    pub fn finish(self) -> Result<(PathBuf, u64)> {
        let Self { destination, binaries, thread, .. } = self;
        let (thread, binaries) = thread.zip(binaries).context("the recording never started")?;
        drop(thread.parcels);
        let written = thread.handle.join().map_err(|_| anyhow!("the thread that writes the recording failed"))?;
        let finish = |mut writer: Writer<Output>| {
            // Opened anew, because reading must not move the writer's position.
            let reopen = |file: &File| Recording::open(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
            if let Some(recording) = destination.regular_file().and_then(reopen) {
                writer.sideband(&resolve_names(&recording.with_binaries(binaries)))?;
            }
            writer.finish()
        };
        match written.and_then(finish) {
            Ok(bytes) => Ok((destination.path().to_owned(), bytes)),
            Err(error) => Err(anyhow!("{}; what was written before that can be read", destination.cannot_write(error))),
        }
    }
}

impl RecordSink for FileSink {
    /// Writes the header, which also finds a full disk before the workload starts.
    fn begin(&mut self, beginning: Beginning) -> Result<()> {
        let writer = self.destination.create().and_then(|output| Writer::new(output, &beginning.header));
        self.writer = Some(writer.map_err(|error| self.destination.cannot_write(error))?);
        self.lanes.resize_with(beginning.drainers, Mutex::default);
        self.binaries = Some(beginning.binaries);
        Ok(())
    }

    fn started(&mut self) -> Result<()> {
        self.destination.publish()?;
        let writer = self.writer.take().context("the recording never began")?;
        let file = self.destination.regular_file().map(File::try_clone).transpose()?;
        let folder = File::open(output::folder_of(self.destination.path())).ok();
        let (parcels, arriving) = mpsc::sync_channel(BACKLOG);
        let handle = thread::spawn(move || write_parcels(arriving, writer, file, folder));
        self.thread = Some(WritingThread { parcels, handle });
        Ok(())
    }

    fn samples(&self, drainer: usize, batch: &Batch) {
        let Lane { encoder, blocks } = &mut *self.lanes[drainer].lock().unwrap_or_else(PoisonError::into_inner);
        encoder.push(batch, blocks);
    }

    /// Returns false once writing has failed. [`Self::finish`] says why.
    fn end_round(&mut self, sideband: Vec<Sideband>, flush: bool) -> bool {
        self.waiting.sideband.extend(sideband);
        for lane in &mut self.lanes {
            let Lane { encoder, blocks } = lane.get_mut().unwrap_or_else(PoisonError::into_inner);
            self.waiting.blocks.append(blocks);
            if flush {
                self.waiting.blocks.extend(encoder.flush());
            }
        }
        if !flush && self.waiting.blocks.iter().map(|block| block.samples).sum::<u64>() < MAX_WAITING_SAMPLES {
            return true;
        }
        self.thread.as_ref().is_some_and(|thread| thread.parcels.send(std::mem::take(&mut self.waiting)).is_ok())
    }

    fn tell(&mut self, message: &str) {
        say(format_args!("memlat: {message}"));
    }
}

/// `file` and `folder` are what to sync. A pipe has no file.
fn write_parcels(
    parcels: Receiver<Parcel>,
    mut writer: Writer<Output>,
    file: Option<File>,
    mut folder: Option<File>,
) -> io::Result<Writer<Output>> {
    let mut last_sync = Instant::now();
    for Parcel { sideband, blocks } in parcels {
        writer.sideband(&sideband)?;
        for block in &blocks {
            writer.block(block)?;
        }
        if let Some(file) = &file
            && last_sync.elapsed() >= SYNC_INTERVAL
        {
            last_sync = Instant::now();
            file.sync_data()?;
            // This makes the name last too, where the file system can.
            let _ = folder.take().map(|folder| folder.sync_all());
        }
    }
    Ok(writer)
}
