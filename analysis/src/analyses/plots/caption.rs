//! The words that say what a chart measured, so that it can travel alone.

use itertools::Itertools;

use crate::analyses::remote::Counted;
use crate::model::header::Source;
use crate::model::quantity::{count, counted};
use crate::query::{Scan, Sums};
use crate::recording::Recording;

/// What [`Sums::cost`] measures.
pub fn cost_name(scan: &Scan, total: &Sums) -> &'static str {
    if total.has_latency() { "load latency" } else { scan.share_of() }
}

/// What the counted samples are, to follow "share of".
pub fn counted_loads(scan: &Scan, counted: Counted) -> &'static str {
    counted.loads_of(scan.source())
}

/// The chart's own `remarks`, then the samples, their source and threshold, the processor and the selection.
pub fn caption(scan: &Scan, total: &Sums, remarks: &[&str]) -> String {
    let headers = || scan.recordings.iter().map(|recording| &recording.header);
    let kind = match scan.source() {
        Source::Pebs => "PEBS sample",
        Source::Ibs => "IBS sample",
        Source::Timer => "timer sample",
        Source::Faults => "page-fault sample",
    };
    let mut facts = counted(total.samples, kind);
    if let Some(cycles) = headers().find_map(|header| header.ldlat) {
        facts += &format!(" with a threshold of {cycles} cycles");
    }
    if scan.recordings.len() > 1 {
        facts += &format!(" from {} recordings", scan.recordings.len());
    }
    let processors = headers().filter_map(|header| header.processor.name.as_deref()).unique().join(" and ");
    if !processors.is_empty() {
        facts += &format!(", on {processors}");
    }
    if !scan.filter.terms.is_empty() {
        facts += &format!(", where {}", scan.filter.terms.join(" and "));
    }
    match scan.recordings.iter().map(Recording::lost).fold(0, u64::saturating_add) {
        0 => facts += ".",
        lost => facts += &format!("; {} lost.", count(lost)),
    }
    remarks.iter().copied().filter(|remark| !remark.is_empty()).chain([&*facts]).join(" ")
}

/// What to say when no sample has a home.
pub fn without_homes(scan: &Scan) -> &'static str {
    if scan.recordings.iter().any(|recording| recording.header.from_perf) {
        "The pages' nodes are unknown: give perf the option --phys-data."
    } else {
        "The pages' nodes are unknown."
    }
}
