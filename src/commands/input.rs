//! The arguments of every command that reads recordings.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use memlat_analysis::model::quantity;
use memlat_analysis::query::{Breakdown, Filter, Key, Scan, Term};
use memlat_analysis::resolve::symbols::ByBuildId;
use memlat_analysis::{Dataset, Recording};
use rayon::prelude::*;

use crate::error::Misuse;
use crate::output::{Format, OutputArgs, Sink, say};
use crate::workload;

pub const DEFAULT_RECORDING: &str = "memlat.mlat";
/// Each thread of a query has buffers and tables of its own, and more would add more memory than speed.
const MAX_THREADS: usize = 16;

/// How to read recordings, and which of their samples.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// Keep only samples for which this holds: KEY=A,B, KEY!=A, KEY=unknown, 'latency>200' or 'time<5s'
    #[arg(long = "where", value_name = "TERM")]
    terms: Vec<Term>,
    /// The step of the key `time`
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    interval: Option<Duration>,
    /// The step of the key `offset` [default: 4KiB]
    #[arg(long = "step", value_name = "BYTES", value_parser = positive_size)]
    offset_step: Option<u64>,
    /// Take names from PATH too: a binary, a debug file, a perf-PID.map, or a folder of them
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,
}

#[derive(Clone, Debug, clap::Args)]
pub struct InputArgs {
    /// .mlat or perf.data files, plain or under gzip or zstd; - is standard input
    #[arg(value_name = "FILE", default_value = DEFAULT_RECORDING)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Clone, Debug, clap::Args)]
pub struct LimitArgs {
    /// Show only this many rows [default: 20 in text, else all]
    #[arg(long, value_name = "N", value_parser = quantity::parse_count)]
    limit: Option<u64>,
}

impl LimitArgs {
    pub fn rows(&self, format: Format) -> Option<usize> {
        self.limit.map(|rows| rows as usize).or((format == Format::Text).then_some(20))
    }
}

fn positive_time(text: &str) -> Result<Duration> {
    Some(quantity::parse_time(text)?).filter(|time| !time.is_zero()).context("it must be more than 0")
}

fn positive_size(text: &str) -> Result<u64> {
    Some(quantity::parse_size(text)?).filter(|&bytes| bytes > 0).context("it must be more than 0")
}

/// The help text of a `--by` option.
pub fn by_help(purpose: &str) -> String {
    format!("{purpose}: {}", Key::names())
}

/// What two names of one file or folder have in common. A pipe or a device has none.
fn identity(path: &Path) -> Option<(u64, u64)> {
    let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    path.metadata().ok().filter(|file| file.is_file() || file.is_dir()).map(|file| (file.dev(), file.ino()))
}

/// The files without those that were named before, as happens with overlapping wildcards and with links.
pub fn distinct(files: &[PathBuf]) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    files.iter().filter(|path| identity(path).is_none_or(|identity| seen.insert(identity))).cloned().collect()
}

/// Refuses an output that would replace one of the recordings.
pub fn protect(recordings: &[PathBuf], output: &Path) -> Result<()> {
    if identity(output).is_some_and(|output| recordings.iter().any(|input| identity(input) == Some(output))) {
        bail!(Misuse(format!("{} is an input too, and would be lost; name another output", output.display())));
    }
    Ok(())
}

impl InputArgs {
    /// Where a report on these files goes. It is never one of them.
    pub fn open_output<F: clap::ValueEnum + Copy + Send + Sync>(&self, output: &OutputArgs<F>) -> Result<Sink> {
        output.output.as_deref().map(|path| protect(&self.files, path)).transpose()?;
        output.open()
    }

    /// Opens the files, hands their samples to `command`, and then says what was missing from them.
    pub fn with_scan<T>(&self, command: impl FnOnce(&Scan) -> Result<T>) -> Result<T> {
        self.selection.with_scan(&distinct(&self.files), command)
    }

    /// The same for a command that needs one table, which can be ready by the time that the file is open.
    pub fn with_breakdown<T>(
        &self,
        keys: &[Key],
        limit: Option<usize>,
        command: impl FnOnce(&Scan, Breakdown) -> Result<T>,
    ) -> Result<T> {
        let (files, selection) = (distinct(&self.files), &self.selection);
        let ready = OnceLock::new();
        let open = |path: &Path| {
            if files.len() > 1 {
                return Recording::open(path);
            }
            let (recording, groups) = Breakdown::open(path, keys, &selection.filter())?;
            ready.get_or_init(|| groups);
            Ok(recording)
        };
        let recordings = selection.open(&files, open)?;
        selection.scan(&files, recordings, |scan| {
            let breakdown = match ready.into_inner().flatten() {
                Some(groups) => Breakdown::from_groups(scan, keys, groups, limit),
                None => Breakdown::new(scan, keys, limit),
            };
            command(scan, breakdown)
        })
    }
}

impl Selection {
    /// The `--interval` in nanoseconds, if it was given.
    pub fn step(&self) -> Option<u64> {
        self.interval.map(|step| step.as_nanos() as u64)
    }

    /// See [`InputArgs::with_scan`].
    pub fn with_scan<T>(&self, files: &[PathBuf], command: impl FnOnce(&Scan) -> Result<T>) -> Result<T> {
        self.scan(files, self.open(files, |path| Recording::open(path))?, command)
    }

    fn filter(&self) -> Filter {
        self.terms.iter().cloned().collect()
    }

    fn scan<T>(
        &self,
        files: &[PathBuf],
        recordings: Vec<Recording>,
        command: impl FnOnce(&Scan) -> Result<T>,
    ) -> Result<T> {
        let dataset = Dataset::new(recordings)?;
        let mut scan = Scan { filter: self.filter(), ..Scan::new(&dataset) };
        scan.interval = self.step().unwrap_or(scan.interval);
        scan.offset_step = self.offset_step.unwrap_or(scan.offset_step);
        let result = command(&scan);
        for (path, recording) in files.iter().zip(dataset.recordings()) {
            scan.defects(recording)
                .iter()
                .for_each(|defect| say(format_args!("memlat: {} is incomplete: {defect}", path.display())));
        }
        result
    }

    fn open(&self, files: &[PathBuf], open_path: impl Fn(&Path) -> Opened + Sync) -> Result<Vec<Recording>> {
        if let Some(path) = self.symbols.iter().find(|path| !path.is_dir() && !path.is_file()) {
            bail!("--symbols: {} is not a folder or a file", path.display());
        }
        ensure!(
            files.iter().filter(|path| *path == Path::new("-")).count() <= 1,
            "standard input can be read only once"
        );
        // Every recording stays open, and a job can have thousands of ranks.
        workload::raise_own_limits();
        if std::env::var_os("RAYON_NUM_THREADS").is_none() {
            let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
            // It fails only if an earlier step has started the threads already.
            let _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
        }
        let binaries = Arc::new(ByBuildId::new(self.symbols.clone()).with_debuginfod());
        let open =
            |path: &PathBuf| open_one(path, &open_path).with_context(|| format!("cannot read {}", path.display()));
        let opened: Vec<Result<Recording>> = files.par_iter().map(open).collect();
        opened.into_iter().map(|recording| Ok(recording?.with_binaries(binaries.clone()))).collect()
    }
}

type Opened = Result<Recording, memlat_analysis::Error>;

fn open_one(path: &Path, open_path: impl Fn(&Path) -> Opened) -> Result<Recording> {
    if path == Path::new("-") {
        return Ok(Recording::from_file(io::stdin().as_fd().try_clone_to_owned()?.into())?);
    }
    if path == Path::new(DEFAULT_RECORDING) && !path.exists() {
        bail!("there is no such file\n  try: memlat record -- COMMAND\n   or: name a .mlat or perf.data file");
    }
    Ok(open_path(path)?)
}
