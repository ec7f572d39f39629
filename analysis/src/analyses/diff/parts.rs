//! Compares the parts of the runs: classes of time, pairs of nodes, levels, objects, functions and fields.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::change::Change;
use super::estimate::Estimate;
use super::figure::Figure;
use super::run::{Blocks, ComparedRun, Parts};
use super::subject::{DiffSubject, SubjectKind, SubjectPool};
use crate::analyses::remote::Counted;
use crate::query::Sums;

/// The mean latency of a part is compared if the part has this much of the cost on either side.
const NOTABLE_SHARE: f64 = 0.01;

/// One run's loads by subject, and what their shares are of.
struct Division<'a> {
    parts: &'a Parts,
    whole: Blocks,
    nothing: Blocks,
}

impl<'a> Division<'a> {
    fn new(run: &ComparedRun, parts: &'a Parts, whole: Blocks) -> Self {
        Self { parts, whole, nothing: run.no_blocks() }
    }

    fn blocks(&self, subject: &DiffSubject) -> &[Sums] {
        self.parts.get(subject).unwrap_or(&self.nothing)
    }
}

/// Something for each run of each side.
pub fn each<'a, T, U>(sides: &'a [Vec<T>; 2], of: impl Fn(&'a T) -> U) -> [Vec<U>; 2] {
    sides.each_ref().map(|runs| runs.iter().map(&of).collect())
}

/// The subjects that any run has, but for kinds in which nothing is known.
fn subjects<'a>(runs: impl Iterator<Item = &'a Parts>) -> Vec<&'a DiffSubject> {
    let all: BTreeSet<&DiffSubject> = runs.flat_map(Parts::keys).collect();
    let is_known = |subject: &DiffSubject| !matches!(subject, DiffSubject::Level(None) | DiffSubject::Field(None));
    let kinds: BTreeSet<SubjectKind> =
        all.iter().filter(|subject| is_known(subject)).map(|subject| subject.kind()).collect();
    all.into_iter().filter(|subject| kinds.contains(&subject.kind())).collect()
}

/// Each part's change in the amount that was sampled, of which a run has about `whole`.
pub fn amounts(sides: &[Vec<ComparedRun>; 2], figure: Figure, whole: f64) -> Vec<Change> {
    let change =
        |subject| Change::new(subject, figure, each(sides, |run| Some(run.amount(subject, figure))), Some(whole));
    let mut changes = subjects(sides.iter().flatten().map(|run| &run.amounts)).into_iter().map(change).collect_vec();
    if figure == Figure::CpuSeconds {
        let unsampled =
            Change::new(&DiffSubject::Class(None), figure, each(sides, ComparedRun::unsampled_seconds), Some(whole));
        changes.extend(Some(unsampled).filter(|change| change.difference().is_some()));
    }
    add_doubt(&mut changes);
    changes
}

/// Each part's change in its share of the loads' cost, and in its mean latency.
pub fn loads(sides: &[Vec<ComparedRun>; 2]) -> Vec<Change> {
    let has_latency = sides.iter().flatten().all(|run| run.latencies().any(|(sums, _)| sums.has_latency()));
    let figure = if has_latency { Figure::LatencyShare } else { Figure::Share };
    let mut changes = shares(&each(sides, |run| Division::new(run, &run.loads, run.blocks())), figure);
    // Most classes of time are not at loads.
    changes.retain(|change| change.subject.kind() != SubjectKind::Class);
    changes
}

/// The same for the pairs of nodes.
pub fn nodes(sides: &[Vec<ComparedRun>; 2], counted: Counted) -> Vec<Change> {
    let pairs = each(sides, |run| (run, run.pairs(counted)));
    shares(&each(&pairs, |(run, pairs)| Division::new(run, pairs, run.counted(counted))), Figure::Share)
}

fn shares(sides: &[Vec<Division>; 2], figure: Figure) -> Vec<Change> {
    let mut shares = Vec::new();
    let mut means = Vec::new();
    for subject in subjects(sides.iter().flatten().map(|run| run.parts)) {
        let estimates = each(sides, |run| Estimate::share(run.blocks(subject), &run.whole, figure));
        let share = Change::new(subject, figure, estimates, None);
        if [share.before, share.after].into_iter().flatten().any(|share| share >= NOTABLE_SHARE) {
            let estimates = each(sides, |run| Estimate::mean(run.blocks(subject)));
            let mean = Change::new(subject, Figure::LatencyMean, estimates, None);
            means.extend(Some(mean).filter(|mean| mean.before.is_some() || mean.after.is_some()));
        }
        shares.push(share);
    }
    add_doubt(&mut shares);
    [shares, means].concat()
}

/// Widens each interval by the changes of the subject's rivals. All the changes are of one figure.
fn add_doubt(changes: &mut [Change]) {
    let mut moved: BTreeMap<SubjectPool, f64> = BTreeMap::new();
    for change in &*changes {
        if let Some(pool) = change.subject.pool() {
            *moved.entry(pool).or_default() += change.difference().map_or(0.0, f64::abs);
        }
    }
    for change in changes {
        change.widen(change.subject.rivals().iter().filter_map(|pool| moved.get(pool)).sum());
    }
}

/// Orders the changes by table, and in each puts the subjects with clear and with large changes first. A subject's
/// figures stay together, in the order given.
pub fn ranked(mut changes: Vec<Change>) -> Vec<Change> {
    changes.sort_by(|a, b| a.subject.cmp(&b.subject));
    let mut subjects = changes.chunk_by(|a, b| a.subject == b.subject).collect_vec();
    let place = |figures: &[Change]| (figures[0].subject.kind(), !figures.iter().any(Change::is_clear));
    let size = |figures: &[Change]| {
        let leading = figures.iter().find(|change| change.interval.is_some());
        leading.and_then(Change::difference).map_or(0.0, f64::abs)
    };
    subjects.sort_by(|a, b| place(a).cmp(&place(b)).then(size(b).total_cmp(&size(a))));
    subjects.concat()
}
