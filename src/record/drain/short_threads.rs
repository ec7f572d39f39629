//! Samples threads and processes that live for less than a period of the timer.
//!
//! Each new thread inherits a timer that starts at a full period, so a thread that ends sooner is never sampled. A server
//! with a thread for each request, or a shell script, can spend most of its time that way. [`ShortThreads`] notices this and
//! names the threads that start them. Those get a second timer, [`FASTER`] times as fast, which their later children inherit.
//! [`Thinner`] keeps one in `FASTER` of its samples in place of the usual timer's, so all samples have the same weight.
//!
//! Short threads also rob their parent of samples. When a CPU switches between two threads whose events are all inherited,
//! the kernel saves time by swapping the events, and the parent's half-run timer then ends with the child. An *anchor*, which
//! is an idle event that is not inherited, prevents the swap.

use foldhash::{HashMap, HashSet};
use memlat_analysis::model::ids::{Nanos, Tid};
use memlat_analysis::model::sideband::Sideband;

use crate::record::setup::plan::FASTER;

/// The evidence is weighed after this long if there is enough of it, and otherwise after [`PATIENCE`].
const WINDOW: Nanos = 40_000_000;
/// A thread that lives longer than this loses too little to matter. It is wall time, which includes waiting for a CPU.
const SHORT_LIFE: Nanos = 100_000_000;
/// The fast timer is worth its cost when short threads lose one part in this many of the CPU time.
const TOLERATED_LOSS: u64 = 10;
/// Fewer short threads than this in a window are a program's start-up.
const MIN_THREADS: u64 = 16;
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
    /// Give these threads an anchor.
    Anchor(Vec<Tid>),
    /// Give these threads the fast timer too.
    Start(Vec<Tid>),
    /// End all anchors and fast timers.
    Stop,
}

/// The short threads that ended in one window.
#[derive(Default)]
struct EndedThreads {
    /// How many, by spawner.
    ended: HashMap<Tid, u64>,
    /// An estimate of the CPU time that they had after their last sample.
    lost: Nanos,
}

impl EndedThreads {
    fn add(&mut self, spawner: Tid, lost: Nanos) {
        *self.ended.entry(spawner).or_default() += 1;
        self.lost += lost;
    }

    fn threads(&self) -> u64 {
        self.ended.values().sum()
    }

    /// The spawners, if their threads lose much beside the `sampled` time.
    fn spawners(self, sampled: Nanos) -> Vec<Tid> {
        let matters = self.threads() >= MIN_THREADS && self.lost * TOLERATED_LOSS >= sampled;
        if matters { self.ended.into_keys().collect() } else { Vec::new() }
    }
}

#[derive(Default)]
pub struct ShortThreads {
    period: Nanos,
    young: HashMap<Tid, Birth>,
    window_start: Nanos,
    sampled_before_window: Nanos,
    all: EndedThreads,
    /// Of those that lived long enough for the fast timer.
    catchable: EndedThreads,
    anchored: HashSet<Tid>,
    /// The threads that were given the fast timer or have inherited it.
    with_fast_timer: HashSet<Tid>,
    last_needed: Nanos,
    /// All short threads so far.
    pub count: u64,
}

impl ShortThreads {
    pub fn new(period: Nanos) -> Self {
        Self { period, ..Self::default() }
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
                let lost = life.min(self.period / 2);
                self.count += 1;
                self.all.add(birth.spawner, lost);
                if life >= self.period / FASTER {
                    self.catchable.add(birth.spawner, lost);
                }
            }
            _ => {}
        }
    }

    /// `sampled` is the CPU time that all samples so far stand for.
    pub fn decide(&mut self, now: Nanos, sampled: Nanos) -> Vec<Decision> {
        self.young.retain(|_, birth| birth.time + SHORT_LIFE > now);
        let window = if self.all.threads() >= MIN_THREADS { WINDOW } else { PATIENCE };
        if now < self.window_start + window {
            return Vec::new();
        }
        self.window_start = now;
        let sampled = sampled - std::mem::replace(&mut self.sampled_before_window, sampled);
        let mut to_anchor = std::mem::take(&mut self.all).spawners(sampled);
        let mut to_speed_up = std::mem::take(&mut self.catchable).spawners(sampled);
        if !to_anchor.is_empty() {
            self.last_needed = now;
        }
        to_anchor.retain(|tid| !self.anchored.contains(tid));
        to_anchor.truncate(MAX_SPAWNERS);
        // When there are too many, most will have exited. The next window begins again with those that matter then.
        let is_full = self.anchored.len() + to_anchor.len() > MAX_SPAWNERS;
        if is_full || !self.anchored.is_empty() && now >= self.last_needed + PATIENCE {
            self.anchored.clear();
            self.with_fast_timer.clear();
            return vec![Decision::Stop];
        }
        self.anchored.extend(&to_anchor);
        to_speed_up.retain(|&tid| self.anchored.contains(&tid) && self.with_fast_timer.insert(tid));
        let mut decisions = Vec::new();
        if !to_anchor.is_empty() {
            decisions.push(Decision::Anchor(to_anchor));
        }
        if !to_speed_up.is_empty() {
            decisions.push(Decision::Start(to_speed_up));
        }
        decisions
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
        assert_eq!(short.decide(WINDOW, 1000 * PERIOD), [], "other threads use nearly all the time");
        spawn(&mut short, PERIOD / 100);
        assert_eq!(short.decide(2 * WINDOW, 1000 * PERIOD), [Decision::Anchor(vec![1])], "too short for either timer");
        spawn(&mut short, PERIOD / 2);
        assert_eq!(short.decide(3 * WINDOW, 1005 * PERIOD), [Decision::Start(vec![1])]);
        assert_eq!(short.decide(4 * WINDOW, 1005 * PERIOD), []);
        assert_eq!(short.decide(3 * WINDOW + PATIENCE, 1005 * PERIOD), [Decision::Stop]);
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
