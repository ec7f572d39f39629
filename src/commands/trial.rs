//! `memlat try`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};
use memlat_analysis::model::quantity::parse_time;
use memlat_reports::text;
use serde_json::json;

use crate::error::Misuse;
use crate::machine::Machine;
use crate::output::{OutputArgs, say};
use crate::trial::{self, CommandLine, RaceBudget, TrialConfig, Tweak};
use crate::workload::Status;

const DEFAULT_RUNS: u16 = 30;
const DEFAULT_TIME: Duration = Duration::from_secs(120);
const ALL: &str = "all";
const NONE: &str = "none";

const EXAMPLES: &str = "\
Examples:
  memlat try -- ./solver in.dat
  # Two changes of your own, as well
  memlat try --with OMP_NUM_THREADS=8 --with 'taskset -c 0-7' -- ./solver
  # Every change, whatever the findings are
  memlat try --changes all -- ./solver";

/// Measure changes that need no rebuild, by running a command many times
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Time each change at most this often [default: 30]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..))]
    runs: Option<u16>,
    /// Stop after about this time, once each change has had five runs [default: 2m, unless --runs is given]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    budget: Option<Duration>,
    /// Also try the command with these variables or this wrapper before it
    #[arg(long, value_name = "PREFIX", value_parser = CommandLine::parse)]
    with: Vec<CommandLine>,
    /// Try these changes [default: those that the findings suggest, else all]
    #[arg(long, value_name = "CHANGE,...", value_delimiter = ',', value_parser = change_names())]
    changes: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
    /// The command to run. It must end by itself, and be safe to repeat
    #[arg(trailing_var_arg = true, required = true)]
    command: Vec<String>,
}

fn change_names() -> PossibleValuesParser {
    let sets =
        [PossibleValue::new(ALL).help("Every change above"), PossibleValue::new(NONE).help("Only those of --with")];
    PossibleValuesParser::new(Tweak::value_variants().iter().filter_map(Tweak::to_possible_value).chain(sets))
}

impl Args {
    fn changes(&self) -> Option<BTreeSet<Tweak>> {
        let is_named = |change: &&Tweak| self.changes.iter().any(|name| name == ALL || *name == change.to_string());
        (!self.changes.is_empty()).then(|| Tweak::value_variants().iter().filter(is_named).copied().collect())
    }
}

pub fn run(args: &Args, sysroot: &Path) -> Result<u8> {
    let config = TrialConfig {
        command: CommandLine::new(&args.command),
        changes: args.changes(),
        prefixes: args.with.clone(),
        budget: RaceBudget {
            runs: args.runs.unwrap_or(DEFAULT_RUNS).into(),
            time: args.budget.or(args.runs.is_none().then_some(DEFAULT_TIME)),
        },
    };
    ensure!(!config.command.words.is_empty(), Misuse("the command sets variables, but names no program".to_owned()));
    let sink = args.output.open()?;
    let ended = trial::run(&config, &Machine::read(sysroot)?)?;
    if let Some(trial) = &ended.trial {
        if ended.signal.is_some() {
            say("memlat: interrupted; these are the results so far");
        }
        let extras = || {
            let skipped = trial.skipped.iter().map(|(change, reason)| json!({"change": change, "reason": reason}));
            vec![
                ("command", json!(trial.command)),
                ("unchanged", json!(trial.unchanged)),
                ("winner", json!(trial.winner().map(|row| &row.change))),
                ("line", json!(trial.winner().map(|row| &row.command))),
                ("skipped", skipped.collect()),
            ]
        };
        sink.emit(args.output.format(), |page| text::trial::write(page, trial), || (trial.table(), extras()))?;
    }
    Ok(ended.signal.map_or(0, |signal| Status::Killed { signal: signal.into(), dumped_core: false }.pass_on()))
}
