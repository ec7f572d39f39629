//! Latency, memory-bound share, remote share and recorded bandwidth in each step of time.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::remote::{Counted, Traffic};
use super::summary::{TimeKey, Verdicts};
use crate::Recording;
use crate::model::sideband::Sideband;
use crate::model::topology::Locality;
use crate::query::{Query, Scan, Spread, Steps, Sums};

crate::group_key! {
    struct ByStep { interval: u64 = Interval }

    struct ByDistance { reach: u64 = Reach, locality: Option<Locality> = Locality, interval: u64 = Interval }
}

/// Seconds from the start, and the figure then, if there is one.
pub type Reading = (f64, Option<f64>);

/// The loads of one step.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StepLoads {
    /// All of them.
    pub sums: Sums,
    /// Their latencies.
    pub spread: Spread,
    /// Those that [`History::counted`] names, by where their page lived.
    pub traffic: Traffic,
    /// The share of the step's sampled CPU time that waits for memory, if there are enough samples of CPU time.
    pub memory_bound: Option<f64>,
}

/// A counter of bytes a second that was recorded beside the samples.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BandwidthCounter {
    /// Such as `MiB/s`.
    pub unit: String,
    /// Its host, if the recordings have counters of several.
    pub host: Option<String>,
    /// Its socket, if it is not the whole machine's.
    pub socket: Option<u32>,
    /// Its name.
    pub name: String,
}

/// How a run went.
#[non_exhaustive]
pub struct History {
    /// One for each step. Empty if no load has a time.
    pub steps: Vec<StepLoads>,
    /// All loads.
    pub total: Sums,
    /// Which loads the remote share counts.
    pub counted: Counted,
    /// Whether the page's node is known for any load.
    pub has_homes: bool,
}

impl History {
    /// Reads the samples once.
    pub fn new(scan: &Scan, steps: &Steps) -> Self {
        let measures_cpu_time = scan.source().measures_cpu_time();
        let [latencies, distances, times] = steps.applied_to(scan).run([
            scan.loads(Query::of::<ByStep>().with_spread()),
            scan.loads(Query::of::<ByDistance>()),
            if measures_cpu_time { Query::of::<(ByStep, TimeKey)>() } else { Query::of::<()>() },
        ]);
        let counted = Counted::among(distances.typed::<ByDistance>().map(|(key, _)| key.reach));
        let mut by_step = Vec::new();
        for (step, (sums, spread)) in latencies.merge_by(|key: ByStep| steps.index(key.interval)) {
            by_step.resize(steps.count(), StepLoads::default());
            by_step[step] = StepLoads { sums, spread, ..StepLoads::default() };
        }
        for (key, sums) in distances.typed::<ByDistance>().filter(|(key, _)| counted.includes(key.reach)) {
            if let Some(step) = steps.index(key.interval) {
                by_step[step].traffic.add(key.locality, sums);
            }
        }
        let mut cpu_times = vec![(Sums::default(), Verdicts::default()); by_step.len()];
        for ((ByStep { interval }, key), sums) in times.typed::<(ByStep, TimeKey)>().filter(|_| measures_cpu_time) {
            if let Some((all, verdicts)) = steps.index(interval).and_then(|step| cpu_times.get_mut(step)) {
                *all += sums;
                verdicts.add(key.verdict(), sums.weight as f64);
            }
        }
        for (step, (all, verdicts)) in by_step.iter_mut().zip(cpu_times) {
            step.memory_bound = (!all.is_thin()).then(|| verdicts.estimate() / all.weight as f64);
        }
        let has_homes = distances.typed::<ByDistance>().any(|(key, _)| key.locality.is_some());
        Self { steps: by_step, total: latencies.total(), counted, has_homes }
    }

    /// Whether any step has a memory-bound share.
    pub fn has_memory_bound(&self) -> bool {
        self.steps.iter().any(|step| step.memory_bound.is_some())
    }
}

/// The readings within `steps` of each counter that has any, at most `most` of each.
pub fn bandwidth(scan: &Scan, steps: &Steps, most: usize) -> BTreeMap<BandwidthCounter, Vec<Reading>> {
    let has_counts =
        |recording: &&Recording| recording.sideband().iter().any(|it| matches!(it, Sideband::Counts { .. }));
    // The counters are the host's, so every rank on it recorded the same.
    let recordings = scan.recordings.iter().filter(has_counts).unique_by(|it| &it.header.host).collect_vec();
    let (first, last) = steps.span();
    let mut readings: BTreeMap<BandwidthCounter, Vec<Reading>> = BTreeMap::new();
    for recording in &recordings {
        let Some(start) = recording.header.start else { continue };
        let host = recording.header.host.as_ref().filter(|_| recordings.len() > 1);
        let mut began = 0.0;
        for record in recording.sideband() {
            let Sideband::Counts { time, values } = record else { continue };
            let ended = time.saturating_sub(start) as f64 / 1e9;
            let middle = f64::midpoint(began, ended);
            began = ended;
            if !(first..=last).contains(&middle) {
                continue;
            }
            for count in values.iter().filter(|count| count.unit.ends_with("B/s")) {
                let counter = BandwidthCounter {
                    unit: count.unit.clone(),
                    host: host.cloned(),
                    socket: count.socket,
                    name: count.name.clone(),
                };
                readings.entry(counter).or_default().push((middle, count.value));
            }
        }
    }
    readings.retain(|_, points| points.iter().any(|(_, value)| value.is_some()));
    readings.into_iter().map(|(counter, points)| (counter, thinned(&points, most))).collect()
}

/// The means of runs of readings, so that a day's recording has no more points than a minute's.
fn thinned(points: &[Reading], most: usize) -> Vec<Reading> {
    let mean = |run: &[Reading]| {
        let sum: Option<f64> = run.iter().map(|&(_, value)| value).sum();
        (f64::midpoint(run[0].0, run[run.len() - 1].0), sum.map(|sum| sum / run.len() as f64))
    };
    points.chunks(points.len().div_ceil(most.max(1))).map(mean).collect()
}
