//! Reads nodes, CPUs and memory blocks from sysfs.

use memlat_analysis::model::ids::{CpuId, NodeId};
use memlat_analysis::model::quantity;
use memlat_analysis::model::topology::{Cpu, Node, PhysicalMemory, Topology};

use super::{Folder, field};

const SYSTEM: &str = "sys/devices/system";

pub fn read(root: &Folder) -> Topology {
    let folder = root.join(SYSTEM).join("cpu");
    let online = folder.ids("online").unwrap_or_else(|| folder.numbered("cpu"));
    let socket = |id| folder.number(&format!("cpu{id}/topology/physical_package_id"));
    let cpus: Vec<Cpu> = online.iter().map(|&id| Cpu { id: CpuId(id), socket: socket(id) }).collect();

    let ids = root.join(SYSTEM).join("node").numbered("node");
    let mut nodes: Vec<Node> = ids.iter().map(|&id| node(root, id, &online, ids.len())).collect();
    if nodes.is_empty() {
        // A kernel built without NUMA has one node and no folder for it.
        let memory_bytes = root.text("proc/meminfo").and_then(|meminfo| bytes_in(&meminfo, "MemTotal"));
        nodes.push(Node { memory_bytes, ..Node::new(NodeId(0), cpus.iter().map(|cpu| cpu.id).collect()) });
    }
    let last_level_cache_bytes = online.first().and_then(|id| largest_cache(&folder.join(format!("cpu{id}/cache"))));
    Topology { nodes, cpus, last_level_cache_bytes }
}

fn node(root: &Folder, id: u32, online: &[u32], node_count: usize) -> Node {
    let folder = root.join(SYSTEM).join(format!("node/node{id}"));
    let mut cpus = folder.cpus("cpulist").unwrap_or_default();
    cpus.retain(|cpu| online.binary_search(&cpu.0).is_ok());
    let distances = folder.text("distance").unwrap_or_default();
    let distances: Vec<u32> = distances.split_whitespace().filter_map(|distance| distance.parse().ok()).collect();
    let tiers = root.join("sys/devices/virtual/memory_tiering");
    let holds_node =
        |tier: &u32| tiers.ids(&format!("memory_tier{tier}/nodelist")).is_some_and(|ids| ids.contains(&id));
    Node {
        id: NodeId(id),
        cpus,
        memory_bytes: folder.text("meminfo").and_then(|meminfo| bytes_in(&meminfo, &format!("Node {id} MemTotal"))),
        distances: if distances.len() == node_count { distances } else { Vec::new() },
        tier: tiers.numbered("memory_tier").into_iter().find(holds_node),
    }
}

fn bytes_in(meminfo: &str, name: &str) -> Option<u64> {
    quantity::parse_size(field(meminfo, name)?).ok()
}

fn largest_cache(caches: &Folder) -> Option<u64> {
    let size = |index| quantity::parse_size(&caches.text(&format!("index{index}/size"))?).ok();
    caches.numbered("index").into_iter().filter_map(size).max()
}

/// Empty on a kernel without memory hotplug.
pub fn physical_memory(root: &Folder, topology: &Topology) -> PhysicalMemory {
    let system = root.join(SYSTEM);
    let block_bytes = system.text("memory/block_size_bytes").and_then(|hex| u64::from_str_radix(&hex, 16).ok());
    let Some(block_bytes) = block_bytes else { return PhysicalMemory::default() };
    let blocks = topology.nodes.iter().flat_map(|node| {
        let blocks = system.join(format!("node/node{}", node.id)).numbered("memory");
        blocks.into_iter().map(|block| (block.into(), node.id))
    });
    PhysicalMemory::from_blocks(block_bytes, blocks)
}
