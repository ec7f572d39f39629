//! The whole comparison of two sides.

use itertools::Itertools;

use super::change::{Change, MIN_RUNS_FOR_SPREAD};
use super::extent::{is_whole_run, runs_of};
use super::figure::Figure;
use super::findings::{self, FindingChange};
use super::parts;
use super::run::ComparedRun;
use super::subject::DiffSubject;
use crate::analyses::provenance::Provenance;
use crate::analyses::remote::Counted;
use crate::query::{Scan, Spread, Sums};
use crate::recording::Recording;

/// One side of a comparison.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Side {
    /// Where its samples come from.
    pub provenance: Provenance,
    /// How many runs it has.
    pub runs: usize,
    /// How long sampling lasted, in the mean.
    pub seconds: Option<f64>,
    /// The loads of all its runs.
    pub loads: Sums,
    /// Their latencies.
    pub spread: Spread,
}

/// Why the runs' amounts, such as their seconds, can be compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// Each recording holds a command from its start to its end.
    WholeRuns,
    /// The work of each run was given, and all amounts are scaled to this much.
    Work(f64),
    /// They cannot be: some recording covers only a stretch of time. Amounts have no interval.
    Unknown,
}

/// Amounts of work that do not fit the runs.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the work is one positive number for each side, or one for each of the {0} runs")]
pub struct BadWork(usize);

/// The comparison of two sides, which must be of one [`Dataset`](crate::Dataset).
#[non_exhaustive]
pub struct Diff {
    /// Before and after.
    pub sides: [Side; 2],
    /// What makes their amounts comparable.
    pub basis: Basis,
    /// Overall figures first, then each kind of subject with its clear and its largest changes first.
    pub changes: Vec<Change>,
    /// Those that went away, then the new ones, then the rest.
    pub findings: Vec<FindingChange>,
    /// Which loads the pairs of nodes and `remote_share` count. On one node there are no such figures.
    pub counted: Option<Counted>,
}

impl Diff {
    /// Reads both sides. Each recording is a run, but the ranks of one job are one run together.
    pub fn new(before: &Scan, after: &Scan) -> Self {
        let scans = [before, after];
        let is_whole = scans.iter().flat_map(|scan| scan.recordings).all(is_whole_run);
        Self::read(scans, if is_whole { Basis::WholeRuns } else { Basis::Unknown }, &[])
    }

    /// The same for runs that did different amounts of work: one number for each side, or one for each run.
    pub fn per_work(before: &Scan, after: &Scan, work: &[f64]) -> Result<Self, BadWork> {
        let counts = [before, after].map(|scan| runs_of(scan).len());
        let each_run = match *work {
            [first, second] => [vec![first; counts[0]], vec![second; counts[1]]].concat(),
            _ => work.to_vec(),
        };
        let runs = counts[0] + counts[1];
        if each_run.len() != runs || !work.iter().all(|work| work.is_normal() && *work > 0.0) {
            return Err(BadWork(runs));
        }
        let scales = each_run.iter().map(|own| work[0] / own).collect_vec();
        Ok(Self::read([before, after], Basis::Work(work[0]), &scales))
    }

    fn read(scans: [&Scan; 2], basis: Basis, scales: &[f64]) -> Self {
        let source = scans[0].source();
        let run_scans = scans.map(runs_of);
        let mut runs = parts::each(&run_scans, ComparedRun::read);
        for (run, &scale) in runs.iter_mut().flatten().zip(scales) {
            run.scale = scale;
        }
        let has_one_node =
            scans.iter().flat_map(|scan| scan.recordings).all(|recording| recording.header.topology.nodes.len() == 1);
        let counted = Counted::among(runs.iter().flatten().flat_map(ComparedRun::reaches));

        let amount = Figure::amount_sampled_by(source);
        let mut changes = Vec::new();
        for figure in Figure::OVERALL {
            if figure.exists_for(source) && !(has_one_node && figure == Figure::RemoteShare) {
                let estimates = parts::each(&runs, |run| run.overall(figure, amount, counted));
                let mut change = Change::new(&DiffSubject::Overall, figure, estimates, None);
                if figure == Figure::MemoryShare {
                    // Data of about the cache's size is called one thing in one run, and another in the next.
                    let unclear = parts::each(&runs, ComparedRun::unclear_share);
                    let moved = Change::new(&DiffSubject::Overall, figure, unclear, None).difference();
                    change.widen(moved.map_or(0.0, f64::abs));
                }
                changes.push(change);
            }
        }
        let whole = changes.iter().find(|change| change.figure == amount).and_then(|all| all.before.zip(all.after));
        changes.extend(parts::amounts(
            &runs,
            amount,
            whole.map_or(0.0, |(before, after)| f64::midpoint(before, after)),
        ));
        changes.extend(parts::loads(&runs));
        if !has_one_node {
            changes.extend(parts::nodes(&runs, counted));
        }
        if basis == Basis::Unknown {
            for change in changes.iter_mut().filter(|change| change.figure.is_amount()) {
                change.interval = None;
            }
        }

        let found = [0, 1].map(|side| {
            run_scans[side].iter().zip(&runs[side]).map(|(scan, run)| findings::Identified::all(scan, run)).collect()
        });
        Self {
            sides: [0, 1].map(|side| Side::new(scans[side], &runs[side])),
            basis,
            changes: parts::ranked(changes),
            findings: findings::compare(&found),
            counted: (!has_one_node).then_some(counted),
        }
    }

    /// How many figures changed clearly.
    pub fn clear_changes(&self) -> usize {
        self.changes.iter().filter(|change| change.is_clear()).count()
    }

    /// A figure of the whole run, if these recordings have it.
    pub fn overall(&self, figure: Figure) -> Option<&Change> {
        self.changes.iter().find(|change| change.subject == DiffSubject::Overall && change.figure == figure)
    }

    /// Whether the intervals come from the runs' own spread, and not from a fixed allowance.
    pub fn has_measured_spread(&self) -> bool {
        self.sides[0].runs + self.sides[1].runs >= MIN_RUNS_FOR_SPREAD
    }
}

impl Side {
    fn new(scan: &Scan, runs: &[ComparedRun]) -> Self {
        let mut loads = Sums::default();
        let mut spread = Spread::default();
        for (block, latencies) in runs.iter().flat_map(ComparedRun::latencies) {
            loads += block;
            spread.merge(latencies);
        }
        let nanos: Option<u64> = scan.recordings.iter().map(Recording::duration).sum();
        Self {
            provenance: Provenance::new(scan, &loads),
            runs: runs.len(),
            seconds: nanos.map(|nanos| nanos as f64 / 1e9 / scan.recordings.len().max(1) as f64),
            loads,
            spread,
        }
    }
}
