//! Names anonymous memory by the code that first touched it.
//!
//! Only some faults are sampled, so a region runs from one sampled fault of a function to its next. Not every fault places
//! a page either: NUMA balancing and forks make placed pages fault again, and those must not rename anything.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;

use super::{Caller, List, ObjectId, ObjectKind};
use crate::ids::{CpuId, Nanos, Tid};
use crate::name::Name;
use crate::recording::{Note, Recording, Touch};
use crate::symbols::ModuleId;
use crate::timeline::{Mapping, MappingId, SpaceId, Span, Spans, Timeline};

/// How many times the expected distance two faults of one region may lie apart. In random order, one gap in 3,000 is longer.
const GAP_FACTOR: u64 = 8;
/// Faults this close in time belong to one phase of filling. NUMA balancing waits a second before its first.
const SAME_PHASE: Nanos = 100_000_000;
const HUGE_PAGE_BYTES: u64 = 2 << 20;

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

    /// How far away the next sampled fault of the same region can be.
    fn reach(&self) -> u64 {
        self.faults.saturating_mul(self.page_size.unwrap_or(HUGE_PAGE_BYTES)).saturating_mul(GAP_FACTOR)
    }

    fn is_near(&self, other: &Self) -> bool {
        self.address.abs_diff(other.address) <= self.reach().max(other.reach())
    }

    fn page(&self) -> Range<u64> {
        let bytes = self.page_size.unwrap_or(0).max(crate::ids::PAGE_BYTES);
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

/// Keeps the faults that placed a page, for each mapping and as a list.
pub(super) fn sift(
    recording: &Recording,
    is_stack: impl Fn(MappingId) -> bool,
) -> (BTreeMap<MappingId, Vec<Claims>>, Vec<Placed>) {
    let timeline = recording.timeline();
    let balances = recording.header.balances_pages();
    let mut fillings: BTreeMap<MappingId, Vec<Claims>> = BTreeMap::new();
    let mut last_of_thread: HashMap<Tid, Placed> = HashMap::default();
    let mut kept = Vec::new();
    for note in recording.notes() {
        let Note::Touch(touch) = note else { continue };
        let Some(fault) = resolve(recording, touch).filter(|fault| !is_stack(fault.mapping)) else { continue };
        let mapping = timeline.mapping(fault.mapping);
        if balances && mapping.since == 0 {
            continue;
        }
        let fillings = fillings.entry(fault.mapping).or_insert_with(|| vec![Claims::default()]);
        let claims = &fillings[fillings.len() - 1].by_address;
        let near = |(_, other): (_, &Placed)| Some(*other).filter(|other| other.is_near(&fault));
        let (below, above) = (
            claims.range(..=fault.address).next_back().and_then(near),
            claims.range(fault.address..).next().and_then(near),
        );
        let rival_time = [below, above]
            .into_iter()
            .flatten()
            .filter(|other| other.function() != fault.function())
            .map(|other| other.time)
            .max();
        if let Some(rival_time) = rival_time {
            let may_be_repeat = balances || timeline.tasks.last_fork(fault.space) > rival_time;
            let is_recent = |time: Nanos| fault.time - time < SAME_PHASE;
            if below.zip(above).is_some_and(|(below, above)| below.function() == above.function())
                && !is_recent(rival_time)
            {
                // Inside another's region only new memory faults first, and the kernel would have reported that.
                let Some(since) =
                    timeline.last_reported(fault.space, fault.address, fault.time).filter(|&time| time > rival_time)
                else {
                    continue;
                };
                let goes_on = last_of_thread
                    .get(&fault.tid)
                    .is_some_and(|last| last.function() == fault.function() && is_recent(last.time));
                if may_be_repeat && !goes_on && !is_recent(since) {
                    continue;
                }
                fillings.push(Claims { since, ..Claims::default() });
            } else if may_be_repeat && !is_recent(rival_time) {
                continue;
            }
        }
        let last = fillings.len() - 1;
        fillings[last].by_address.entry(fault.address).or_insert(fault);
        last_of_thread.insert(fault.tid, fault);
        kept.push(fault);
    }
    (fillings, kept)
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
    fillings: BTreeMap<MappingId, Vec<Claims>>,
    list: &mut List,
) -> HashMap<MappingId, Spans<ObjectId>> {
    let mut regions = HashMap::default();
    for (id, fillings) in fillings {
        let mut spans = Vec::new();
        for Claims { since, by_address } in fillings {
            let faults = by_address.into_values().collect_vec();
            let runs = runs(&faults, timeline.mapping(id));
            let mut objects = HashMap::default();
            for (range, run) in &runs {
                let object = *objects.entry(run[0].function()).or_insert_with(|| {
                    let own = runs.iter().filter(|(_, other)| other[0].function() == run[0].function());
                    let caller = commonest_caller(own.clone().flat_map(|(_, run)| *run))?;
                    let name = Name::new(&format!(
                        "{} first touched by {}",
                        timeline.mapping(id).name,
                        caller.describe(timeline)
                    ));
                    Some(list.add(
                        name,
                        ObjectKind::FirstTouch,
                        Some(own.map(|(range, _)| range.end - range.start).sum()),
                    ))
                });
                spans.extend(object.map(|value| Span { range: range.clone(), since, value }));
            }
        }
        regions.insert(id, Spans::new(spans));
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
        if let Some((range, _)) = runs.first_mut().filter(|(range, run)| range.start - whole.start <= run[0].reach()) {
            range.start = whole.start;
        }
        if let Some((range, _)) =
            runs.last_mut().filter(|(range, run)| whole.end - range.end <= run[run.len() - 1].reach())
        {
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
