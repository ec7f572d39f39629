//! How the command ended, and how memlat's caller comes to see the same.
#![allow(unsafe_code)]

use nix::sys::prctl::set_dumpable;
use nix::sys::signal::Signal;

use crate::output::say;

/// A shell reports a death by signal N as this plus N.
pub(super) const SIGNALED: u8 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(u8),
    /// The signal is a number, since real-time signals have no [`Signal`].
    Killed {
        signal: i32,
        dumped_core: bool,
    },
}

impl Status {
    pub const SUCCESS: Self = Self::Exited(0);

    pub(super) fn from_wait(raw: i32) -> Self {
        if libc::WIFSIGNALED(raw) {
            Self::Killed { signal: libc::WTERMSIG(raw), dumped_core: libc::WCOREDUMP(raw) }
        } else {
            Self::Exited(libc::WEXITSTATUS(raw) as u8)
        }
    }

    /// What a shell shows as `$?`.
    pub fn code(self) -> u8 {
        match self {
            Self::Exited(code) => code,
            Self::Killed { signal, .. } => SIGNALED + signal as u8,
        }
    }

    /// Returns the status to exit with, or kills memlat with the signal that killed the command. Call it last.
    ///
    /// An exit status of 128 + N is not enough: a shell leaves a loop on Ctrl-C only if its child died of SIGINT.
    pub fn pass_on(self) -> u8 {
        let Self::Killed { signal, dumped_core } = self else { return self.code() };
        // The shell will blame memlat. It says nothing of these two, and neither do we.
        if signal != libc::SIGINT && signal != libc::SIGPIPE {
            let name = Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |known| known.to_string());
            let core = if dumped_core { " (core dumped)" } else { "" };
            say(format_args!("memlat: the command was killed by {name}{core}"));
        }
        // A core file of memlat could replace the command's.
        let _ = set_dumpable(false);
        // SAFETY: the default disposition runs no code of ours, and the set is initialised before it is used.
        unsafe {
            let mut only: libc::sigset_t = std::mem::zeroed();
            libc::sigemptyset(&mut only);
            libc::sigaddset(&mut only, signal);
            libc::signal(signal, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
            libc::raise(signal);
        }
        // The first process of a pid namespace survives its own signals.
        self.code()
    }
}
