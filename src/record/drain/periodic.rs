//! The side-band records that come from no ring: `--count`'s readings, the context, and the clock.

use std::sync::mpsc::{self, Receiver, Sender};

use foldhash::HashSet;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::{Count, Sideband};

use crate::count::Meter;
use crate::kernel::LinuxEvent;
use crate::record::clock::now;
use crate::record::process::context;

const COUNT_INTERVAL: Nanos = 100_000_000;
/// Waking the thread that watches the context is costly, so it hears of processes ever less often, down to this.
const LONGEST_SILENCE: Nanos = 500_000_000;

pub struct Periodic<'a> {
    meter: Option<Meter<'a, LinuxEvent>>,
    next_count: Nanos,
    started: Nanos,
    /// The processes with samples of which the watching thread has not yet heard.
    sampled: HashSet<Pid>,
    next_announcement: Nanos,
    to_watcher: Sender<HashSet<Pid>>,
    from_watcher: Receiver<Sideband>,
}

impl<'a> Periodic<'a> {
    /// Starts the thread that watches the context.
    pub fn start(meter: Option<Meter<'a, LinuxEvent>>) -> Self {
        let (to_watcher, sampled) = mpsc::channel();
        let (found, from_watcher) = mpsc::channel();
        std::thread::spawn(move || context::watch(sampled, found));
        Self {
            meter,
            next_count: now() + COUNT_INTERVAL,
            started: now(),
            sampled: HashSet::default(),
            next_announcement: 0,
            to_watcher,
            from_watcher,
        }
    }

    /// Adds what is due after a round in which these processes had samples.
    pub fn add_due(&mut self, sampled: HashSet<Pid>, flush: bool, sideband: &mut Vec<Sideband>) {
        let time = now();
        sideband.extend(self.from_watcher.try_iter());
        if time >= self.next_count {
            self.next_count = time + COUNT_INTERVAL;
            sideband.extend(self.read_meter());
        }
        self.sampled.extend(sampled);
        if !self.sampled.is_empty() && time >= self.next_announcement {
            self.next_announcement = time + ((time - self.started) / 8).min(LONGEST_SILENCE);
            // The recording is whole without its context.
            let _ = self.to_watcher.send(std::mem::take(&mut self.sampled));
        }
        if flush {
            sideband.push(Sideband::Clock { time });
        }
    }

    /// Adds the last readings. `end` is when sampling stopped.
    pub fn finish(mut self, sampled: HashSet<Pid>, end: Nanos, sideband: &mut Vec<Sideband>) {
        sideband.extend(self.read_meter());
        sideband.push(Sideband::Clock { time: end });
        self.sampled.extend(sampled);
        let _ = self.to_watcher.send(self.sampled);
        drop(self.to_watcher);
        sideband.extend(self.from_watcher);
    }

    fn read_meter(&mut self) -> Option<Sideband> {
        let counts = self.meter.as_mut()?.read_interval().into_iter();
        let stored = counts.map(|count| Count {
            socket: count.place.socket,
            value: count.number(),
            name: count.name,
            unit: count.unit.to_string(),
        });
        Some(Sideband::Counts { time: now(), values: stored.collect() })
    }
}
