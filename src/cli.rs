//! The command line, and how a command's result becomes an exit status.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands;
use crate::error::{Misuse, is_closed_pipe};
use crate::output::say;
use crate::shrunk_files;
use crate::workload::CannotRun;

/// What `record`, `stat` and `top` exit with when memlat itself fails, as `env` and `timeout` do.
const OWN_FAILURE: u8 = 125;
const FAILURE: u8 = 1;
const MISUSE: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  # Record a built-in workload and report on it
  memlat demo
  # Record a program into memlat.mlat
  memlat record -- ./solver in.dat
  # See what is slow and what to change
  memlat report
  # The same for a file from `perf mem record`
  memlat report perf.data
  # See what works on this machine
  memlat doctor";

/// Finds slow loads, the node where their memory lives, and what to change.
#[derive(Parser)]
#[command(name = "memlat", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    /// Read the machine's description (PMUs, topology, cpuinfo) from DIR/sys and DIR/proc
    #[arg(long, global = true, value_name = "DIR", default_value = "/", hide_default_value = true)]
    #[arg(help_heading = "Machine")]
    sysroot: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Record(commands::record::Args),
    Report(commands::report::Args),
    Top(commands::top::Args),
    Annotate(commands::annotate::Args),
    Sharing(commands::sharing::Args),
    Stat(commands::stat::Args),
    List(commands::list::Args),
    Plot(commands::plot::Args),
    Diff(commands::diff::Args),
    Try(commands::trial::Args),
    Export(commands::export::Args),
    Probe(commands::probe::Args),
    Doctor(commands::doctor::Args),
    Demo(commands::demo::Args),
    #[command(hide = true)]
    Scenario(commands::scenario::Args),
    Completions(commands::completions::Args),
    /// Print the manual page
    #[command(after_help = "Examples:\n  memlat man | man -l -\n  memlat man > ~/.local/share/man/man1/memlat.1")]
    Man,
}

pub fn main() -> ExitCode {
    let parsed = Cli::command().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches));
    let result = match parsed {
        Ok(cli) => shrunk_files::survive().map_err(Into::into).and_then(|()| run(cli)),
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { own_failure().unwrap_or(MISUSE) } else { 0 });
        }
    };
    if shrunk_files::has_happened() {
        say(format_args!("warning: a binary was overwritten while memlat read it, so some of its names are missing"));
    }
    ExitCode::from(result.unwrap_or_else(|error| fail(&error)))
}

/// Runs the command and returns the exit status.
fn run(cli: Cli) -> anyhow::Result<u8> {
    let done = |()| 0;
    match cli.command {
        Command::Annotate(args) => commands::annotate::run(&args).map(done),
        Command::Sharing(args) => commands::sharing::run(&args).map(done),
        Command::Stat(args) => commands::stat::run(&args, &cli.sysroot),
        Command::List(args) => commands::list::run(&args, &cli.sysroot).map(done),
        Command::Record(args) => commands::record::run(args, &cli.sysroot),
        Command::Report(args) => commands::report::run(&args).map(done),
        Command::Plot(args) => commands::plot::run(&args).map(done),
        Command::Top(args) => commands::top::run(args, &cli.sysroot),
        Command::Diff(args) => commands::diff::run(&args).map(done),
        Command::Try(args) => commands::trial::run(&args, &cli.sysroot),
        Command::Export(args) => commands::export::run(&args).map(done),
        Command::Probe(args) => commands::probe::run(&args, &cli.sysroot).map(done),
        Command::Doctor(args) => commands::doctor::run(&args, &cli.sysroot).map(done),
        Command::Demo(args) => commands::demo::run(&args, &cli.sysroot).map(done),
        Command::Scenario(args) => commands::scenario::run(&args).map(done),
        Command::Completions(args) => commands::completions::run(&args, Cli::command()).map(done),
        Command::Man => commands::completions::man(Cli::command()).map(done),
    }
}

fn fail(error: &anyhow::Error) -> u8 {
    if is_closed_pipe(error) {
        return 0;
    }
    say(format_args!("error: {error:#}"));
    let usual = if error.is::<Misuse>() { MISUSE } else { FAILURE };
    error.downcast_ref().map(CannotRun::status).or_else(own_failure).unwrap_or(usual)
}

/// Commands that pass on a workload's status need one of their own, even when their arguments do not parse.
fn own_failure() -> Option<u8> {
    let matches = Cli::command().ignore_errors(true).try_get_matches().ok()?;
    matches!(matches.subcommand_name()?, "record" | "stat" | "top").then_some(OWN_FAILURE)
}
