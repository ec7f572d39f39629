//! Joins cost to cause, and says what to change. A wrong finding is worse than none, so each needs enough samples, a real
//! share of the cost, and agreement with the recorded policy.

mod advice;
mod contention;
mod context;
mod placement;
mod tlb;

use std::ops::RangeInclusive;

use serde::Serialize;
use strum::Display;

use crate::analyses::summary::NodeMatrix;
use crate::model::header::Source;
use crate::model::ids::{NodeId, Pid};
use crate::model::quantity::{counted, percent};
use crate::query::{Groups, Query, Scan, Sums};

/// A conclusion needs this many samples, counted as if their periods were equal.
const MIN_SAMPLES: f64 = 30.0;
/// A finding's loads must be this part of the cost of all loads.
const MIN_OF_LOADS: f64 = 0.05;
/// With the timer they must also be this part of all CPU time.
const MIN_OF_CPU_TIME: f64 = 0.02;
/// Below this part of remote loads, placement is fine.
const FINE_REMOTE_SHARE: f64 = 0.2;

/// What is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    /// One thread placed what threads on other nodes use.
    SerialFirstTouch,
    /// Used from one node, homed on another.
    Misplaced,
    /// Used from several nodes, homed mostly on one.
    SharedByAll,
    /// Hot data on a node without CPUs.
    SlowTier,
    /// A thread moves between nodes, away from its data.
    WanderingThread,
    /// Threads fight over a line for different bytes.
    FalseSharing,
    /// Threads fight over the same bytes.
    TrueSharing,
    /// Loads wait for the page tables.
    TlbMisses,
}

/// Something worth changing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// What is wrong.
    pub kind: Kind,
    /// The chain from cause to cost, in words.
    pub summary: String,
    /// The numbers behind it, in words.
    pub evidence: String,
    /// What to do.
    pub change: String,
    /// The most that the change could save, as a share of [`Self::saving_of`].
    pub saving: f64,
    /// `sampled load latency` or `CPU time`.
    pub saving_of: &'static str,
    /// The same facts, for programs.
    #[serde(flatten)]
    pub facts: Facts,
}

/// The facts of a [`Finding`]. Those that do not apply to its kind are `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Facts {
    /// The data.
    pub object: Option<String>,
    /// The process that pays the most.
    pub process: Option<Pid>,
    /// The function that pays the most.
    pub function: Option<String>,
    /// The code that placed the data.
    pub first_touch: Option<String>,
    /// Where most of the data lives.
    pub home_node: Option<NodeId>,
    /// The nodes that use it.
    pub reader_nodes: Option<Vec<NodeId>>,
    /// How many samples show the problem.
    pub samples: u64,
    /// Their part of the loads that the evidence names.
    pub share: f64,
    /// The 95% interval of that part.
    pub share_interval: [f64; 2],
}

/// What a recording calls for.
#[derive(Clone, Debug, PartialEq)]
pub struct Findings {
    /// By what they could save, most first.
    pub list: Vec<Finding>,
    /// What can be said about placement if no finding is about it, and what more would be needed.
    pub conclusions: Vec<String>,
}

/// What findings are measured against.
pub(crate) struct Whole<'a> {
    pub scan: &'a Scan<'a>,
    pub source: Source,
    pub loads: Sums,
    pub matrix: &'a NodeMatrix,
    pub has_homes: bool,
    /// All CPU time, for the timer.
    pub cpu_nanos: Option<u64>,
}

impl Whole<'_> {
    /// The share that would be saved if these loads took `floor` cycles, or no time at all.
    fn saving(&self, affected: &Sums, floor: Option<f64>) -> f64 {
        match self.cpu_nanos {
            Some(nanos) => affected.weight as f64 / nanos as f64,
            None => {
                let kept = floor.zip(affected.mean()).map_or(0.0, |(floor, mean)| (floor / mean).min(1.0));
                affected.cost_share(&self.loads) * (1.0 - kept)
            }
        }
    }

    fn is_costly(&self, affected: &Sums) -> bool {
        let is_felt = self.cpu_nanos.is_none() || self.saving(affected, None) >= MIN_OF_CPU_TIME;
        affected.cost_share(&self.loads) >= MIN_OF_LOADS && is_felt
    }

    fn matters(&self, affected: &Sums) -> bool {
        affected.effective_samples() >= MIN_SAMPLES && self.is_costly(affected)
    }

    fn finding(&self, kind: Kind, [summary, evidence, change]: [String; 3], saving: f64, facts: Facts) -> Finding {
        let saving_of = match self.cpu_nanos {
            Some(_) => "CPU time",
            None if self.loads.has_latency() => "sampled load latency",
            None => "sampled loads",
        };
        Finding { kind, summary, evidence, change, saving, saving_of, facts }
    }
}

impl Facts {
    /// The facts that every finding has: how much of `all` is `affected`.
    fn measuring(affected: &Sums, all: &Sums) -> Self {
        let share = affected.share(all).unwrap_or(0.0);
        let (low, high) = RangeInclusive::into_inner(all.interval(share));
        Self { samples: affected.samples, share, share_interval: [low, high], ..Self::default() }
    }

    /// `48.0% (95% interval 45.1% to 50.9%, 950 samples)`.
    fn measure(&self) -> String {
        let [low, high] = self.share_interval.map(percent);
        format!("{} (95% interval {low} to {high}, {})", percent(self.share), counted(self.samples, "sample"))
    }
}

/// The queries whose answers [`Findings::new`] takes.
pub(crate) fn queries(scan: &Scan, source: Source) -> [Query; 4] {
    let [uses, readers] = placement::queries(scan);
    [uses, readers, tlb::query(scan), contention::query(source)]
}

impl Findings {
    pub(crate) fn new(whole: &Whole, [uses, readers, tlb_misses, contended]: [Groups; 4]) -> Self {
        if whole.source == Source::Faults {
            let text = "Faults show where pages were placed, not how they are used. To judge placement, record without --source faults.";
            return Self { list: Vec::new(), conclusions: vec![text.to_owned()] };
        }
        let mut list = placement::findings(whole, &uses, &readers);
        let mut conclusions = Vec::from_iter(list.is_empty().then(|| placement_conclusion(whole)));
        list.extend(tlb::findings(whole, &tlb_misses));
        let (contention, unexplained) = contention::findings(whole, &contended);
        list.extend(contention);
        conclusions.extend(unexplained);
        list.sort_by(|a, b| {
            b.saving.total_cmp(&a.saving).then_with(|| (a.kind, &a.summary).cmp(&(b.kind, &b.summary)))
        });
        Self { list, conclusions }
    }
}

fn placement_conclusion(whole: &Whole) -> String {
    let Whole { scan, matrix, loads, .. } = whole;
    let has_one_node = scan.recordings.iter().all(|recording| recording.header.topology.nodes.len() == 1);
    let (far, remote) = (&matrix.total, &matrix.traffic().remote);
    match matrix.remote_share() {
        _ if loads.samples == 0 && !scan.filter.terms.is_empty() => {
            format!("No sampled load meets the terms of --where{}.", if whole.source.is_hardware() { "" } else { " (this source has no latency or level)" })
        }
        _ if loads.samples == 0 => "There are no sampled loads to judge by. Record a longer run, or raise --freq.".to_owned(),
        _ if has_one_node => "Placement looks fine: this machine has one node, so no load is remote.".to_owned(),
        _ if !whole.has_homes && scan.recordings.iter().all(|recording| recording.header.from_perf) => {
            "Placement cannot be judged: the file does not say where pages live. Record with memlat, or add --phys-data to perf mem record.".to_owned()
        }
        _ if !whole.has_homes => "Placement cannot be judged: no sampled page's node could be found.".to_owned(),
        _ if !matrix.is_beyond_caches => "Placement cannot be judged: no sample says whether its load left the caches.".to_owned(),
        Some(share) if share >= FINE_REMOTE_SHARE && whole.is_costly(far) && !whole.matters(far) => {
            format!("Only {} left the caches, which is too few for a finding, though {} of them are remote. Record a longer run.", counted(far.samples, "sample"), percent(share))
        }
        _ if loads.effective_samples() < MIN_SAMPLES => {
            format!("Placement looks fine as far as {} can tell. Record a longer run to be sure.", counted(loads.samples, "sample"))
        }
        _ if !whole.is_costly(far) => "Placement looks fine: few loads leave the caches, so it hardly matters where pages live.".to_owned(),
        None => "Placement cannot be judged: most loads that left the caches have no known node.".to_owned(),
        Some(share) if share < FINE_REMOTE_SHARE => {
            let (low, high) = far.interval(share).into_inner();
            let [share, low, high] = [share, low, high].map(percent);
            format!("Placement looks fine: {share} of the loads that left the caches are remote (95% interval {low} to {high}).")
        }
        Some(share) if !whole.is_costly(remote) => format!(
            "Placement looks fine: {} of the loads that left the caches are remote, but they are too small a part of the whole to matter.",
            percent(share)
        ),
        Some(share) => format!(
            "{} of the loads that left the caches are remote, but no object or thread stands out as the cause: the data \
             lies on several nodes, or moved during the run. To look further: memlat report --by object,cpu-node,mem-node --where reach=memory",
            percent(share)
        ),
    }
}
