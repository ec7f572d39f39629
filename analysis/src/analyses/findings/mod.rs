//! Joins cost to cause. A wrong finding is worse than none, so each needs enough samples, a real share of the cost, and
//! agreement with the recorded policy.
//!
//! Each family of findings has a file with its queries and its rules. The summary runs the queries in its own pass.

mod baseline;
mod buffer_pool;
mod churn;
mod code;
mod conclusion;
mod contention;
mod context;
mod details;
mod fields;
mod finding;
mod loops;
mod placement;
mod small_pages;
#[cfg(test)]
mod tests;
mod tlb;
mod waits;
mod walks;

pub(crate) use baseline::Baseline;
pub use baseline::Cost;
use baseline::MIN_SAMPLES;
pub use code::Code;
pub use conclusion::{Conclusion, PlacementVerdict, RemoteCause};
pub use context::{Filling, Rules};
pub use details::{Churn, Contention, Details, Fields, PlacementFacts, Readership, SmallPages, TlbMisses, Walk};
pub use finding::{Data, Finding, Kind, Measure};

use crate::query::{Groups, Query, Scan};

/// What a recording calls for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Findings {
    /// By what their changes are likely to gain, most first.
    pub list: Vec<Finding>,
    /// What their savings are shares of, but see [`Self::cost_of`].
    pub saving_of: Cost,
    /// What else can be said, and what more would be needed.
    pub conclusions: Vec<Conclusion>,
}

/// The groups that findings start from.
pub(crate) struct Answers {
    /// The loads whose home mattered, by object and more.
    pub far_loads: Groups,
    far_pages: Groups,
    tlb_misses: Groups,
    contended: Groups,
    /// The samples that waited for memory, by instruction and object.
    pub waits: Groups,
    times: Groups,
}

impl Answers {
    /// Runs the findings' queries, and `others` in the same pass.
    pub fn beside<const N: usize>(scan: &Scan, others: [Query; N]) -> (Self, [Groups; N]) {
        let [far_loads, far_pages] = placement::queries(scan);
        let ([far_loads, far_pages, tlb_misses, contended, waits, times], others) = scan.run_both(
            [far_loads, far_pages, tlb::query(scan), contention::query(scan), waits::query(scan), loops::query(scan)],
            others,
        );
        (Self { far_loads, far_pages, tlb_misses, contended, waits, times }, others)
    }
}

impl Findings {
    pub(crate) fn new(baseline: &Baseline, answers: &Answers) -> Self {
        let Answers { far_loads, far_pages, tlb_misses, contended, waits, times } = answers;
        let mut findings = Self { list: Vec::new(), saving_of: baseline.cost(), conclusions: Vec::new() };
        let Self { list, conclusions, .. } = &mut findings;
        if !baseline.scan.source().tells_use() {
            list.extend(churn::finding(baseline));
            conclusions.push(Conclusion::UseIsNotSampled);
            return findings;
        }
        let (misplaced, remote_cause) = placement::findings(baseline, [far_loads, far_pages], waits);
        list.extend(misplaced);
        let has_one_node = baseline.scan.recordings.iter().all(|recording| recording.header.topology.nodes.len() == 1);
        if list.is_empty() && !has_one_node && baseline.loads.samples > 0 {
            conclusions.push(Conclusion::Placement(conclusion::placement_verdict(baseline, remote_cause)));
        }
        let (contention, unexplained) = contention::findings(baseline, contended, times);
        list.extend(contention);
        conclusions.extend(unexplained);

        let stalls = waits::stalls(baseline, waits);
        let (walks, held_back) = walks::findings(baseline, &stalls, times);
        list.extend(walks);
        // Measured TLB misses say all that small pages could.
        match tlb::findings(baseline, tlb_misses) {
            measured if measured.is_empty() => list.extend(small_pages::finding(baseline, &stalls)),
            measured => list.extend(measured),
        }
        list.extend(churn::finding(baseline));
        list.extend(buffer_pool::finding(baseline));

        if list.is_empty() {
            let is_unsampled = baseline.loads.samples == 0 && baseline.sampled.effective_samples() < MIN_SAMPLES;
            conclusions.splice(..0, walks::near_bandwidth(baseline, times));
            let otherwise = conclusions.is_empty().then_some(Conclusion::NothingStandsOut);
            let reason = if is_unsampled { Some(Conclusion::NoLoads) } else { held_back.or(otherwise) };
            conclusions.splice(..0, reason);
        }
        let gain = |finding: &Finding| finding.saving * finding.kind.likely_part();
        let tie_breaker = |finding: &Finding| (finding.kind, finding.data.as_ref().map(|data| data.name.clone()));
        list.sort_by(|a, b| gain(b).total_cmp(&gain(a)).then_with(|| tie_breaker(a).cmp(&tie_breaker(b))));
        findings
    }

    /// What one finding's saving is a share of. Page faults are no loads, so theirs is always CPU time.
    pub fn cost_of(&self, finding: &Finding) -> Cost {
        if finding.kind == Kind::PageFaultChurn { Cost::CpuTime } else { self.saving_of }
    }
}
