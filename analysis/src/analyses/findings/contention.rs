//! Finds false and true sharing.
//!
//! Contended loads can be scattered over millions of lines, so the summary's pass only sums them into a few buckets. Lines are
//! looked at one by one only in buckets that stand out.

use std::collections::BTreeMap;

use super::baseline::Baseline;
use super::conclusion::Conclusion;
use super::details::{Contention, Details};
use super::finding::{Code, Data, Finding, Kind, Measure};
use crate::analyses::sharing::{self, Line, Sharing, Verdict};
use crate::model::sample::Column;
use crate::query::{Condition, Groups, LINE_BUCKETS, Query, Scan, Sums};

/// A bucket is looked into from this part of the cost of all loads: twice what an even spread could give it.
const HOT_BUCKET: f64 = 2.0 / LINE_BUCKETS as f64;
const DETAILED_LINES: usize = 64;

crate::group_key! {
    struct Bucket {
        id: u64 = LineBucket,
    }
}

pub fn query(scan: &Scan) -> Query {
    sharing::contended(scan.source(), Query::of::<Bucket>())
}

/// Also says so if there is costly contention whose kind the samples do not show.
pub fn findings(baseline: &Baseline, buckets: &Groups) -> (Vec<Finding>, Option<Conclusion>) {
    let is_hot = |sums: &Sums| sums.cost_share(&baseline.loads) >= HOT_BUCKET && !sums.is_thin();
    let hot = buckets.typed::<Bucket>().filter(|(_, sums)| is_hot(sums));
    if !baseline.matters(&hot.clone().map(|(_, sums)| sums).sum()) {
        return (Vec::new(), None);
    }
    let in_hot_bucket = Condition::one_of(Column::LineBucket, hot.map(|(bucket, _)| bucket.id));
    let sharing = Sharing::among(baseline.scan, Some(in_hot_bucket), DETAILED_LINES);
    let mut alike: BTreeMap<(Option<Kind>, Option<String>), Vec<&Line>> = BTreeMap::new();
    // The program cannot pad the kernel's data.
    for line in sharing.lines.iter().filter(|line| !line.contended.is_thin() && !line.address.is_kernel()) {
        let subject = match line.verdict {
            Verdict::False | Verdict::Mixed => (Some(Kind::FalseSharing), line.object_names()),
            Verdict::True => (Some(Kind::TrueSharing), line.object_names()),
            Verdict::Unclear => (None, None),
        };
        alike.entry(subject).or_default().push(line);
    }
    let (mut findings, mut unexplained) = (Vec::new(), None);
    for ((kind, _), lines) in alike {
        let contended: Sums = lines.iter().map(|line| &line.contended).sum();
        match kind {
            _ if !baseline.matters(&contended) => {}
            Some(kind) => findings.push(finding(baseline, kind, &lines, &contended)),
            None => {
                let share = contended.cost_share(&baseline.loads);
                unexplained = Some(Conclusion::UnexplainedContention { share, lines: lines.len() as u64 });
            }
        }
    }
    (findings, unexplained)
}

fn finding(baseline: &Baseline, kind: Kind, lines: &[&Line], contended: &Sums) -> Finding {
    let worst = lines[0];
    let busiest = worst.offsets.iter().max_by_key(|offset| offset.loads + offset.stores);
    let written = worst.offsets.iter().filter(|offset| !offset.writers.is_empty()).map(|offset| offset.offset);
    Finding {
        kind,
        data: worst.object_names().map(|names| Data { name: names.into(), kind: None, bytes: None }),
        code: busiest
            .and_then(|offset| offset.code())
            .map(|code| Code { function: Some(code.into()), ..Code::default() }),
        process: worst.process,
        runtime: baseline.runtime(0, worst.process),
        measure: Measure::new(contended, &baseline.loads),
        saving: baseline.saving(contended, None),
        details: Details::Contention(Contention {
            verdict: worst.verdict,
            line: worst.address,
            threads: worst.threads,
            written: written.collect(),
            more_lines: lines.len() as u64 - 1,
        }),
    }
}
