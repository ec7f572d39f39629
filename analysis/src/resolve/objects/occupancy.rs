//! Estimates how much of a large range of private memory is in use. Allocators and runtimes reserve far more than that.

use std::ops::Range;

use foldhash::HashMap;

use super::caller::Evidence;
use super::first_touch::Placed;
use crate::model::ids::Nanos;
use crate::model::sideband::{Residency, Sideband};
use crate::resolve::spaces::SpaceId;

/// Both kinds of evidence are sampled, so a smaller range counts in full.
const MIN_BYTES: u64 = 4 << 20;

#[derive(Default)]
struct SpaceEvidence<'a> {
    /// Each look at the process's mappings, which are by address.
    looks: Vec<(Nanos, Vec<&'a Residency>)>,
    /// Each sampled fault's address, ascending, and the bytes that all up to it placed.
    faults: Vec<(u64, u64)>,
}

pub(super) struct Occupancy<'a>(HashMap<SpaceId, SpaceEvidence<'a>>);

impl<'a> Occupancy<'a> {
    pub fn new(evidence: Evidence<'a>, placed: &[Placed]) -> Self {
        let mut by_space: HashMap<SpaceId, SpaceEvidence> = HashMap::default();
        for record in evidence.sideband {
            let Sideband::Placement(placement) = record else { continue };
            let mut mappings = Vec::from_iter(&placement.mappings);
            mappings.sort_by_key(|mapping| mapping.start);
            let space = evidence.spaces.tasks.space(placement.pid, placement.time);
            by_space.entry(space).or_default().looks.push((placement.time, mappings));
        }
        for fault in placed {
            if let Some(space) = by_space.get_mut(&fault.space) {
                space.faults.push((fault.address, fault.bytes()));
            }
        }
        for space in by_space.values_mut() {
            space.faults.sort_unstable();
            let mut total = 0;
            for (_, bytes) in &mut space.faults {
                total = bytes.saturating_add(total);
                *bytes = total;
            }
        }
        Self(by_space)
    }

    /// The most that the range is known to have held since a time, or all of it if that is nearly as much or is unknown.
    ///
    /// The faults miss memory that the kernel filled, and the looks miss what was filled after the last of them. So the
    /// larger counts, and only if there was a look.
    pub fn bytes(&self, space: SpaceId, range: &Range<u64>, since: Nanos) -> u64 {
        let reserved = range.end.saturating_sub(range.start);
        let Some(space) = self.0.get(&space).filter(|_| reserved >= MIN_BYTES) else { return reserved };
        let looks = space.looks.iter().filter(|&&(time, _)| time >= since);
        let Some(resident) = looks.filter_map(|(_, mappings)| resident_in(mappings, range)).max() else {
            return reserved;
        };
        let [first, end] =
            [range.start, range.end].map(|address| space.faults.partition_point(|&(at, _)| at < address));
        let placed_by = |faults: usize| space.faults[..faults].last().map_or(0, |&(_, total)| total);
        let placed = placed_by(end) - placed_by(first);
        // The count can be one sample short, and with huge pages a sample stands for tens of MiB.
        let most_placed = placed.saturating_add(placed / (end - first).max(1) as u64);
        let occupied = resident.max(placed);
        if occupied == 0 || resident.max(most_placed) >= reserved / 4 * 3 { reserved } else { occupied }
    }
}

/// At most this much of the range was resident, if the look covered all of it.
fn resident_in(mappings: &[&Residency], range: &Range<u64>) -> Option<u64> {
    let from = mappings.partition_point(|mapping| mapping.end <= range.start);
    let (mut covered, mut resident) = (0_u64, 0_u64);
    for mapping in mappings[from..].iter().take_while(|mapping| mapping.start < range.end) {
        let overlap = mapping.end.min(range.end).saturating_sub(mapping.start.max(range.start));
        let in_mapping = mapping.resident_bytes.values().fold(0, |sum, bytes| bytes.saturating_add(sum));
        covered = covered.saturating_add(overlap);
        resident = resident.saturating_add(in_mapping.min(overlap));
    }
    (covered >= range.end - range.start).then_some(resident)
}
