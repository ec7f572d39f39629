//! `memlat top`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use memlat_analysis::model::header::Rate;
use memlat_analysis::model::quantity::{self, parse_time};

use super::record::{SourceChoice, within};
use super::target::TargetArgs;
use crate::machine::Machine;
use crate::record::Config;
use crate::record::sources::Request;
use crate::top::{self, Pace, TopOptions};

const DEFAULT_WINDOW: Duration = Duration::from_secs(4);
const SHORTEST_TIME: Duration = Duration::from_millis(50);
/// The window's samples are held in memory.
const LONGEST_WINDOW: Duration = Duration::from_secs(300);

const EXAMPLES: &str = "\
Examples:
  memlat top -p $(pidof -s postgres)
  memlat top -- ./solver in.dat
  # The whole machine, as plain text for a log
  memlat top -a --batch --interval 1m >> memory.log";

/// Watch the last few seconds of processes, a cgroup or, by default, the machine
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Refresh this often [default: 1s, or less often if that would take over 2% of a CPU]
    #[arg(long, value_name = "TIME", value_parser = parse_interval)]
    interval: Option<Duration>,
    /// Show the samples of this much time [default: 4s]
    #[arg(long, value_name = "TIME", value_parser = parse_window)]
    window: Option<Duration>,
    /// Print plain screens one after another, as it does without a terminal
    #[arg(short, long)]
    batch: bool,
    /// End after this many screens
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = within(quantity::parse_count, 1..=u32::MAX.into()))]
    count: Option<u64>,
    /// What takes the samples
    #[arg(long, default_value = "auto", ignore_case = true)]
    source: SourceChoice,
    /// Take this many samples a second on each busy CPU
    #[arg(short = 'F', long, value_name = "HZ", value_parser = within(quantity::parse_count, 1..=100_000))]
    freq: Option<u64>,
    #[command(flatten)]
    target: TargetArgs,
}

fn parse_interval(text: &str) -> Result<Duration> {
    let time = parse_time(text)?;
    anyhow::ensure!(time >= SHORTEST_TIME, "it must be at least {SHORTEST_TIME:?}");
    Ok(time)
}

fn parse_window(text: &str) -> Result<Duration> {
    let time = parse_interval(text)?;
    anyhow::ensure!(time <= LONGEST_WINDOW, "it must be at most {LONGEST_WINDOW:?}; for longer, use memlat record");
    Ok(time)
}

pub fn run(args: Args, sysroot: &Path) -> Result<u8> {
    let config = Config {
        source: args.source.source(),
        request: Request { rate: args.freq.map(Rate::Frequency), ..Request::default() },
        metrics: Vec::new(),
        events_dir: Default::default(),
        target: args.target.target(),
        command: args.target.command,
        delay: Duration::ZERO,
        duration: None,
        ring_bytes: None,
        heap_min: None,
    };
    let options = TopOptions {
        pace: Pace::new(args.interval),
        window: args.window.unwrap_or(DEFAULT_WINDOW),
        screens: args.count,
        is_interactive: !args.batch && io::stdin().is_terminal() && io::stdout().is_terminal(),
    };
    Ok(top::run(&config, &Machine::read(sysroot)?, &options)?.pass_on())
}
