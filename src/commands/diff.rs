//! `memlat diff`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use memlat_analysis::analyses::diff::{Diff, Gate, Verdict};
use memlat_analysis::query::Scan;
use memlat_reports::charts::Chart;
use memlat_reports::text;
use serde_json::json;

use super::input::{self, Selection};
use super::plot::open_svg;
use crate::cli::is_closed_pipe;
use crate::output::{ORDINARY, OutputArgs, Sink, promised_format, say};

const TEXT_ROWS: usize = 6;

const EXAMPLES: &str = "\
Examples:
  # The last two recordings
  memlat diff memlat.mlat.old memlat.mlat

  memlat diff old.mlat new.mlat --chart change.svg
  memlat diff main.mlat branch.mlat --fail-if 'remote_share>+0.05'";

/// Show what a change did
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The recording before the change
    before: PathBuf,
    /// The recording after it
    after: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Exit with 1 if a figure changed clearly and past a limit, or is unknown: remote_share, memory_share,
    /// latency_mean, latency_p50, latency_p90 or latency_p99
    #[arg(long, value_name = "FIGURE>+CHANGE")]
    fail_if: Vec<Gate>,
    /// Also draw both runs in one chart, as -o OUT.svg does
    #[arg(long, value_name = "OUT.svg")]
    chart: Option<PathBuf>,
    /// Show this many rows of each table as text; JSON and CSV have all
    #[arg(long, value_name = "N", default_value_t = TEXT_ROWS)]
    limit: usize,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let files = [args.before.clone(), args.after.clone()];
    let is_svg = |path: &&Path| promised_format(path) == Some("svg");
    let output = args.output.output.as_deref();
    let charts: Vec<Sink> = output
        .filter(is_svg)
        .into_iter()
        .chain(args.chart.as_deref())
        .map(|path| open_svg(&files, path))
        .try_collect()?;
    let output = output.filter(|path| !is_svg(path));
    output.map_or(Ok(()), |path| input::protect(&files, path))?;
    let sink = if output.is_some() { args.output.open() } else { Sink::open(None, ORDINARY) }?;
    let diff = args.selection.with_scan(&files, |both| {
        let side = |index: usize| Scan { recordings: &both.recordings[index..=index], ..both.clone() };
        Ok(Diff::new(&side(0), &side(1)))
    })?;
    for chart in charts {
        chart.write(|out| out.write_all(Chart::diff(&diff).draw().as_bytes()))?;
    }
    let extras = || {
        let [before, after] = &diff.sides;
        vec![("before", json!(before)), ("after", json!(after)), ("clear_changes", json!(diff.clear_changes()))]
    };
    let written =
        sink.emit(args.output.format(), |page| text::diff::write(page, &diff, args.limit), || (diff.table(), extras()));
    // A reader that stops early must not turn a failed gate into a quiet exit.
    written.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
    let failures = args.fail_if.iter().filter_map(|gate| failure(gate, &diff)).join("\n  ");
    ensure!(failures.is_empty(), failures);
    Ok(())
}

/// Why the gate fails, if it does.
fn failure(gate: &Gate, diff: &Diff) -> Option<String> {
    match gate.judge(diff) {
        Verdict::Passed => None,
        Verdict::Unclear(change) => {
            let sentence = text::diff::sentence(change);
            say(format_args!("memlat: '{gate}' passes: {sentence}, but identical runs can differ by as much"));
            None
        }
        Verdict::Failed(change) => Some(format!("'{gate}' fails: {}", text::diff::sentence(change))),
        Verdict::Unknown(reason) => Some(format!("'{gate}' cannot be checked: {reason}")),
    }
}
