//! The tables of `memlat probe`.

use crate::probe::{self, PairFigure, Probe};
use itertools::Itertools;
use memlat_analysis::query::table::{Unit, Value};

use super::{Page, cell};

/// Beyond this many pairs, the matrices say it better than a row for each.
const MAX_PAIR_ROWS: usize = 16;
const WIDEST_BAR: f64 = 40.0;

/// Lays out everything that the probe measured.
pub fn write(page: &mut Page, probe: &Probe) {
    if let Some(curve) = &probe.sizes {
        page.heading(&format!("Latency by working set (CPU node {}, memory node {})", curve.cpu_node, curve.mem_node));
        let slowest = curve.points.iter().map(|point| point.1).fold(0.0, f64::max);
        let widest_bar = WIDEST_BAR.min(page.prose_width() as f64 - 22.0);
        page.line(&format!("{:>8}  {:>7}", "size", "p50 ns"));
        for &(bytes, nanos) in &curve.points {
            let bar = "#".repeat((nanos / slowest * widest_bar).round() as usize);
            page.line(&format!("{:>8}  {nanos:>7.1}  {bar}", cell(&Value::Int(bytes), Unit::Bytes)));
        }
    }
    if probe.pairs.len() <= MAX_PAIR_ROWS {
        pair_rows(page, probe, "Latency between nodes, idle and under load", |name| {
            name.ends_with("_ns") || name == "load_gb_per_s"
        });
        pair_rows(page, probe, "Bandwidth between nodes", |name| {
            matches!(name, "read_gb_per_s" | "write_gb_per_s" | "threads")
        });
    } else {
        for figure in
            [PairFigure::Latency, PairFigure::LoadedLatency, PairFigure::ReadBandwidth, PairFigure::WriteBandwidth]
        {
            matrix(page, probe, figure);
        }
    }
    if probe.sizes.is_some() {
        page.blank();
        page.paragraph(&format!(
            "{}. Under load, the node's other CPUs read the same memory meanwhile. The data was in {}.",
            probe::chain_method(),
            probe.pages()
        ));
    }
    for warning in &probe.warnings {
        page.labelled("warning:", warning);
    }
    for reason in probe.reasons() {
        page.labelled("not measured:", reason);
    }
}

fn pair_rows(page: &mut Page, probe: &Probe, heading: &str, is_shown: fn(&str) -> bool) {
    page.heading(heading);
    let mut table = probe.pair_table().select(|field| field.name.ends_with("_node") || is_shown(&field.name));
    for field in &mut table.fields {
        field.name = field.name.replace("gb_per_s", "GB/s").into();
    }
    page.table(table);
}

fn matrix(page: &mut Page, probe: &Probe, figure: PairFigure) {
    let matrix = probe.matrix(figure);
    page.heading(&format!("{}, CPU nodes down and memory nodes across", matrix.colour_label));
    let mut lines = vec![[String::new()].into_iter().chain(matrix.columns).collect_vec()];
    for (name, cells) in matrix.rows.into_iter().zip(matrix.cells) {
        let figures = cells.into_iter().map(|cell| cell.lines.into_iter().next().unwrap_or_else(|| "-".to_owned()));
        lines.push([name].into_iter().chain(figures).collect());
    }
    page.grid(&lines, |column| column == 0);
}
