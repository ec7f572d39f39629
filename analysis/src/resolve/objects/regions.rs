//! Turns the faults that placed pages into named regions.
//!
//! Only some faults are sampled, so a region runs from one sampled fault of a function to its next, and what lies between
//! two regions has no name. Where functions or lines take turns, memory holds many small things and is named after none.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;

use super::caller::Caller;
use super::first_touch::{Fillings, Placed, TouchClaims};
use super::label::{Base, CodeSite, Creator, Label};
use super::list::{ObjectId, ObjectList};
use super::occupancy::Occupancy;
use crate::resolve::spaces::{Mapping, MappingId, SpaceId, Spaces, Span, Spans};

/// A stretch of this many faults has 17 samples. It comes about by chance once in 100,000 where two callers take turns.
const SETTLED_FAULTS: u64 = 400;
/// This many shorter stretches in a row are taking turns, if their callers repeat.
const MIN_TURNS: usize = 5;

/// Faults by address, with no other caller's between them.
type Stretch<'a> = &'a [Placed];

/// Makes one object of what each function, or each line of it, placed in each filling of a mapping.
pub(super) fn name(
    spaces: &Spaces,
    fillings: Fillings,
    occupancy: &Occupancy,
    list: &mut ObjectList,
) -> HashMap<(SpaceId, MappingId), Spans<ObjectId>> {
    let mut regions = HashMap::default();
    for ((space, id), fillings) in fillings {
        let mapping = spaces.mapping(id);
        let mut spans = Vec::new();
        for TouchClaims { since, by_address } in fillings {
            let faults = by_address.into_values().collect_vec();
            for (site, stretches) in by_site(&faults, mapping, spaces) {
                let ranges = stretches.iter().map(|stretch| extent(stretch, &faults, mapping)).collect_vec();
                let bytes = ranges.iter().map(|range| occupancy.bytes(space, range, mapping.since)).sum();
                let label = Label { base: Base::Anonymous(mapping.name), creator: Some(Creator::FirstTouch(site)) };
                let value = list.add_in(mapping, label, Some(bytes));
                for (range, stretch) in ranges.into_iter().zip(stretches) {
                    // A child that was forked before the first of these faults has none of their pages.
                    let first = stretch.iter().map(|fault| fault.time).min().unwrap_or(0);
                    let forked = spaces.tasks.last_fork(space, first);
                    spans.push(Span { range, since: since.max(forked.saturating_add((forked > 0).into())), value });
                }
            }
        }
        regions.insert((space, id), Spans::new(spans));
    }
    regions
}

/// The stretches that deserve a name, under that name, from the lowest address up.
fn by_site<'a>(faults: &'a [Placed], mapping: &Mapping, spaces: &Spaces) -> Vec<(CodeSite, Vec<Stretch<'a>>)> {
    let line = |fault: &Placed| fault.caller.and_then(|caller| caller.line);
    let site = |stretches: &[Stretch]| Some(commonest_caller(stretches.iter().copied().flatten())?.site(spaces));

    let unbroken = if mapping.is_arena { split_at_holes(faults) } else { vec![faults] };
    let is_same_function = |a: &Placed, b: &Placed| a.function() == b.function() && a.is_near(b);
    let stretches = unbroken.into_iter().flat_map(|part| part.chunk_by(is_same_function)).collect_vec();
    let settled = without_turns(&stretches, Placed::function);

    let mut sites = Vec::new();
    for of_function in settled.into_iter().into_group_map_by(|stretch| stretch[0].function()).into_values() {
        let by_line = of_function.iter().flat_map(|stretch| stretch.chunk_by(|a, b| line(a) == line(b))).collect_vec();
        if without_turns(&by_line, line).len() == by_line.len() {
            let lines = by_line.into_iter().into_group_map_by(|stretch| line(&stretch[0]));
            sites.extend(lines.into_values().filter_map(|of_line| Some((site(&of_line)?, of_line))));
        } else if let Some(site) = site(&of_function) {
            // In one allocation the lines fill the fields of the same elements. In an arena they may fill different arrays.
            sites.push((if mapping.is_arena { site.without_line() } else { site }, of_function));
        }
    }
    sites.sort_by_key(|(_, stretches)| stretches[0][0].address);
    sites
}

/// Leaves out the short stretches of callers that take turns.
fn without_turns<'a, K: Clone + Eq + Hash>(
    stretches: &[Stretch<'a>],
    caller: impl Fn(&Placed) -> K,
) -> Vec<Stretch<'a>> {
    let is_short = |stretch: Stretch| stretch.iter().map(|fault| fault.faults).sum::<u64>() < SETTLED_FAULTS;
    let is_turn = |a: &Stretch, b: &Stretch| {
        is_short(a) && is_short(b) && caller(&a[0]) != caller(&b[0]) && a[a.len() - 1].is_near(&b[0])
    };
    let are_turns = |row: &[Stretch]| {
        row.len() >= MIN_TURNS && row.iter().map(|stretch| caller(&stretch[0])).unique().count() <= row.len() / 2
    };
    stretches.chunk_by(is_turn).filter(|row| !are_turns(row)).flatten().copied().collect()
}

/// A loop that fills in order gets exactly as far from one sample to the next as its faults reach. Where it got further,
/// it skipped pages, and those belong to something too small to have been sampled.
fn split_at_holes(faults: &[Placed]) -> Vec<Stretch<'_>> {
    let skipped_pages = |low: usize| {
        let [low, high] = faults.get(low..)?.first_chunk()?;
        let is_same_loop = (low.tid, low.cpu, low.caller) == (high.tid, high.cpu, high.caller);
        let later = if high.time >= low.time { high } else { low };
        is_same_loop.then(|| (high.page().start - low.page().start).cmp(&later.bytes()))
    };
    let is_in_order = |low: usize| skipped_pages(low).is_some_and(|skipped| skipped.is_eq());
    let is_hole = |&low: &usize| {
        skipped_pages(low).is_some_and(|skipped| skipped.is_gt())
            && low.checked_sub(1).is_some_and(is_in_order)
            && is_in_order(low + 1)
    };
    let starts = (0..faults.len()).filter(is_hole).map(|low| low + 1);
    let bounds = [0].into_iter().chain(starts).chain([faults.len()]);
    bounds.tuple_windows().map(|(start, end)| &faults[start..end]).collect()
}

/// The addresses that a stretch covers, given all the faults of its filling.
fn extent(stretch: Stretch, all: &[Placed], mapping: &Mapping) -> Range<u64> {
    let (whole, first, last) = (&mapping.range, &stretch[0], &stretch[stretch.len() - 1]);
    let mut range = first.page().start.max(whole.start)..last.page().end.min(whole.end);
    if mapping.is_arena {
        return range;
    }
    // A mapping that is one allocation was filled to its ends by whoever filled the part next to them. Huge and base
    // pages can be mixed, so the last sample need not show how far the faults after it went.
    let stride = stretch.iter().map(Placed::bytes).max().unwrap_or(0);
    if first.address == all[0].address && range.start.abs_diff(whole.start) <= stride {
        range.start = whole.start;
    }
    if last.address == all[all.len() - 1].address && whole.end.abs_diff(range.end) <= stride {
        range.end = whole.end;
    }
    range
}

/// The call site behind the most faults.
pub(crate) fn commonest_caller<'a>(faults: impl Iterator<Item = &'a Placed>) -> Option<Caller> {
    let weights = faults.filter_map(|fault| Some((fault.caller?, fault.faults))).into_grouping_map().sum();
    weights
        .into_iter()
        .max_by_key(|(caller, weight)| (*weight, caller.location.module.0, caller.location.offset))
        .map(|(caller, _)| caller)
}
