//! Names anonymous memory by the code that first touched it.
//!
//! Only some faults are sampled, so a region runs from one sampled fault of a function to its next. Not every fault places
//! a page either: NUMA balancing and forks make placed pages fault again, and those must not rename anything.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;

use super::{Caller, List, ObjectId, ObjectKind};
use crate::model::ids::{CpuId, Nanos, PAGE_BYTES, Tid};
use crate::model::name::Name;
use crate::model::sideband::{Sideband, Touch};
use crate::recording::Recording;
use crate::resolve::spaces::{Mapping, MappingId, SpaceId, Span, Spans, Timeline};
use crate::resolve::symbols::ModuleId;

/// How many times the expected distance two faults of one region may lie apart. In random order, one gap in 3,000 is longer.
const GAP_FACTOR: u64 = 8;
/// Faults this close in time belong to one phase of filling. NUMA balancing waits a second before its first.
const SAME_PHASE: Nanos = 100_000_000;
const HUGE_PAGE_BYTES: u64 = 2 << 20;
/// The allocator writes this much at the start of a large block's mapping, which says nothing of who fills the block.
const BLOCK_HEADER_BYTES: u64 = 16;

/// A sampled fault that placed a page.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placed {
    pub space: SpaceId,
    pub mapping: MappingId,
    pub address: u64,
    pub time: Nanos,
    pub tid: Tid,
    pub cpu: CpuId,
    /// How many faults it stands for.
    pub faults: u64,
    pub caller: Option<Caller>,
    page_size: Option<u64>,
}

impl Placed {
    /// Stripped code has no functions, so there the whole binary counts as one.
    fn function(&self) -> Option<(ModuleId, Option<Name>)> {
        self.caller.map(|caller| (caller.location.module, caller.function))
    }

    /// How much memory its faults placed.
    pub fn bytes(&self) -> u64 {
        // Without the kernel's word, a fault at the very start of a huge page is most likely the start of one.
        let likely = if self.address % HUGE_PAGE_BYTES < PAGE_BYTES { HUGE_PAGE_BYTES } else { PAGE_BYTES };
        self.faults.saturating_mul(self.page_size.unwrap_or(likely))
    }

    /// How far away the next sampled fault of the same region can be.
    fn reach(&self) -> u64 {
        self.bytes().saturating_mul(GAP_FACTOR)
    }

    fn is_near(&self, other: &Self) -> bool {
        self.address.abs_diff(other.address) <= self.reach().max(other.reach())
    }

    fn page(&self) -> Range<u64> {
        let bytes = self.page_size.unwrap_or(0).max(PAGE_BYTES);
        let start = self.address - self.address % bytes;
        start..start.saturating_add(bytes)
    }
}

/// One filling of a mapping.
#[derive(Default)]
pub(super) struct Claims {
    since: Nanos,
    by_address: BTreeMap<u64, Placed>,
}

/// Oldest first. A forked child fills its own copy of a mapping.
pub(super) type Fillings = BTreeMap<(SpaceId, MappingId), Vec<Claims>>;

impl Claims {
    /// The nearest claims below and above a fault, if they are near.
    fn around(&self, fault: &Placed) -> [Option<Placed>; 2] {
        [self.by_address.range(..=fault.address).next_back(), self.by_address.range(fault.address..).next()]
            .map(|claim| claim.map(|(_, other)| *other).filter(|other| other.is_near(fault)))
    }
}

enum Verdict {
    Placed,
    /// It placed a page of memory that was mapped anew at this time.
    Refilled(Nanos),
    /// The page may have been there already.
    Repeat,
}

/// Keeps the faults that placed a page, for each mapping and as a list.
pub(super) fn sift(recording: &Recording, is_stack: impl Fn(MappingId) -> bool) -> (Fillings, Vec<Placed>) {
    let timeline = recording.timeline();
    let mut fillings = Fillings::new();
    let mut last_of_thread: HashMap<Tid, Placed> = HashMap::default();
    let mut kept = Vec::new();
    for note in recording.notes() {
        let Sideband::Touch(touch) = note else { continue };
        let Some(fault) = resolve(recording, touch).filter(|fault| !is_stack(fault.mapping)) else { continue };
        if fault.address.wrapping_sub(timeline.mapping(fault.mapping).range.start) < BLOCK_HEADER_BYTES {
            continue;
        }
        let new_since = match judge(recording, &fillings, &fault, last_of_thread.get(&fault.tid)) {
            Verdict::Placed => None,
            Verdict::Refilled(since) => Some(since),
            Verdict::Repeat => continue,
        };
        let own = fillings.entry((fault.space, fault.mapping)).or_default();
        if new_since.is_some() || own.is_empty() {
            own.push(Claims { since: new_since.unwrap_or(0), ..Claims::default() });
        }
        let last = own.len() - 1;
        own[last].by_address.entry(fault.address).or_insert(fault);
        last_of_thread.insert(fault.tid, fault);
        kept.push(fault);
    }
    (fillings, kept)
}

/// `previous` is the last page that the same thread placed.
fn judge(recording: &Recording, fillings: &Fillings, fault: &Placed, previous: Option<&Placed>) -> Verdict {
    let timeline = recording.timeline();
    let balances = recording.header.balances_pages();
    let forked = timeline.tasks.last_fork(fault.space, fault.time);
    // Nothing tells which pages of memory from before the recording were placed already.
    if timeline.mapping(fault.mapping).since == 0 && (balances || forked > 0) {
        return Verdict::Repeat;
    }
    let is_recent = |time: Nanos| fault.time - time < SAME_PHASE;
    let mut verdict = Verdict::Placed;
    for (space, until) in timeline.tasks.lineage(fault.space, fault.time) {
        let Some(claims) = fillings.get(&(space, fault.mapping)).and_then(|all| all.last()) else { continue };
        let [below, above] = claims.around(fault).map(|claim| claim.filter(|claim| claim.time <= until));
        let near = || below.into_iter().chain(above);
        let Some(latest) = near().map(|claim| claim.time).max() else { continue };
        let is_rival = |claim: &Placed| claim.function() != fault.function();
        let region = below.zip(above).filter(|(below, above)| below.function() == above.function());
        // Their loop left no page out between them.
        let is_full = region.is_some_and(|(low, high)| high.address - low.address <= low.bytes().max(high.bytes()));
        let is_in_rivals = region.is_some_and(|(below, _)| is_rival(&below));
        let may_be_repeat = balances || near().any(|claim| claim.time < forked);
        if is_in_rivals && (is_full || !is_recent(latest)) {
            // Inside another's region only new memory faults first, and the kernel would have reported that.
            let goes_on = previous.is_some_and(|last| !is_rival(last) && is_recent(last.time));
            match timeline.last_reported(fault.space, fault.address, fault.time).filter(|&since| since > latest) {
                Some(since) if !may_be_repeat || since > forked && (goes_on || is_recent(since)) => {
                    verdict = Verdict::Refilled(since);
                }
                _ => return Verdict::Repeat,
            }
        } else if is_full && may_be_repeat
            || near().filter(is_rival).any(|rival| rival.time < forked || balances && !is_recent(rival.time))
        {
            return Verdict::Repeat;
        }
    }
    verdict
}

fn resolve(recording: &Recording, touch: &Touch) -> Option<Placed> {
    let &Touch { time, pid, tid, cpu, address, period, page_size, ref frames } = touch;
    let timeline = recording.timeline();
    let space = timeline.tasks.space(pid, time);
    let mapping = timeline.mapping_at(space, address, time).filter(|&id| timeline.mapping(id).is_anonymous())?;
    // A return address is just past its call.
    let calls = frames.iter().enumerate().map(|(depth, frame)| frame.wrapping_sub((depth > 0).into()));
    let caller = Caller::find(recording, space, time, calls);
    Some(Placed {
        space,
        mapping,
        address,
        time,
        tid,
        cpu,
        faults: period.clamp(1, u32::MAX.into()),
        caller,
        page_size,
    })
}

/// Makes one object of what each function placed in each filling of a mapping.
pub(super) fn regions(
    timeline: &Timeline,
    fillings: Fillings,
    list: &mut List,
) -> HashMap<(SpaceId, MappingId), Spans<ObjectId>> {
    let mut regions = HashMap::default();
    for ((space, id), fillings) in fillings {
        let mapping = timeline.mapping(id);
        let mut spans = Vec::new();
        for Claims { since, by_address } in fillings {
            let faults = by_address.into_values().collect_vec();
            let by_function = runs(&faults, mapping).into_iter().into_group_map_by(|(_, run)| run[0].function());
            for runs in by_function.into_values().sorted_by_key(|runs| runs[0].1[0].address) {
                let Some(caller) = commonest_caller(runs.iter().flat_map(|(_, run)| *run)) else { continue };
                let name = timeline.names.intern(&format!(
                    "{} first touched by {}",
                    timeline.names.text(mapping.name),
                    caller.describe(timeline)
                ));
                let bytes = runs.iter().map(|(range, _)| range.end.saturating_sub(range.start)).sum();
                let value = list.add_in(mapping, name, ObjectKind::FirstTouch, bytes);
                spans.extend(runs.into_iter().map(|(range, run)| {
                    // A child that was forked before the first of these faults has none of their pages.
                    let first = run.iter().map(|fault| fault.time).min().unwrap_or(0);
                    let forked = timeline.tasks.last_fork(space, first);
                    Span { range, since: since.max(forked.saturating_add((forked > 0).into())), value }
                }));
            }
        }
        regions.insert((space, id), Spans::new(spans));
    }
    regions
}

/// The stretches that one function's faults cover.
fn runs<'a>(faults: &'a [Placed], mapping: &Mapping) -> Vec<(Range<u64>, &'a [Placed])> {
    let whole = &mapping.range;
    let extent =
        |run: &'a [Placed]| (run[0].page().start.max(whole.start)..run[run.len() - 1].page().end.min(whole.end), run);
    let mut runs = faults.chunk_by(|a, b| a.function() == b.function() && a.is_near(b)).map(extent).collect_vec();
    // A mapping that is one allocation was filled to its ends by whoever filled the part next to them.
    if !mapping.is_arena {
        // Huge and base pages can be mixed, so the last sample need not show how far the faults after it went.
        let stride = |run: &[Placed]| run.iter().map(Placed::bytes).max().unwrap_or(0);
        if let Some((range, _)) =
            runs.first_mut().filter(|(range, run)| range.start.abs_diff(whole.start) <= stride(run))
        {
            range.start = whole.start;
        }
        if let Some((range, _)) = runs.last_mut().filter(|(range, run)| whole.end.abs_diff(range.end) <= stride(run)) {
            range.end = whole.end;
        }
    }
    runs
}

/// The call site behind the most faults.
pub(crate) fn commonest_caller<'a>(faults: impl Iterator<Item = &'a Placed>) -> Option<Caller> {
    let weights = faults.filter_map(|fault| Some((fault.caller?, fault.faults))).into_grouping_map().sum();
    weights
        .into_iter()
        .max_by_key(|(caller, weight)| (*weight, caller.location.module.0, caller.location.offset))
        .map(|(caller, _)| caller)
}
