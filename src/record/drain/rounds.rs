//! Drains every ring in rounds, with one thread per node.
//!
//! Rings are not ordered against each other: a sample can be drained before the mapping that it is in. So all drainers first
//! give up their side-band records, those are applied in the order of their times, and only then are the samples looked at.
//! A round's *horizon* is the time at which it began: all that happened before it has been drained.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use foldhash::HashSet;
use itertools::Itertools;
use memlat_analysis::format::decode::Decoder;
use memlat_analysis::model::ids::{CpuId, Nanos, Pid};
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::model::topology::Topology;
use memlat_analysis::resolve::spaces::replay::{TaskChange, change_of};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::drainer::{Drainer, Shared};
use super::heap_growth::HeapGrowth;
use super::newcomers::Newcomers;
use super::short_threads::{Decision, ShortThreads};
use super::sink::RecordSink;
use super::tally::RecordTally;
use super::touch_quota::TouchQuota;
use crate::machine::numa;
use crate::record::clock::now;
use crate::record::heap::Heap;
use crate::record::process::address_spaces::AddressSpaces;
use crate::record::process::existing;
use crate::record::process::needs::Needs;
use crate::record::setup::plan::Plan;
use crate::record::setup::ring::Rings;
use crate::workload::target::Found;

/// The kernel stamps a record before it writes it, so a record can arrive this long after its time.
const WRITE_DELAY: Nanos = 5_000_000;
/// How often all binaries are checked for having been deleted.
const RELEASE_INTERVAL: Nanos = 100_000_000;

pub struct Rounds<'a> {
    /// One for each drainer. A single one needs none: waking a thread would cost as much as its work.
    threads: Option<ThreadPool>,
    drainers: Vec<Mutex<Drainer<'a>>>,
    allowed_cpus: Vec<CpuId>,
    last_horizon: Nanos,
    next_release: Nanos,
    /// Records that the next round applies, and records that it passes on.
    held_back: Vec<Sideband>,
    unsent: Vec<Sideband>,
    has_lost_records: bool,
    /// The drainers still know the ids of fast timers that have been closed.
    has_stale_timers: bool,
    touch_quota: TouchQuota,
    heap_growth: HeapGrowth,
    /// Faults are counted exactly, and every process has too many of them for a lot to save anything.
    pub newcomers: Option<Newcomers>,
    pub spaces: AddressSpaces,
    pub heap: Option<Heap<'a>>,
    pub short_threads: Option<ShortThreads>,
    pub tally: RecordTally,
}

/// What a round adds to the recording, beside the samples that the sink has got.
pub struct Round {
    pub sideband: Vec<Sideband>,
    pub sampled: HashSet<Pid>,
    /// Nearly all its faults were a managed heap that grows quickly.
    pub is_heap_growth: bool,
}

impl<'a> Rounds<'a> {
    /// Call it once the events are open, so that nothing falls between the target's present state and the first record.
    pub fn new<E>(plan: &'a Plan, rings: &'a Rings<E>, topology: &Topology, target: &Found) -> Result<Self> {
        let by_node =
            rings.iter().map(|(&cpu, ring)| (cpu, &ring.buffer)).into_group_map_by(|&(cpu, _)| topology.node_of(cpu));
        let drainer = |(index, rings)| Mutex::new(Drainer::new(index, plan, rings, topology.only_memory_node()));
        let drainers = by_node.into_values().enumerate().map(drainer).collect_vec();
        let threads = ThreadPoolBuilder::new().num_threads(drainers.len()).thread_name(|_| "memlat-drain".to_owned());
        let (mut spaces, mut unsent) = (AddressSpaces::default(), Vec::new());
        for record in target.existing().into_iter().flat_map(existing::snapshot) {
            spaces.apply(&record, &mut unsent);
        }
        let follows_threads = matches!(target, Found::Command(_) | Found::Processes(_));
        Ok(Self {
            threads: (drainers.len() > 1).then(|| threads.build()).transpose()?,
            drainers,
            allowed_cpus: numa::allowed_cpus()?,
            last_horizon: 0,
            next_release: 0,
            held_back: Vec::new(),
            unsent,
            has_lost_records: false,
            has_stale_timers: false,
            touch_quota: TouchQuota::default(),
            heap_growth: HeapGrowth::default(),
            newcomers: plan.design.source.tells_use().then(Newcomers::default),
            spaces,
            heap: None,
            short_threads: plan.timer_period().filter(|_| follows_threads).map(ShortThreads::new),
            tally: RecordTally::default(),
        })
    }

    pub fn drainers(&self) -> usize {
        self.drainers.len()
    }

    fn on_each<T: Send>(&self, work: impl Fn(&mut Drainer) -> T + Sync) -> Vec<T> {
        let work = |index: usize| work(&mut self.drainers[index].lock().unwrap_or_else(PoisonError::into_inner));
        self.threads.as_ref().map_or_else(|| vec![work(0)], |threads| threads.broadcast(|thread| work(thread.index())))
    }

    /// What to do about short threads.
    pub fn judge_short_threads(&mut self) -> Vec<Decision> {
        let Some(short_threads) = &mut self.short_threads else { return Vec::new() };
        let decisions = short_threads.decide(now(), self.tally.weight);
        if decisions.contains(&Decision::Stop) {
            self.has_stale_timers = true;
        } else if !decisions.is_empty() && std::mem::take(&mut self.has_stale_timers) {
            self.on_each(|drainer| drainer.forget_fast_timers());
        }
        decisions
    }

    /// Ends `--heap`, and returns its last records.
    pub fn finish_heap(&mut self) -> Vec<Sideband> {
        let mut needs = Needs::default();
        for record in self.heap.take().into_iter().flat_map(Heap::finish) {
            needs.record(&self.spaces, record);
        }
        needs.records
    }

    /// Gives the calling thread all its CPUs back.
    pub fn finish(self) -> RecordTally {
        // On fewer CPUs, what follows only takes longer.
        let _ = numa::pin_this_thread(&self.allowed_cpus);
        self.tally
    }

    /// A sample reaches the sink in the round after the one that drains it.
    pub fn run(&mut self, decoder: &Decoder, may_duplicate: bool, sink: &dyn RecordSink, flush: bool) -> Round {
        let horizon = now();
        let mut drained = std::mem::take(&mut self.held_back);
        for mut records in self.on_each(|drainer| drainer.drain(decoder)) {
            drained.append(&mut records);
        }
        drained.sort_by_key(Sideband::time);
        let mut needs = Needs::default();
        needs.records.append(&mut self.unsent);
        self.apply(&mut drained, horizon, &mut needs.records);

        let is_preloaded = self.heap.is_some();
        let newcomers = self.newcomers.as_ref().filter(|newcomers| newcomers.is_active());
        let shared = Shared {
            decoder,
            may_duplicate,
            is_preloaded,
            horizon,
            sideband: &drained,
            spaces: &self.spaces,
            newcomers,
            sink,
        };
        let digests = self.on_each(|drainer| {
            if flush {
                drainer.keep_out_of_the_way(&self.allowed_cpus);
            }
            drainer.digest(&shared)
        });
        let (mut sampled, mut touches) = (HashSet::default(), Vec::new());
        for digest in digests {
            needs.append(digest.needs);
            touches.extend(digest.touches);
            sampled.extend(digest.sampled);
            self.tally.add(digest.tally);
        }
        let is_heap_growth =
            self.heap_growth.is_rapid(&touches, horizon - self.last_horizon, |pid| self.spaces.is_jvm(pid));
        for touch in touches.into_iter().filter_map(|touch| self.touch_quota.admit(touch)) {
            needs.record(&self.spaces, Sideband::Touch(touch));
        }
        if let Some(heap) = &mut self.heap {
            let drainers = self.drainers.iter_mut().filter_map(|drainer| drainer.get_mut().ok());
            let batches = drainers.map(|drainer| drainer.latest_samples());
            for record in heap.round(horizon, &drained, batches, &self.spaces) {
                needs.record(&self.spaces, record);
            }
        }
        drop(drained);
        let sideband = self.tidy(needs, &sampled, horizon, flush);
        Round { sideband, sampled, is_heap_growth }
    }

    fn apply(&mut self, records: &mut Vec<Sideband>, horizon: Nanos, out: &mut Vec<Sideband>) {
        records.retain(|record| {
            // The fork of this process may be in a ring that had been drained by then.
            let is_early = change_of(record).is_some_and(|(time, task, change)| {
                let needed = if let TaskChange::Forked { parent } = change { parent.pid } else { task.pid };
                time >= horizon && !self.spaces.knows(needed)
            });
            if is_early {
                self.held_back.push(record.clone());
                return false;
            }
            self.has_lost_records |= matches!(record, Sideband::Lost { .. });
            self.spaces.apply(record, out);
            if let Some(newcomers) = &mut self.newcomers {
                newcomers.observe(record);
            }
            if let Some(short_threads) = &mut self.short_threads {
                short_threads.observe(record);
            }
            true
        });
    }

    /// Follows up what the samples left open, and forgets what no sample can refer to any more.
    fn tidy(&mut self, needs: Needs, sampled: &HashSet<Pid>, horizon: Nanos, flush: bool) -> Vec<Sideband> {
        let Needs { mut records, unexplained, in_files } = needs;
        for &pid in sampled {
            self.spaces.check_program(pid, &mut records);
            self.spaces.count_sampled_round(pid, &mut records);
        }
        for address in unexplained {
            self.spaces.add_unexplained(address);
        }
        self.spaces.confirm_files(in_files);
        let settled = horizon.saturating_sub(WRITE_DELAY);
        self.spaces.reread(now(), settled, &mut records);
        // The homes of this round's samples are verified in the next, which needs their processes.
        let ended = std::mem::replace(&mut self.last_horizon, horizon).saturating_sub(WRITE_DELAY);
        self.spaces.forget(settled, ended, &mut records);
        if let Some(newcomers) = &mut self.newcomers {
            newcomers.forget(ended);
        }
        if flush && std::mem::take(&mut self.has_lost_records) {
            self.spaces.forget_dead();
            self.spaces.doubt_programs(horizon);
        }
        let is_due = horizon >= self.next_release;
        if is_due {
            self.next_release = horizon + RELEASE_INTERVAL;
        }
        self.spaces.files.release(is_due);
        records
    }
}
