//! `memlat plot`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ValueEnum;
use memlat_analysis::query::{Key, Scan};
use memlat_reports::charts::{Chart, MatrixColour};

use super::input::{self, InputArgs, by_help};
use crate::error::Misuse;
use crate::output::{ORDINARY, Sink, promised_format, say};

const EXAMPLES: &str = "\
Examples:
  # A histogram for each pair of nodes
  memlat plot -o latency.svg

  memlat plot --kind cdf --by object -o objects.svg
  # See pages migrate
  memlat plot --kind heatmap --by mem-node -o homes.svg
  # For a paper that has its own caption
  memlat plot --kind matrix --color latency --no-title --no-caption -o nodes.svg";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ChartKind {
    /// How latency is distributed; shares as bars where there is no latency
    Histogram,
    /// The share of loads at or below each latency
    Cdf,
    /// CPU node by memory node
    Matrix,
    /// Latency or the memory-bound share, remote share and recorded bandwidth over time
    Timeline,
    /// Address by time for the costliest objects, coloured by cost or by the --by key
    Heatmap,
    /// The share of the cost that the hottest bytes have
    Hotness,
    /// The cost of each function above its callers, which `record -g` collects
    Flamegraph,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Colour {
    /// Each cell's share of the loads
    Share,
    /// Each cell's median latency
    Latency,
}

/// Draw a chart as SVG
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Which chart
    #[arg(long, default_value = "histogram", ignore_case = true)]
    kind: ChartKind,
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', help = by_help("Draw a series for each value of"))]
    by: Vec<Key>,
    /// What colours the cells of a matrix [default: share]
    #[arg(long = "color", alias = "colour", value_name = "FIGURE", ignore_case = true)]
    colour: Option<Colour>,
    /// Replace the chart's title
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Leave the title out
    #[arg(long, conflicts_with = "title")]
    no_title: bool,
    /// Leave out the caption, which says what was measured
    #[arg(long)]
    no_caption: bool,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT.svg")]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    match (args.kind, args.by.len()) {
        (ChartKind::Histogram | ChartKind::Cdf, _) | (ChartKind::Heatmap, 1) | (_, 0) => {}
        (ChartKind::Heatmap, _) => bail!(Misuse("a heatmap is coloured by one key".to_owned())),
        _ => bail!(Misuse("only histogram, cdf and heatmap take --by; narrow this chart with --where".to_owned())),
    }
    if args.colour.is_some() && args.kind != ChartKind::Matrix {
        bail!(Misuse("--color is for --kind matrix; a heatmap is coloured with --by".to_owned()));
    }
    let sink = open_svg(&args.input.files, &args.output)?;
    let mut chart = args.input.with_scan(|scan| chart(scan, args))?;
    let labels = chart.labels_mut();
    if args.no_title || args.title.is_some() {
        labels.title = args.title.clone().unwrap_or_default();
    }
    if args.no_caption {
        labels.caption.clear();
    }
    sink.write(|out| out.write_all(chart.draw().as_bytes()))
}

/// Where a chart of these recordings goes.
pub fn open_svg(recordings: &[PathBuf], output: &Path) -> Result<Sink> {
    input::protect(recordings, output)?;
    if let Some(other) = promised_format(output).filter(|&format| format != "svg") {
        bail!(Misuse(format!("charts are SVG, not .{other}; name a .svg file (rsvg-convert makes PNG or PDF of it)")));
    }
    if output.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
        say(format_args!("memlat: {} will hold SVG, which is the only format of charts", output.display()));
    }
    Sink::open(Some(output), ORDINARY)
}

fn chart(scan: &Scan, args: &Args) -> Result<Chart> {
    let interval = args.input.selection.step();
    let colour = match args.colour {
        Some(Colour::Latency) if !scan.source().tells_latency() => {
            bail!("{} samples have no latency to colour by; drop --color", scan.source())
        }
        Some(Colour::Latency) => MatrixColour::Latency,
        Some(Colour::Share) | None => MatrixColour::Share,
    };
    Ok(match args.kind {
        ChartKind::Histogram => Chart::histogram(scan, &args.by),
        ChartKind::Cdf => Chart::cdf(scan, &args.by),
        ChartKind::Matrix => Chart::matrix(scan, colour),
        ChartKind::Timeline => Chart::timeline(scan, interval)?,
        ChartKind::Heatmap => Chart::heatmap(scan, args.by.first().copied(), interval)?,
        ChartKind::Hotness => Chart::hotness(scan),
        ChartKind::Flamegraph => Chart::flamegraph(scan),
    })
}
