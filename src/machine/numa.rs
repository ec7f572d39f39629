//! The NUMA system calls: where a thread runs, where memory goes, and where it is.
#![allow(unsafe_code)]

use std::{io, ptr, slice};

use memlat_analysis::model::ids::{CpuId, NodeId, Pid};
use memlat_analysis::model::limits;
use memmap2::{Advice, MmapMut};
use nix::errno::Errno;

/// The size and alignment of a transparent huge page.
pub const HUGE_PAGE_BYTES: usize = memlat_analysis::model::ids::HUGE_PAGE_BYTES as usize;
/// What the kernel takes to mean the calling process.
pub const THIS_PROCESS: Pid = 0;

/// The kernel's form of a set of ids below `limit`.
fn bit_mask(ids: impl IntoIterator<Item = u32>, limit: u32) -> Vec<u64> {
    let mut mask = vec![0; limit.div_ceil(u64::BITS) as usize];
    for id in ids.into_iter().filter(|&id| id < limit) {
        mask[(id / u64::BITS) as usize] |= 1 << (id % u64::BITS);
    }
    mask
}

/// Keeps the calling thread on these CPUs. It is on one of them when this returns.
pub fn pin_this_thread(cpus: &[CpuId]) -> Result<(), Errno> {
    let mask = bit_mask(cpus.iter().map(|cpu| cpu.0), limits::CPUS);
    // SAFETY: the kernel reads at most the given number of bytes, which the mask has.
    Errno::result(unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, size_of_val(&*mask), mask.as_ptr()) })
        .map(drop)
}

/// The CPUs that the calling thread's affinity and cpuset allow, ascending.
pub fn allowed_cpus() -> Result<Vec<CpuId>, Errno> {
    let mut mask = bit_mask([], limits::CPUS);
    // SAFETY: the kernel writes at most the given number of bytes, which the mask has.
    Errno::result(unsafe { libc::syscall(libc::SYS_sched_getaffinity, 0, size_of_val(&*mask), mask.as_mut_ptr()) })?;
    Ok((0..limits::CPUS).filter(|id| mask[(id / u64::BITS) as usize] >> (id % u64::BITS) & 1 == 1).map(CpuId).collect())
}

/// The node of the page at each address of a process, or `None` where no page is in memory. It moves nothing.
pub fn page_nodes(pid: Pid, addresses: &[u64]) -> Result<Vec<Option<NodeId>>, Errno> {
    let mut statuses = vec![-1_i32; addresses.len()];
    let (count, no_targets) = (addresses.len(), ptr::null::<i32>());
    // SAFETY: both arrays have `count` entries. The addresses are looked up, never dereferenced.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_move_pages, pid, count, addresses.as_ptr(), no_targets, statuses.as_mut_ptr(), 0)
    })?;
    Ok(statuses.into_iter().map(|status| status.try_into().ok().map(NodeId)).collect())
}

/// The page size to ask for. The kernel may give base pages anyway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pages {
    Base,
    Huge,
}

/// Zeroed anonymous memory that starts on a huge page. No page is placed until it is written.
pub struct Region {
    map: MmapMut,
    offset: usize,
    bytes: usize,
}

impl Region {
    pub fn new(bytes: usize, pages: Pages) -> io::Result<Self> {
        let map = MmapMut::map_anon(bytes.saturating_add(HUGE_PAGE_BYTES))?;
        let offset = map.as_ptr().addr().next_multiple_of(HUGE_PAGE_BYTES) - map.as_ptr().addr();
        // A kernel without transparent huge pages refuses both kinds of advice, and gives base pages.
        let _ = map.advise(if pages == Pages::Huge { Advice::HugePage } else { Advice::NoHugePage });
        Ok(Self { map, offset, bytes })
    }

    /// Takes every page that is written from now on from this node.
    pub fn bind(&self, node: NodeId) -> Result<(), Errno> {
        self.set_policy(libc::MPOL_BIND, &bit_mask([node.0], limits::NODES))
    }

    /// Places each page where it is first written, as usual, but keeps automatic balancing from moving it later.
    pub fn keep_where_first_touched(&self) -> Result<(), Errno> {
        self.set_policy(libc::MPOL_LOCAL, &bit_mask([], limits::NODES))
    }

    fn set_policy(&self, mode: i32, nodes: &[u64]) -> Result<(), Errno> {
        // The kernel reads one bit fewer than it is told.
        let bits = nodes.len() * u64::BITS as usize + 1;
        let (start, length) = (self.map.as_ptr(), self.map.len());
        // SAFETY: the range is this region's own mapping, whose content a policy does not change.
        Errno::result(unsafe { libc::syscall(libc::SYS_mbind, start, length, mode, nodes.as_ptr(), bits, 0) }).map(drop)
    }

    pub fn address(&self) -> u64 {
        self.words().as_ptr().addr() as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn words(&self) -> &[u64] {
        let bytes = &self.map[self.offset..][..self.bytes];
        // SAFETY: the bytes are aligned to a huge page, and any eight of them are a valid word.
        unsafe { slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / size_of::<u64>()) }
    }

    pub fn words_mut(&mut self) -> &mut [u64] {
        let bytes = &mut self.map[self.offset..][..self.bytes];
        // SAFETY: as in `words`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len() / size_of::<u64>()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_written_page_has_a_node() {
        let mut region = Region::new(2 * HUGE_PAGE_BYTES, Pages::Base).unwrap();
        region.words_mut()[0] = 1;
        match page_nodes(THIS_PROCESS, &[region.address(), region.address() + HUGE_PAGE_BYTES as u64]) {
            Ok(nodes) => assert!(matches!(nodes[..], [Some(_), None]), "{nodes:?}"),
            Err(errno @ (Errno::EPERM | Errno::ENOSYS)) => {
                assert!(std::env::var_os("CI").is_none(), "CI must be allowed move_pages: {errno}");
                eprintln!("skipped: move_pages: {errno}");
            }
            Err(errno) => panic!("{errno}"),
        }
    }

    #[test]
    fn a_pinned_thread_is_allowed_only_its_cpus() {
        let pin_to_last = || {
            let last = *allowed_cpus().unwrap().last().unwrap();
            pin_this_thread(&[last]).unwrap();
            assert_eq!(allowed_cpus(), Ok(vec![last]));
        };
        std::thread::spawn(pin_to_last).join().unwrap();
    }
}
