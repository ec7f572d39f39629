//! Which findings went away, which are new, and which remain.

use super::run::ComparedRun;
use crate::analyses::findings::Finding;
use crate::analyses::summary::Summary;
use crate::query::Scan;
use crate::resolve::objects::Identity;

/// On which sides a finding was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum FoundOn {
    /// In most runs before, and in none after.
    Gone,
    /// In none before, and in most after.
    New,
    /// On both sides, and in most runs of one.
    Remains,
}

/// A finding as the latest run that has it made it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FindingChange {
    /// What became of it.
    pub status: FoundOn,
    /// The finding.
    pub finding: Finding,
}

/// A finding with the name that its data has in any run.
pub struct Identified {
    finding: Finding,
    data: Option<Identity>,
}

impl Identified {
    pub fn all(scan: &Scan, run: &ComparedRun) -> Vec<Self> {
        let identify = |finding: Finding| Self {
            data: finding.data.as_ref().and_then(|data| run.identities.get(&data.name)).cloned(),
            finding,
        };
        Summary::new(scan).findings.list.into_iter().map(identify).collect()
    }

    fn function(&self) -> Option<&str> {
        self.finding.code.as_ref()?.function.as_deref()
    }

    /// Anonymous memory is named by sampled first touches, which differ between runs. So there the code decides too.
    fn is_same(&self, other: &Self) -> bool {
        let is_vague = |found: &Self| found.data.as_ref().is_none_or(|data| data.is_anonymous);
        let has_same_data = self.data.is_some() && self.data == other.data;
        let has_same_code = (is_vague(self) || is_vague(other)) && self.function() == other.function();
        self.finding.kind == other.finding.kind && (has_same_data || has_same_code)
    }
}

/// Compares the findings of each run of each side.
pub fn compare(sides: &[Vec<Vec<Identified>>; 2]) -> Vec<FindingChange> {
    let mut seen: Vec<&Identified> = Vec::new();
    let mut changes = Vec::new();
    for found in sides.iter().flatten().rev().flatten() {
        if seen.iter().any(|earlier| earlier.is_same(found)) {
            continue;
        }
        seen.push(found);
        let has_it = |run: &&Vec<Identified>| run.iter().any(|other| other.is_same(found));
        let [before, after] = sides.each_ref().map(|runs| runs.iter().filter(has_it).count());
        if 2 * before <= sides[0].len() && 2 * after <= sides[1].len() {
            continue;
        }
        let status = match (before, after) {
            (_, 0) => FoundOn::Gone,
            (0, _) => FoundOn::New,
            _ => FoundOn::Remains,
        };
        changes.push(FindingChange { status, finding: found.finding.clone() });
    }
    changes.sort_by_key(|change| change.status);
    changes
}
