//! The samples of the last few seconds.

use std::collections::VecDeque;

use itertools::izip;
use memlat_analysis::Recording;
use memlat_analysis::model::header::Header;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sample::{Batch, Column, to_id};
use memlat_analysis::model::sideband::Sideband;

use super::history::{InUse, TopHistory};

/// The history is pruned this often.
const PRUNE_INTERVAL: Nanos = 10_000_000_000;

/// What arrived in about half a second. The window moves on by whole slices.
#[derive(Default)]
struct Slice {
    start: Nanos,
    samples: Batch,
    /// The records that count only for this stretch of time.
    losses: Vec<Sideband>,
}

pub struct TopWindow {
    header: Header,
    length: Nanos,
    /// Oldest first.
    full: VecDeque<Slice>,
    current: Slice,
    history: TopHistory,
    /// The time that the recording has reached.
    end: Nanos,
    last_pruned: Nanos,
}

impl TopWindow {
    pub fn new(header: Header, length: Nanos) -> Self {
        let start = header.start.unwrap_or(0);
        let current = Slice { start, ..Slice::default() };
        Self {
            header,
            length,
            full: VecDeque::new(),
            current,
            history: TopHistory::default(),
            end: start,
            last_pruned: start,
        }
    }

    /// Adds samples with every record that they need. `time` is now.
    pub fn add(&mut self, samples: &Batch, sideband: Vec<Sideband>, time: Nanos) {
        self.end = time;
        self.current.samples.append(samples, 0..samples.len);
        for record in sideband {
            match record {
                Sideband::Lost { .. } | Sideband::Dropped { .. } | Sideband::Throttled => {
                    self.current.losses.push(record)
                }
                // The last round ends well after sampling has, and says when that was.
                Sideband::Clock { time } => self.end = time,
                // These speak of the whole recording.
                Sideband::CpuTime { .. } | Sideband::Coverage(_) | Sideband::LostTotal { .. } => {}
                _ => self.history.records.push(record),
            }
        }
    }

    /// Starts a new slice, and drops those that the window has left behind.
    pub fn advance(&mut self, is_running: impl Fn(Pid) -> bool) {
        let next = Slice { start: self.end, ..Slice::default() };
        self.full.push_back(std::mem::replace(&mut self.current, next));
        // Flushes come a little late, and one slice more would make the window too long by far more than that.
        let longest = self.length + self.length / 10;
        while self.full.len() > 1 && self.end - self.start() > longest {
            self.full.pop_front();
        }
        if self.end - self.last_pruned >= PRUNE_INTERVAL {
            self.last_pruned = self.end;
            let samples =
                self.slices().flat_map(|slice| izip!(&slice.samples[Column::Pid], &slice.samples[Column::Address]));
            let addresses = samples.filter_map(|(&pid, &address)| Some((to_id(pid)?, address))).collect();
            self.history.prune(InUse { since: self.start(), addresses }, is_running);
        }
    }

    fn slices(&self) -> impl Iterator<Item = &Slice> {
        self.full.iter().chain([&self.current])
    }

    fn start(&self) -> Nanos {
        self.full.front().unwrap_or(&self.current).start
    }

    /// A copy of the window that reads like any recording.
    pub fn recording(&self) -> Recording {
        let mut sideband = self.history.records.clone();
        sideband.extend(self.slices().flat_map(|slice| &slice.losses).cloned());
        sideband.push(Sideband::Clock { time: self.end });
        let header = Header { start: Some(self.start()), ..self.header.clone() };
        Recording::in_memory(header, sideband, self.slices().map(|slice| &slice.samples))
    }
}
