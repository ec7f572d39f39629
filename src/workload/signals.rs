//! Signals as a descriptor, so that one poll waits for the workload, the user and the rings.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::Running;
use super::child::{set_ignored, was_ignored};
use crate::output::say;

/// How long a command gets to end by itself when a signal may have gone to its whole process group.
const GRACE: Duration = Duration::from_millis(500);

/// A request to stop measuring.
#[derive(Clone, Copy, Debug)]
pub struct Interrupt {
    signal: u8,
    /// The terminal sent it, so the command got it as well.
    from_terminal: bool,
}

pub struct Signals(SignalFd);

impl Signals {
    /// Call this before starting any thread, since threads inherit the mask.
    pub fn catch() -> Result<Self> {
        let mut caught: SigSet =
            [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT, Signal::SIGCHLD].into_iter().collect();
        if !was_ignored(Signal::SIGHUP) {
            caught.add(Signal::SIGHUP);
        }
        // A file-size limit must be an error to report, not a death.
        set_ignored(Signal::SIGXFSZ, true);
        caught.thread_block()?;
        Ok(Self(SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?))
    }

    /// The request to stop that has arrived, if one has.
    pub fn take(&self) -> Option<Interrupt> {
        let arrived = std::iter::from_fn(|| self.0.read_signal().ok().flatten());
        let request = arrived.filter(|info| info.ssi_signo != Signal::SIGCHLD as u32).last()?;
        Some(Interrupt { signal: request.ssi_signo as u8, from_terminal: request.ssi_code == libc::SI_KERNEL })
    }

    /// Sleeps until a child ends, a request to stop arrives or the time is up.
    pub fn wait(&self, at_most: Option<Duration>) -> Option<Interrupt> {
        let _ = ppoll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], at_most.map(Into::into), None);
        self.take()
    }

    /// The status to exit with once measuring is over.
    ///
    /// The command is never killed. memlat outlasts it, so that the shell does not take the terminal back early,
    /// unless memlat itself was told to go.
    pub fn outlast(&self, command: &mut Running, mut interrupt: Option<Interrupt>) -> u8 {
        let mut leave: Option<(Instant, u8)> = None;
        loop {
            if let Some(status) = command.status() {
                return status;
            }
            let sent = interrupt.filter(|interrupt| !interrupt.from_terminal);
            leave = leave.or(sent.map(|interrupt| (Instant::now() + GRACE, interrupt.signal)));
            if let Some((_, signal)) = leave.filter(|(when, _)| Instant::now() >= *when) {
                say(format_args!("memlat: the command is still running as process {}", command.pid));
                return 128 + signal;
            }
            interrupt = self.wait(leave.map(|(when, _)| when.saturating_duration_since(Instant::now())));
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
