//! `memlat probe`: this machine's own latency and bandwidth.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use memlat_analysis::model::quantity;
use memlat_reports::charts::Chart;
use memlat_reports::probe::{CHAIN_LOADS, PairFigure, Probe};
use memlat_reports::{json, text};
use serde_json::json;

use crate::error::Misuse;
use crate::machine::Machine;
use crate::machine::numa::HUGE_PAGE_BYTES;
use crate::output::{self, OutputArgs, say};
use crate::probe::{self, Effort};

const EXAMPLES: &str = "\
Examples:
  # Tables of latency and bandwidth
  memlat probe
  # The cache levels as a chart
  memlat probe -o sizes.svg --kind sizes
  # Latency between all nodes
  memlat probe -o nodes.svg --kind matrix";

/// Measure this machine's memory latency and bandwidth, without privileges
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Take about a second, for rougher figures
    #[arg(long)]
    quick: bool,
    /// The buffer on each node, such as 1GiB [default: several times the caches]
    #[arg(long, value_name = "BYTES", value_parser = quantity::parse_size)]
    size: Option<u64>,
    /// Which chart to draw; `sizes` also picks the rows of CSV [default: sizes on one node, else matrix]
    #[arg(long, ignore_case = true)]
    kind: Option<ProbeKind>,
    #[command(flatten)]
    output: OutputArgs<ProbeFormat>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ProbeFormat {
    Text,
    Json,
    Csv,
    Svg,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ProbeKind {
    /// Latency by working-set size
    Sizes,
    /// The distribution of latency for each pair of nodes
    Histogram,
    /// The same, cumulative
    Cdf,
    /// Median latency for each pair of nodes
    Matrix,
    /// Read bandwidth for each pair of nodes
    Bandwidth,
    /// Write bandwidth for each pair of nodes
    WriteBandwidth,
    /// Median latency under load for each pair of nodes
    Loaded,
}

pub fn run(args: &Args, sysroot: &Path) -> Result<()> {
    let format = args.output.chosen().unwrap_or(ProbeFormat::Text);
    let is_kind_used = format == ProbeFormat::Svg || (format, args.kind) == (ProbeFormat::Csv, Some(ProbeKind::Sizes));
    ensure!(args.kind.is_none() || is_kind_used, Misuse("--kind picks a chart: add -o OUT.svg".to_owned()));
    let is_size_usable = args.size.is_none_or(|bytes| bytes >= HUGE_PAGE_BYTES as u64);
    ensure!(is_size_usable, Misuse("--size must be at least 2MiB".to_owned()));
    let topology = Machine::read(sysroot)?.topology;
    let sink = args.output.open()?;

    let announce = |node| {
        if topology.only_memory_node().is_none() {
            say(format_args!("measuring the memory of node {node}"));
        }
    };
    let probe =
        probe::measure(Some(&topology), if args.quick { Effort::QUICK } else { Effort::FULL }, args.size, announce)?;
    ensure!(probe.measured().next().is_some(), "cannot measure any pair of nodes\n  {}", probe.reasons().join("\n  "));

    if matches!(format, ProbeFormat::Csv | ProbeFormat::Svg) {
        probe.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
        probe.reasons().for_each(|reason| say(format_args!("not measured: {reason}")));
    }
    let table_format = match format {
        ProbeFormat::Svg => return sink.write(|out| out.write_all(chart(&probe, args.kind).as_bytes())),
        ProbeFormat::Text => output::Format::Text,
        ProbeFormat::Json => output::Format::Json,
        ProbeFormat::Csv => output::Format::Csv,
    };
    let data = || {
        let method = json!({"processor": probe.processor, "chain_loads": CHAIN_LOADS, "warnings": probe.warnings});
        let rows = if args.kind == Some(ProbeKind::Sizes) { probe.size_table() } else { probe.pair_table() };
        (rows, vec![("probe", method), ("sizes", json::rows(probe.size_table()))])
    };
    sink.emit(table_format, |page| text::probe::write(page, &probe), data)
}

/// One chart as SVG: by default the size curve on one node, and the latency matrix on more.
pub fn chart(probe: &Probe, kind: Option<ProbeKind>) -> String {
    let chart = match kind.unwrap_or(if probe.measured().count() > 1 { ProbeKind::Matrix } else { ProbeKind::Sizes }) {
        ProbeKind::Sizes => Chart::WorkingSet(probe.size_curve()),
        ProbeKind::Histogram => Chart::Histogram(probe.histogram()),
        ProbeKind::Cdf => Chart::Cdf(probe.cdf()),
        ProbeKind::Matrix => Chart::Matrix(probe.matrix(PairFigure::Latency)),
        ProbeKind::Bandwidth => Chart::Matrix(probe.matrix(PairFigure::ReadBandwidth)),
        ProbeKind::WriteBandwidth => Chart::Matrix(probe.matrix(PairFigure::WriteBandwidth)),
        ProbeKind::Loaded => Chart::Matrix(probe.matrix(PairFigure::LoadedLatency)),
    };
    chart.draw()
}
