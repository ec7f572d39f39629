//! Finds false and true sharing.
//!
//! Contended loads can be scattered over millions of lines, so the summary's pass only sums them into a few buckets. Lines are
//! looked at one by one only in buckets that stand out.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Facts, Finding, Kind, Whole};
use crate::analyses::sharing::{self, Line, Sharing, Verdict};
use crate::model::header::Source;
use crate::model::quantity::{counted, percent};
use crate::model::sample::Column;
use crate::query::{Condition, Groups, LINE_BUCKETS, Query, Sums};

/// A bucket is looked into from this part of the cost of all loads: twice what an even spread could give it.
const HOT_BUCKET: f64 = 2.0 / LINE_BUCKETS as f64;
const DETAILED_LINES: usize = 64;

pub fn query(source: Source) -> Query {
    sharing::contended(source, Query::by(&[Column::LineBucket]))
}

/// Also says so if there is costly contention whose kind the samples do not show.
pub fn findings(whole: &Whole, buckets: &Groups) -> (Vec<Finding>, Option<String>) {
    let hot = buckets.iter().filter(|(_, sums)| sums.cost_share(&whole.loads) >= HOT_BUCKET && !sums.is_thin());
    if !whole.matters(&hot.clone().map(|(_, sums)| sums).sum()) {
        return (Vec::new(), None);
    }
    let sharing = Sharing::among(
        whole.scan,
        Some(Condition::one_of(Column::LineBucket, hot.map(|(key, _)| key[0]))),
        DETAILED_LINES,
    );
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
            _ if !whole.matters(&contended) => {}
            Some(kind) => findings.push(finding(whole, kind, &lines, &contended)),
            None => {
                let (share, lines) =
                    (percent(contended.cost_share(&whole.loads)), counted(lines.len() as u64, "cache line"));
                unexplained = Some(format!(
                    "{share} of the cost is contention for {lines}, but the samples do not show who writes where. \
                     Record with --stores, then run: memlat sharing"
                ));
            }
        }
    }
    (findings, unexplained)
}

fn finding(whole: &Whole, kind: Kind, lines: &[&Line], contended: &Sums) -> Finding {
    let worst = lines[0];
    let busiest = worst.offsets.iter().max_by_key(|offset| offset.loads + offset.stores);
    let facts = Facts {
        object: worst.object_names(),
        process: worst.process,
        function: busiest.and_then(|offset| offset.code()),
        ..Facts::measuring(contended, &whole.loads)
    };
    let data = facts.object.as_ref().map(|names| format!(" of `{names}`")).unwrap_or_default();
    let code = facts.function.as_ref().map(|code| format!(" in {code}")).unwrap_or_default();
    let offsets =
        worst.offsets.iter().filter(|offset| !offset.writers.is_empty()).map(|offset| offset.offset).join(", ");
    let written = if offsets.is_empty() { String::new() } else { format!(" (written at offset {offsets})") };
    let (bytes, change) = match worst.verdict {
        Verdict::True => (
            "the same bytes",
            "Let each thread update a copy of its own and combine them rarely, or split the lock or counter.",
        ),
        Verdict::Mixed => (
            "partly different bytes",
            "Move the fields that only one thread uses away from the shared ones, with alignas(64).",
        ),
        _ => ("different bytes", "Give each thread's data a line of its own: alignas(64), or padding to 64 bytes."),
    };
    let more = if lines.len() > 1 {
        format!(" The same goes for {}.", counted(lines.len() as u64 - 1, "more line"))
    } else {
        String::new()
    };
    let seen = if whole.source == Source::Timer {
        "were atomic instructions while another CPU was at the line"
    } else {
        "waited for another core's copy"
    };
    let words = [
        format!(
            "{} use {bytes} of the cache line {}{data}{written}{code}.{more}",
            counted(worst.threads, "thread"),
            worst.address
        ),
        format!("Of all sampled loads, {} {seen}.", facts.measure()),
        format!("{change} For each offset: memlat sharing"),
    ];
    whole.finding(kind, words, whole.saving(contended, None), facts)
}
