//! Finds large objects whose loads wait for the page tables.

use std::collections::BTreeMap;

use super::baseline::Baseline;
use super::details::Details;
use super::finding::{Data, Finding, Kind, Measure};
use crate::model::ids::PAGE_BYTES;
use crate::model::sample::{Column, Tlb};
use crate::query::{Condition, Groups, Query, Scan, Sums};
use crate::resolve::objects::{Object, ObjectKind};

/// Such loads are slow for other reasons too, so they must be a large part of the cost.
const MIN_COST: f64 = 0.2;
/// The second-level TLB covers about this much in base pages.
const SMALLEST_OBJECT: u64 = 8 << 20;

crate::group_key! {
    struct Missed {
        recording: usize = Recording,
        object: u64 = Object,
    }
}

pub fn query(scan: &Scan) -> Query {
    let misses = Query::of::<Missed>().only(Condition::one_of(Column::Tlb, [Tlb::Miss as u64]));
    // Huge pages are no cure for loads that already have them.
    scan.loads(misses).only(Condition::within(Column::PageSize, 0..=PAGE_BYTES))
}

pub fn findings(baseline: &Baseline, misses: &Groups) -> Vec<Finding> {
    let is_large = |object: &Object| object.kind != ObjectKind::File && object.bytes >= Some(SMALLEST_OBJECT);
    let mut by_name: BTreeMap<_, (Data, Sums)> = BTreeMap::new();
    for (key, sums) in misses.typed::<Missed>() {
        let Some(object) = baseline.scan.recordings[key.recording].object(key.object).filter(is_large) else {
            continue;
        };
        let empty = || (Data { bytes: Some(0), ..Data::new(object, baseline.scan.names) }, Sums::default());
        let (data, total) = by_name.entry(object.name).or_insert_with(empty);
        data.bytes = data.bytes.zip(object.bytes).map(|(a, b)| a.saturating_add(b));
        *total += sums;
    }
    let is_costly = |sums: &Sums| baseline.matters(sums) && sums.cost_share(&baseline.loads) >= MIN_COST;
    let finding = |(data, sums)| Finding {
        kind: Kind::TlbMisses,
        data: Some(data),
        code: None,
        process: None,
        runtime: baseline.runtime(0, None),
        measure: Measure::new(&sums, &baseline.loads),
        saving: baseline.saving(&sums, None),
        details: Details::TlbMisses,
    };
    by_name.into_values().filter(|(_, sums)| is_costly(sums)).map(finding).collect()
}
