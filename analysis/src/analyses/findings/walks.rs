//! Finds code that waits for memory because of the way in which it walks its data.
//!
//! Each instruction's profile puts its waiting under one kind. A kind gives one finding, about its costliest function,
//! which also lists the other functions that have a real share.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use foldhash::HashSet;
use itertools::Itertools;

use super::baseline::Baseline;
use super::conclusion::Conclusion;
use super::details::{Details, Walk};
use super::fields;
use super::finding::{Finding, Kind};
use super::loops;
use super::waits::{self, MIN_OF_FUNCTION, Stall};
use crate::model::ids::LINE_BYTES;
use crate::model::sample::Pattern;
use crate::query::{Groups, Sums};
use crate::resolve::patterns::Profile;

/// The functions of a finding must together have this part of the cost.
const MIN_OF_FINDING: f64 = 0.1;
/// Fields are cold if a loop uses at most one byte in this many of each element.
const COLD_RATIO: u64 = 3;
/// A sweep is bound by bandwidth from this part of what the machine gave the probe.
const NEAR_BANDWIDTH: f64 = 0.5;
/// Where there was no probe: about half of what one core of a server can move.
const FAST_BYTES_PER_SECOND: f64 = 6e9;

/// The kind of fault that an instruction's waiting is, if any.
fn kind(profile: &Profile) -> Option<Kind> {
    let Profile { stride, element_bytes, used_bytes, .. } = *profile;
    let visits_each_element = stride.is_some() && element_bytes == stride;
    let has_cold_fields =
        used_bytes.zip(element_bytes).is_some_and(|(used, all)| used.saturating_mul(COLD_RATIO) <= all);
    let uses_whole_lines = used_bytes >= Some(LINE_BYTES);
    let is_fast = match profile.bandwidth_share {
        Some(share) => share >= NEAR_BANDWIDTH,
        None => profile.loop_bytes_per_second >= Some(FAST_BYTES_PER_SECOND),
    };
    match profile.pattern? {
        Pattern::Chase => Some(Kind::PointerChasing),
        Pattern::Random => Some(Kind::RandomAccess),
        Pattern::Fixed => None,
        Pattern::Sequential | Pattern::Strided if visits_each_element && has_cold_fields => Some(Kind::ColdFields),
        Pattern::Strided if !visits_each_element && !uses_whole_lines => Some(Kind::StridedAccess),
        Pattern::Sequential | Pattern::Strided => is_fast.then_some(Kind::BandwidthBound),
    }
}

/// Also gives the largest waiting that was too small for a finding.
pub(super) fn findings(baseline: &Baseline, stalls: &[Stall], times: &Groups) -> (Vec<Finding>, Option<Conclusion>) {
    let share = |stalls: &[Stall]| baseline.share(&waits::total(stalls));
    let mut by_kind: BTreeMap<Kind, Vec<Stall>> = BTreeMap::new();
    for function in waits::by_function(stalls) {
        let mut kinds = function.into_iter().filter_map(|stall| Some((kind(stall.profile)?, stall))).into_group_map();
        // A look-up's first hop, such as the bucket of a hash chain, waits for no earlier miss. It is part of the chase.
        let [chase, random] =
            [Kind::PointerChasing, Kind::RandomAccess].map(|kind| kinds.get(&kind).map_or(0.0, |it| share(it)));
        if random > 0.0 && 2.0 * chase >= random {
            let first_hops = kinds.remove(&Kind::RandomAccess).unwrap_or_default();
            kinds.entry(Kind::PointerChasing).or_default().extend(first_hops);
        }
        for (kind, stalls) in kinds.into_iter().filter(|(_, stalls)| share(stalls) >= MIN_OF_FUNCTION) {
            by_kind.entry(kind).or_default().extend(stalls);
        }
    }
    join_later_hops(baseline, &mut by_kind);
    let types = LazyCell::new(|| fields::by_instruction(baseline));
    let (mut findings, mut held_back) = (Vec::new(), Vec::new());
    for (kind, stalls) in by_kind {
        let waiting = waits::total(&stalls);
        let in_loops = loops::with_rest(baseline, stalls.iter().map(|stall| (stall.instruction(), stall.sums)), times);
        // A sweep's waiting is spread over its loop, whose speed as a whole is the evidence.
        let cost = baseline.share(if kind == Kind::BandwidthBound { &in_loops } else { &waiting });
        if cost >= MIN_OF_FINDING && waits::is_substantial(baseline, &waiting) {
            findings.push(finding(baseline, kind, &stalls, &in_loops, &types));
        } else {
            held_back.push((kind, cost));
        }
    }
    let largest = held_back.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    (findings, largest.map(|(kind, share)| Conclusion::HeldBack { kind, share, needed: MIN_OF_FINDING }))
}

/// A function that uses what a look-up returned has no loop in which its load could be seen to depend on a miss. If a
/// costlier chase runs through the same data, such a load is taken for its last hop.
fn join_later_hops(baseline: &Baseline, by_kind: &mut BTreeMap<Kind, Vec<Stall>>) {
    let Some(chase) = by_kind.get(&Kind::PointerChasing) else { return };
    let (chased, chase_share) = (
        chase.iter().map(|stall| (stall.at.recording, stall.at.object)).collect::<HashSet<_>>(),
        baseline.share(&waits::total(chase)),
    );
    let Some(random) = by_kind.get_mut(&Kind::RandomAccess) else { return };
    if baseline.share(&waits::total(random)) < chase_share {
        let is_hop = |stall: &mut Stall| {
            stall.profile.loop_id.is_none() && chased.contains(&(stall.at.recording, stall.at.object))
        };
        let hops = random.extract_if(.., is_hop).collect_vec();
        by_kind.entry(Kind::PointerChasing).or_default().extend(hops);
        by_kind.retain(|_, stalls| !stalls.is_empty());
    }
}

/// `all` is not empty.
fn finding(baseline: &Baseline, kind: Kind, all: &[Stall], in_loops: &Sums, types: &Groups) -> Finding {
    // The loops of a stripped binary all read the same.
    let functions = all.iter().copied().into_group_map_by(|stall| (stall.code.function, stall.code.module));
    let described = functions.into_values().map(|stalls| {
        (baseline.share(&waits::total(&stalls)), waits::costliest_code(baseline, &stalls).unwrap_or_default(), stalls)
    });
    let functions = described.sorted_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1))).collect_vec();
    // The line, the data and the numbers must all be those of one walk.
    let own = functions[0].2.iter().copied().filter(|stall| self::kind(stall.profile) == Some(kind)).collect_vec();
    let own = if own.is_empty() { &functions[0].2 } else { &own };
    let stream = waits::costliest(baseline, own, |stall| (stall.at.recording, stall.profile.stream_id));
    let worst = waits::costliest(baseline, &stream, |stall| stall.profile_id)[0];
    let (recording, process) = waits::costliest_process(baseline, &stream);
    let speed = baseline.scan.recordings[recording].memory_speed();
    Finding {
        kind,
        data: waits::costliest_data(baseline, &stream),
        code: waits::costliest_code(baseline, &stream),
        process,
        runtime: baseline.runtime(recording, process),
        measure: baseline.measure(&waits::total(all)),
        saving: baseline.saving(in_loops, None),
        details: Details::Walk(Walk {
            profile: worst.profile.clone(),
            functions: functions.into_iter().map(|(share, code, _)| (code, share)).collect(),
            fields: fields::of_stream(baseline, types, worst.at.recording, worst.profile),
            machine_bytes_per_second: speed.map(|speed| speed.all_threads_bytes_per_second),
        }),
    }
}

/// Says so if costly loops need much of the bandwidth. With more threads, they are the ones that will wait.
pub(super) fn near_bandwidth(baseline: &Baseline, times: &Groups) -> Option<Conclusion> {
    let speeds = loops::members(baseline, times).filter(|(_, profile, _)| kind(profile) == Some(Kind::BandwidthBound));
    let fast: BTreeMap<_, _> = speeds
        .filter_map(|(id, profile, _)| Some((id, profile.loop_bytes_per_second.zip(profile.bandwidth_share)?)))
        .collect();
    let loops = loops::times(baseline, times);
    let (_, &(bytes_per_second, bandwidth_share)) = fast.iter().max_by_key(|(id, _)| loops[*id].weight)?;
    let time: Sums = fast.keys().map(|id| &loops[id]).sum();
    let share = baseline.share(&time);
    let is_costly = share >= MIN_OF_FINDING && waits::is_substantial(baseline, &time);
    is_costly.then_some(Conclusion::NearBandwidth { share, bytes_per_second, bandwidth_share })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sweep(pattern: Pattern, [stride, element, used]: [u64; 3], bandwidth_share: f64) -> Option<Kind> {
        let mut profile = Profile::default();
        (profile.pattern, profile.bandwidth_share) = (Some(pattern), Some(bandwidth_share));
        [profile.stride, profile.element_bytes, profile.used_bytes] = [stride, element, used].map(Some);
        kind(&profile)
    }

    #[test]
    fn a_sweep_is_judged_by_what_it_wastes_and_then_by_its_speed() {
        assert_eq!(sweep(Pattern::Strided, [256, 256, 8], 0.9), Some(Kind::ColdFields));
        assert_eq!(sweep(Pattern::Sequential, [48, 48, 4], 0.9), Some(Kind::ColdFields));
        assert_eq!(sweep(Pattern::Strided, [32768, 8, 8], 0.1), Some(Kind::StridedAccess));
        assert_eq!(sweep(Pattern::Sequential, [8, 8, 8], 0.9), Some(Kind::BandwidthBound));
        assert_eq!(sweep(Pattern::Sequential, [8, 8, 8], 0.1), None);
        // A blocked loop reads whole lines of each row, and half of a large element is not a few bytes.
        assert_eq!(sweep(Pattern::Strided, [32768, 8, 64], 0.1), None);
        assert_eq!(sweep(Pattern::Strided, [128, 128, 64], 0.1), None);
    }
}
