//! What can be said where there is no finding, and what held one back.

use super::baseline::{Baseline, MIN_SAMPLES};
use super::finding::Kind;
use crate::analyses::remote::Counted;
use crate::model::ids::NodeId;

/// Below this part of remote loads, placement is fine.
const FINE_REMOTE_SHARE: f64 = 0.2;

/// A statement that is no finding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conclusion {
    /// The source shows where pages were placed, and not how they are used.
    UseIsNotSampled,
    /// There are no loads, or the filter keeps none.
    NoLoads,
    /// There is no finding, and this waiting came nearest to one.
    HeldBack {
        /// What it would have been.
        kind: Kind,
        /// Its part of the cost.
        share: f64,
        /// The part that a finding needs.
        needed: f64,
    },
    /// Loops sweep through memory at much of its bandwidth, but wait too little for a finding.
    NearBandwidth {
        /// Their part of the CPU time.
        share: f64,
        /// The speed of the costliest one.
        bytes_per_second: f64,
        /// That as a part of what the machine gives as many threads.
        bandwidth_share: f64,
    },
    /// There is no finding, and nothing came near one.
    NothingStandsOut,
    /// No finding is about placement, and this is why.
    Placement(PlacementVerdict),
    /// Lines are contended, but the samples do not show who writes where.
    UnexplainedContention {
        /// Their part of the cost of all loads.
        share: f64,
        /// How many they are.
        lines: u64,
        /// Whether a sample shows that they are written at all.
        is_written: bool,
    },
}

/// Why no finding is about placement. Each `remote` is a share of the loads that left the caches.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum PlacementVerdict {
    /// No page's node is known.
    NoHomes,
    /// Most of the loads that left the caches have no known node.
    FewHomes,
    /// No sample says whether it left the caches.
    NoReach,
    /// Many loads are remote, but too few were sampled for a finding.
    TooFewSamples { samples: u64, remote: f64 },
    /// The few samples show nothing wrong.
    FineSoFar { samples: u64 },
    /// Few loads leave the caches.
    MostlyCached,
    /// Few of those that do are remote.
    MostlyLocal { remote: f64, interval: [f64; 2] },
    /// Many are remote, but they cost little.
    RemoteButCheap { remote: f64 },
    /// Many are remote, and no object or thread stands out as the cause.
    NoCause { remote: f64, cause: RemoteCause },
}

/// What most of the remote loads have in common, where no finding explains them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RemoteCause {
    /// A policy spreads their data.
    Interleaved {
        /// Over how many nodes.
        nodes: usize,
    },
    /// Their data lies on several nodes, and every node reads all of it.
    SpreadAndShared,
    /// Their data lies on one node, but in no object or pool that is costly and clear enough for a finding.
    OnOneNode {
        /// That node.
        home: NodeId,
    },
    /// Nothing.
    Unknown,
}

pub(super) fn placement_verdict(baseline: &Baseline, cause: RemoteCause) -> PlacementVerdict {
    let Baseline { loads, traffic, .. } = baseline;
    let uncached = &traffic.total();
    match traffic.remote_share() {
        _ if !baseline.has_homes => PlacementVerdict::NoHomes,
        _ if baseline.counted == Counted::All => PlacementVerdict::NoReach,
        Some(remote) if remote >= FINE_REMOTE_SHARE && baseline.is_costly(uncached) && !baseline.matters(uncached) => {
            PlacementVerdict::TooFewSamples { samples: uncached.samples, remote }
        }
        _ if loads.effective_samples() < MIN_SAMPLES => PlacementVerdict::FineSoFar { samples: loads.samples },
        _ if !baseline.is_costly(uncached) => PlacementVerdict::MostlyCached,
        None => PlacementVerdict::FewHomes,
        Some(remote) if remote < FINE_REMOTE_SHARE => {
            PlacementVerdict::MostlyLocal { remote, interval: uncached.interval(remote).into_inner().into() }
        }
        Some(remote) if !baseline.is_costly(&traffic.remote) => PlacementVerdict::RemoteButCheap { remote },
        Some(remote) => PlacementVerdict::NoCause { remote, cause },
    }
}
