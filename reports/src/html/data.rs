//! Everything that the page's script reads, as JSON. script/data.js has its shape.

use std::collections::BTreeMap;

use itertools::Itertools;
use memlat_analysis::analyses::cube::Cube;
use memlat_analysis::analyses::history;
use memlat_analysis::analyses::summary::{TimeClass, WaitVerdict};
use memlat_analysis::model::ids::NodeId;
use memlat_analysis::model::quantity::{counted, size};
use memlat_analysis::model::sample::{Level, Pattern};
use memlat_analysis::query::Spread;
use memlat_analysis::query::table::Value as Cell;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::report::{MAX_NODES, Report, plain};
use super::{cells, lists};
use crate::wording::{self, captions};

const MAX_BANDWIDTH_LINES: usize = 12;
const MAX_BANDWIDTH_READINGS: usize = 200;
/// As many as a latency of 32 bits needs, and the end of the last.
const LATENCY_BINS: u8 = 129;

/// It holds no `<`, so nothing in it can end the element that it stands in.
pub fn json(report: &Report, cube: &Cube) -> String {
    let Report { scan, summary, sharing, .. } = report;
    let has_times = scan.recordings.iter().any(|recording| recording.header.start.is_some());
    let edges = cube.step_edges().into_iter().filter(|_| has_times).map(|nanos| nanos as f64 / 1e9);
    let ids = |nodes: &[Option<NodeId>]| nodes.iter().take(MAX_NODES).map(|node| node.map(|it| it.0)).collect_vec();
    let latency_edges = (0..LATENCY_BINS).map(|bin| cube.latency_edge(bin)).take_while(|&edge| edge <= 1 << 32);
    let mut data = json!({
        "words": wording::page::words(scan, summary),
        "terms": summary.about.terms.iter().map(|term| plain(term)).collect_vec(),
        "hasLatency": summary.loads.has_latency(),
        "hasHomes": summary.has_homes && cube.has_nodes(),
        "isBeyondCaches": summary.matrix.is_beyond_caches,
        "seesSnoops": sharing.sees_snoops,
        "edges": edges.collect_vec(),
        "nodes": nodes(report),
        "cpuNodes": ids(&summary.matrix.cpu_nodes),
        "memoryNodes": ids(&summary.matrix.mem_nodes),
        "percentiles": percentiles(report),
        "cpuTime": summary.cpu_time.as_ref().map(|time| json!({
            "whole": wording::cpu_time::whole(time),
            "seconds": time.nanos as f64 / 1e9,
            "classes": wording::cpu_time::classes(time),
            "memoryBound": time.memory_bound,
            "interval": time.memory_bound_interval,
        })),
        "bandwidth": bandwidth(report),
        "enums": enums(),
        "latencyEdges": latency_edges.collect_vec(),
        "tables": cells::tables(cube, scan, summary),
    });
    for (name, list) in lists::all(report, cube) {
        data[name] = list;
    }
    data.to_string().replace('<', "\\u003c")
}

/// What the numbers in some of the tables' keys stand for.
fn enums() -> Value {
    let levels: BTreeMap<_, &str> = Level::iter().map(|level| (level as usize, level.into())).collect();
    let patterns: BTreeMap<_, &str> = Pattern::iter().map(|pattern| (pattern as usize, pattern.into())).collect();
    let verdicts: BTreeMap<_, &str> = WaitVerdict::iter().map(|verdict| (verdict as usize, verdict.into())).collect();
    let classes: BTreeMap<_, _> = TimeClass::iter().map(|it| (it as usize, wording::cpu_time::class(it))).collect();
    json!({ "level": levels, "pattern": patterns, "verdict": verdicts, "class": classes })
}

/// The first recording's machine.
fn nodes(report: &Report) -> Vec<Value> {
    let nodes = report.scan.recordings.iter().take(1).flat_map(|recording| &recording.header.topology.nodes);
    let nodes = nodes.take(MAX_NODES).map(|node| {
        json!({ "id": node.id.0, "cpus": counted(node.cpus.len() as u64, "CPU"), "memory": node.memory_bytes.map(size) })
    });
    nodes.collect()
}

/// The whole run's p50, p90 and p99: of `all` loads, of each level by its name, and of each cell as the URL names it.
/// Percentiles do not add up, so the cube has only bins.
fn percentiles(Report { summary, .. }: &Report) -> BTreeMap<String, [u32; 3]> {
    let levels = summary.levels.iter().map(|row| (row.level.map_or("unknown", <&str>::from).to_owned(), &row.spread));
    let cells = summary.matrix.cells.iter().take(MAX_NODES * MAX_NODES);
    let cells =
        cells.map(|(&(from, home), (_, spread))| (format!("{},{}", Cell::from(from), Cell::from(home)), spread));
    let measured = |(name, spread): (String, &Spread)| match spread.percentiles([50, 90, 99]) {
        [Some(p50), Some(p90), Some(p99)] => Some((name, [p50.0, p90.0, p99.0])),
        _ => None,
    };
    [("all".to_owned(), &summary.spread)].into_iter().chain(levels).chain(cells).filter_map(measured).collect()
}

/// A panel for each unit.
fn bandwidth(report: &Report) -> Vec<Value> {
    let counters = history::bandwidth(report.scan, &report.steps, MAX_BANDWIDTH_READINGS);
    let by_unit = counters.into_iter().take(MAX_BANDWIDTH_LINES).chunk_by(|(counter, _)| counter.unit.clone());
    let panels = by_unit.into_iter().map(|(unit, counters)| {
        let series = counters
            .map(|(counter, readings)| json!({ "name": plain(&captions::counter(&counter)), "readings": readings }));
        json!({ "title": wording::page::bandwidth(&plain(&unit)), "series": series.collect_vec() })
    });
    panels.collect()
}
