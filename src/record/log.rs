//! Passes each round on to the file and to the thread that watches the context.

use std::sync::mpsc::{self, Receiver, Sender};

use foldhash::HashSet;
use memlat_analysis::counts;
use memlat_analysis::ids::{Nanos, Pid};
use memlat_analysis::recording::{Count, Losses, Note};

use super::file::RecordingFile;
use super::rounds::Round;
use super::{context, now};
use crate::count::Meter;
use crate::kernel::LinuxEvent;

const COUNT_INTERVAL: Nanos = 100_000_000;

pub struct Log<'a> {
    file: RecordingFile,
    /// Notes wait for a flush or a block of samples, so that they compress together.
    notes: Vec<Note>,
    pub losses: Losses,
    /// For `--count`, with when it is next read.
    meter: Option<(Meter<'a, LinuxEvent>, Nanos)>,
    sampled: Sender<HashSet<Pid>>,
    context: Receiver<Note>,
}

impl<'a> Log<'a> {
    pub fn new(file: RecordingFile, notes: Vec<Note>, meter: Option<Meter<'a, LinuxEvent>>) -> Self {
        let ((sampled, to_watch), (watched, context)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || context::watch(to_watch, watched));
        Self {
            file,
            notes,
            losses: Losses::default(),
            meter: meter.map(|meter| (meter, now() + COUNT_INTERVAL)),
            sampled,
            context,
        }
    }

    /// Returns false once the file cannot be written.
    pub fn add(&mut self, round: Round, flush: bool) -> bool {
        self.losses.extend(&round.notes);
        self.notes.extend(round.notes.into_iter().chain(self.context.try_iter()));
        if let Some((meter, due)) = self.meter.as_mut().filter(|(_, due)| now() >= *due) {
            *due = now() + COUNT_INTERVAL;
            let stored = |count: counts::Count| Count {
                socket: count.place.socket,
                value: count.number(),
                name: count.name,
                unit: count.unit,
            };
            self.notes
                .push(Note::Counts { time: now(), values: meter.read_interval().into_iter().map(stored).collect() });
        }
        if !round.sampled.is_empty() {
            // The recording is whole without its context.
            let _ = self.sampled.send(round.sampled);
        }
        if !flush && round.blocks.is_empty() {
            return true;
        }
        self.notes.push(Note::Clock { time: now() });
        self.file.append(std::mem::take(&mut self.notes), round.blocks)
    }

    /// Returns the file and the number of lost samples.
    pub fn close(mut self, last: Round) -> (RecordingFile, u64) {
        self.meter.iter_mut().for_each(|(_, due)| *due = 0);
        self.add(last, true);
        drop(self.sampled);
        self.file.append(self.context.iter().collect(), Vec::new());
        (self.file, self.losses.total())
    }
}
