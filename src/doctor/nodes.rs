//! The machine's nodes, as `doctor` lists them.

use std::collections::BTreeMap;

use itertools::Itertools;
use memlat_analysis::model::id_list;
use memlat_analysis::model::quantity::counted;
use memlat_analysis::model::topology::{Node, Topology};
use memlat_analysis::query::table::{Field, Table, Unit, Value};

use crate::machine::Machine;

const FIELDS: [Field; 8] = [
    Field::new("node", Unit::Label),
    Field::new("cpus", Unit::Label),
    Field::new("socket", Unit::Number),
    Field::new("memory", Unit::Bytes),
    Field::new("tier", Unit::Number),
    Field::new("read_latency_ns", Unit::Number),
    Field::new("read_mb_per_s", Unit::Number),
    Field::new("distances", Unit::Label),
];

pub fn node_table(machine: &Machine) -> Table<'_> {
    let row = |node: &Node| {
        // What the firmware claims for the nearest CPUs. It writes 0 where it has no figure.
        let claimed = |figure: &str| {
            let paths = [1, 0]
                .map(|class| format!("sys/devices/system/node/node{}/access{class}/initiators/{figure}", node.id));
            Value::from(paths.iter().find_map(|path| machine.root.number::<u64>(path)).filter(|&figure| figure > 0))
        };
        vec![
            node.id.into(),
            node.cpus.iter().copied().collect(),
            machine.topology.sockets_of(node).into_iter().exactly_one().ok().into(),
            node.memory_bytes.into(),
            node.tier.into(),
            claimed("read_latency"),
            claimed("read_bandwidth"),
            (!node.distances.is_empty()).then(|| node.distances.iter().join(" ")).into(),
        ]
    };
    Table::new(FIELDS, machine.topology.nodes.iter().map(row))
}

/// How the nodes relate to sockets and CPUs, where that is not one node to a socket.
pub fn describe_layout(topology: &Topology) -> Vec<String> {
    let mut nodes_of_socket: BTreeMap<u32, usize> = BTreeMap::new();
    for socket in topology.nodes.iter().flat_map(|node| topology.sockets_of(node)) {
        *nodes_of_socket.entry(socket).or_default() += 1;
    }
    let named = |keep: fn(&Node) -> bool| {
        Some(id_list::format(topology.nodes.iter().filter(|node| keep(node)).map(|node| node.id)))
            .filter(|ids| !ids.is_empty())
    };
    let clusters = nodes_of_socket.values().max().filter(|&&nodes| nodes > 1);
    let lines = [
        clusters.map(|&nodes| {
            format!(
                "Sub-NUMA clusters: a socket has {}. Reports call loads between them same-socket.",
                counted(nodes as u64, "node")
            )
        }),
        named(|node| node.cpus.is_empty())
            .map(|ids| format!("Nodes without CPUs (CXL, persistent, high-bandwidth or GPU memory): {ids}.")),
        named(|node| node.memory_bytes == Some(0))
            .map(|ids| format!("Nodes without memory, whose loads are never local: {ids}.")),
    ];
    lines.into_iter().flatten().collect()
}
