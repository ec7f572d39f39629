//! The seam between memlat and perf_event_open. Tests put another kernel behind it.

mod attr;
mod linux;
pub mod refusal;
#[cfg(test)]
pub mod test_kernel;

use std::os::fd::RawFd;

pub use attr::{Attr, Encoding, Rate};
pub use linux::{Linux, LinuxEvent};
use memlat_analysis::model::ids::{CpuId, Tid};
use nix::errno::Errno;

/// Whose activity an event sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Thread(Tid),
    /// The open folder of a cgroup.
    Cgroup(RawFd),
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    pub subject: Subject,
    /// `None` follows a thread to any CPU.
    pub cpu: Option<CpuId>,
}

pub trait Kernel {
    type Event: Event;

    fn open(&self, attr: &Attr, scope: Scope, leader: Option<&Self::Event>) -> Result<Self::Event, Errno>;
}

/// An open event. Dropping it closes it.
pub trait Event: Send + Sync {
    /// The id that its records carry.
    fn id(&self) -> Result<u64, Errno>;
    /// Starts the event and the copies that children inherited. For a leader that starts its group.
    fn enable(&self) -> Result<(), Errno>;
    fn disable(&self) -> Result<(), Errno>;
    /// Fills `words` as the event's `read_format` says, and returns how many it filled.
    fn read(&self, words: &mut [u64]) -> Result<usize, Errno>;
}
