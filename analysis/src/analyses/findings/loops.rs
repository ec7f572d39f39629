//! The time of whole loops, where the samples measure time. It bounds what a change to a loop can save.

use foldhash::HashMap;
use itertools::Itertools;

use super::baseline::Baseline;
use crate::query::{Groups, Query, Scan, Sums};
use crate::resolve::patterns::Profile;

/// A loop is dominated by waiting that is one part in this many of its time.
const DOMINATED: u64 = 5;

/// A recording, and the id of one of its loops.
type LoopId = (usize, u64);

crate::group_key! {
    pub(super) struct Instruction {
        pub recording: usize = Recording,
        pub profile: u64 = Profile,
    }
}

impl Instruction {
    fn in_loop<'a>(self, baseline: &Baseline<'a>) -> Option<(LoopId, &'a Profile)> {
        let profile = baseline.scan.recordings[self.recording].profile(self.profile)?;
        Some(((self.recording, profile.loop_id?), profile))
    }
}

/// All the time of each instruction, waiting or not.
pub fn query(scan: &Scan) -> Query {
    if scan.source().measures_cpu_time() { Query::of::<Instruction>() } else { Query::nothing() }
}

/// Each instruction's loop, profile and time.
pub(super) fn members<'a>(
    baseline: &Baseline<'a>,
    instructions: &'a Groups,
) -> impl Iterator<Item = (LoopId, &'a Profile, &'a Sums)> {
    let member = |(at, sums): (Instruction, _)| at.in_loop(baseline).map(|(id, profile)| (id, profile, sums));
    instructions.typed().filter_map(member)
}

pub(super) fn times(baseline: &Baseline, instructions: &Groups) -> HashMap<LoopId, Sums> {
    let mut loops: HashMap<_, Sums> = HashMap::default();
    for (id, _, sums) in members(baseline, instructions) {
        *loops.entry(id).or_default() += sums;
    }
    loops
}

/// The waiting, and all other time of the loops that it dominates. A change speeds up their other instructions too, by
/// vectorising or removing them, so the waiting alone would be no upper bound of the gain.
pub(super) fn with_rest<'a>(
    baseline: &Baseline,
    waiting: impl Iterator<Item = (Instruction, &'a Sums)>,
    instructions: &Groups,
) -> Sums {
    let loops = times(baseline, instructions);
    let loop_of = |at: Instruction| at.in_loop(baseline).map(|(id, _)| id);
    let mut total = Sums::default();
    for (id, parts) in waiting.map(|(at, sums)| (loop_of(at), sums)).into_group_map() {
        let waiting: Sums = parts.into_iter().sum();
        let dominated = id.and_then(|id| loops.get(&id)).filter(|whole| waiting.weight >= whole.weight / DOMINATED);
        total += dominated.unwrap_or(&waiting);
    }
    total
}
