//! Samples threads and processes that live for less than a period of the timer.
//!
//! Each new thread inherits a timer that starts at a full period, so a thread that ends sooner is never sampled. A server
//! with a thread for each request, or a shell script, can spend most of its time that way. [`ShortThreads`] notices this and
//! names the threads that start them. Those get a second timer, [`FASTER`] times as fast, which their later children inherit.
//! [`Thinner`] keeps one in `FASTER` of its samples in place of the usual timer's, so all samples have the same weight.

use foldhash::{HashMap, HashSet};
use memlat_analysis::model::ids::{Nanos, Tid};
use memlat_analysis::model::sideband::Sideband;

use crate::record::setup::plan::FASTER;

/// How often the evidence is weighed.
const WINDOW: Nanos = 40_000_000;
/// A thread that lives longer than this loses too little to matter. It is wall time, which includes waiting for a CPU.
const SHORT_LIFE: Nanos = 100_000_000;
/// The fast timer is worth its cost when short threads lose one part in this many of the CPU time.
const TOLERATED_LOSS: u64 = 10;
/// Fewer short threads than this in a window are a program's start-up.
const MIN_THREADS: u64 = 12;
/// The fast timer ends when it has not been needed for this long.
const PATIENCE: Nanos = 1_000_000_000;
/// Each takes a descriptor for each CPU.
const MAX_SPAWNERS: usize = 32;

struct Birth {
    time: Nanos,
    /// The nearest ancestor that was not young itself, and so will probably start more.
    spawner: Tid,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Keep,
    /// Give these threads the fast timer too.
    Start(Vec<Tid>),
    Stop,
}

pub struct ShortThreads {
    period: Nanos,
    young: HashMap<Tid, Birth>,
    window_start: Nanos,
    sampled_before_window: Nanos,
    /// By spawner, the short threads that ended in this window.
    ended: HashMap<Tid, u64>,
    /// An estimate of the CPU time that they had after their last sample.
    lost: Nanos,
    /// The threads that were given the fast timer or have inherited it, and how many were given it.
    with_fast_timer: HashSet<Tid>,
    spawners: usize,
    last_needed: Nanos,
    /// All short threads so far.
    pub count: u64,
}

impl ShortThreads {
    pub fn new(period: Nanos) -> Self {
        Self {
            period,
            young: HashMap::default(),
            window_start: 0,
            sampled_before_window: 0,
            ended: HashMap::default(),
            lost: 0,
            with_fast_timer: HashSet::default(),
            spawners: 0,
            last_needed: 0,
            count: 0,
        }
    }

    pub fn observe(&mut self, record: &Sideband) {
        match *record {
            Sideband::Fork { time, tid, parent_tid, .. } => {
                let spawner = self.young.get(&parent_tid).map_or(parent_tid, |parent| parent.spawner);
                self.young.insert(tid, Birth { time, spawner });
                if self.with_fast_timer.contains(&parent_tid) {
                    self.with_fast_timer.insert(tid);
                }
            }
            Sideband::Exit { time, tid, .. } => {
                self.with_fast_timer.remove(&tid);
                let Some(birth) = self.young.remove(&tid) else { return };
                let life = time.saturating_sub(birth.time);
                self.count += 1;
                // The fast timer would miss a still shorter one too.
                if life >= self.period / FASTER {
                    *self.ended.entry(birth.spawner).or_default() += 1;
                    self.lost += life.min(self.period / 2);
                }
            }
            _ => {}
        }
    }

    /// `sampled` is the CPU time that all samples so far stand for.
    pub fn decide(&mut self, now: Nanos, sampled: Nanos) -> Decision {
        if now < self.window_start + WINDOW {
            return Decision::Keep;
        }
        self.window_start = now;
        self.young.retain(|_, birth| birth.time + SHORT_LIFE > now);
        let sampled = sampled - std::mem::replace(&mut self.sampled_before_window, sampled);
        let ended = std::mem::take(&mut self.ended);
        let lost = std::mem::take(&mut self.lost);
        if ended.values().sum::<u64>() >= MIN_THREADS && lost * TOLERATED_LOSS >= sampled {
            self.last_needed = now;
            let lacking = ended.into_keys().filter(|tid| !self.with_fast_timer.contains(tid));
            let new: Vec<Tid> = lacking.take(MAX_SPAWNERS).collect();
            if self.spawners + new.len() > MAX_SPAWNERS {
                // Most of them will have exited. The next window begins again with those that matter now.
                return self.stop();
            }
            self.spawners += new.len();
            self.with_fast_timer.extend(&new);
            return if new.is_empty() { Decision::Keep } else { Decision::Start(new) };
        }
        if self.spawners > 0 && now >= self.last_needed + PATIENCE { self.stop() } else { Decision::Keep }
    }

    fn stop(&mut self) -> Decision {
        self.spawners = 0;
        self.with_fast_timer.clear();
        Decision::Stop
    }
}

/// Merges the samples of the two timers. Each draining thread has its own.
#[derive(Default)]
pub struct Thinner {
    /// The threads that have had a fast sample since their last usual one, and on which CPUs.
    covered: HashMap<Tid, HashSet<u64>>,
    /// The position within a run of `FASTER` fast samples, and the one to keep.
    position: u64,
    chosen: u64,
}

impl Thinner {
    pub fn keeps(&mut self, tid: Tid, cpu: u64, is_fast: bool) -> bool {
        if !is_fast {
            return !self.covered.get_mut(&tid).is_some_and(|cpus| cpus.remove(&cpu));
        }
        self.covered.entry(tid).or_default().insert(cpu);
        // Always keeping the last of a run would fall in step with threads that all live equally long.
        if self.position == 0 {
            self.chosen = fastrand::u64(..FASTER);
        }
        let is_chosen = self.position == self.chosen;
        self.position = (self.position + 1) % FASTER;
        is_chosen
    }

    pub fn forget(&mut self, tid: Tid) {
        self.covered.remove(&tid);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Nanos = 1_000_000;

    /// Thread 1 starts 20 threads that each live for `life`.
    fn spawn(short: &mut ShortThreads, life: Nanos) {
        for tid in 100..120 {
            short.observe(&Sideband::Fork { time: WINDOW, pid: 1, tid, parent_pid: 1, parent_tid: 1 });
            short.observe(&Sideband::Exit { time: WINDOW + life, pid: 1, tid });
        }
    }

    #[test]
    fn the_fast_timer_runs_only_while_it_would_find_much_time() {
        let mut short = ShortThreads::new(PERIOD);
        spawn(&mut short, PERIOD / 2);
        assert_eq!(short.decide(WINDOW, 1000 * PERIOD), Decision::Keep, "other threads use nearly all the time");
        spawn(&mut short, PERIOD / 100);
        assert_eq!(short.decide(2 * WINDOW, 1000 * PERIOD), Decision::Keep, "too short for either timer");
        spawn(&mut short, PERIOD / 2);
        assert_eq!(short.decide(3 * WINDOW, 1005 * PERIOD), Decision::Start(vec![1]));
        assert_eq!(short.decide(4 * WINDOW, 1005 * PERIOD), Decision::Keep);
        assert_eq!(short.decide(3 * WINDOW + PATIENCE, 1005 * PERIOD), Decision::Stop);
    }

    #[test]
    fn a_thread_with_both_timers_counts_once() {
        let mut thinner = Thinner::default();
        let mut kept = 0;
        for _ in 0..10 {
            kept += (0..FASTER).filter(|_| thinner.keeps(7, 0, true)).count();
            kept += usize::from(thinner.keeps(7, 0, false));
            assert!(thinner.keeps(8, 0, false));
        }
        assert_eq!(kept, 10);
        assert!(thinner.keeps(7, 0, false), "the fast timer has stopped");
    }
}
