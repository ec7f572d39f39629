//! Keeps the number of recorded processes from growing with the length of the run.
//!
//! A process with a single sample costs a report a few KiB of records, and a script can start millions. So past [`FREE`]
//! processes, a new one's first few samples are kept only by lot, and weigh more if they are. The odds fall as processes
//! come, so that the number kept grows with their logarithm. A process that goes on to have more samples is recorded like any
//! other from then on.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::resolve::spaces::replay::{TaskChange, change_of};

/// Nothing is left out before this many forks and execs.
const FREE: u64 = 4096;
/// The odds are one in two after this many lots, one in three after twice as many, and so on.
const LOTS_PER_STEP: u64 = 512;
/// How many of a process's samples and first touches its lot decides about.
const FIRST_SAMPLES: u32 = 12;
/// A period of a millisecond times this still fits a recording's 32 bits.
const LARGEST_WEIGHT: u64 = 4000;

struct Newcomer {
    samples: u32,
    /// Drawn at its first sample. 0 leaves its samples out.
    weight: Option<u64>,
    exited: Option<Nanos>,
}

#[derive(Default)]
struct Lottery {
    newcomers: HashMap<Pid, Newcomer>,
    lots: u64,
    left_out: u64,
}

#[derive(Default)]
pub struct Newcomers {
    started: u64,
    /// A process can have samples on several nodes.
    lottery: Mutex<Lottery>,
}

impl Newcomers {
    fn lottery(&mut self) -> &mut Lottery {
        self.lottery.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn observe(&mut self, record: &Sideband) {
        match change_of(record) {
            Some((_, task, TaskChange::Forked { .. })) => self.start(task.pid),
            // A process that runs one program after another costs as much as many processes do.
            Some((_, task, TaskChange::Executed(_)))
                if self.is_active() && !self.lottery().newcomers.contains_key(&task.pid) =>
            {
                self.start(task.pid);
            }
            Some((_, _, TaskChange::Executed(_))) if !self.is_active() => self.started += 1,
            Some((time, task, TaskChange::Exited)) if task.pid == task.tid => {
                if let Some(newcomer) = self.lottery().newcomers.get_mut(&task.pid) {
                    newcomer.exited = Some(time);
                }
            }
            _ => {}
        }
    }

    fn start(&mut self, pid: Pid) {
        self.started += 1;
        if self.is_active() {
            self.lottery().newcomers.insert(pid, Newcomer { samples: 0, weight: None, exited: None });
        }
    }

    pub fn is_active(&self) -> bool {
        self.started > FREE
    }

    /// For each sample's process, what to multiply its period by. 0 leaves the sample out.
    pub fn weigh(&self, pids: impl Iterator<Item = Option<Pid>>) -> Vec<u64> {
        let Lottery { newcomers, lots, left_out } = &mut *self.lottery.lock().unwrap_or_else(PoisonError::into_inner);
        let weigh = |pid: Option<Pid>| {
            let newcomer = pid.and_then(|pid| newcomers.get_mut(&pid));
            let Some(newcomer) = newcomer.filter(|newcomer| newcomer.samples < FIRST_SAMPLES) else { return 1 };
            newcomer.samples += 1;
            *newcomer.weight.get_or_insert_with(|| {
                let odds = (1 + *lots / LOTS_PER_STEP).min(LARGEST_WEIGHT);
                *lots += 1;
                let has_won = fastrand::u64(..odds) == 0;
                *left_out += u64::from(!has_won);
                if has_won { odds } else { 0 }
            })
        };
        pids.map(weigh).collect()
    }

    pub fn forget(&mut self, before: Nanos) {
        let is_due = |newcomer: &Newcomer| newcomer.exited.is_none_or(|exited| exited >= before);
        self.lottery().newcomers.retain(|_, newcomer| newcomer.samples < FIRST_SAMPLES && is_due(newcomer));
    }

    pub fn left_out(&mut self) -> u64 {
        self.lottery().left_out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_of_many_processes_are_kept_and_their_weights_make_up_for_the_rest() {
        fastrand::seed(1);
        let mut newcomers = Newcomers::default();
        let mut weights = Vec::new();
        for pid in 2..100_002 {
            newcomers.observe(&Sideband::Fork { time: 1, pid, tid: pid, parent_pid: 1, parent_tid: 1 });
            weights.extend(newcomers.weigh([Some(pid)].into_iter()));
        }
        assert!(weights.iter().filter(|&&weight| weight > 0).count() < 8000);
        assert!(weights.iter().sum::<u64>().abs_diff(100_000) < 10_000);
        let later = newcomers.weigh(std::iter::repeat_n(Some(100_001), 100));
        assert!(later[FIRST_SAMPLES as usize..].iter().all(|&weight| weight == 1));
    }
}
