//! Signals as a descriptor, so that one poll waits for the workload, the user and the rings.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::child::{Running, set_ignored, was_ignored};
use super::status::{SIGNALED, Status};
use crate::output::say;

/// How long a command gets to end by itself when a signal may have gone to its whole process group.
const GRACE: Duration = Duration::from_millis(500);

/// Each of these asks memlat to stop measuring.
const STOPPING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT, Signal::SIGHUP];
/// These keep their usual effect: job control, and memlat's own crashes.
const LEFT_ALONE: [Signal; 11] = [
    Signal::SIGTSTP,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
    Signal::SIGCONT,
    Signal::SIGSEGV,
    Signal::SIGBUS,
    Signal::SIGILL,
    Signal::SIGFPE,
    Signal::SIGTRAP,
    Signal::SIGSYS,
    Signal::SIGWINCH,
];

static HAS_TAKEN_REQUEST: AtomicBool = AtomicBool::new(false);

/// A request to stop measuring.
#[derive(Clone, Copy, Debug)]
pub struct Interrupt {
    pub signal: u8,
    /// The terminal sent it, so the command got it as well.
    from_terminal: bool,
}

pub struct Signals(SignalFd);

impl Signals {
    /// Call this before starting any thread, since threads inherit the mask.
    ///
    /// Signals such as SIGUSR1 are taken and dropped. A batch system or a user sends them to the whole process group, and
    /// means the command.
    pub fn catch() -> Result<Self> {
        let mut caught = SigSet::all();
        for signal in LEFT_ALONE {
            caught.remove(signal);
        }
        if was_ignored(Signal::SIGHUP) {
            caught.remove(Signal::SIGHUP);
        }
        // A file-size limit must be an error to report, not a death.
        set_ignored(Signal::SIGXFSZ, true);
        caught.thread_block()?;
        Ok(Self(SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?))
    }

    /// The request to stop that has arrived, if one has.
    pub fn take(&self) -> Option<Interrupt> {
        let arrived = std::iter::from_fn(|| self.0.read_signal().ok().flatten());
        let request = arrived.filter(|info| STOPPING.iter().any(|&signal| signal as u32 == info.ssi_signo)).last()?;
        HAS_TAKEN_REQUEST.store(true, Ordering::Relaxed);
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
    pub fn outlast(&self, command: &mut Running, mut interrupt: Option<Interrupt>) -> Status {
        let mut leave: Option<(Instant, u8)> = None;
        loop {
            if let Some(status) = command.status() {
                return status;
            }
            let sent = interrupt.filter(|interrupt| !interrupt.from_terminal);
            leave = leave.or(sent.map(|interrupt| (Instant::now() + GRACE, interrupt.signal)));
            if let Some((_, signal)) = leave.filter(|(when, _)| Instant::now() >= *when) {
                say(format_args!("memlat: the command is still running as process {}", command.pid));
                return Status::Exited(SIGNALED + signal);
            }
            interrupt = self.wait(leave.map(|(when, _)| when.saturating_duration_since(Instant::now())));
        }
    }
}

/// Whether a request to stop has ever arrived. It is for threads that wait for something else than [`Signals`].
#[allow(unsafe_code)]
pub fn was_asked_to_stop() -> bool {
    // SAFETY: all-zero is a valid set, and the kernel writes one set through the pointer.
    let is_pending = unsafe {
        let mut pending: libc::sigset_t = std::mem::zeroed();
        libc::sigpending(&mut pending);
        STOPPING.iter().any(|&signal| libc::sigismember(&pending, signal as i32) == 1)
    };
    is_pending || HAS_TAKEN_REQUEST.load(Ordering::Relaxed)
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
