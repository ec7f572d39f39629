//! Joins cost to cause. A wrong finding is worse than none, so each needs enough samples, a real share of the cost, and
//! agreement with the recorded policy.
//!
//! Each family of findings has a file with its queries and its rules. The summary runs the queries in its own pass.

mod baseline;
mod conclusion;
mod contention;
mod context;
mod details;
mod finding;
mod placement;
#[cfg(test)]
mod tests;
mod tlb;

pub(crate) use baseline::Baseline;
pub use baseline::Cost;
pub use conclusion::{Conclusion, PlacementVerdict};
pub use context::{Filling, Rules};
pub use details::{Contention, Details, Placement};
pub use finding::{Code, Data, Finding, Kind, Measure};

use crate::query::{Groups, Query, Scan};

/// What a recording calls for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Findings {
    /// By what they could save, most first.
    pub list: Vec<Finding>,
    /// What their savings are shares of.
    pub saving_of: Cost,
    /// What else can be said, and what more would be needed.
    pub conclusions: Vec<Conclusion>,
}

/// The queries whose answers [`Findings::new`] takes.
pub(crate) fn queries(scan: &Scan) -> [Query; 4] {
    let [uses, readers] = placement::queries(scan);
    [uses, readers, tlb::query(scan), contention::query(scan)]
}

impl Findings {
    pub(crate) fn new(baseline: &Baseline, [uses, readers, tlb_misses, contended]: [Groups; 4]) -> Self {
        let saving_of = baseline.cost();
        if !baseline.scan.source().tells_use() {
            return Self { list: Vec::new(), saving_of, conclusions: vec![Conclusion::UseIsNotSampled] };
        }
        let mut list = placement::findings(baseline, &uses, &readers);
        let mut conclusions = Vec::new();
        if baseline.loads.samples == 0 {
            conclusions.push(Conclusion::NoLoads);
        } else if list.is_empty() {
            conclusions.push(Conclusion::Placement(conclusion::placement_verdict(baseline)));
        }
        list.extend(tlb::findings(baseline, &tlb_misses));
        let (contention, unexplained) = contention::findings(baseline, &contended);
        list.extend(contention);
        conclusions.extend(unexplained);
        let tie_breaker = |finding: &Finding| (finding.kind, finding.data.as_ref().map(|data| data.name.clone()));
        list.sort_by(|a, b| b.saving.total_cmp(&a.saving).then_with(|| tie_breaker(a).cmp(&tie_breaker(b))));
        Self { list, saving_of, conclusions }
    }
}
