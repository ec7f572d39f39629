//! Finds scattered accesses to much memory that is really in base pages. Most of those miss the TLB too.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::baseline::Baseline;
use super::details::{Details, SmallPages};
use super::finding::{Finding, Kind};
use super::waits::{self, MIN_OF_FUNCTION, Stall};
use crate::model::ids::{PAGE_BYTES, Pid};
use crate::model::sample::{Column, Pattern, Wait};
use crate::model::sideband::{Placement, Sideband};
use crate::query::{Condition, Query};
use crate::recording::Recording;
use crate::resolve::objects::Base;
use crate::resolve::spaces::MappingId;

/// Huge pages save only a part of these waits, so they must be a large part of the cost.
const MIN_COST: f64 = 0.15;
/// Twice what the largest second-level TLBs cover in base pages.
const MIN_BYTES: u64 = 32 << 20;

crate::group_key! {
    struct UsedObject {
        recording: usize = Recording,
        pid: Option<Pid> = Pid,
        object: u64 = Object,
    }

    struct Pages {
        mapping: Option<u32> = Mapping,
        size: u64 = PageSize,
    }
}

impl UsedObject {
    fn of(stall: &Stall) -> Self {
        Self { recording: stall.at.recording, pid: stall.at.pid, object: stall.at.object }
    }
}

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

    /// A mapping and its bytes in base pages, if most are.
    fn small_bytes(&self, pid: Option<Pid>, pages: Pages) -> Option<(MappingId, u64)> {
        let id = MappingId(pages.mapping?);
        let (mapped_bytes, backing) = (self.recording.spaces().mapping(id).bytes(), self.backing(pid, id));
        let bytes = backing.map_or(mapped_bytes, |backing| backing.bytes.saturating_sub(backing.huge_bytes));
        let is_small = pages.size == PAGE_BYTES || backing.is_some_and(Backing::is_mostly_small);
        is_small.then_some((id, bytes.min(mapped_bytes)))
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

/// Those of the stalls' objects whose waits are mostly in mappings of base pages. Each comes with those mappings and
/// their bytes. It takes another pass, since a group for each instruction and mapping could be millions.
fn objects_in_small_pages(baseline: &Baseline, stalls: &[Stall]) -> HashMap<UsedObject, Vec<(MappingId, u64)>> {
    let wanted: HashSet<UsedObject> = stalls.iter().map(UsedObject::of).collect();
    let query = Query::of::<(UsedObject, Pages)>().only(Condition::within(Column::PageSize, 0..=PAGE_BYTES));
    let patterns = stalls.iter().filter_map(|stall| stall.profile.pattern).map(|pattern| pattern as u64);
    let query = query.only(Condition::one_of(Column::Wait, [Wait::Yes as u64]));
    let [groups] = baseline.scan.run([query.only(Condition::one_of(Column::Pattern, patterns))]);
    let sizes = baseline.scan.recordings.iter().map(PageSizes::new).collect_vec();
    let used = groups.typed::<(UsedObject, Pages)>().filter(|((object, _), _)| wanted.contains(object));
    let by_object = used.map(|((object, pages), sums)| (object, (pages, sums.weight))).into_group_map();
    let small_mappings = |(object, parts): (UsedObject, Vec<(Pages, u64)>)| {
        let bytes_of = |pages: Pages| sizes[object.recording].small_bytes(object.pid, pages);
        let small = parts.iter().filter_map(|&(pages, weight)| Some((bytes_of(pages)?, weight))).collect_vec();
        let is_mostly_small = 2 * small.iter().map(|part| part.1).sum::<u64>() > parts.iter().map(|part| part.1).sum();
        is_mostly_small.then(|| (object, small.into_iter().map(|(mapping, _)| mapping).collect()))
    };
    by_object.into_iter().filter_map(small_mappings).collect()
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

    let in_small_pages = objects_in_small_pages(baseline, &candidates);
    let mut affected = candidates;
    affected.retain(|stall| in_small_pages.contains_key(&UsedObject::of(stall)));
    let mappings: HashMap<_, u64> = in_small_pages
        .iter()
        .flat_map(|(object, mappings)| mappings.iter().map(|&(id, bytes)| ((object.recording, object.pid, id), bytes)))
        .collect();
    let mut bytes_by_process: HashMap<(usize, Option<Pid>), u64> = HashMap::default();
    for ((recording, pid, _), bytes) in mappings {
        let sum = bytes_by_process.entry((recording, pid)).or_default();
        *sum = sum.saturating_add(bytes);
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
