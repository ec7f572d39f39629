//! What the recording knows about an object beside its samples: who placed it, and under which policy.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use crate::model::ids::{NodeId, Pid, Tid};
use crate::model::policy::MemoryPolicy;
use crate::model::sideband::{Placement, Sideband};
use crate::recording::Recording;
use crate::resolve::objects::Placed;
use crate::resolve::objects::commonest_caller;

/// One thread counts as having placed an object if it took this part of the faults.
const SERIAL_SHARE: f64 = 0.9;
/// How many places in a mapping are tried to see whether it holds an object.
const PROBES: u64 = 32;

/// How an object's pages were first touched.
#[derive(Clone, Debug, PartialEq)]
pub struct Filling {
    /// The code behind most of it.
    pub code: Option<String>,
    /// The thread that did nearly all of it, if one did.
    pub thread: Option<Tid>,
    /// The node from which nearly all of it was done, if there is one.
    pub node: Option<NodeId>,
}

/// Where a process was allowed to run and to put an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// As the kernel writes it, unless it leaves placement to the first touch.
    pub policy: Option<MemoryPolicy>,
    /// The memory nodes of its cpuset, unless that has all.
    pub cpuset_nodes: Option<Vec<NodeId>>,
}

/// The sampled first touches of each object.
pub fn touches_by_object(recording: &Recording) -> BTreeMap<u64, Vec<&Placed>> {
    let object = |fault: &Placed| recording.object_at(fault.space, fault.address, fault.time);
    recording
        .objects()
        .placed
        .iter()
        .filter_map(|fault| Some((object(fault)?, fault)))
        .into_group_map()
        .into_iter()
        .collect()
}

impl Filling {
    pub(super) fn new(recording: &Recording, faults: &[&Placed]) -> Self {
        fn nearly_all<K: Ord>(faults: &[&Placed], key: impl Fn(&Placed) -> K) -> Option<K> {
            let mut weights: BTreeMap<K, u64> = BTreeMap::new();
            faults.iter().for_each(|fault| *weights.entry(key(fault)).or_default() += fault.faults);
            let total: u64 = weights.values().sum();
            weights.into_iter().find(|&(_, weight)| weight as f64 >= total as f64 * SERIAL_SHARE).map(|(key, _)| key)
        }
        Self {
            code: commonest_caller(faults.iter().copied()).map(|caller| caller.describe(recording.spaces())),
            thread: nearly_all(faults, |fault| fault.tid),
            node: nearly_all(faults, |fault| recording.header.topology.node_of(fault.cpu)).flatten(),
        }
    }
}

/// The side-band records on one process that [`Rules`] come from.
#[derive(Default)]
pub struct ProcessPlacements<'a> {
    placements: Vec<&'a Placement>,
}

/// One pass for all, since there can be thousands of processes and millions of side-band records.
pub fn placements_by_process(recording: &Recording) -> HashMap<Pid, ProcessPlacements<'_>> {
    let mut processes: HashMap<Pid, ProcessPlacements> = HashMap::default();
    for record in recording.sideband() {
        if let Sideband::Placement(placement) = record {
            processes.entry(placement.pid).or_default().placements.push(placement);
        }
    }
    processes
}

impl Rules {
    pub(super) fn new(recording: &Recording, process: &ProcessPlacements, object: u64) -> Self {
        let placements = process.placements.iter().rev().copied();
        let policy = |Placement { pid, time, mappings, .. }: &'_ Placement| {
            let holder = mappings.iter().find(|mapping| {
                let step = mapping.end.saturating_sub(mapping.start) / PROBES;
                (0..PROBES).any(|probe| {
                    recording.object_at(
                        recording.spaces().tasks.space(*pid, *time),
                        mapping.start + probe * step + step / 2,
                        *time,
                    ) == Some(object)
                })
            });
            holder.and_then(|mapping| mapping.policy.clone())
        };
        let all_nodes = recording.header.topology.memory_nodes().count();
        Self {
            policy: placements
                .clone()
                .find_map(policy)
                .or_else(|| placements.clone().find_map(|placement| placement.policy.clone()))
                .filter(|policy| !policy.is_first_touch()),
            cpuset_nodes: placements
                .map(|placement| placement.nodes.clone())
                .next()
                .filter(|nodes| (1..all_nodes).contains(&nodes.len())),
        }
    }

    /// Whether a policy spreads the pages over several nodes.
    pub fn interleave(&self) -> bool {
        self.policy.as_ref().is_some_and(MemoryPolicy::is_interleaved)
    }

    /// Whether something other than the first touch decided where pages went.
    pub fn decide_placement(&self) -> bool {
        self.policy.is_some() || self.cpuset_nodes.as_ref().is_some_and(|nodes| nodes.len() == 1)
    }
}
