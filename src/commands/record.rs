//! `memlat record`.

use std::io::{self, IsTerminal};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::quantity::{self, count, counted, parse_time};

use super::input::DEFAULT_RECORDING;
use super::target::{self, TargetArgs};
use crate::events::{EventsDir, sampling_events};
use crate::machine::Machine;
use crate::output::say;
use crate::record::sources::Request;
use crate::record::{Config, Destination, FileSink, Session, Totals};
use crate::workload;
use crate::workload::rank;

const DEFAULT_HEAP_MIN: u64 = 4 << 10;
const EXAMPLES: &str = "\
Examples:
  memlat record -- ./solver in.dat
  # Only very slow loads, and stores
  memlat record --ldlat 200 --stores -- ./solver

  memlat record -p $(pidof -s postgres) --duration 10s
  mpirun memlat record -o 'run-%h-%r.mlat' -- ./solver";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SourceChoice {
    /// pebs or ibs if it works, else timer
    Auto,
    /// Intel's load latency
    Pebs,
    /// AMD's instruction-based sampling
    Ibs,
    /// Time at loads; needs no PMU
    Timer,
    /// Minor page faults
    Faults,
}

impl SourceChoice {
    pub fn source(self) -> Option<Source> {
        match self {
            Self::Auto => None,
            Self::Pebs => Some(Source::Pebs),
            Self::Ibs => Some(Source::Ibs),
            Self::Timer => Some(Source::Timer),
            Self::Faults => Some(Source::Faults),
        }
    }
}

/// Sample the loads of a command, running processes, a cgroup or the machine
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group(target::required()))]
pub struct Args {
    /// The recording to write; %h is the host, %r the MPI rank and %p memlat's process id
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_RECORDING)]
    output: PathBuf,
    /// What takes the samples
    #[arg(long, default_value = "auto", ignore_case = true)]
    source: SourceChoice,
    /// Sample only loads slower than this [default: 30]
    #[arg(long, value_name = "CYCLES", value_parser = within(quantity::parse_count, 3..=0xffff))]
    ldlat: Option<u64>,
    /// Take one sample every N events (nanoseconds, for the timer)
    #[arg(short = 'c', long, value_name = "N", value_parser = within(quantity::parse_count, 1..=u32::MAX.into()))]
    period: Option<u64>,
    /// Take this many samples a second on each busy CPU
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "period", value_parser = within(quantity::parse_count, 1..=1_000_000))]
    freq: Option<u64>,
    /// Sample stores too, which `sharing` needs to see the writers
    #[arg(long)]
    stores: bool,
    /// Sample this precise event instead of load latency; it is written as for `stat`
    #[arg(short, long = "event", value_name = "EVENT", conflicts_with_all = ["ldlat", "stores"])]
    events: Vec<String>,
    /// Also count these metrics of `stat`, such as bandwidth, for the timeline
    #[arg(long, value_name = "METRIC,...")]
    count: Vec<String>,
    #[command(flatten)]
    events_dir: EventsDir,
    /// Record call stacks; they need no frame pointers
    #[arg(short = 'g', long)]
    call_stacks: bool,
    /// Name heap blocks by the code that allocated them; preloads a library into the command
    #[arg(long)]
    heap: bool,
    /// Follow every block of this size, and sample smaller ones; implies --heap [default: 4KiB]
    #[arg(long, value_name = "BYTES", value_parser = within(quantity::parse_size, 16..=1 << 40))]
    heap_min: Option<u64>,
    /// Start sampling after this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    delay: Option<Duration>,
    /// Stop sampling after this time; the workload goes on
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    duration: Option<Duration>,
    /// The size of each CPU's ring; raise it if samples are lost
    #[arg(long, value_name = "BYTES", value_parser = within(quantity::parse_size, 4096..=64 << 20))]
    ring_size: Option<u64>,
    #[command(flatten)]
    target: TargetArgs,
}

/// A parser that also checks a range.
pub(super) fn within(
    parse: fn(&str) -> Result<u64, quantity::BadQuantity>,
    range: RangeInclusive<u64>,
) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |text| {
        let number = parse(text).map_err(|error| error.to_string())?;
        let refusal =
            || format!("it is out of range: it must be from {} to {}", count(*range.start()), count(*range.end()));
        range.contains(&number).then_some(number).ok_or_else(refusal)
    }
}

pub fn run(args: Args, sysroot: &Path) -> Result<u8> {
    let machine = Machine::read(sysroot)?;
    let mut events = Vec::new();
    for name in &args.events {
        events
            .extend(sampling_events(&machine, &args.events_dir, name)?.into_iter().map(|event| (name.clone(), event)));
    }
    let config = Config {
        source: args.source.source(),
        request: Request {
            ldlat: args.ldlat,
            rate: args.period.map(Rate::Period).or(args.freq.map(Rate::Frequency)),
            stores: args.stores,
            call_stacks: args.call_stacks,
            events,
        },
        metrics: args.count,
        events_dir: args.events_dir,
        target: args.target.target(),
        command: args.target.command,
        delay: args.delay.unwrap_or_default(),
        duration: args.duration,
        ring_bytes: args.ring_size,
        heap_min: args.heap_min.or(args.heap.then_some(DEFAULT_HEAP_MIN)),
    };
    let mut sink = FileSink::new(Destination::open(&rank::output_path(&args.output)?)?);
    let mut session = Session::prepare(&config)?;
    workload::release_inherited_descriptors();
    if config.command.is_empty() && config.duration.is_none() && io::stderr().is_terminal() {
        say("memlat: recording until the target ends; Ctrl-C stops");
    }
    let recorded = session.run(&machine, &mut sink).and_then(|totals| Ok((totals, sink.finish()?)));
    match &recorded {
        Ok((totals, (path, bytes))) => announce(totals, path, *bytes),
        Err(error) if session.running_command().is_some() => {
            say(format_args!("memlat: recording has stopped, and the command goes on: {error:#}"));
        }
        Err(_) => {}
    }
    let status = session.outlast();
    recorded?;
    Ok(status.pass_on())
}

fn announce(&Totals { samples, lost }: &Totals, path: &Path, bytes: u64) {
    let name = path.to_string_lossy();
    let argument = if name == DEFAULT_RECORDING { String::new() } else { format!(" {}", shell_words::quote(&name)) };
    let (samples, lost, size) = (counted(samples, "sample"), count(lost), quantity::size(bytes));
    say(format_args!("memlat: {samples}, {lost} lost, {size} in {name}; next: memlat report{argument}"));
}
