//! `memlat plot`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ValueEnum;
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::query::{Key, Scan};
use memlat_reports::charts::Chart;

use super::input::{self, InputArgs, by_help};
use crate::cli::Misuse;
use crate::output::{ORDINARY, Sink, promised_format};

const EXAMPLES: &str = "\
Examples:
  # A histogram for each pair of nodes
  memlat plot -o latency.svg

  memlat plot --kind cdf --by object -o objects.svg
  # See pages migrate
  memlat plot --kind heatmap --by mem-node -o homes.svg";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// How latency is distributed; shares as bars where there is no latency
    Histogram,
    /// The share of loads at or below each latency
    Cdf,
    /// CPU node by memory node
    Matrix,
    /// Latency, remote share and recorded bandwidth over time
    Timeline,
    /// Address by time for the costliest objects, coloured by cost or by the --by key
    Heatmap,
    /// The share of the cost that the hottest bytes have
    Hotness,
}

/// Draw a chart as SVG
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Which chart
    #[arg(long, default_value = "histogram", ignore_case = true)]
    kind: Kind,
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', help = by_help("Draw a series for each value of"))]
    by: Vec<Key>,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT.svg")]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    match (args.kind, args.by.len()) {
        (Kind::Histogram | Kind::Cdf, _) | (Kind::Heatmap, 1) | (_, 0) => {}
        (Kind::Heatmap, _) => bail!(Misuse("a heatmap is coloured by one key".to_owned())),
        _ => bail!(Misuse("only histogram, cdf and heatmap take --by; narrow this chart with --where".to_owned())),
    }
    let sink = open_svg(&args.input.files, &args.output)?;
    let interval = args.input.selection.step();
    let chart = args.input.with_scan(|scan| svg(scan, args.kind, &args.by, interval))?;
    sink.write(|out| out.write_all(chart.as_bytes()))
}

/// Where a chart of these recordings goes.
pub fn open_svg(recordings: &[PathBuf], output: &Path) -> Result<Sink> {
    input::protect(recordings, output)?;
    if let Some(other) = promised_format(output).filter(|&format| format != "svg") {
        bail!(Misuse(format!("charts are SVG, not .{other}; name a .svg file (rsvg-convert makes PNG or PDF of it)")));
    }
    Sink::open(Some(output), ORDINARY)
}

/// One chart. With no keys and no interval it chooses its own series and steps.
pub fn svg(scan: &Scan, kind: Kind, by: &[Key], interval: Option<Nanos>) -> Result<String> {
    let chart = match kind {
        Kind::Histogram => Chart::histogram(scan, by),
        Kind::Cdf => Chart::cdf(scan, by),
        Kind::Matrix => Chart::matrix(scan),
        Kind::Timeline => Chart::timeline(scan, interval)?,
        Kind::Heatmap => Chart::heatmap(scan, by.first().copied(), interval)?,
        Kind::Hotness => Chart::hotness(scan),
    };
    Ok(chart.draw())
}
