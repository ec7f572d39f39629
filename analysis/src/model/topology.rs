//! The machine's nodes and CPUs, and which node a physical address belongs to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, FromRepr, IntoStaticStr};

use crate::model::ids::{CpuId, NodeId, PhysAddr};
use crate::model::limits;

/// The nodes and online CPUs of one machine. Either list is empty where it is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// By ascending id.
    pub nodes: Vec<Node>,
    /// By ascending id.
    pub cpus: Vec<Cpu>,
    /// The size of one last-level cache.
    pub last_level_cache_bytes: Option<u64>,
}

/// A NUMA node. It may have no CPUs (CXL, GPU memory) or no memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// The kernel's id.
    pub id: NodeId,
    /// Its online CPUs.
    pub cpus: Vec<CpuId>,
    /// How much memory it has.
    pub memory_bytes: Option<u64>,
    /// The firmware's distance to each of [`Topology::nodes`], or empty.
    pub distances: Vec<u32>,
    /// Its memory tier. Lower is faster.
    pub tier: Option<u32>,
}

/// A logical CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cpu {
    /// The kernel's id.
    pub id: CpuId,
    /// The physical package.
    pub socket: Option<u32>,
}

/// Where memory lies, seen from a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Locality {
    /// On the CPU's own node.
    Local,
    /// On another node of the CPU's socket.
    SameSocket,
    /// On another socket.
    Remote,
    /// On a node without CPUs.
    Cpuless,
}

impl Locality {
    /// Whether the memory is on any node but the CPU's own. Every remote share counts these.
    pub fn is_remote(self) -> bool {
        self != Self::Local
    }
}

impl Node {
    /// A node of which only the id and the CPUs are known.
    pub fn new(id: NodeId, cpus: Vec<CpuId>) -> Self {
        Self { id, cpus, memory_bytes: None, distances: Vec::new(), tier: None }
    }
}

impl Topology {
    /// The node with this id.
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    /// The node that holds this CPU.
    pub fn node_of(&self, cpu: CpuId) -> Option<NodeId> {
        self.nodes.iter().find(|node| node.cpus.contains(&cpu)).map(|node| node.id)
    }

    /// The socket that holds this CPU.
    pub fn socket_of(&self, cpu: CpuId) -> Option<u32> {
        self.cpus[self.cpus.binary_search_by_key(&cpu, |known| known.id).ok()?].socket
    }

    /// The sockets that a node's CPUs are on.
    pub fn sockets_of(&self, node: &Node) -> BTreeSet<u32> {
        node.cpus.iter().filter_map(|&cpu| self.socket_of(cpu)).collect()
    }

    /// The nodes that have CPUs.
    pub fn cpu_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| !node.cpus.is_empty())
    }

    /// The nodes that have memory, or may have.
    pub fn memory_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.memory_bytes != Some(0))
    }

    /// The home of every page, if only one node has memory.
    pub fn only_memory_node(&self) -> Option<NodeId> {
        let mut nodes = self.memory_nodes();
        nodes.next().filter(|_| nodes.next().is_none()).map(|node| node.id)
    }

    /// Where the memory of node `home` lies for the CPUs of node `from`.
    pub fn locality(&self, from: Option<NodeId>, home: NodeId) -> Option<Locality> {
        let home = self.node(home)?;
        let Some(&home_cpu) = home.cpus.first() else { return Some(Locality::Cpuless) };
        let from = self.node(from?)?;
        let socket = self.socket_of(*from.cpus.first()?);
        Some(if from.id == home.id {
            Locality::Local
        } else if socket.is_some() && socket == self.socket_of(home_cpu) {
            Locality::SameSocket
        } else {
            Locality::Remote
        })
    }
}

/// Which node each block of physical memory belongs to.
#[derive(Clone, Debug, Default)]
pub struct PhysicalMemory {
    block_shift: u32,
    /// By block number.
    owners: Vec<Option<NodeId>>,
}

impl PhysicalMemory {
    /// From each node's block numbers. A block that two nodes share belongs to neither.
    pub fn from_blocks(block_bytes: u64, blocks: impl IntoIterator<Item = (u64, NodeId)>) -> Self {
        if !block_bytes.is_power_of_two() {
            return Self::default();
        }
        let mut owners = Vec::new();
        let mut contested = BTreeSet::new();
        for (block, node) in blocks.into_iter().filter(|&(block, _)| block < limits::MEMORY_BLOCKS) {
            owners.resize(owners.len().max(block as usize + 1), None);
            if *owners[block as usize].get_or_insert(node) != node {
                contested.insert(block as usize);
            }
        }
        for block in contested {
            owners[block] = None;
        }
        Self { block_shift: block_bytes.trailing_zeros(), owners }
    }

    /// Whether no block is known.
    pub fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    /// The node of an address. The kernel reports 0 for a page that it could not find.
    #[inline]
    pub fn node_of(&self, address: PhysAddr) -> Option<NodeId> {
        self.owners.get((address.0 >> self.block_shift) as usize)?.filter(|_| address.0 != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_under_two_nodes_has_no_home() {
        let blocks = [(0, NodeId(0)), (1, NodeId(0)), (1, NodeId(8)), (2, NodeId(8))];
        let memory = PhysicalMemory::from_blocks(0x1000, blocks);
        let homes = [0, 0x10, 0x1010, 0x2fff, 0x3000].map(|address| memory.node_of(PhysAddr(address)));
        assert_eq!(homes, [None, Some(NodeId(0)), None, Some(NodeId(8)), None]);
    }

    #[test]
    fn locality_follows_sockets_and_cpus() {
        let cpus = [(0, 0), (1, 0), (2, 1)].map(|(id, socket)| Cpu { id: CpuId(id), socket: Some(socket) });
        let nodes = [(0, vec![CpuId(0)]), (1, vec![CpuId(1)]), (8, vec![CpuId(2)]), (252, vec![])];
        let topology = Topology {
            nodes: nodes.map(|(id, cpus)| Node::new(NodeId(id), cpus)).into(),
            cpus: cpus.into(),
            last_level_cache_bytes: None,
        };
        let seen = [0, 1, 8, 252].map(|home| topology.locality(Some(NodeId(0)), NodeId(home)).unwrap());
        assert_eq!(seen, [Locality::Local, Locality::SameSocket, Locality::Remote, Locality::Cpuless]);
        assert_eq!(topology.locality(None, NodeId(0)), None);
    }
}
