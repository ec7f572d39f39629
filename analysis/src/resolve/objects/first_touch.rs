//! Decides which of the sampled faults placed a page. `regions` then names memory after those.
//!
//! A page can fault more than once: after a fork when it is copied, and whenever NUMA balancing unmaps it to see who uses
//! it. Such a repeat looks just like a first touch, and must not rename anything. The only evidence is what the earlier
//! faults have claimed around the address:
//!
//! | The fault lies | Verdict |
//! |---|---|
//! | In memory from before the recording, and repeats are possible | A repeat |
//! | Inside another function's finished region, which the kernel has since reported anew | The memory was replaced |
//! | Inside such a region, with no such report | A repeat |
//! | Inside a region without gaps, and repeats are possible | A repeat |
//! | Next to another function's claim from before a fork, or from an earlier phase while pages are balanced | A repeat |
//! | Anywhere else | It placed its page |

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::caller::{Caller, Evidence};
use crate::model::ids::{CpuId, HUGE_PAGE_BYTES, Nanos, PAGE_BYTES, Tid};
use crate::model::name::Name;
use crate::model::sideband::{Sideband, Touch};
use crate::resolve::spaces::{MappingId, SpaceId};
use crate::resolve::symbols::ModuleId;

/// How many times the expected distance two faults of one region may lie apart. In random order, one gap in 3,000 is longer.
const GAP_FACTOR: u64 = 8;
/// Faults this close in time belong to one phase of filling. NUMA balancing waits a second before its first.
const SAME_PHASE: Nanos = 100_000_000;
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
    pub(super) fn function(&self) -> Option<(ModuleId, Option<Name>)> {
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

    pub(super) fn is_near(&self, other: &Self) -> bool {
        self.address.abs_diff(other.address) <= self.reach().max(other.reach())
    }

    pub(super) fn page(&self) -> Range<u64> {
        let bytes = self.page_size.unwrap_or(0).max(PAGE_BYTES);
        let start = self.address - self.address % bytes;
        start..start.saturating_add(bytes)
    }
}

/// One filling of a mapping.
#[derive(Default)]
pub(super) struct TouchClaims {
    pub since: Nanos,
    pub by_address: BTreeMap<u64, Placed>,
}

/// Oldest first. A forked child fills its own copy of a mapping.
pub(super) type Fillings = BTreeMap<(SpaceId, MappingId), Vec<TouchClaims>>;

impl TouchClaims {
    /// The nearest claims below and above a fault, if they are near.
    fn around(&self, fault: &Placed) -> [Option<Placed>; 2] {
        [self.by_address.range(..=fault.address).next_back(), self.by_address.range(fault.address..).next()]
            .map(|claim| claim.map(|(_, other)| *other).filter(|other| other.is_near(fault)))
    }
}

enum FaultVerdict {
    Placed,
    /// It placed a page of memory that was mapped anew at this time.
    Refilled(Nanos),
    /// The page may have been there already.
    Repeat,
}

/// Keeps the faults that placed a page, for each mapping and as a list.
pub(super) fn sift(evidence: Evidence, is_stack: impl Fn(MappingId) -> bool) -> (Fillings, Vec<Placed>) {
    let spaces = evidence.spaces;
    let mut fillings = Fillings::new();
    let mut last_of_thread: HashMap<Tid, Placed> = HashMap::default();
    let mut kept = Vec::new();
    for record in evidence.sideband {
        let Sideband::Touch(touch) = record else { continue };
        let Some(fault) = resolve(evidence, touch).filter(|fault| !is_stack(fault.mapping)) else { continue };
        if fault.address.wrapping_sub(spaces.mapping(fault.mapping).range.start) < BLOCK_HEADER_BYTES {
            continue;
        }
        let new_since = match judge(evidence, &fillings, &fault, last_of_thread.get(&fault.tid)) {
            FaultVerdict::Placed => None,
            FaultVerdict::Refilled(since) => Some(since),
            FaultVerdict::Repeat => continue,
        };
        let own = fillings.entry((fault.space, fault.mapping)).or_default();
        if new_since.is_some() || own.is_empty() {
            own.push(TouchClaims { since: new_since.unwrap_or(0), ..TouchClaims::default() });
        }
        let last = own.len() - 1;
        own[last].by_address.entry(fault.address).or_insert(fault);
        last_of_thread.insert(fault.tid, fault);
        kept.push(fault);
    }
    (fillings, kept)
}

/// Applies the table at the top. `previous` is the last page that the same thread placed.
fn judge(evidence: Evidence, fillings: &Fillings, fault: &Placed, previous: Option<&Placed>) -> FaultVerdict {
    let Evidence { spaces, balances_pages, .. } = evidence;
    let forked = spaces.tasks.last_fork(fault.space, fault.time);
    if spaces.mapping(fault.mapping).since == 0 && (balances_pages || forked > 0) {
        return FaultVerdict::Repeat;
    }
    let is_recent = |time: Nanos| fault.time - time < SAME_PHASE;
    let is_rival = |claim: &Placed| claim.function() != fault.function();
    let mut verdict = FaultVerdict::Placed;
    // A forked child's pages may have been placed by any of its ancestors, up to the moment of each fork.
    for (space, until) in spaces.tasks.lineage(fault.space, fault.time) {
        let Some(claims) = fillings.get(&(space, fault.mapping)).and_then(|all| all.last()) else { continue };
        let [below, above] = claims.around(fault).map(|claim| claim.filter(|claim| claim.time <= until));
        let near = || below.into_iter().chain(above);
        let Some(latest) = near().map(|claim| claim.time).max() else { continue };

        // Claims of one function on both sides enclose the fault in that function's region.
        let region = below.zip(above).filter(|(below, above)| below.function() == above.function());
        // They are no further apart than their faults reach, so their loop left no page out between them.
        let has_no_gaps = region.is_some_and(|(low, high)| high.address - low.address <= low.bytes().max(high.bytes()));
        // While a region with gaps is still being filled, two functions may be filling it together.
        let is_finished = has_no_gaps || !is_recent(latest);
        let may_repeat = balances_pages || near().any(|claim| claim.time < forked);

        if is_finished && region.is_some_and(|(below, _)| is_rival(&below)) {
            let reported = spaces.last_reported(fault.space, fault.address, fault.time);
            let Some(since) = reported.filter(|&since| since > latest) else { return FaultVerdict::Repeat };
            // The kernel also reports memory that only merged with a new neighbour. So where repeats are possible, the
            // filling must start soon after the report, or go on from a page that it placed just now.
            let goes_on = previous.is_some_and(|last| !is_rival(last) && is_recent(last.time));
            let follows_report = since > forked && (goes_on || is_recent(since));
            if may_repeat && !follows_report {
                return FaultVerdict::Repeat;
            }
            verdict = FaultVerdict::Refilled(since);
            continue;
        }
        let is_from_before = |rival: Placed| rival.time < forked || balances_pages && !is_recent(rival.time);
        if has_no_gaps && may_repeat || near().filter(is_rival).any(is_from_before) {
            return FaultVerdict::Repeat;
        }
    }
    verdict
}

fn resolve(evidence: Evidence, touch: &Touch) -> Option<Placed> {
    let &Touch { time, pid, tid, cpu, address, period, page_size, ref frames } = touch;
    let spaces = evidence.spaces;
    let space = spaces.tasks.space(pid, time);
    let mapping = spaces.mapping_at(space, address, time).filter(|&id| spaces.mapping(id).is_anonymous())?;
    // A return address is just past its call.
    let calls = frames.iter().enumerate().map(|(depth, frame)| frame.wrapping_sub((depth > 0).into()));
    let caller = Caller::all(evidence, space, time, calls).next();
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
