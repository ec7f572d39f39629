//! Estimates a mapping's resident, huge and per-node bytes from a sample of its pages. The cost does not grow with the mapping.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use itertools::Itertools;
use memlat_analysis::model::ids::{NodeId, PAGE_BYTES, Tid};

use crate::machine::numa;
use crate::machine::processes;

/// A mapping gets one probe for each of these, within the two bounds.
const BYTES_PER_PROBE: u64 = 2 << 20;
const FEWEST_PROBES: u64 = 32;
const MOST_PROBES: u64 = 1024;
/// Asking for a page's size takes a system call for each page.
const MOST_SIZE_PROBES: usize = 64;
/// If none of N probes finds something, it is in less than about this many Nths of the mapping, 19 times in 20.
const UNSEEN_PROBES: u64 = 3;

/// `_IOWR('f', 16, struct pm_scan_arg)`, since Linux 6.7.
const PAGEMAP_SCAN: libc::Ioctl = 0xc060_6610_u32 as libc::Ioctl;
const PAGE_IS_PRESENT: u64 = 1 << 3;
const PAGE_IS_HUGE: u64 = 1 << 6;
/// In an entry of /proc/PID/pagemap.
const PM_PRESENT: u64 = 1 << 63;

#[repr(C)]
#[derive(Default)]
struct PmScanArg {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    vec: u64,
    vec_len: u64,
    max_pages: u64,
    category_inverted: u64,
    category_mask: u64,
    category_anyof_mask: u64,
    return_mask: u64,
}

#[repr(C)]
#[derive(Default)]
struct PageRegion {
    start: u64,
    end: u64,
    categories: u64,
}

pub struct PageEstimate {
    pub resident_bytes: BTreeMap<NodeId, u64>,
    /// The part of them that is in huge pages.
    pub huge_share: Option<f64>,
    /// What the bytes in base pages are unlikely to exceed.
    pub most_base_bytes: u64,
}

pub struct PageQueries {
    tid: Tid,
    pagemap: Option<File>,
    /// Lets a container that forbids `move_pages` still learn what is resident.
    only_node: Option<NodeId>,
}

impl PageQueries {
    /// `tid` is a thread that has not exited.
    pub fn of(tid: Tid, only_node: Option<NodeId>) -> Self {
        Self { tid, pagemap: File::open(processes::folder(tid).path().join("pagemap")).ok(), only_node }
    }

    pub fn estimate(&self, range: &Range<u64>) -> Option<PageEstimate> {
        let bytes = range.end - range.start;
        let count = (bytes / BYTES_PER_PROBE).clamp(FEWEST_PROBES, MOST_PROBES);
        let stretch = bytes / count;
        // One page at random from each stretch. Even steps would fall in step with interleaving.
        let probes =
            (0..count).map(|index| (range.start + index * stretch + fastrand::u64(..stretch)) & !(PAGE_BYTES - 1));
        let probes = probes.collect_vec();
        let nodes = numa::page_nodes(self.tid, &probes).ok().or_else(|| self.presence_on_only_node(&probes))?;
        let mut resident_bytes = BTreeMap::new();
        let mut resident = Vec::new();
        for (&address, node) in probes.iter().zip(nodes) {
            if let Some(node) = node {
                *resident_bytes.entry(node).or_default() += stretch;
                resident.push(address);
            }
        }
        let sized = resident.iter().step_by(resident.len().div_ceil(MOST_SIZE_PROBES).max(1));
        let are_huge = sized.filter_map(|&address| self.is_huge(address)).collect_vec();
        let (asked, huge) = (are_huge.len() as u64, are_huge.iter().filter(|&&is_huge| is_huge).count() as u64);
        let most_resident = (resident.len() as u64 + UNSEEN_PROBES) * stretch;
        Some(PageEstimate {
            resident_bytes,
            huge_share: (asked > 0).then(|| huge as f64 / asked as f64),
            most_base_bytes: most_resident / asked.max(1) * (asked - huge + UNSEEN_PROBES).min(asked.max(1)),
        })
    }

    fn presence_on_only_node(&self, addresses: &[u64]) -> Option<Vec<Option<NodeId>>> {
        let (node, pagemap) = self.only_node.zip(self.pagemap.as_ref())?;
        let home = |address: &u64| {
            let mut entry = [0; size_of::<u64>()];
            pagemap.read_exact_at(&mut entry, address / PAGE_BYTES * size_of::<u64>() as u64).ok()?;
            Some((u64::from_ne_bytes(entry) & PM_PRESENT != 0).then_some(node))
        };
        addresses.iter().map(home).collect()
    }

    fn is_huge(&self, page: u64) -> Option<bool> {
        let mut region = PageRegion::default();
        let mut scan = PmScanArg {
            size: size_of::<PmScanArg>() as u64,
            start: page,
            end: page + PAGE_BYTES,
            vec: (&raw mut region).expose_provenance() as u64,
            vec_len: 1,
            category_mask: PAGE_IS_PRESENT,
            return_mask: PAGE_IS_HUGE,
            ..PmScanArg::default()
        };
        // SAFETY: the kernel writes within `scan`, and at most `vec_len` regions. Without flags it changes nothing in the process.
        let regions = unsafe { libc::ioctl(self.pagemap.as_ref()?.as_raw_fd(), PAGEMAP_SCAN, &raw mut scan) };
        (regions == 1).then_some(region.categories & PAGE_IS_HUGE != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_written_quarter_of_a_mapping_is_found_to_within_a_probe() {
        let mut region = numa::Region::new(16 << 20, numa::Pages::Base).unwrap();
        region.words_mut()[..(4 << 20) / size_of::<u64>()].fill(1);
        let range = region.address()..region.address() + (16 << 20);
        let estimate = PageQueries::of(std::process::id(), Some(NodeId(0))).estimate(&range).unwrap();
        assert_eq!(estimate.resident_bytes.values().sum::<u64>(), 4 << 20);
        assert!(estimate.most_base_bytes >= 4 << 20 && estimate.huge_share.is_none_or(|share| share == 0.0));
    }
}
