//! The summary's tables by node and by level.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::analyses::remote::{Counted, Traffic};
use crate::model::ids::NodeId;
use crate::model::limits;
use crate::model::sample::{Column, Level, to_id};
use crate::model::topology::{Locality, Node};
use crate::query::{Groups, Query, Scan, Spread, Sums};

/// The first two are the keys of the summary's own rows.
pub(crate) fn query(scan: &Scan) -> Query {
    scan.loads(Query::by(&[Column::CpuNode, Column::Home, Column::Level, Column::Reach]).with_spread())
}

fn node(value: u64) -> Option<NodeId> {
    to_id(value).map(NodeId)
}

/// Loads by the CPU's node and the page's node. `None` is unknown.
#[derive(Clone, Debug)]
pub struct NodeMatrix {
    /// It counts only loads that left the local caches. Otherwise no sample says, and it counts all.
    pub is_beyond_caches: bool,
    /// Every node that has CPUs, then unknown if any load has it.
    pub cpu_nodes: Vec<Option<NodeId>>,
    /// Every node that has memory, then unknown if any load has it.
    pub mem_nodes: Vec<Option<NodeId>>,
    /// The pairs that have loads.
    pub cells: BTreeMap<(Option<NodeId>, Option<NodeId>), (Sums, Spread)>,
    /// The same loads by locality, nearest first.
    pub localities: Vec<(Option<Locality>, Sums, Spread)>,
    /// All cells together.
    pub total: Sums,
}

impl NodeMatrix {
    pub(crate) fn new(scan: &Scan, groups: &Groups) -> Self {
        let counted = Counted::among(groups.iter().map(|(key, _)| key[3]));
        let pair = |key: &[u64]| counted.includes(key[3]).then(|| (node(key[0]), node(key[1])));
        let cells = groups.roll_up(pair);
        let topologies = || scan.recordings.iter().map(|recording| &recording.header.topology);
        let axis = |listed: &mut dyn Iterator<Item = &Node>, seen: Vec<Option<NodeId>>| {
            let nodes: BTreeSet<_> = listed.map(|node| Some(node.id)).chain(seen).collect();
            nodes.into_iter().sorted_by_key(Option::is_none).collect()
        };
        let localities = groups.roll_up(|key| {
            let (from, home) = pair(key)?;
            let locality = home.and_then(|home| topologies().find_map(|topology| topology.locality(from, home)));
            Some(locality.map_or(usize::MAX, |locality| locality as usize))
        });
        Self {
            is_beyond_caches: counted == Counted::PastCaches,
            cpu_nodes: axis(
                &mut topologies().flat_map(|topology| topology.cpu_nodes()),
                cells.keys().map(|pair| pair.0).collect(),
            ),
            mem_nodes: axis(
                &mut topologies().flat_map(|topology| topology.memory_nodes()),
                cells.keys().map(|pair| pair.1).collect(),
            ),
            localities: localities
                .into_iter()
                .map(|(locality, (sums, spread))| (Locality::from_repr(locality), sums, spread))
                .collect(),
            total: cells.values().map(|(sums, _)| sums).sum(),
            cells,
        }
    }

    /// Its CPU nodes and memory nodes as far as a grid can show them, and what to say if that is not all.
    pub fn shown(&self) -> ([&[Option<NodeId>]; 2], Option<String>) {
        let (axes, most) = ([&self.cpu_nodes, &self.mem_nodes], limits::MATRIX_NODES);
        let remark = format!("Only the first {most} nodes are shown; --by cpu-node,mem-node has all.");
        (axes.map(|axis| &axis[..axis.len().min(most)]), axes.iter().any(|axis| axis.len() > most).then_some(remark))
    }

    /// Which loads it has.
    pub fn counted(&self) -> Counted {
        if self.is_beyond_caches { Counted::PastCaches } else { Counted::All }
    }

    pub(crate) fn traffic(&self) -> Traffic {
        let mut traffic = Traffic::default();
        self.localities.iter().for_each(|(locality, sums, _)| traffic.add(*locality, sums));
        traffic
    }

    /// See [`Traffic::remote_share`].
    pub fn remote_share(&self) -> Option<f64> {
        self.traffic().remote_share()
    }

    /// The share of the cells whose CPU node and memory node pass a test.
    pub fn share(&self, keep: impl Fn(&(Option<NodeId>, Option<NodeId>)) -> bool) -> Option<f64> {
        self.cells.iter().filter(|(pair, _)| keep(pair)).map(|(_, (sums, _))| sums).sum::<Sums>().share(&self.total)
    }
}

/// The loads that one level served.
#[derive(Clone, Debug)]
pub struct LevelRow {
    /// `None` is unknown.
    pub level: Option<Level>,
    /// Their sums.
    pub sums: Sums,
    /// Their latencies.
    pub spread: Spread,
    /// The same loads by the CPU's node.
    pub by_cpu_node: BTreeMap<Option<NodeId>, (Sums, Spread)>,
}

/// From the nearest level to the farthest. Empty if no sample names a level.
pub(crate) fn levels(groups: &Groups) -> Vec<LevelRow> {
    let row = |(level, (sums, spread))| LevelRow {
        level: Level::from_repr(level),
        sums,
        spread,
        by_cpu_node: groups.roll_up(|key| (key[2] == level).then(|| node(key[0]))),
    };
    let rows =
        groups.roll_up(|key| Some(key[2])).into_iter().map(row).sorted_by_key(|row| row.level.is_none()).collect_vec();
    if rows.iter().any(|row| row.level.is_some()) { rows } else { Vec::new() }
}
