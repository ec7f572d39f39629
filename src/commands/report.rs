//! `memlat report`.

use anyhow::{Result, bail};
use memlat_analysis::analyses::sharing::Sharing;
use memlat_analysis::analyses::summary::{About, Slice, Summary};
use memlat_analysis::query::{Breakdown, Key, Scan};
use memlat_reports::charts::Chart;
use memlat_reports::schema::RecordingJson;
use memlat_reports::{html, schema, text};
use serde_json::json;

use super::input::{InputArgs, LimitArgs, by_help};
use crate::cli::Misuse;
use crate::output::{Format, OutputArgs, Sink};

const EXAMPLES: &str = "\
Examples:
  # The summary of memlat.mlat
  memlat report
  # The same as a page to click through and send
  memlat report -o report.html

  memlat report perf.data --by level
  memlat report --by object,function --where locality=remote
  memlat report --by source-line --where 'latency>500' --format csv";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ReportFormat {
    Text,
    Json,
    Csv,
    #[value(alias = "htm")]
    Html,
}

/// Show what is slow, where its memory lives, and what to change
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', help = by_help("Show one table, grouped by any of"))]
    by: Vec<Key>,
    #[command(flatten)]
    limit: LimitArgs,
    #[command(flatten)]
    output: OutputArgs<ReportFormat>,
}

pub fn run(args: &Args) -> Result<()> {
    let sink = args.input.open_output(&args.output)?;
    let format = match args.output.chosen().unwrap_or(ReportFormat::Text) {
        ReportFormat::Text => Format::Text,
        ReportFormat::Json => Format::Json,
        ReportFormat::Csv => Format::Csv,
        ReportFormat::Html if args.by.is_empty() => return args.input.with_scan(|scan| html(scan, sink, &args.input)),
        ReportFormat::Html => bail!(Misuse("the HTML page has its own tables; drop --by, or use --format csv".into())),
    };
    let limit = args.limit.rows(format);
    if args.by.is_empty() {
        return args.input.with_scan(|scan| summary(scan, sink, format, limit));
    }
    args.input.with_breakdown(&args.by, limit, |scan, table| {
        breakdown(scan, &table.with_instruction_latency(scan, &args.by), sink, format)
    })
}

pub fn summary(scan: &Scan, sink: Sink, format: Format, limit: Option<usize>) -> Result<()> {
    let summary = Summary::new(scan);
    sink.emit(
        format,
        |page| text::summary::write(page, &summary),
        || (summary.pairs.table().limit(limit.unwrap_or(usize::MAX)), schema::summary_members(&summary)),
    )
}

fn html(scan: &Scan, sink: Sink, input: &InputArgs) -> Result<()> {
    let (summary, interval) = (Summary::new(scan), input.selection.step());
    let homes = (summary.has_homes && summary.about.nodes.len() > 1).then_some(Key::MemNode);
    let page = html::page(&html::Report {
        slices: &Slice::all(scan, &summary),
        sharing: &Sharing::new(scan, 0),
        topology: &scan.recordings[0].header.topology,
        distributions: &[Chart::histogram(scan, &[]), Chart::hotness(scan)],
        histories: &[Chart::timeline(scan, interval)?, Chart::heatmap(scan, homes, interval)?],
        summary: &summary,
    });
    sink.write(|out| out.write_all(page.as_bytes()))
}

fn breakdown(scan: &Scan, breakdown: &Breakdown, sink: Sink, format: Format) -> Result<()> {
    let about = About::new(scan);
    sink.emit(
        format,
        |page| text::breakdown::write(page, breakdown, &about),
        || (breakdown.table(), vec![("recording", json!(RecordingJson::new(&about)))]),
    )
}
