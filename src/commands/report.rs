//! `memlat report`.

use anyhow::Result;
use memlat_analysis::query::{Breakdown, Key, Scan};
use memlat_analysis::summary::{About, Summary};
use memlat_reports::text;
use serde_json::json;

use super::input::{InputArgs, LimitArgs, by_help};
use crate::output::{Format, ORDINARY, OutputArgs, Sink};

const EXAMPLES: &str = "\
Examples:
  memlat report                                        the summary of memlat.mlat
  memlat report perf.data --by level
  memlat report --by object,function --where locality=remote
  memlat report --by source-line --where 'latency>500' --format csv";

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
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let (sink, format) = (Sink::open(args.output.output.as_deref(), ORDINARY)?, args.output.format());
    let limit = args.limit.rows(format);
    args.input.with_scan(|scan| {
        if args.by.is_empty() {
            summary(scan, sink, format, limit)
        } else {
            breakdown(scan, &args.by, sink, format, limit)
        }
    })
}

pub fn summary(scan: &Scan, sink: Sink, format: Format, limit: Option<usize>) -> Result<()> {
    let summary = Summary::new(scan);
    let extras = || {
        vec![
            ("recording", json!(summary.about)),
            ("findings", json!(summary.findings.list)),
            ("conclusions", json!(summary.findings.conclusions)),
            ("cpu_time", json!(summary.cpu_time)),
        ]
    };
    sink.emit(
        format,
        |page| text::summary::write(page, &summary),
        || (summary.pairs.table().limit(limit.unwrap_or(usize::MAX)), extras()),
    )
}

fn breakdown(scan: &Scan, keys: &[Key], sink: Sink, format: Format, limit: Option<usize>) -> Result<()> {
    let breakdown = Breakdown::new(scan, keys, limit);
    let about = About::new(scan);
    sink.emit(
        format,
        |page| text::breakdown::write(page, &breakdown, &about),
        || (breakdown.table(), vec![("recording", json!(about))]),
    )
}
