//! Runs the recorder on this thread, and the view on another.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use memlat_analysis::query::Key;
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::batch;
use super::interactive::{self, Exit};
use super::live::{Live, LiveSink, Pace};
use crate::machine::Machine;
use crate::output::say;
use crate::record::{Config, Session};
use crate::workload::Status;
use crate::workload::target::Target;

pub struct TopOptions {
    pub pace: Pace,
    /// The length of the window.
    pub window: Duration,
    /// How many screens to show.
    pub screens: Option<u64>,
    pub is_interactive: bool,
}

/// Returns the command's status, if that is what ended the view.
pub fn run(config: &Config, machine: &Machine, options: &TopOptions) -> Result<Status> {
    let prepare = || Session::prepare(config);
    let mut session = if options.is_interactive { without_terminal(prepare)?? } else { prepare()? };
    // With one thread the queries cannot crowd the workload, and their cost is that thread's time.
    let queries = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let grouping = if matches!(config.target, Target::Command) { Key::Object } else { Key::Process };
    let live = Live::default();
    let view = || -> Result<Exit> {
        if !options.is_interactive {
            batch::run(&live, options.pace, options.screens)?;
            return Ok(if live.is_over() { Exit::RecordingEnded } else { Exit::ByUser });
        }
        let exit = interactive::run(&live, options.pace, options.screens, grouping)?;
        if exit == Exit::RecordingEnded {
            // The last window stays in the scrollback, so that a short command is not seen in vain.
            batch::print(&live.recording())?;
        }
        Ok(exit)
    };

    let (start_view, started) = mpsc::channel();
    let (recorded, viewed) = std::thread::scope(|scope| {
        let (live, queries) = (&live, &queries);
        let viewer = scope.spawn(move || {
            let _end = live.end_on_drop();
            started.recv().map_or(Ok(Exit::RecordingEnded), |()| queries.install(view))
        });
        let recorded = {
            let _end = live.end_on_drop();
            session.run(machine, &mut LiveSink::new(live, options.window, start_view, options.is_interactive))
        };
        (recorded, viewer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });

    let status = match (&recorded, &viewed, session.running_command()) {
        (Ok(_), Ok(Exit::RecordingEnded), _) => session.outlast(),
        (.., Some(pid)) => {
            say(format_args!("memlat: the command is still running as process {pid}"));
            Status::SUCCESS
        }
        (.., None) => Status::SUCCESS,
    };
    recorded?;
    viewed?;
    Ok(status)
}

/// A command that `fork` starts gets /dev/null in place of the terminal, whose keys and screen are the view's.
fn without_terminal<T>(fork: impl FnOnce() -> T) -> io::Result<T> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    let errors = io::stderr().as_fd().try_clone_to_owned()?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    if errors.is_terminal() {
        dup2_stderr(&null)?;
    }
    let result = fork();
    dup2_stdin(input)?;
    dup2_stdout(output)?;
    dup2_stderr(errors)?;
    Ok(result)
}
