//! The loads that went to memory, by object, thread and pair of nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use crate::analyses::findings::baseline::MIN_SAMPLES;
use crate::model::ids::{NodeId, Pid, Tid};
use crate::model::topology::Locality;
use crate::query::Sums;
use crate::recording::Recording;

/// A node counts among the readers of some data from this part on.
pub const SOME: f64 = 0.1;
/// The interval of the part of some data's loads that are affected must lie above this.
const MIN_AFFECTED: f64 = 0.15;

crate::group_key! {
    pub struct ObjectKey {
        pub recording: usize = Recording,
        pub object: u64 = Object,
    }

    pub struct ThreadRoute {
        from: Option<NodeId> = CpuNode,
        home: Option<NodeId> = Home,
        pid: Option<Pid> = Pid,
        tid: Option<Tid> = Tid,
    }
}

/// One thread's loads of one object, from one node to one node.
#[derive(Clone, Copy)]
pub struct LoadFlow {
    pub recording: usize,
    pub object: u64,
    pub pid: Option<Pid>,
    pub tid: Option<Tid>,
    pub from: NodeId,
    pub home: NodeId,
    pub locality: Locality,
    pub sums: Sums,
}

impl LoadFlow {
    pub fn new(recordings: &[Recording], (key, route): (ObjectKey, ThreadRoute), sums: &Sums) -> Option<Self> {
        let (recording, from, home) = (key.recording, route.from?, route.home?);
        let topology = &recordings[recording].header.topology;
        // The CPUs of a node without memory have no better place to read from.
        topology.node(from).filter(|node| node.memory_bytes != Some(0))?;
        let locality = topology.locality(Some(from), home)?;
        Some(Self { recording, object: key.object, pid: route.pid, tid: route.tid, from, home, locality, sums: *sums })
    }

    /// Remote, and to a node that has CPUs of its own. Loads from the others are judged as a slow tier.
    pub fn is_misdirected(&self) -> bool {
        self.locality.is_remote() && self.locality != Locality::Cpuless
    }
}

pub fn total(flows: &[LoadFlow]) -> Sums {
    flows.iter().map(|flow| &flow.sums).sum()
}

pub fn only(flows: &[LoadFlow], keep: impl Fn(&LoadFlow) -> bool) -> Vec<LoadFlow> {
    flows.iter().copied().filter(keep).collect()
}

/// Each key's part of the flows, largest first.
pub fn shares<K: Ord + Copy>(flows: &[LoadFlow], key: impl Fn(&LoadFlow) -> K) -> Vec<(K, f64)> {
    let mut weights: BTreeMap<K, u64> = BTreeMap::new();
    for flow in flows {
        *weights.entry(key(flow)).or_default() += flow.sums.weight;
    }
    let whole = total(flows).weight as f64;
    let largest_first = weights.into_iter().sorted_by_key(|&(_, weight)| Reverse(weight));
    largest_first.map(|(key, weight)| (key, weight as f64 / whole)).collect()
}

/// The key with the largest part of some flows, of which there must be one, and that part.
pub fn largest<K: Ord + Copy>(flows: &[LoadFlow], key: impl Fn(&LoadFlow) -> K) -> (K, f64) {
    shares(flows, key)[0]
}

/// The nodes from which a real part of the flows come, ascending.
pub fn reader_nodes(flows: &[LoadFlow]) -> Vec<NodeId> {
    let nodes = shares(flows, |flow| flow.from);
    // On a large machine every node's part is small.
    let least = SOME.min(0.5 / nodes.len() as f64);
    nodes.into_iter().filter(|&(_, share)| share >= least).map(|(node, _)| node).sorted().collect()
}

/// Whether there are enough samples to be sure that a real part of `all` is affected.
pub fn is_clear(affected: &Sums, all: &Sums) -> bool {
    all.effective_samples() >= MIN_SAMPLES
        && affected.share(all).is_some_and(|share| *all.interval(share).start() >= MIN_AFFECTED)
}

pub fn grouped<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> BTreeMap<K, Vec<T>> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups
}
