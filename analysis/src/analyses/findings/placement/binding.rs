//! Whether a program can be bound to one node without losing cores.

use std::cell::OnceCell;

use itertools::Itertools;

use crate::model::ids::{NodeId, Tid};
use crate::query::{Groups, Query, Scan};

/// A thread with less than this part of the busiest one's samples does not need a core of its own.
const BUSY_SHARE: f64 = 0.1;
/// A program that runs this much on one node loses nothing by being bound to it.
const NEARLY_ALL: f64 = 0.9;

crate::group_key! {
    struct ThreadOnNode {
        recording: usize = Recording,
        tid: Option<Tid> = Tid,
        node: Option<NodeId> = CpuNode,
    }
}

pub struct Binding<'a> {
    scan: &'a Scan<'a>,
    runners: OnceCell<Groups>,
}

impl<'a> Binding<'a> {
    pub fn new(scan: &'a Scan<'a>) -> Self {
        Self { scan, runners: OnceCell::new() }
    }

    /// A binding applies to the whole command, so this looks at every sample of the recording, whatever the filter.
    pub fn fits(&self, recording: usize, node: NodeId) -> bool {
        let runners = self.runners.get_or_init(|| {
            let [runners] = Scan { filter: Default::default(), ..self.scan.clone() }.run([Query::of::<ThreadOnNode>()]);
            runners
        });
        let own = || runners.typed::<ThreadOnNode>().filter(|(runner, _)| runner.recording == recording);
        let on_node: u64 = own().filter(|(runner, _)| runner.node == Some(node)).map(|(_, sums)| sums.weight).sum();
        let by_thread = own().map(|(runner, sums)| (runner.tid, sums.weight)).into_grouping_map().sum();
        let busiest = by_thread.values().copied().max().unwrap_or(0);
        let busy_threads = by_thread.values().filter(|&&weight| weight as f64 >= BUSY_SHARE * busiest as f64).count();
        // The recording does not say whether two CPUs share a core, so they are taken to.
        let cores =
            self.scan.recordings[recording].header.topology.node(node).map_or(0, |node| node.cpus.len().div_ceil(2));
        busy_threads <= cores || on_node as f64 >= NEARLY_ALL * by_thread.values().sum::<u64>() as f64
    }
}
