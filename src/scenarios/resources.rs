//! Where a scenario's threads and data can go on the live machine.

use anyhow::Result;
use itertools::Itertools;
use memlat_analysis::model::ids::{CpuId, NodeId};

use crate::machine::allowance::Allowance;

/// Enough to show a pattern without taking over a large server.
const MAX_THREADS_PER_NODE: usize = 4;

/// What a scenario needs of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Requirement {
    #[strum(to_string = "one CPU")]
    OneCpu,
    #[strum(to_string = "two CPUs")]
    TwoCpus,
    #[strum(to_string = "two nodes with CPUs and memory")]
    TwoCpuNodes,
    #[strum(to_string = "a memory node without CPUs")]
    CpulessNode,
}

/// The CPUs and nodes that a scenario may use.
pub struct Resources {
    pub(super) allowance: Allowance,
    /// Nodes with usable CPUs, and some of those. All have usable memory too, or else there is only one.
    pub(super) nodes: Vec<(NodeId, Vec<CpuId>)>,
    pub(super) cpuless_node: Option<NodeId>,
}

impl Resources {
    /// Reads the live machine, within this process's affinity and cpuset.
    pub fn find() -> Result<Self> {
        let allowance = Allowance::read()?;
        let topology = &allowance.machine.topology;
        let cpus_on = |node| (node, allowance.cpus_of(node).into_iter().take(MAX_THREADS_PER_NODE).collect_vec());
        let usable = topology.cpu_nodes().map(|node| cpus_on(node.id)).filter(|(_, cpus)| !cpus.is_empty());
        let (mut nodes, memoryless): (Vec<_>, Vec<_>) = usable.partition(|(node, _)| allowance.has_memory_on(*node));
        if nodes.is_empty() {
            nodes.extend(memoryless.into_iter().next());
        }
        let cpuless = topology.nodes.iter().find(|node| node.cpus.is_empty() && allowance.has_memory_on(node.id));
        Ok(Self { cpuless_node: cpuless.map(|node| node.id), nodes, allowance })
    }

    pub fn meet(&self, requirement: Requirement) -> bool {
        match requirement {
            Requirement::OneCpu => !self.nodes.is_empty(),
            Requirement::TwoCpus => self.cpus().len() >= 2,
            Requirement::TwoCpuNodes => self.nodes.len() >= 2,
            Requirement::CpulessNode => !self.nodes.is_empty() && self.cpuless_node.is_some(),
        }
    }

    /// Every usable CPU, taking the nodes in turn, so that any first few span them.
    pub(super) fn cpus(&self) -> Vec<CpuId> {
        let rank = |index| self.nodes.iter().filter_map(move |(_, cpus)| cpus.get(index).copied());
        (0..MAX_THREADS_PER_NODE).flat_map(rank).collect()
    }

    /// A CPU on each node.
    pub(super) fn first_cpus(&self) -> Vec<CpuId> {
        self.nodes.iter().map(|(_, cpus)| cpus[0]).collect()
    }
}
