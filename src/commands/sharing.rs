//! `memlat sharing`.

use anyhow::Result;
use memlat_analysis::analyses::sharing::Sharing;
use memlat_analysis::analyses::summary::About;
use memlat_reports::schema::RecordingJson;
use memlat_reports::{json, text};
use serde_json::json;

use super::input::{InputArgs, LimitArgs};
use crate::output::OutputArgs;

/// How many lines are looked into, unless `--limit` asks for more.
const DETAILED: usize = 20;

const EXAMPLES: &str = "\
Examples:
  memlat record --stores -- ./server && memlat sharing
  # A file from `perf c2c record`
  memlat sharing perf.data

  memlat sharing --where object=counters";

/// Show contended cache lines, and whether their sharing is false or true
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    limit: LimitArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let (sink, format) = (args.input.open_output(&args.output)?, args.output.format());
    let limit = args.limit.rows(format);
    args.input.with_scan(|scan| {
        let sharing = Sharing::new(scan, limit.unwrap_or(DETAILED));
        let (about, rows) = (About::new(scan), limit.unwrap_or(usize::MAX));
        let offsets = || json::rows(sharing.offset_table(&sharing.lines[..rows.min(sharing.lines.len())]));
        let data = || {
            (
                sharing.table().limit(rows),
                vec![("recording", json!(RecordingJson::new(&about))), ("offsets", offsets())],
            )
        };
        sink.emit(format, |page| text::sharing::write(page, &sharing, &about, rows), data)
    })
}
