//! The totals that findings are measured against, and the thresholds that all of them must pass.

use itertools::Itertools;

use super::finding::{Code, CodeKey, Measure};
use crate::analyses::remote::{Counted, Traffic};
use crate::analyses::runtime::Runtime;
use crate::model::ids::Pid;
use crate::query::{Scan, Sums};

/// A conclusion needs this many samples, counted as if their periods were equal.
pub const MIN_SAMPLES: f64 = 30.0;
/// A finding's loads must be this part of the cost of all loads.
const MIN_OF_LOADS: f64 = 0.05;
/// Where the samples measure CPU time, they must also be this part of it.
const MIN_OF_CPU_TIME: f64 = 0.02;

/// What a finding's saving is a share of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// All CPU time.
    CpuTime,
    /// The latency of all sampled loads.
    Latency,
    /// All sampled loads, where none has a latency.
    Loads,
}

/// The totals of the samples that the filter keeps.
pub(crate) struct Baseline<'a> {
    pub scan: &'a Scan<'a>,
    pub loads: Sums,
    /// All CPU time, where the samples measure it.
    pub cpu_nanos: Option<u64>,
    /// The samples that the [`Cost`] is made of.
    pub sampled: Sums,
    /// The part of the CPU time that page faults take. Without samples of the kernel it is all of the kernel's.
    pub fault_time: Option<f64>,
    /// The part of the whole run's [`Cost`] that the filter keeps.
    pub selected: f64,
    /// Which loads `traffic` has.
    pub counted: Counted,
    pub traffic: Traffic,
    /// Whether any page's node is known.
    pub has_homes: bool,
}

impl Baseline<'_> {
    pub fn cost(&self) -> Cost {
        match self.cpu_nanos {
            Some(_) => Cost::CpuTime,
            None if self.loads.has_latency() => Cost::Latency,
            None => Cost::Loads,
        }
    }

    /// Their part of the [`Cost`] that the filter keeps.
    pub fn share(&self, affected: &Sums) -> f64 {
        match self.cpu_nanos {
            Some(nanos) => affected.weight as f64 / nanos.max(1) as f64,
            None => affected.cost_share(&self.loads),
        }
    }

    /// [`Self::share`], with its interval.
    pub fn measure(&self, affected: &Sums) -> Measure {
        let share = self.share(affected).min(1.0);
        Measure { samples: affected.samples, share, interval: self.sampled.interval(share).into_inner().into() }
    }

    /// The part of the whole run's [`Cost`] that would be saved if these loads took `floor` cycles, or no time at all.
    pub fn saving(&self, affected: &Sums, floor: Option<f64>) -> f64 {
        let kept = floor.zip(affected.mean()).map_or(0.0, |(floor, mean)| (floor / mean).min(1.0));
        self.share(affected) * (1.0 - kept) * self.selected
    }

    pub fn is_costly(&self, affected: &Sums) -> bool {
        affected.cost_share(&self.loads) >= MIN_OF_LOADS && self.share(affected) >= MIN_OF_CPU_TIME
    }

    /// Whether they are costly, and numerous enough for a finding.
    pub fn matters(&self, affected: &Sums) -> bool {
        affected.effective_samples() >= MIN_SAMPLES && self.is_costly(affected)
    }

    /// The costliest line of the costliest function. A place may be listed several times.
    pub(super) fn costliest_code<'a>(&self, places: impl IntoIterator<Item = (CodeKey, &'a Sums)>) -> Option<Code> {
        let lines = places.into_iter().map(|(key, sums)| (key, sums.cost(&self.loads))).into_grouping_map().sum();
        let functions = lines.iter().map(|(key, &cost)| ((key.function, key.module), cost)).into_grouping_map().sum();
        let costs = |(key, cost): &(CodeKey, u128)| (functions[&(key.function, key.module)], *cost);
        // The numbers of names depend on timing, so their texts break a tie.
        lines.into_iter().max_set_by_key(costs).into_iter().filter_map(|(key, _)| key.named(self.scan.names)).min()
    }

    /// What a process of one of the recordings runs on.
    pub fn runtime(&self, recording: usize, process: Option<Pid>) -> Runtime {
        let recording = &self.scan.recordings[recording];
        process.map_or_else(|| Runtime::of(recording), |pid| Runtime::of_process(recording, pid))
    }
}
