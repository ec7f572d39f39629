//! Builds its own inputs, runs memlat beside perf as whole processes, and prints the results as Markdown.

mod inputs;
mod marks;
mod recording;
mod reporting;
mod shapes;
mod timing;
mod workloads;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use timing::Bench;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Reports beside a bare loop and DuckDB
    Marks,
    /// Reports beside perf's
    Reports,
    /// The recorder beside perf's, and the workload's slowdown
    Recorder,
    /// Every command and key, on tiny and large inputs
    Commands,
    /// Unusual machines and programs
    Shapes,
    /// 100 million samples; needs 10 GB of disk and as much free memory
    Scale,
}

/// Times memlat beside perf
#[derive(Parser)]
struct Args {
    /// What to measure [default: all]
    parts: Vec<Part>,
    /// The perf to compare with
    #[arg(long, default_value = "perf")]
    perf: PathBuf,
    /// A Python that can import duckdb
    #[arg(long, default_value = "python3")]
    python: PathBuf,
    /// The memlat to time [default: a release build of this checkout]
    #[arg(long)]
    memlat: Option<PathBuf>,
    /// A binary with DWARF and a million loads and stores [default: a debug build of this checkout]
    #[arg(long, value_name = "FILE")]
    large_binary: Option<PathBuf>,
    /// Keep the generated inputs in DIR, and use them again
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Be one of the recorded workloads
    #[arg(long, hide = true)]
    workload: Option<workloads::Workload>,
}

/// Builds this checkout with a profile, whose output lies in `folder`.
fn build_memlat(profile: &str, folder: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--profile", profile, "-p", "memlat"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    ensure!(cargo.status()?.success(), "cannot build memlat");
    Ok(std::env::current_exe()?.with_file_name(format!("../{folder}/memlat")).canonicalize()?)
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(workload) = args.workload {
        return workload.run();
    }
    ensure!(!cfg!(debug_assertions), "run the benchmark with --release");
    let memlat = args.memlat.map_or_else(|| build_memlat("release", "release"), |path| Ok(path.canonicalize()?))?;
    let version = Command::new(&args.perf).arg("--version").output().context("cannot run perf")?;
    print!("{} CPUs, {}", std::thread::available_parallelism()?, String::from_utf8_lossy(&version.stdout));

    let scratch = tempfile::tempdir()?;
    let folder = args.keep.unwrap_or_else(|| scratch.path().to_owned());
    std::fs::create_dir_all(&folder)?;
    let bench = Bench {
        memlat,
        perf: args.perf,
        python: args.python,
        large_binary: args.large_binary,
        folder: folder.canonicalize()?,
    };
    for part in Part::value_variants().iter().filter(|part| args.parts.is_empty() || args.parts.contains(part)) {
        match part {
            Part::Marks => marks::beside_loop_and_duckdb(&bench)?,
            Part::Reports => reporting::beside_perf(&bench)?,
            Part::Recorder => recording::beside_perf(&bench)?,
            Part::Commands => reporting::every_command(&bench)?,
            Part::Shapes => shapes::unusual(&bench)?,
            Part::Scale => shapes::scale(&bench)?,
        }
    }
    Ok(())
}
