//! Finds large objects whose loads wait for the page tables.

use std::collections::BTreeMap;

use super::{Facts, Finding, Kind, Whole, advice};
use crate::model::ids::PAGE_BYTES;
use crate::model::quantity::percent;
use crate::model::sample::{Column, Tlb};
use crate::query::{Condition, Groups, Query, Scan, Sums};
use crate::resolve::objects::{Object, ObjectKind};

/// Such loads are slow for other reasons too, so they must be a large part of the cost.
const MIN_COST: f64 = 0.2;
/// The second-level TLB covers about this much in base pages.
const SMALLEST_OBJECT: u64 = 8 << 20;

pub fn query(scan: &Scan) -> Query {
    let misses =
        Query::by(&[Column::Recording, Column::Object]).only(Condition::one_of(Column::Tlb, [Tlb::Miss as u64]));
    // Huge pages are no cure for loads that already have them.
    scan.loads(misses).only(Condition::within(Column::PageSize, 0..=PAGE_BYTES))
}

pub fn findings(whole: &Whole, misses: &Groups) -> Vec<Finding> {
    let mut by_name: BTreeMap<_, (Object, Sums)> = BTreeMap::new();
    for (key, sums) in misses.iter() {
        let is_large = |object: &Object| object.kind != ObjectKind::File && object.bytes >= Some(SMALLEST_OBJECT);
        let Some(object) = whole.scan.recordings[key[0] as usize].object(key[1]).filter(is_large) else { continue };
        let (merged, total) =
            by_name.entry(whole.scan.names.text(object.name)).or_insert((object.with_bytes(Some(0)), Sums::default()));
        merged.bytes = merged.bytes.zip(object.bytes).map(|(a, b)| a.saturating_add(b));
        *total += sums;
    }
    let costly =
        by_name.into_values().filter(|(_, sums)| whole.matters(sums) && sums.cost_share(&whole.loads) >= MIN_COST);
    costly.map(|(object, sums)| finding(whole, object, &sums)).collect()
}

fn finding(whole: &Whole, object: Object, misses: &Sums) -> Finding {
    let facts = Facts {
        object: Some(whole.scan.names.text(object.name).to_string()),
        ..Facts::measuring(misses, &whole.loads)
    };
    let saving = whole.saving(misses, None);
    let mode = whole.scan.recordings[0].header.huge_pages.as_deref();
    let change = match (object.kind, mode) {
        (ObjectKind::Shared, _) => {
            "Back it with huge pages: MAP_HUGETLB or SHM_HUGETLB, which databases offer as a setting (huge_pages=on)."
        }
        (_, Some("never")) => {
            "Transparent huge pages are off. Set /sys/kernel/mm/transparent_hugepage/enabled to madvise, and call madvise(MADV_HUGEPAGE) on it."
        }
        _ => "Call madvise(MADV_HUGEPAGE) on it before filling it, or run with GLIBC_TUNABLES=glibc.malloc.hugetlb=1.",
    };
    let words = [
        format!("Loads of {} miss the TLB.", advice::subject(whole.scan.names, Some(object))),
        format!("They are {} of all sampled loads, and {} of their cost.", facts.measure(), percent(saving)),
        format!(
            "{}{change}",
            if whole.scan.recordings[0].header.from_perf {
                "perf may not have recorded page sizes, so check first that it has no huge pages. "
            } else {
                ""
            }
        ),
    ];
    whole.finding(Kind::TlbMisses, words, saving, facts)
}
