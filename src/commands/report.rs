//! `memlat report`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use memlat_analysis::analyses::summary::{About, Summary};
use memlat_analysis::query::{Breakdown, Key, Scan};
use memlat_reports::schema::RecordingJson;
use memlat_reports::{html, schema, text};
use serde_json::json;

use super::input::{InputArgs, LimitArgs, by_help};
use crate::error::Misuse;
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
    /// Put the source text around the sampled lines into the HTML page
    #[arg(long)]
    embed_source: bool,
    /// Also look in DIR for those source files
    #[arg(long, value_name = "DIR", requires = "embed_source")]
    source_dir: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs<ReportFormat>,
}

pub fn run(args: &Args) -> Result<()> {
    if args.embed_source && !matches!(args.output.chosen(), Some(ReportFormat::Html)) {
        bail!(Misuse("--embed-source is for the HTML page; add -o report.html, or use memlat annotate".into()));
    }
    if let Some(folder) = args.source_dir.iter().find(|folder| !folder.is_dir()) {
        bail!("--source-dir: {} is not a folder", folder.display());
    }
    let sink = args.input.open_output(&args.output)?;
    let format = match args.output.chosen().unwrap_or(ReportFormat::Text) {
        ReportFormat::Text => Format::Text,
        ReportFormat::Json => Format::Json,
        ReportFormat::Csv => Format::Csv,
        ReportFormat::Html if args.by.is_empty() => return args.input.with_scan(|scan| html(scan, sink, args)),
        ReportFormat::Html => bail!(Misuse("the HTML page has its own tables; drop --by, or use --format csv".into())),
    };
    let limit = args.limit.rows(format);
    if args.by.is_empty() {
        return args.input.with_scan(|scan| summary(scan, sink, format, limit));
    }
    args.input.with_breakdown(&args.by, limit, |scan, table| breakdown(scan, &table, sink, format))
}

pub fn summary(scan: &Scan, sink: Sink, format: Format, limit: Option<usize>) -> Result<()> {
    let summary = Summary::new(scan);
    sink.emit(
        format,
        |page| text::summary::write(page, &summary),
        || (summary.pairs.table().limit(limit.unwrap_or(usize::MAX)), schema::summary_members(&summary)),
    )
}

fn html(scan: &Scan, sink: Sink, args: &Args) -> Result<()> {
    let source_folders = args.embed_source.then(|| args.source_dir.clone());
    let page = html::page(scan, &html::Options { interval: args.input.selection.step(), source_folders })?;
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
