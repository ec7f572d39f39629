//! The seam between memlat and perf_event_open. Tests put another kernel behind it.

mod attr;
pub mod intel;
mod linux;
pub mod refusal;
#[cfg(test)]
pub mod test_kernel;

use std::io;
use std::os::fd::RawFd;

pub use attr::{Attr, Encoding, Rate};
pub use linux::{Linux, LinuxEvent};
use memlat_analysis::model::ids::{CpuId, Tid};
use memmap2::MmapRaw;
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

    /// Like [`Self::open`], but leaves out the time in virtual machines if the kernel insists. It does so for a core's
    /// events while KVM hands the whole PMU to some guest.
    fn open_beside_guests(
        &self,
        attr: &Attr,
        scope: Scope,
        leader: Option<&Self::Event>,
    ) -> Result<Self::Event, Errno> {
        match self.open(attr, scope, leader) {
            Err(Errno::EOPNOTSUPP) => self.open(&Attr { exclude_guest: true, ..attr.clone() }, scope, leader),
            result => result,
        }
    }
}

/// An open event. Dropping it closes it.
pub trait Event: Send + Sync {
    /// The id that its records carry.
    fn id(&self) -> Result<u64, Errno>;
    /// Starts the event and the copies that children inherited. For a leader that starts its group.
    fn enable(&self) -> Result<(), Errno>;
    fn disable(&self) -> Result<(), Errno>;
    /// Gives the event a ring: a page of control fields and then the records, `bytes` in all.
    fn map_ring(&self, bytes: usize) -> io::Result<MmapRaw>;
    /// Sends this event's records to the ring of `owner`, which must be on the same CPU.
    fn set_output(&self, owner: &Self) -> Result<(), Errno>;
    /// Fills `words` as the event's `read_format` says, and returns how many it filled.
    fn read(&self, words: &mut [u64]) -> Result<usize, Errno>;
}
