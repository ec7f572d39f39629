//! A cube's cells as the tables that the page's script adds up: one of scopes, and one for each kind of detail.

use std::collections::BTreeMap;

use foldhash::HashMap;
use memlat_analysis::analyses::cube::{CellScope, Cube, Detail};
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::query::{Scan, Sums};

use super::packed::{PackedTable, TableBuilder};

/// Which sums a table needs. A chart needs only what it draws, and those tables are the longest.
#[derive(Clone, Copy)]
enum NeededSums {
    All,
    Weight,
    Cost,
}

/// The rows of one kind of detail.
#[derive(Default)]
struct DetailRows {
    table: TableBuilder,
    last_scope: usize,
}

pub fn tables(cube: &Cube, scan: &Scan, summary: &Summary) -> BTreeMap<&'static str, PackedTable> {
    let has_latency = summary.loads.has_latency();
    let mut scopes = TableBuilder::default();
    let mut remote_pairs = HashMap::default();
    let mut details: BTreeMap<&str, DetailRows> = BTreeMap::new();
    for (number, cells) in cube.cells().chunk_by(|a, b| a.0 == b.0).enumerate() {
        let scope = &cells[0].0;
        let is_remote = *remote_pairs.entry(scope.nodes()).or_insert_with(|| is_remote(scan, scope));
        let is_counted = summary.matrix.counted().includes(scope.reach().map_or(0, |reach| reach as u64));
        let [cpu_node, memory_node] = scope.nodes().map(|node| node.map(|node| node.0 as usize));
        let keys = [
            ("step", cube.step(scope)),
            ("cpuNode", cpu_node),
            ("memoryNode", memory_node),
            ("isRemote", is_remote.map(usize::from)),
            ("isCounted", Some(is_counted.into())),
            ("object", scope.object.index()),
            ("function", scope.function.index()),
        ];
        scopes.push(keys, []);
        for &(_, detail, sums) in cells {
            describe(detail, |name, keys, needs| {
                let DetailRows { table, last_scope } = details.entry(name).or_default();
                let distance = ("scope", Some(number - std::mem::replace(last_scope, number)));
                table.push(keys.iter().copied().chain([distance]), sums_for(needs, sums, has_latency));
            });
        }
    }
    let details = details.into_iter().map(|(name, details)| (name, details.table.finish()));
    details.chain([("scopes", scopes.finish())]).collect()
}

fn is_remote(scan: &Scan, scope: &CellScope) -> Option<bool> {
    let [from, home] = scope.nodes();
    let locality = scan.recordings.iter().find_map(|recording| recording.header.topology.locality(from, home?));
    locality.map(|locality| locality.is_remote())
}

/// Gives `row` the name of a detail's table, its keys there, and the sums that the table needs.
fn describe(detail: Detail, row: impl FnOnce(&'static str, &[(&'static str, Option<usize>)], NeededSums)) {
    match detail {
        Detail::Code(code) => {
            let keys = [
                ("line", code.line.index()),
                ("instruction", code.instruction.index()),
                ("type", code.data_type.index()),
                ("field", code.field.index()),
                ("pattern", code.pattern().map(|pattern| pattern as usize)),
            ];
            row("code", &keys, NeededSums::All)
        }
        Detail::Level(level) => row("levels", &[("level", (level > 0).then_some(level.into()))], NeededSums::All),
        Detail::Latency(bin) => row("latencies", &[("bin", Some(bin.into()))], NeededSums::Weight),
        Detail::Call(call) => row("calls", &[("call", call.index())], NeededSums::Cost),
        Detail::Address { strip, band } => {
            row("addresses", &[("strip", strip.index()), ("band", Some(band.into()))], NeededSums::Cost)
        }
        Detail::Contention { line, offset, is_load, is_store, is_hitm } => {
            let keys = [
                ("line", line.index()),
                ("offset", Some(offset.into())),
                ("isLoad", Some(is_load.into())),
                ("isStore", Some(is_store.into())),
                ("isHitm", Some(is_hitm.into())),
            ];
            row("contention", &keys, NeededSums::All)
        }
        Detail::CpuTime { class, verdict, address } => {
            let keys = [
                ("class", Some(class as usize)),
                ("verdict", verdict.map(|verdict| verdict as usize)),
                ("address", address.map(|address| address as usize)),
            ];
            row("cpuTime", &keys, NeededSums::All)
        }
    }
}

fn sums_for(needs: NeededSums, sums: &Sums, has_latency: bool) -> impl Iterator<Item = (&'static str, u128)> {
    let is_all = matches!(needs, NeededSums::All);
    let needs_latency = has_latency && !matches!(needs, NeededSums::Weight);
    let columns = [
        is_all.then_some(("samples", sums.samples.into())),
        (is_all || !needs_latency).then_some(("weight", sums.weight.into())),
        (is_all && has_latency).then_some(("unmeasured", (sums.weight - sums.measured_weight).into())),
        needs_latency.then_some(("latency", sums.weighted_latency)),
    ];
    columns.into_iter().flatten()
}
