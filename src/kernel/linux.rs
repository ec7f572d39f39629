//! The real kernel behind the seam.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::{Attr, Event, Kernel, Scope, Subject};

pub struct Linux;

#[derive(Debug)]
pub struct LinuxEvent(OwnedFd);

impl Kernel for Linux {
    type Event = LinuxEvent;

    fn open(&self, attr: &Attr, scope: Scope, leader: Option<&LinuxEvent>) -> Result<LinuxEvent, Errno> {
        let (pid, flags) = match scope.subject {
            Subject::Thread(tid) => (tid as i32, 0),
            Subject::Cgroup(folder) => (folder, PERF_FLAG_PID_CGROUP),
            Subject::Everything => (-1, 0),
        };
        let cpu = scope.cpu.map_or(-1, |cpu| cpu.0 as i32);
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        // SAFETY: the attr is initialised, states its own size and outlives the call.
        let fd =
            unsafe { perf_event_open(&mut attr.to_raw(), pid, cpu, leader, (flags | PERF_FLAG_FD_CLOEXEC).into()) };
        let fd = Errno::result(fd)?;
        // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
        Ok(LinuxEvent(unsafe { OwnedFd::from_raw_fd(fd) }))
    }
}

impl AsFd for LinuxEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Event for LinuxEvent {
    fn id(&self) -> Result<u64, Errno> {
        let mut id = 0;
        // SAFETY: the kernel writes one u64 through the pointer.
        Errno::result(unsafe { ioctls::ID(self.0.as_raw_fd(), &mut id) })?;
        Ok(id)
    }

    fn enable(&self) -> Result<(), Errno> {
        // SAFETY: the descriptor is an open event, and the argument is not a pointer.
        Errno::result(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    fn disable(&self) -> Result<(), Errno> {
        // SAFETY: as for `enable`.
        Errno::result(unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    fn map_ring(&self, bytes: usize) -> io::Result<MmapRaw> {
        // A writable mapping is what makes the kernel wait for the reader instead of overwriting.
        MmapOptions::new().len(bytes).map_raw(self.0.as_raw_fd())
    }

    fn set_output(&self, owner: &Self) -> Result<(), Errno> {
        // SAFETY: both descriptors are open events, and the argument is not a pointer.
        Errno::result(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) }).map(drop)
    }

    fn read(&self, words: &mut [u64]) -> Result<usize, Errno> {
        // SAFETY: the kernel writes at most the slice's size, and any bytes are a valid u64.
        let bytes = unsafe { libc::read(self.0.as_raw_fd(), words.as_mut_ptr().cast(), size_of_val(words)) };
        Ok(Errno::result(bytes)? as usize / size_of::<u64>())
    }
}
