//! The CPUs and memory of the live machine that this process may use.

use std::path::Path;

use anyhow::{Context, Result};
use memlat_analysis::model::id_list;
use memlat_analysis::model::ids::{CpuId, NodeId};
use memlat_analysis::model::quantity;

use crate::machine::numa;
use crate::machine::{Folder, Machine, field};

/// For each version of cgroups: its controller in /proc/self/cgroup, its folder, its limit, and the line of
/// memory.stat that counts what cannot be dropped.
const MEMORY_CGROUPS: [(&str, &str, &str, &str); 2] = [
    ("", "sys/fs/cgroup", "memory.max", "anon"),
    ("memory", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
];

pub struct Allowance {
    /// The live machine, whatever `--sysroot` says.
    pub machine: Machine,
    cpus: Vec<CpuId>,
    /// `None` on a kernel without cpusets.
    memory_nodes: Option<Vec<u32>>,
}

impl Allowance {
    pub fn read() -> Result<Self> {
        let machine = Machine::read(Path::new("/"))?;
        let cpus = numa::allowed_cpus().context("cannot read this process's CPU affinity")?;
        let status = machine.root.text("proc/self/status").unwrap_or_default();
        let memory_nodes = field(&status, "Mems_allowed_list").and_then(|list| id_list::parse(list).ok());
        Ok(Self { machine, cpus, memory_nodes })
    }

    /// The node's CPUs that the affinity and the cpuset allow.
    pub fn cpus_of(&self, node: NodeId) -> Vec<CpuId> {
        let all = self.machine.topology.node(node).into_iter().flat_map(|node| &node.cpus);
        all.copied().filter(|cpu| self.cpus.binary_search(cpu).is_ok()).collect()
    }

    /// Whether the node has memory and the cpuset allows it.
    pub fn has_memory_on(&self, node: NodeId) -> bool {
        self.machine.topology.memory_nodes().any(|known| known.id == node)
            && self.memory_nodes.as_ref().is_none_or(|allowed| allowed.contains(&node.0))
    }

    /// How much to take from a node at most: half of what is free, so that nothing is killed for it.
    pub fn spare_bytes(&self, node: NodeId) -> u64 {
        let root = &self.machine.root;
        let size = |file: &str, name: &str| quantity::parse_size(field(&root.text(file)?, name)?).ok();
        let of_node =
            |name| size(&format!("sys/devices/system/node/node{node}/meminfo"), &format!("Node {node} {name}"));
        let on_node = of_node("MemFree").map(|free| free + of_node("Inactive(file)").unwrap_or(0));
        let limits = [on_node, size("proc/meminfo", "MemAvailable"), cgroup_headroom(root)];
        limits.into_iter().flatten().min().unwrap_or(u64::MAX) / 2
    }
}

/// The least room under the memory limit of this process's cgroup or of any above it.
fn cgroup_headroom(root: &Folder) -> Option<u64> {
    let memberships = root.text("proc/self/cgroup")?;
    let headroom = |(controller, mount, limit, used): (&str, &str, &str, &str)| {
        let path = memberships
            .lines()
            .find_map(|line| line.split_once(':')?.1.strip_prefix(controller)?.strip_prefix(":/"))?;
        let room_in = |group: &Path| {
            let folder = root.join(mount).join(group);
            let used = folder.text("memory.stat").and_then(|stat| field(&stat, used)?.parse().ok());
            Some(folder.number::<u64>(limit)?.saturating_sub(used.unwrap_or(0)))
        };
        Path::new(path).ancestors().filter_map(room_in).min()
    };
    MEMORY_CGROUPS.into_iter().filter_map(headroom).min()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_parent_cgroup_can_be_the_tightest() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("proc/self/cgroup", "0::/pod/app\n"),
            ("sys/fs/cgroup/pod/app/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "1000\n"),
            ("sys/fs/cgroup/pod/memory.stat", "anon 300\nfile 600\n"),
        ];
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(cgroup_headroom(&Folder::new(root.path())), Some(700));
    }
}
