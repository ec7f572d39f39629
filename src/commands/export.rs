//! `memlat export`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueEnum;
use memlat_analysis::query;
use memlat_reports::export;

use super::input::{self, InputArgs};
use crate::error::Misuse;
use crate::output::{ORDINARY, PRIVATE, Sink, format_of, say};

const EXAMPLES: &str = "\
Examples:
  # Smaller, and with names that travel
  memlat export perf.data -o run.mlat
  # For DuckDB, pandas or Spark
  memlat export run-*.mlat -o job.parquet

  memlat export --where locality=remote -o remote.folded
  memlat export -o run.pprof && go tool pprof -top run.pprof";
const NO_LOADS: &str = "memlat: no sampled load is selected, so the output is empty";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum ExportFormat {
    /// One whole recording
    Mlat,
    /// A typed row for each sample
    Parquet,
    /// A line for each sample
    Csv,
    /// Call stacks with their cost, for flame graphs
    Folded,
    /// Call stacks with their cost and tags, for `go tool pprof`
    Pprof,
}

/// Convert recordings for other tools
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// What to write [default: by the extension of OUT]
    #[arg(long, ignore_case = true)]
    format: Option<ExportFormat>,
    /// A .mlat, .parquet, .csv, .folded or .pprof file; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let misuse = |text: &str| Misuse(text.to_owned());
    let Some(format) = args.format.or_else(|| format_of(&args.output)) else {
        bail!(misuse("OUT must end in .mlat, .parquet, .csv, .folded or .pprof, or --format must name one of them"));
    };
    if format == ExportFormat::Mlat && args.input.files.len() > 1 {
        bail!(misuse("a .mlat file holds one recording; convert each, or export them together as .parquet"));
    }
    input::protect(&args.input.files, &args.output)?;
    let open = if format == ExportFormat::Mlat { Sink::replacing } else { Sink::open };
    let mode = if matches!(format, ExportFormat::Folded | ExportFormat::Pprof) { ORDINARY } else { PRIVATE };
    let sink = open(Some(&args.output), mode)?;
    args.input.with_scan(|scan| match format {
        ExportFormat::Mlat if !scan.filter.terms.is_empty() => {
            bail!(misuse("a .mlat file holds a whole recording; use --where when you read it, or export as .parquet"))
        }
        ExportFormat::Mlat => sink.write(|out| memlat_analysis::analyses::convert::convert(scan, out)),
        ExportFormat::Parquet => sink.write(|out| export::parquet(out, scan)),
        ExportFormat::Csv => sink.write(|out| export::csv(out, scan)),
        ExportFormat::Folded => {
            let (stacks, _) = query::stack_costs(scan);
            if stacks.is_empty() {
                say(NO_LOADS);
            }
            sink.write(|out| export::folded(out, &stacks))
        }
        ExportFormat::Pprof => sink.write(|out| {
            if !export::pprof(out, scan)? {
                say(NO_LOADS);
            }
            anyhow::Ok(())
        }),
    })
}
