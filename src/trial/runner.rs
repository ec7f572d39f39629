//! Makes one run of a command line, and measures it from outside.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use memlat_reports::trial::RunUsage;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::line::CommandLine;
use crate::workload::{self, Signals};

/// How long a run gets to clean up after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// How much of the end of a failed run's standard error is searched for its last line.
const LAST_WORDS_BYTES: u64 = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunError {
    /// The rest of a sentence that starts with "the command".
    Failed(String),
    /// The user asked memlat to stop, with this signal.
    Interrupted(u8),
}

impl From<io::Error> for RunError {
    fn from(error: io::Error) -> Self {
        Self::Failed(format!("could not be started: {error}"))
    }
}

pub struct Runner {
    signals: Signals,
    /// Standard input and where it stood, if it is a file. Nothing else can be read again for each run.
    input: Option<(File, u64)>,
}

impl Runner {
    /// Call this before starting any thread.
    pub fn new() -> Result<Self> {
        let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let start = if input.metadata()?.is_file() { Some(input.stream_position()?) } else { None };
        Ok(Self { signals: Signals::catch()?, input: start.map(|start| (input, start)) })
    }

    pub fn has_input(&self) -> bool {
        self.input.is_some()
    }

    /// Runs the line with its output discarded. A run that outlasts `limit` is ended, and fails.
    pub fn run(&self, line: &CommandLine, limit: Option<Duration>) -> Result<RunUsage, RunError> {
        let mut errors = tempfile::tempfile()?;
        let mut command = Command::new(&line.words[0]);
        command.args(&line.words[1..]).envs(&line.variables);
        command.stdin(self.rewound_input()?).stdout(Stdio::null()).stderr(errors.try_clone()?);
        // In a group of its own, a run can be ended together with its children.
        command.process_group(0);
        workload::restore_inherited_in(&mut command);

        let start = Instant::now();
        let child = command.spawn().map_err(|error| io::Error::other(format!("{}: {error}", line.words[0])))?;
        let pid = Pid::from_raw(child.id() as i32);
        let (status, resources) = self.wait(pid, start, limit).inspect_err(|_| self.end(pid))?;
        let wall_seconds = start.elapsed().as_secs_f64();

        if let Some(how) = failure(status) {
            let said = last_line(&mut errors).map(|line| format!(": {line}")).unwrap_or_default();
            return Err(RunError::Failed(how + &said));
        }
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(RunUsage {
            wall_seconds,
            cpu_seconds: seconds(resources.ru_utime) + seconds(resources.ru_stime),
            peak_bytes: resources.ru_maxrss as u64 * 1024,
        })
    }

    fn rewound_input(&self) -> io::Result<Stdio> {
        let Some((file, start)) = &self.input else { return Ok(Stdio::null()) };
        let mut file = file.try_clone()?;
        file.seek(SeekFrom::Start(*start))?;
        Ok(file.into())
    }

    fn wait(&self, pid: Pid, start: Instant, limit: Option<Duration>) -> Result<(i32, libc::rusage), RunError> {
        loop {
            match poll(pid) {
                Some((status, resources)) if !libc::WIFSTOPPED(status) => return Ok((status, resources)),
                Some((status, _)) if matches!(libc::WSTOPSIG(status), libc::SIGTTIN | libc::SIGTTOU) => {
                    return Err(RunError::Failed("waited for the terminal, which timed runs do not have".to_owned()));
                }
                _ => {}
            }
            let left = limit.map(|limit| limit.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) {
                return Err(RunError::Failed(format!("had not ended after {} s", start.elapsed().as_secs())));
            }
            if let Some(interrupt) = self.signals.wait(left) {
                return Err(RunError::Interrupted(interrupt.signal));
            }
        }
    }

    /// Ends a run and its children. A signal can only fail to reach processes that are gone or not the user's.
    fn end(&self, pid: Pid) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let _ = killpg(pid, signal);
            let _ = killpg(pid, Signal::SIGCONT);
            let deadline = Instant::now() + GRACE;
            while Instant::now() < deadline {
                // The first call reaps the leader. The second fails once the group is empty.
                poll(pid);
                if killpg(pid, None).is_err() {
                    return;
                }
                self.signals.wait(Some(Duration::from_millis(10)));
            }
        }
    }
}

/// The child's wait status and what it used, if it has ended or stopped.
fn poll(pid: Pid) -> Option<(i32, libc::rusage)> {
    let mut status = 0;
    // SAFETY: all-zero is a valid rusage, and the kernel writes one value through each pointer.
    unsafe {
        let mut resources = std::mem::zeroed();
        let changed = libc::wait4(pid.as_raw(), &mut status, libc::WNOHANG | libc::WUNTRACED, &mut resources);
        (changed > 0).then_some((status, resources))
    }
}

fn failure(status: i32) -> Option<String> {
    if libc::WIFSIGNALED(status) {
        let number = libc::WTERMSIG(status);
        let name = Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string());
        return Some(format!("was killed by {name}"));
    }
    (libc::WEXITSTATUS(status) != 0).then(|| format!("exited with status {}", libc::WEXITSTATUS(status)))
}

fn last_line(file: &mut File) -> Option<String> {
    let length = file.metadata().ok()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(LAST_WORDS_BYTES))).ok()?;
    let mut end = Vec::new();
    file.take(LAST_WORDS_BYTES).read_to_end(&mut end).ok()?;
    String::from_utf8_lossy(&end).lines().map(str::trim).rfind(|line| !line.is_empty()).map(str::to_owned)
}

/// A forked child starts with a copy of memlat's heap, and the kernel counts that in the child's peak.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call only returns free heap pages to the kernel.
    unsafe {
        libc::malloc_trim(0);
    }
}
