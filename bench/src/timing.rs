//! Runs whole processes and measures them.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use wait4::Wait4;

/// A command is repeated until it has taken this long in all, or has run this often.
const ENOUGH_SECONDS: f64 = 3.0;
const MAX_RUNS: usize = 9;

pub struct Bench {
    pub memlat: PathBuf,
    pub perf: PathBuf,
    /// One that has DuckDB.
    pub python: PathBuf,
    pub large_binary: Option<PathBuf>,
    /// Where commands run and inputs lie.
    pub folder: PathBuf,
}

#[derive(Clone)]
pub struct Run {
    pub seconds: f64,
    /// With the children's.
    pub cpu_seconds: f64,
    pub peak_bytes: u64,
    pub stderr: String,
}

pub fn median<T>(mut items: Vec<T>, key: impl Fn(&T) -> f64) -> T {
    items.sort_by(|a, b| key(a).total_cmp(&key(b)));
    items.swap_remove(items.len() / 2)
}

/// The median of some runs.
pub fn repeat(mut run: impl FnMut() -> Result<Run>) -> Result<Run> {
    let mut runs: Vec<Run> = Vec::new();
    while runs.len() < MAX_RUNS && runs.iter().map(|run| run.seconds).sum::<f64>() < ENOUGH_SECONDS {
        runs.push(run()?);
    }
    Ok(median(runs, |run| run.seconds))
}

pub fn table_head(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

impl Bench {
    /// Runs a program once, with its output discarded.
    pub fn once(&self, program: &Path, arguments: &[&str]) -> Result<Run> {
        let log = self.folder.join("stderr");
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder).stdout(Stdio::null()).stderr(File::create(&log)?);
        // A child's peak starts at its parent's, which rises while inputs are generated. This resets that.
        fs::write("/proc/self/clear_refs", "5")?;
        let started = Instant::now();
        let finished = command.spawn()?.wait4()?;
        let (seconds, stderr, usage) = (started.elapsed().as_secs_f64(), fs::read_to_string(log)?, finished.rusage);
        ensure!(finished.status.success(), "{command:?} failed: {stderr}");
        Ok(Run { seconds, cpu_seconds: (usage.utime + usage.stime).as_secs_f64(), peak_bytes: usage.maxrss, stderr })
    }

    /// The median run. `line` is split at spaces.
    fn time(&self, program: &Path, line: &str) -> Result<Run> {
        let arguments: Vec<&str> = line.split(' ').collect();
        repeat(|| self.once(program, &arguments))
    }

    pub fn memlat(&self, line: &str) -> Result<Run> {
        self.time(&self.memlat, line)
    }

    pub fn perf(&self, line: &str) -> Result<Run> {
        self.time(&self.perf, line)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let megabytes = self.peak_bytes / 1_000_000;
        match self.seconds {
            ..1.0 => write!(f, "{:.0} ms, {megabytes} MB", self.seconds * 1e3),
            seconds => write!(f, "{seconds:.1} s, {megabytes} MB"),
        }
    }
}
