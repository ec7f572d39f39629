//! The arguments of `memlat stat`.

use std::io;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use memlat_analysis::model::quantity;
use memlat_reports::counts::Per;
use strum::VariantArray;

use crate::commands::target::{self, TargetArgs};
use crate::count::{CountOptions, Overflow};
use crate::events::EventsDir;
use crate::kernel::Linux;
use crate::machine::Machine;
use crate::output::{OutputArgs, Sink};
use crate::workload::rank;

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
#[command(group(target::required()))]
pub struct Args {
    /// Events, as perf takes them; see `memlat list`
    #[arg(short, long = "event", value_name = "EVENT,...")]
    pub(super) events: Vec<String>,
    /// topdown, numa, bandwidth, a metric or group of a list, or NAME=EXPRESSION
    #[arg(short, short_alias = 'M', long = "metric", value_name = "METRIC,...")]
    pub(super) metrics: Vec<String>,
    /// Split the counts; a box is one memory channel, link or core type
    #[arg(long, value_name = "PLACE", ignore_case = true, value_parser = per())]
    pub(super) per: Option<Per>,
    /// Show the counts of each interval of this length, such as 1s or 100ms
    #[arg(short = 'I', long, value_name = "TIME", value_parser = interval, conflicts_with_all = ["repeat", "passes"])]
    pub(super) interval: Option<Duration>,
    /// Run the command N times, and show the mean and the spread
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), requires = "command")]
    pub(super) repeat: Option<u32>,
    /// If the events do not fit the counters, run the command again for the rest
    #[arg(long, requires = "command")]
    pub(super) passes: bool,
    /// If the events do not fit the counters, let them take turns and show estimates
    #[arg(long, conflicts_with = "passes")]
    pub(super) scale: bool,
    /// Stop counting after this time; nothing is killed
    #[arg(long, value_name = "TIME", value_parser = quantity::parse_time)]
    pub(super) duration: Option<Duration>,
    #[command(flatten)]
    pub(super) events_dir: EventsDir,
    #[command(flatten)]
    pub(super) output: OutputArgs,
    #[command(flatten)]
    pub(super) target: TargetArgs,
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
    pub(super) fn options(&self, machine: &Machine) -> CountOptions {
        let overflow = match (self.passes, self.scale) {
            (true, _) => Overflow::Passes,
            (_, true) => Overflow::Scale,
            _ => Overflow::Refuse,
        };
        CountOptions { per: self.per, overflow, ..CountOptions::new(&Linux, machine, self.target.all) }
    }

    pub(super) fn sink(&self) -> Result<Sink> {
        match &self.output.output {
            None if !self.target.command.is_empty() => Sink::stream(io::stderr(), "standard error"),
            None => self.output.open(),
            Some(pattern) => OutputArgs { output: Some(rank::output_path(pattern)?), ..self.output }.open(),
        }
    }
}
