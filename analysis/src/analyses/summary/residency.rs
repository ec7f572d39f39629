//! Where each process's large mappings lay, sampled or not: cold memory is in no sample.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::ids::NodeId;
use crate::model::policy::MemoryPolicy;
use crate::model::sideband::{Placement, Sideband};
use crate::query::table::{Field, Table, Unit, Value};
use crate::recording::Recording;

/// One look at each sampled process, the largest first, with times from the start.
#[derive(Clone, Debug, Default)]
pub struct Residencies(Vec<(Option<String>, Placement)>);

fn bytes_by_node(placement: &Placement) -> BTreeMap<NodeId, u64> {
    let mut total: BTreeMap<NodeId, u64> = BTreeMap::new();
    for (&node, &bytes) in placement.mappings.iter().flat_map(|mapping| &mapping.resident_bytes) {
        total.entry(node).and_modify(|sum| *sum = sum.saturating_add(bytes)).or_insert(bytes);
    }
    total
}

fn bytes(placement: &Placement) -> u64 {
    bytes_by_node(placement).into_values().fold(0, u64::saturating_add)
}

fn policy(policy: &Option<MemoryPolicy>) -> Value {
    policy.as_ref().map_or(Value::Null, |policy| policy.to_string().into())
}

impl Residencies {
    pub(super) fn new(recordings: &[Recording]) -> Self {
        let mut looks = Vec::new();
        for recording in recordings {
            let placements = recording
                .sideband()
                .iter()
                .filter_map(|record| if let Sideband::Placement(placement) = record { Some(placement) } else { None });
            for of_process in placements.into_group_map_by(|placement| placement.pid).into_values() {
                // The last look shows where pages ended up, unless the process was already freeing them.
                let most = of_process.iter().map(|placement| bytes(placement)).max().unwrap_or(0);
                let last = of_process.into_iter().rfind(|placement| most > 0 && bytes(placement) >= most - most / 10);
                let elapsed = |time: u64| time.saturating_sub(recording.header.start.unwrap_or(0));
                looks.extend(last.map(|last| {
                    (recording.header.host.clone(), Placement { time: elapsed(last.time), ..last.clone() })
                }));
            }
        }
        looks
            .sort_by_cached_key(|(host, placement)| (std::cmp::Reverse(bytes(placement)), host.clone(), placement.pid));
        Self(looks)
    }

    /// One row for each mapping and node that has pages of it.
    pub fn table(&self) -> Table<'_> {
        let labels = [
            "host",
            "process",
            "allowed_cpus",
            "allowed_nodes",
            "start",
            "end",
            "policy",
            "process_policy",
            "mem_node",
        ];
        let fields =
            labels.map(|name| Field::new(name, Unit::Label)).into_iter().chain([Field::new("bytes", Unit::Bytes)]);
        let rows = self.0.iter().flat_map(|(host, placement)| {
            let parts = placement
                .mappings
                .iter()
                .flat_map(|mapping| mapping.resident_bytes.iter().map(move |part| (mapping, part)));
            parts.map(move |(mapping, (&node, &bytes))| {
                vec![
                    host.as_deref().into(),
                    placement.pid.into(),
                    placement.cpus.iter().copied().collect(),
                    placement.nodes.iter().copied().collect(),
                    Value::Hex(mapping.start),
                    Value::Hex(mapping.end),
                    policy(&mapping.policy),
                    policy(&placement.policy),
                    node.into(),
                    bytes.into(),
                ]
            })
        });
        Table::new(fields.collect_vec(), rows)
    }

    /// The look at the largest process, and its bytes on each node.
    pub fn largest(&self) -> Option<(&Placement, BTreeMap<NodeId, u64>)> {
        self.0.first().map(|(_, placement)| (placement, bytes_by_node(placement)))
    }
}
