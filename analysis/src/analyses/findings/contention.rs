//! Finds false and true sharing.
//!
//! Contended loads can be scattered over millions of lines, so the summary's pass only sums them into a few buckets. Lines are
//! looked at one by one only in buckets that stand out.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::baseline::{Baseline, MIN_SAMPLES};
use super::conclusion::Conclusion;
use super::details::{Contention, Details};
use super::finding::{CodeKey, Data, Finding, Kind, Measure};
use super::loops::{self, Instruction};
use crate::analyses::sharing::{self, Line, Offset, Sharing, Verdict};
use crate::model::name::Name;
use crate::model::sample::{Column, Op};
use crate::query::{Condition, Groups, LINE_BUCKETS, Query, Scan, Sums};

/// A bucket is looked into from this part of the cost of all loads: twice what an even spread could give it.
const HOT_BUCKET: f64 = 2.0 / LINE_BUCKETS as f64;
const DETAILED_LINES: usize = 64;
/// Of all CPU time, which a loop of stores can reach with no load at all.
const COSTLY_STORES: f64 = 0.05;
/// A finding names the fields that have this part of the busiest one's samples.
const NAMED_FIELD: f64 = 0.05;

crate::group_key! {
    struct Bucket {
        id: u64 = LineBucket,
    }
}

pub fn query(scan: &Scan) -> Query {
    sharing::may_be_contended(scan.source(), Query::of::<Bucket>())
}

/// Also says so if there is costly contention whose kind the samples do not show.
pub fn findings(baseline: &Baseline, buckets: &Groups, times: &Groups) -> (Vec<Finding>, Option<Conclusion>) {
    let sees_snoops = baseline.scan.source().tells_snoop();
    // The timer's buckets hold all its loads and stores.
    let all = if sees_snoops { baseline.loads } else { buckets.total() };
    let matters = |sums: &Sums| {
        baseline.matters(sums)
            || !sees_snoops && sums.effective_samples() >= MIN_SAMPLES && baseline.share(sums) >= COSTLY_STORES
    };
    let hot = buckets.typed::<Bucket>().filter(|(_, sums)| sums.cost_share(&all) >= HOT_BUCKET && !sums.is_thin());
    if !matters(&hot.clone().map(|(_, sums)| sums).sum()) {
        return (Vec::new(), None);
    }
    let in_hot_bucket = Condition::one_of(Column::LineBucket, hot.map(|(bucket, _)| bucket.id));
    let sharing = Sharing::among(baseline.scan, Some(in_hot_bucket), DETAILED_LINES);
    let mut alike: BTreeMap<(Option<Kind>, Option<String>), Vec<&Line>> = BTreeMap::new();
    // The program cannot pad the kernel's data.
    for line in sharing.lines.iter().filter(|line| !line.contended.is_thin() && !line.address.is_kernel()) {
        let subject = match line.leading_verdict() {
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
            _ if !matters(&contended) => {}
            Some(kind) => findings.push(finding(baseline, kind, &lines, &contended, &all, times)),
            None => {
                unexplained = Some(Conclusion::UnexplainedContention {
                    share: contended.cost_share(&all),
                    lines: lines.len() as u64,
                    is_written: lines.iter().any(|line| line.is_written),
                });
            }
        }
    }
    (findings, unexplained)
}

fn finding(baseline: &Baseline, kind: Kind, lines: &[&Line], contended: &Sums, all: &Sums, times: &Groups) -> Finding {
    let worst = lines[0];
    let samples = |offset: &Offset| offset.loads + offset.stores;
    let busiest = worst.offsets.iter().max_by_key(|offset| samples(offset));
    let is_named = |offset: &&Offset| {
        !offset.writers.is_empty() || samples(offset) as f64 >= NAMED_FIELD * busiest.map_or(0, samples) as f64
    };
    let code = busiest.and_then(|offset| offset.places().next());
    let code = code.map(|place| CodeKey { function: place.function, module: place.module, source_line: place.line });
    let written = worst.offsets.iter().filter(|offset| !offset.writers.is_empty()).map(|offset| offset.offset);
    let affected = if baseline.cpu_nanos.is_some() { time_held_up(baseline, lines, times) } else { *contended };
    Finding {
        kind,
        data: worst.object_names().map(|names| Data { name: names.into(), kind: None, bytes: None }),
        code: code.and_then(|code| code.named(baseline.scan.names)),
        process: worst.process,
        runtime: baseline.runtime(worst.recording(), worst.process),
        measure: Measure::new(contended, all),
        saving: baseline.saving(&affected, None).min(baseline.selected),
        details: Details::Contention(Contention {
            verdict: worst.leading_verdict(),
            line: worst.address,
            threads: worst.threads,
            written: written.collect(),
            fields: worst.offsets.iter().filter(is_named).filter_map(Offset::field).cloned().unique().collect(),
            more_lines: lines.len() as u64 - 1,
        }),
    }
}

/// The time at these lines, with the other stores of the functions that use them and the rest of the loops that they
/// dominate. A store that waits for its line holds up the stores behind it, so the timer finds the core at those.
fn time_held_up(baseline: &Baseline, lines: &[&Line], times: &Groups) -> Sums {
    let places = lines.iter().flat_map(|line| &line.offsets).filter_map(|offset| offset.places().next());
    let in_function = Condition::one_of(
        Column::Function,
        places.filter_map(|place| place.function).map(|name| Name::to_column(Some(name))),
    );
    let own_lines = lines.iter().map(|line| line.address.0 + 1).collect_vec();
    let at_lines = Query::of::<Instruction>().only(Condition::one_of(Column::Line, own_lines.iter().copied()));
    let elsewhere = Condition::satisfying(Column::Line, move |line| !own_lines.contains(&line));
    let stores = Query::of::<Instruction>().only(Condition::one_of(Column::Op, [Op::Store as u64]));
    let [at_lines, stores] = baseline.scan.run([at_lines, stores.only(in_function).only(elsewhere)]);
    loops::with_rest(baseline, at_lines.typed().chain(stores.typed()), times)
}
