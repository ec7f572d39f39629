//! Finds scattered accesses to much memory that is really in base pages. Most of those miss the TLB too.

use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;

use super::baseline::Baseline;
use super::details::{Details, SmallPages};
use super::finding::{Finding, Kind};
use super::waits::{self, MIN_OF_FUNCTION, Stall};
use crate::model::ids::{PAGE_BYTES, Pid};
use crate::model::sample::Pattern;
use crate::model::sideband::{Placement, Sideband};
use crate::recording::Recording;
use crate::resolve::objects::Base;
use crate::resolve::spaces::MappingId;

/// Huge pages save only a part of these waits, so they must be a large part of the cost.
const MIN_COST: f64 = 0.15;
/// Twice what the largest second-level TLBs cover in base pages.
const MIN_BYTES: u64 = 32 << 20;

/// How some memory is backed.
#[derive(Clone, Copy, Default)]
struct Backing {
    bytes: u64,
    huge_bytes: u64,
}

impl Backing {
    fn add(&mut self, bytes: u64, huge_bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
        self.huge_bytes = self.huge_bytes.saturating_add(huge_bytes);
    }

    fn is_mostly_small(self) -> bool {
        self.huge_bytes < self.bytes / 2
    }
}

/// What a recording knows about the size of its pages.
struct PageSizes<'a> {
    recording: &'a Recording,
    /// The recorder's looks at each process, in order.
    looks: HashMap<Pid, Vec<&'a Placement>>,
    /// What the sampled faults placed.
    faulted: HashMap<MappingId, Backing>,
}

impl<'a> PageSizes<'a> {
    fn new(recording: &'a Recording) -> Self {
        let looks = recording.sideband().iter().filter_map(|record| match record {
            Sideband::Placement(look) => Some((look.pid, look)),
            _ => None,
        });
        let mut faulted: HashMap<MappingId, Backing> = HashMap::default();
        for fault in &recording.objects().placed {
            let is_huge = fault.bytes() > fault.faults.saturating_mul(PAGE_BYTES);
            faulted.entry(fault.mapping).or_default().add(fault.bytes(), if is_huge { fault.bytes() } else { 0 });
        }
        Self { recording, looks: looks.into_group_map().into_iter().collect(), faulted }
    }

    /// From the last look that saw it, since the kernel can merge pages later, and else from the faults.
    fn backing(&self, pid: Option<Pid>, id: MappingId) -> Option<Backing> {
        let mapping = self.recording.spaces().mapping(id);
        let looks = pid.and_then(|pid| self.looks.get(&pid)).into_iter().flatten().rev();
        let seen = looks.take_while(|look| look.time >= mapping.since).find_map(|look| seen_in(look, &mapping.range));
        let has_none = self.recording.header.huge_pages.as_deref() == Some("never") && mapping.is_anonymous();
        let faulted = self.faulted.get(&id).copied();
        // An early look sees only the start of the filling.
        let known = faulted.into_iter().chain(seen).max_by_key(|backing| backing.bytes.min(mapping.bytes() / 2));
        known.or(has_none.then_some(Backing { bytes: mapping.bytes(), huge_bytes: 0 }))
    }
}

/// The part of a look that falls into a range of addresses.
fn seen_in(look: &Placement, range: &Range<u64>) -> Option<Backing> {
    let mut backing = Backing::default();
    for mapping in &look.mappings {
        let overlap = mapping.end.min(range.end).saturating_sub(mapping.start.max(range.start));
        if overlap > 0 {
            let part = |bytes: u64| (bytes as f64 * overlap as f64 / (mapping.end - mapping.start) as f64) as u64;
            let resident = mapping.resident_bytes.values().copied().fold(0, u64::saturating_add);
            backing.add(part(resident), part(mapping.huge_bytes?));
        }
    }
    (backing.bytes > 0).then_some(backing)
}

/// Whether nearly every access is to another page than the one before.
fn is_scattered(stall: &Stall) -> bool {
    match stall.profile.pattern {
        Some(Pattern::Random | Pattern::Chase) => true,
        Some(Pattern::Strided) => stall.profile.stride >= Some(PAGE_BYTES),
        Some(Pattern::Sequential | Pattern::Fixed) | None => false,
    }
}

/// The pages of files and stacks are not the program's to choose.
fn can_be_huge(recording: &Recording, object: u64) -> bool {
    let is_fixed = |base| {
        matches!(base, Base::File(_) | Base::SharedFile(_) | Base::MainStack | Base::ThreadStack(_) | Base::Kernel)
    };
    recording.object(object).is_some_and(|object| !is_fixed(object.label.base))
}

pub(super) fn finding(baseline: &Baseline, stalls: &[Stall]) -> Option<Finding> {
    let recordings = baseline.scan.recordings;
    let is_costly = |stalls: &[Stall]| {
        // Each rarely sampled instruction of a large program, such as a compiler, is weak evidence of a scattered walk.
        let functions = waits::by_function(stalls).map(|function| waits::total(&function));
        let waiting = functions.filter(|sums| baseline.share(sums) >= MIN_OF_FUNCTION).collect_vec().iter().sum();
        baseline.share(&waiting) >= MIN_COST && waits::is_substantial(baseline, &waiting)
    };
    let is_candidate = |stall: &Stall| {
        is_scattered(stall)
            && stall.at.page_size <= PAGE_BYTES
            && can_be_huge(&recordings[stall.at.recording], stall.at.object)
    };
    let candidates = Some(stalls.iter().copied().filter(is_candidate).collect_vec()).filter(|all| is_costly(all))?;

    let mut affected = Vec::new();
    let mut bytes_by_process: HashMap<(usize, Option<Pid>), u64> = HashMap::default();
    for (recording, stalls) in candidates.into_iter().into_group_map_by(|stall| stall.at.recording) {
        let sizes = PageSizes::new(&recordings[recording]);
        for ((pid, mapping), stalls) in stalls.into_iter().into_group_map_by(|stall| (stall.at.pid, stall.at.mapping)) {
            let Some(id) = mapping.map(MappingId) else { continue };
            let mapped_bytes = sizes.recording.spaces().mapping(id).bytes();
            let backing = sizes.backing(pid, id);
            let samples_say_so = stalls.iter().all(|stall| stall.at.page_size == PAGE_BYTES);
            if samples_say_so || backing.is_some_and(Backing::is_mostly_small) {
                let bytes = backing.map_or(mapped_bytes, |backing| backing.bytes.saturating_sub(backing.huge_bytes));
                let sum = bytes_by_process.entry((recording, pid)).or_default();
                *sum = sum.saturating_add(bytes.min(mapped_bytes));
                affected.extend(stalls);
            }
        }
    }
    affected.retain(|stall| bytes_by_process[&(stall.at.recording, stall.at.pid)] >= MIN_BYTES);
    if !is_costly(&affected) {
        return None;
    }
    let (recording, process) = waits::costliest_process(baseline, &affected);
    let waiting = waits::total(&affected);
    Some(Finding {
        kind: Kind::SmallPages,
        data: waits::costliest_data(baseline, &affected),
        code: waits::costliest_code(baseline, &affected),
        process,
        runtime: baseline.runtime(recording, process),
        measure: baseline.measure(&waiting),
        saving: baseline.saving(&waiting, None),
        details: Details::SmallPages(SmallPages { bytes: bytes_by_process[&(recording, process)] }),
    })
}
