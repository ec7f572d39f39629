//! `memlat diff`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use memlat_analysis::analyses::diff::{Diff, Gate, GateVerdict};
use memlat_analysis::model::quantity;
use memlat_analysis::query::Scan;
use memlat_reports::charts::Chart;
use memlat_reports::{schema, text, wording};

use super::input::{self, Selection};
use super::plot::open_svg;
use crate::error::{Misuse, is_closed_pipe};
use crate::output::{ORDINARY, OutputArgs, Sink, promised_format, say};

const TEXT_ROWS: usize = 6;

const EXAMPLES: &str = "\
Examples:
  # The last two recordings
  memlat diff memlat.mlat.old memlat.mlat

  memlat diff old.mlat new.mlat --chart change.svg
  # Several runs a side, as a gate for CI
  memlat diff main-*.mlat --vs branch-*.mlat --fail-if 'cpu_seconds>+10%'
  # A service that served so many requests while it was recorded
  memlat diff old.mlat new.mlat --work 81200,104900";

/// Show what a change did
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The recordings before and after the change. With --vs, these are all from before it
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The recordings after the change, if a side has several
    #[arg(long, value_name = "FILE", num_args = 1..)]
    vs: Vec<PathBuf>,
    /// The work that each run did, such as its requests: one number for each side, or one for each run
    #[arg(long, value_name = "N,M", value_delimiter = ',', value_parser = parse_work)]
    work: Vec<f64>,
    #[command(flatten)]
    selection: Selection,
    /// Exit with 1 if a figure changed clearly and past a limit, or is unknown: cpu_seconds, wall_seconds,
    /// latency_cycles, faults, remote_share, memory_share, latency_mean, latency_p50, latency_p90 or latency_p99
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

fn parse_work(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok().or_else(|| quantity::parse_count(text).ok().map(|count| count as f64));
    number.filter(|work| work.is_normal() && *work > 0.0).ok_or("it must be a number above 0, such as 81200 or 1.5M")
}

impl Args {
    /// The recordings before and after. One that a side names twice would pass for two runs that agree.
    fn sides(&self) -> Result<[Vec<PathBuf>; 2]> {
        match (&self.files[..], &self.vs[..]) {
            ([before, after], []) => Ok([vec![before.clone()], vec![after.clone()]]),
            (_, []) => bail!(Misuse(
                "name two recordings, or several a side as in: a1.mlat a2.mlat --vs b1.mlat b2.mlat".into()
            )),
            (before, after) => Ok([input::distinct(before), input::distinct(after)]),
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let sides = args.sides()?;
    let files = sides.concat();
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
        let (before, after) = both.recordings.split_at(sides[0].len());
        let [before, after] = [before, after].map(|recordings| Scan { recordings, ..both.clone() });
        if args.work.is_empty() {
            return Ok(Diff::new(&before, &after));
        }
        Ok(Diff::per_work(&before, &after, &args.work).map_err(|error| Misuse(format!("--work: {error}")))?)
    })?;
    for chart in charts {
        chart.write(|out| out.write_all(Chart::diff(&diff).draw().as_bytes()))?;
    }
    let data = || (schema::diff::table(&diff), schema::diff::extras(&diff));
    let written = sink.emit(args.output.format(), |page| text::diff::write(page, &diff, args.limit), data);
    // A reader that stops early must not turn a failed gate into a quiet exit.
    written.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
    let failures = args.fail_if.iter().filter_map(|gate| failure(gate, &diff)).join("\n  ");
    ensure!(failures.is_empty(), failures);
    Ok(())
}

/// Why the gate fails, if it does.
fn failure(gate: &Gate, diff: &Diff) -> Option<String> {
    match gate.judge(diff) {
        GateVerdict::Passed => None,
        GateVerdict::Unclear(change) => {
            let sentence = text::diff::sentence(change);
            say(format_args!("memlat: '{gate}' passes: {sentence}, but identical runs can differ by as much"));
            None
        }
        GateVerdict::Failed(change) => Some(format!("'{gate}' fails: {}", text::diff::sentence(change))),
        GateVerdict::Unknown(obstacle) => {
            Some(format!("'{gate}' cannot be checked: {}", wording::diff::obstacle(obstacle)))
        }
    }
}
