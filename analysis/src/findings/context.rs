//! What the recording knows about an object beside its samples: who placed it, and under which policy.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::ids::{NodeId, Pid, Tid};
use crate::objects::{Placed, commonest_caller};
use crate::recording::{Note, Placement, Recording};

/// One thread counts as having placed an object if it took this part of the faults.
const SERIAL_SHARE: f64 = 0.9;
/// How many places in a mapping are tried to see whether it holds an object.
const PROBES: u64 = 32;

/// How an object's pages were first touched.
#[derive(Clone, Debug)]
pub struct Filling {
    /// The code behind most of it.
    pub code: Option<String>,
    /// The thread that did nearly all of it, if one did.
    pub thread: Option<Tid>,
    /// The node from which nearly all of it was done, if there is one.
    pub node: Option<NodeId>,
}

/// Where a process was allowed to run and to put an object.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// As the kernel writes it, unless it leaves placement to the first touch.
    pub policy: Option<String>,
    /// The memory nodes of its cpuset, unless that has all.
    pub cpuset_nodes: Option<Vec<NodeId>>,
    pub is_jvm: bool,
}

fn object_at(recording: &Recording, pid: Pid, address: u64, time: u64) -> Option<u64> {
    let timeline = recording.timeline();
    let space = timeline.tasks.space(pid, time);
    recording.objects().at(
        (timeline, recording.symbols()),
        space,
        timeline.mapping_at(space, address, time),
        address,
        time,
    )
}

/// The sampled first touches of each object.
pub fn touches_by_object(recording: &Recording) -> BTreeMap<u64, Vec<&Placed>> {
    let (objects, names) = (recording.objects(), (recording.timeline(), recording.symbols()));
    let object = |fault: &Placed| objects.at(names, fault.space, Some(fault.mapping), fault.address, fault.time);
    objects.placed.iter().filter_map(|fault| Some((object(fault)?, fault))).into_group_map().into_iter().collect()
}

impl Filling {
    pub fn new(recording: &Recording, faults: &[&Placed]) -> Self {
        fn nearly_all<K: Ord>(faults: &[&Placed], key: impl Fn(&Placed) -> K) -> Option<K> {
            let mut weights: BTreeMap<K, u64> = BTreeMap::new();
            faults.iter().for_each(|fault| *weights.entry(key(fault)).or_default() += fault.faults);
            let total: u64 = weights.values().sum();
            weights.into_iter().find(|&(_, weight)| weight as f64 >= total as f64 * SERIAL_SHARE).map(|(key, _)| key)
        }
        Self {
            code: commonest_caller(faults.iter().copied()).map(|caller| caller.describe(recording.timeline())),
            thread: nearly_all(faults, |fault| fault.tid),
            node: nearly_all(faults, |fault| recording.header.topology.node_of(fault.cpu)).flatten(),
        }
    }
}

impl Rules {
    pub fn new(recording: &Recording, pid: Option<Pid>, object: u64) -> Self {
        let placements = recording.notes().iter().rev().filter_map(|note| match note {
            Note::Placement(placement) if Some(placement.pid) == pid => Some(placement),
            _ => None,
        });
        let policy = |Placement { pid, time, mappings, .. }: &'_ Placement| {
            let holder = mappings.iter().find(|mapping| {
                let step = mapping.end.saturating_sub(mapping.start) / PROBES;
                (0..PROBES).any(|probe| {
                    object_at(recording, *pid, mapping.start + probe * step + step / 2, *time) == Some(object)
                })
            });
            holder.map(|mapping| mapping.policy.clone())
        };
        let all_nodes = recording.header.topology.memory_nodes().count();
        let maps_jvm =
            |note: &Note| matches!(note, Note::Map(map) if Some(map.pid) == pid && map.file.base_name() == "libjvm.so");
        Self {
            policy: placements
                .clone()
                .find_map(policy)
                .filter(|policy| !matches!(policy.as_str(), "default" | "local")),
            cpuset_nodes: placements
                .map(|placement| placement.nodes.clone())
                .next()
                .filter(|nodes| (1..all_nodes).contains(&nodes.len())),
            is_jvm: recording.notes().iter().any(maps_jvm),
        }
    }

    /// Whether something other than the first touch decided where pages went.
    pub fn decide_placement(&self) -> bool {
        self.policy.is_some() || self.cpuset_nodes.as_ref().is_some_and(|nodes| nodes.len() == 1)
    }
}
