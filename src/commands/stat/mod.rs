//! `memlat stat`.

mod results;
mod run;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use memlat_analysis::model::quantity;
use memlat_reports::counts::{Per, mean_of_runs};
use results::Results;
use run::StatRunner;
use strum::VariantArray;

use crate::count::{CountOptions, CountPlan, CountSelection, Overflow, Readout};
use crate::error::is_closed_pipe;
use crate::events::{Catalog, EventsDir};
use crate::kernel::Linux;
use crate::machine::Machine;
use crate::output::{OutputArgs, Sink, say};
use crate::workload::rank;
use crate::workload::target::{PidList, Target};
use crate::workload::{raise_own_limits, release_inherited_descriptors};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

const EXAMPLES: &str = "\
Examples:
  # All that this machine can measure
  memlat stat -- ./solver
  # Is memory the bottleneck?
  memlat stat -m topdown -- ./solver
  # DRAM traffic of each socket, every second
  memlat stat -m bandwidth -I 1s -a

  memlat stat -e cycles:u,r81d0 -r 5 -- ./solver
  memlat stat -m 'ipc=instructions/cycles' -p 4242 --duration 10s";

/// Count events exactly: NUMA traffic, memory bandwidth, TopDown and any other
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("target").args(["pid", "cgroup", "all"])))]
#[command(group(clap::ArgGroup::new("workload").args(["pid", "cgroup", "all", "command"]).multiple(true).required(true)))]
pub struct Args {
    /// Events, as perf takes them; see `memlat list`
    #[arg(short, long = "event", value_name = "EVENT,...")]
    events: Vec<String>,
    /// topdown, numa, bandwidth, a metric or group of a list, or NAME=EXPRESSION
    #[arg(short, short_alias = 'M', long = "metric", value_name = "METRIC,...")]
    metrics: Vec<String>,
    /// Split the counts; a box is one memory channel, link or core type
    #[arg(long, value_name = "PLACE", ignore_case = true, value_parser = per())]
    per: Option<Per>,
    /// Show the counts of each interval of this length, such as 1s or 100ms
    #[arg(short = 'I', long, value_name = "TIME", value_parser = interval, conflicts_with_all = ["repeat", "passes"])]
    interval: Option<Duration>,
    /// Run the command N times, and show the mean and the spread
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), requires = "command")]
    repeat: Option<u32>,
    /// If the events do not fit the counters, run the command again for the rest
    #[arg(long, requires = "command")]
    passes: bool,
    /// If the events do not fit the counters, let them take turns and show estimates
    #[arg(long, conflicts_with = "passes")]
    scale: bool,
    /// Count these running processes, with their threads and descendants
    #[arg(short, long, value_name = "PID,...")]
    pid: Vec<PidList>,
    /// Count this cgroup: a folder, or a path below /sys/fs/cgroup
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Count the whole machine
    #[arg(short, long)]
    all: bool,
    /// Stop counting after this time; nothing is killed
    #[arg(long, value_name = "TIME", value_parser = quantity::parse_time)]
    duration: Option<Duration>,
    #[command(flatten)]
    events_dir: EventsDir,
    #[command(flatten)]
    output: OutputArgs,
    /// The command to count. Beside -p, --cgroup or -a, counting lasts as long as it runs
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn per() -> impl TypedValueParser<Value = Per> {
    let named = |name: String| {
        Per::VARIANTS.iter().copied().find(|&per| name.eq_ignore_ascii_case(per.into())).ok_or("no such place")
    };
    PossibleValuesParser::new(Per::VARIANTS.iter().map(<&str>::from)).try_map(named)
}

fn interval(text: &str) -> Result<Duration> {
    let interval = quantity::parse_time(text)?;
    anyhow::ensure!(interval >= SHORTEST_INTERVAL, "the shortest interval is 1ms");
    // perf takes milliseconds here, and a habit of -I 1000 would mean a quarter of an hour of silence.
    let is_ambiguous = text.trim().parse::<f64>().is_ok_and(|bare| bare >= 10.0);
    anyhow::ensure!(!is_ambiguous, "give the unit: {0}ms or {0}s", text.trim());
    Ok(interval)
}

impl Args {
    fn options(&self, machine: &Machine) -> CountOptions {
        let overflow = match (self.passes, self.scale) {
            (true, _) => Overflow::Passes,
            (_, true) => Overflow::Scale,
            _ => Overflow::Refuse,
        };
        CountOptions { per: self.per, overflow, ..CountOptions::new(&Linux, machine, self.all) }
    }

    fn target(&self) -> Target {
        Target::new(self.cgroup.as_deref(), self.all, &self.pid)
    }

    fn sink(&self) -> Result<Sink> {
        match &self.output.output {
            None if !self.command.is_empty() => Sink::stream(io::stderr(), "standard error"),
            None => self.output.open(),
            Some(pattern) => OutputArgs { output: Some(rank::output_path(pattern)?), ..self.output }.open(),
        }
    }
}

/// Returns the status to exit with.
pub fn run(args: &Args, sysroot: &Path) -> Result<u8> {
    let machine = &Machine::read(sysroot)?;
    raise_own_limits();
    let catalog = Catalog::new(machine, &args.events_dir)?;
    let selection = CountSelection::new(&catalog, args.options(machine), &args.events, &args.metrics)?;
    let plan = CountPlan::new(&Linux, machine, selection)?;
    // Opening a FIFO waits for its reader, so it comes before signals are caught.
    let sink = args.sink()?;
    let mut runner = StatRunner::new(args, &plan)?;
    let results = Results { args, plan: &plan };
    let written = if args.interval.is_some() {
        runner.start(0)?;
        release_inherited_descriptors();
        results.stream(
            sink,
            std::iter::from_fn(|| runner.next_reading().map(|(time, reading)| (time, plan.counts(&reading)))),
        )
    } else {
        let runs = repeat(&mut runner, &plan, args.repeat.unwrap_or(1))?;
        results.write(
            sink,
            runner.subject(),
            &mean_of_runs(&runs.iter().map(|reading| plan.counts(reading)).collect::<Vec<_>>()),
            runs.len(),
        )
    };
    let status = runner.finish();
    // Nobody is left to read the counts, but the caller still wants to know how the command ended.
    written.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) }).map(|()| status.pass_on())
}

/// One reading for each repetition. The last run of the command may still be going.
fn repeat(runner: &mut StatRunner, plan: &CountPlan, times: u32) -> Result<Vec<Readout>> {
    let mut readings: Vec<Readout> = Vec::new();
    for (time, pass) in itertools::iproduct!(0..times, 0..plan.passes()) {
        let is_last = (time + 1, pass + 1) == (times, plan.passes());
        runner.start(pass)?;
        if is_last {
            release_inherited_descriptors();
        }
        let (_, reading) = runner.next_reading().unwrap_or_default();
        match readings.last_mut() {
            Some(earlier) if pass > 0 => earlier.merge(reading),
            _ => readings.push(reading),
        }
        if !is_last {
            runner.finish();
        }
        if runner.has_failed() && (time > 0 || !is_last) {
            let left_out = if readings.pop_if(|_| time > 0).is_some() { "this run is left out and " } else { "" };
            say(format_args!("memlat: the command failed or was interrupted, so {left_out}it is not run again"));
            break;
        }
    }
    Ok(readings)
}
