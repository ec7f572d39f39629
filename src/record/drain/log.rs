//! Passes each round on to the file and to the thread that watches the context.

use std::sync::mpsc::{self, Receiver, Sender};

use foldhash::HashSet;
use memlat_analysis::analyses::counts;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::losses::Losses;
use memlat_analysis::model::sideband::{Count, Sideband};

use super::file::RecordingFile;
use super::rounds::Round;
use crate::count::Meter;
use crate::kernel::LinuxEvent;
use crate::record::clock::now;
use crate::record::process::context;

const COUNT_INTERVAL: Nanos = 100_000_000;
/// Blocks wait for a flush or for this many samples, since waking the writing thread is costly.
const MAX_WAITING_SAMPLES: u64 = 1 << 18;
/// For the same reason the watching thread hears of processes ever less often, down to this.
const LONGEST_SILENCE: Nanos = 500_000_000;

pub struct Log<'a> {
    file: RecordingFile,
    /// What is not yet passed on.
    waiting: Round,
    pub losses: Losses,
    /// For `--count`, with when it is next read.
    meter: Option<(Meter<'a, LinuxEvent>, Nanos)>,
    started: Nanos,
    sampled: Sender<HashSet<Pid>>,
    next_sampled: Nanos,
    context: Receiver<Sideband>,
}

impl<'a> Log<'a> {
    pub fn new(file: RecordingFile, notes: Vec<Sideband>, meter: Option<Meter<'a, LinuxEvent>>) -> Self {
        let ((sampled, to_watch), (watched, context)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || context::watch(to_watch, watched));
        Self {
            file,
            waiting: Round { notes, ..Round::default() },
            losses: Losses::default(),
            meter: meter.map(|meter| (meter, now() + COUNT_INTERVAL)),
            started: now(),
            sampled,
            next_sampled: 0,
            context,
        }
    }

    /// Returns false once the file cannot be written.
    pub fn add(&mut self, round: Round, flush: bool) -> bool {
        self.losses.extend(&round.notes);
        let Round { notes, blocks, sampled } = &mut self.waiting;
        notes.extend(round.notes.into_iter().chain(self.context.try_iter()));
        blocks.extend(round.blocks);
        sampled.extend(round.sampled);
        if let Some((meter, due)) = self.meter.as_mut().filter(|(_, due)| now() >= *due) {
            *due = now() + COUNT_INTERVAL;
            let stored = |count: counts::Count| Count {
                socket: count.place.socket,
                value: count.number(),
                name: count.name,
                unit: count.unit,
            };
            notes.push(Sideband::Counts {
                time: now(),
                values: meter.read_interval().into_iter().map(stored).collect(),
            });
        }
        if !sampled.is_empty() && now() >= self.next_sampled {
            self.next_sampled = now() + ((now() - self.started) / 8).min(LONGEST_SILENCE);
            // The recording is whole without its context.
            let _ = self.sampled.send(std::mem::take(sampled));
        }
        if !flush && blocks.iter().map(|block| block.samples).sum::<u64>() < MAX_WAITING_SAMPLES {
            return true;
        }
        notes.push(Sideband::Clock { time: now() });
        self.file.append(std::mem::take(notes), std::mem::take(blocks))
    }

    /// Returns the file and the number of lost samples.
    pub fn close(mut self, last: Round) -> (RecordingFile, u64) {
        self.meter.iter_mut().for_each(|(_, due)| *due = 0);
        self.next_sampled = 0;
        self.add(last, true);
        drop(self.sampled);
        self.file.append(self.context.iter().collect(), Vec::new());
        (self.file, self.losses.total())
    }
}
