//! Memory that is known to be on one node.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use memlat_analysis::model::ids::{CpuId, NodeId, PAGE_BYTES};
use memlat_analysis::model::quantity;
use nix::errno::Errno;

use crate::machine::allowance::Allowance;
use crate::machine::field;
use crate::machine::numa::{self, Pages, Region};
use crate::machine::pinned;

/// One page in this many is looked up.
const CHECKED_PAGE_STEP: usize = 64;

pub struct NodeBuffer {
    pub region: Region,
    pub huge_page_share: Option<f64>,
    node: NodeId,
    /// Why the kernel did not promise the node.
    refusal: Option<Errno>,
}

impl NodeBuffer {
    /// Writes every page from `cpu`, so that a CPU of the node places them there even where binding is forbidden.
    pub fn place(allowance: &Allowance, node: NodeId, bytes: usize, cpu: CpuId) -> Result<Self> {
        let mut region = Region::new(bytes, Pages::Huge)
            .with_context(|| format!("cannot map {} for node {node}", quantity::size(bytes as u64)))?;
        let is_only_node = allowance.machine.topology.only_memory_node() == Some(node);
        let refusal = region.bind(node).err().filter(|_| !is_only_node);
        let huge_bytes = || {
            let usage = allowance.machine.root.text("proc/self/smaps_rollup")?;
            quantity::parse_size(field(&usage, "AnonHugePages")?).ok()
        };
        let before = huge_bytes();
        let page_words = PAGE_BYTES as usize / size_of::<u64>();
        // Pages that differ cannot be merged by a hypervisor.
        pinned::on(cpu, || region.words_mut().chunks_mut(page_words).zip(1..).for_each(|(page, n)| page[1] = n))?;
        let share = |(before, after): (u64, u64)| (after.saturating_sub(before) as f64 / bytes as f64).min(1.0);
        let buffer = Self { huge_page_share: before.zip(huge_bytes()).map(share), region, node, refusal };
        buffer.check_placement().map(|()| buffer)
    }

    /// Fails unless the pages are on the node now.
    pub fn check_placement(&self) -> Result<()> {
        let offsets = (0..self.region.bytes() as u64).step_by(CHECKED_PAGE_STEP * PAGE_BYTES as usize);
        let addresses: Vec<u64> = offsets.map(|offset| self.region.address() + offset).collect();
        // Containers often forbid the system call, and still show the file.
        let listed = || nodes_listed(&fs::read_to_string("/proc/self/numa_maps").ok()?, self.region.address());
        let homes = numa::page_nodes(numa::THIS_PROCESS, &addresses).or_else(|errno| listed().ok_or(errno));
        judge(self.node, self.refusal, homes)
    }
}

/// The nodes that numa_maps gives for the mapping that holds an address.
fn nodes_listed(numa_maps: &str, address: u64) -> Option<Vec<Option<NodeId>>> {
    let start = |line: &str| u64::from_str_radix(line.split(' ').next()?, 16).ok();
    let line = numa_maps.lines().rfind(|line| start(line).is_some_and(|start| start <= address))?;
    let node = |word: &str| word.strip_prefix('N')?.split_once('=')?.0.parse().ok().map(NodeId);
    Some(line.split(' ').filter_map(node).map(Some).collect())
}

fn judge(node: NodeId, refusal: Option<Errno>, homes: Result<Vec<Option<NodeId>>, Errno>) -> Result<()> {
    let Some(refusal) = refusal else {
        let is_elsewhere = |home: &NodeId| *home != node;
        ensure!(!homes.iter().flatten().flatten().any(is_elsewhere), "memory bound to node {node} was moved off it");
        return Ok(());
    };
    match homes {
        // A page that automatic balancing is watching has no answer for a moment.
        Ok(homes) if homes.contains(&Some(node)) && homes.iter().flatten().all(|home| *home == node) => Ok(()),
        Ok(_) => bail!("memory did not stay on node {node}, and mbind is refused ({refusal})"),
        Err(errno) => bail!(
            "memory cannot be put on node {node} or found there: mbind ({refusal}) and move_pages ({errno}) are refused"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numa_maps_names_the_nodes_of_one_mapping() {
        let maps = "1000 default N0=1\n5000 default anon=9 N1=4 N252=5 kernelpagesize_kB=4\n9000 default N3=1\n";
        assert_eq!(nodes_listed(maps, 0x6000), Some(vec![Some(NodeId(1)), Some(NodeId(252))]));
    }

    #[test]
    fn a_node_needs_a_promise_or_a_sighting() {
        let (here, there, refused) = (Some(NodeId(8)), Some(NodeId(0)), Some(Errno::EPERM));
        let cases = [
            (None, Ok(vec![here]), true),
            (None, Err(Errno::EPERM), true),
            (None, Ok(vec![here, there]), false),
            (refused, Ok(vec![here, None]), true),
            (refused, Ok(vec![here, there]), false),
            (refused, Ok(vec![None]), false),
            (refused, Err(Errno::EPERM), false),
        ];
        for (refusal, homes, is_placed) in cases {
            assert_eq!(judge(NodeId(8), refusal, homes.clone()).is_ok(), is_placed, "{refusal:?} {homes:?}");
        }
    }
}
