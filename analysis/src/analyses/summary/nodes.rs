//! The summary's tables by node and by level.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::analyses::remote::{Counted, Traffic};
use crate::model::ids::NodeId;
use crate::model::limits;
use crate::model::sample::Level;
use crate::model::topology::{Locality, Node};
use crate::query::{Groups, Query, Scan, Spread, Sums};

crate::group_key! {
    /// The first two are the keys of the summary's own rows.
    struct Route {
        from: Option<NodeId> = CpuNode,
        home: Option<NodeId> = Home,
        level: u64 = Level,
        reach: u64 = Reach,
    }
}

pub(crate) fn query(scan: &Scan) -> Query {
    scan.loads(Query::of::<Route>().with_spread())
}

/// Whether any page's node is known.
pub(super) fn has_homes(groups: &Groups) -> bool {
    groups.typed::<Route>().any(|(route, _)| route.home.is_some())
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
        let counted = Counted::among(groups.typed::<Route>().map(|(route, _)| route.reach));
        let pair = |route: Route| counted.includes(route.reach).then_some((route.from, route.home));
        let cells = groups.merge_by(pair);
        let topologies = || scan.recordings.iter().map(|recording| &recording.header.topology);
        let axis = |listed: &mut dyn Iterator<Item = &Node>, seen: Vec<Option<NodeId>>| {
            let nodes: BTreeSet<_> = listed.map(|node| Some(node.id)).chain(seen).collect();
            nodes.into_iter().sorted_by_key(Option::is_none).collect()
        };
        let localities = groups.merge_by(|route| {
            let (from, home) = pair(route)?;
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

    /// Its CPU nodes and memory nodes as far as a grid can show them.
    pub fn shown(&self) -> [&[Option<NodeId>]; 2] {
        [&self.cpu_nodes, &self.mem_nodes].map(|axis| &axis[..axis.len().min(limits::MATRIX_NODES)])
    }

    /// Whether it has more nodes than are [shown](Self::shown).
    pub fn is_cut(&self) -> bool {
        self.cpu_nodes.len().max(self.mem_nodes.len()) > limits::MATRIX_NODES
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
    // Levels are numbered from the nearest to the farthest.
    let rank = |route: Route| Level::from_repr(route.level).map_or(u64::MAX, |level| level as u64);
    let row = |(level, (sums, spread))| LevelRow {
        level: Level::from_repr(level),
        sums,
        spread,
        by_cpu_node: groups.merge_by(|route: Route| (rank(route) == level).then_some(route.from)),
    };
    let rows = groups.merge_by(|route| Some(rank(route))).into_iter().map(row).collect_vec();
    if rows.iter().any(|row| row.level.is_some()) { rows } else { Vec::new() }
}
