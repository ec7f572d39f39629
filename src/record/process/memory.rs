//! Reads from a running process without stopping it: its generated code, a few of its pointers, and where a thread's variables are.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use foldhash::HashMap;
use memlat_analysis::model::ids::{Pid, Tid};

use crate::machine::processes;

/// How far the C library's thread descriptor may begin below the list head that it holds.
const DESCRIPTOR_BYTES: u64 = 1024;

/// Answers for one batch of samples: ids are reused, and an exec replaces the memory.
#[derive(Default)]
pub struct ProcessMemory {
    /// One at a time, since a machine can have more processes than memlat has descriptors.
    open: RefCell<Option<(Tid, Option<Rc<File>>)>>,
    thread_pointers: RefCell<HashMap<Tid, Option<u64>>>,
}

impl ProcessMemory {
    /// A file whose offsets are the addresses of this thread's process.
    pub fn of(&self, pid: Pid, tid: Tid) -> Option<Rc<File>> {
        let mut open = self.open.borrow_mut();
        open.take_if(|(open, _)| *open != tid);
        // Either the sampled thread or the first one may have exited.
        let file = || [tid, pid].into_iter().find_map(|id| File::open(processes::folder(id).path().join("mem")).ok());
        open.get_or_insert_with(|| (tid, file().map(Rc::new))).1.clone()
    }

    /// The base of a thread's FS segment, which no sample holds.
    ///
    /// glibc tells the kernel of a list inside each thread's descriptor. The base is the descriptor's start, which is
    /// known by the two pointers to itself that it begins with.
    pub fn thread_pointer(&self, pid: Pid, tid: Tid) -> Option<u64> {
        let find = || {
            let head = robust_list_head(tid)?;
            let start = head.checked_sub(DESCRIPTOR_BYTES)?;
            let mut bytes = [0; DESCRIPTOR_BYTES as usize];
            self.of(pid, tid)?.read_exact_at(&mut bytes, start).ok()?;
            let words: Vec<u64> = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
            let candidates = (start..).step_by(8).zip(words.array_windows());
            candidates
                .filter(|&(address, &[first, _, third])| first == address && third == address)
                .last()
                .map(|found| found.0)
        };
        *self.thread_pointers.borrow_mut().entry(tid).or_insert_with(find)
    }
}

#[allow(unsafe_code)]
fn robust_list_head(tid: Tid) -> Option<u64> {
    let (mut head, mut length) = (0_usize, 0_usize);
    // SAFETY: the kernel writes one pointer-sized value through each pointer, and both outlive the call.
    let status = unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) };
    (status == 0).then_some(head as u64)
}
