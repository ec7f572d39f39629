//! Asks the kernel where sampled pages live, for samples whose physical address does not say.
//!
//! The answer is about the address now, not when it was sampled. So [`Lookups::ask`] runs as soon as a ring is drained, and
//! [`Lookups::verify`] takes an answer back if the next round's records show that the memory had been replaced.

use itertools::izip;
use memlat_analysis::model::ids::{Nanos, NodeId, PAGE_BYTES, Pid, VirtAddr};
use memlat_analysis::model::sample::{Access, Batch, Column, from_id, to_id};

use super::address_spaces::{AddressSpaces, Presence};
use crate::machine::numa;

/// A prime, so that the probes do not fall in step with interleaved pages.
const ARRAY_PROBES: u64 = 31;

pub struct Lookups {
    only_node: Option<NodeId>,
    /// The process, page and row of each sample that was asked about, sorted.
    asked: Vec<(Pid, u64, usize)>,
}

/// A sampled address in a process, at a time.
pub type SampledAddress = (Pid, u64, Nanos);

/// Where an array ends at the latest. A binary's zeroed variables begin in the last page of its file, and go on in the
/// anonymous mapping after it.
fn array_end(spaces: &AddressSpaces, pid: Pid, start: u64, time: Nanos) -> Option<u64> {
    let (range, region) = spaces.region(pid, start, time)?;
    let holds_variables = region.file.is_file() && region.protection.is_writable();
    let zeroed = spaces.region(pid, range.end, time).filter(|(_, next)| holds_variables && !next.file.is_file());
    Some(zeroed.map_or(range.end, |(next, _)| next.end))
}

impl Lookups {
    pub fn new(only_node: Option<NodeId>) -> Self {
        Self { only_node, asked: Vec::new() }
    }

    /// Fills in the homes that `batch` lacks.
    pub fn ask(&mut self, batch: &mut Batch, spaces: &AddressSpaces) {
        let mut homes = std::mem::take(&mut batch[Column::Home]);
        self.asked.clear();
        if let Some(node) = self.only_node {
            for (home, &address) in homes.iter_mut().zip(&batch[Column::Address]) {
                *home = from_id((address != 0).then_some(node));
            }
        } else {
            for (row, (&home, &address, &pid)) in
                izip!(&homes, &batch[Column::Address], &batch[Column::Pid]).enumerate()
            {
                // To move_pages, process 0 would be memlat itself.
                let can_ask = |&pid: &Pid| home == 0 && address != 0 && pid != 0 && !VirtAddr(address).is_kernel();
                let Some(pid) = to_id(pid).filter(can_ask) else { continue };
                // Where only an array's start is known, pages from there to the end of its mapping have to agree.
                let (probes, step) = match Access(batch[Column::Access][row]).is_base_only() {
                    true => array_end(spaces, pid, address, batch[Column::Time][row])
                        .map_or((0, 0), |end| (ARRAY_PROBES, (end - address) / ARRAY_PROBES)),
                    false => (1, 0),
                };
                let addresses = (0..probes).map(|probe| address + probe * step);
                self.asked.extend(addresses.map(|address| (pid, address - address % PAGE_BYTES, row)));
            }
            self.asked.sort_unstable();
        }
        let mut disputed = Vec::new();
        for of_process in self.asked.chunk_by(|a, b| a.0 == b.0) {
            let of_pages = || of_process.chunk_by(|a, b| a.1 == b.1);
            let pages: Vec<u64> = of_pages().map(|of_page| of_page[0].1).collect();
            let (pid, _, row) = of_process[0];
            // Once the first thread has exited, only another one can answer.
            let ids = [Some(pid), to_id(batch[Column::Tid][row])].into_iter().flatten();
            let nodes = ids.filter_map(|id| numa::page_nodes(id, &pages).ok()).next().unwrap_or_default();
            for (of_page, node) in of_pages().zip(nodes).filter(|(_, node)| node.is_some()) {
                for &(.., row) in of_page {
                    disputed.extend((homes[row] != 0 && homes[row] != from_id(node)).then_some(row));
                    homes[row] = from_id(node);
                }
            }
        }
        disputed.into_iter().for_each(|row| homes[row] = 0);
        batch[Column::Home] = homes;
    }

    /// Checks the batch last given to [`Self::ask`], once `spaces` knows all that happened before the asking.
    pub fn verify(&self, batch: &mut Batch, spaces: &AddressSpaces) {
        for &(pid, page, row) in &self.asked {
            if matches!(spaces.presence(pid, page, batch[Column::Time][row]), Presence::Replaced) {
                batch[Column::Home][row] = 0;
            }
        }
    }
}
