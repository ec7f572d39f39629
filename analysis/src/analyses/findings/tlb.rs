//! Finds large objects whose loads wait for the page tables.

use std::collections::{BTreeMap, BTreeSet};

use super::baseline::{Baseline, MIN_SAMPLES};
use super::details::{Details, TlbMisses};
use super::finding::{Data, Finding, Kind, Measure};
use crate::model::ids::PAGE_BYTES;
use crate::model::name::Name;
use crate::model::sample::{Column, Tlb};
use crate::query::{Condition, Groups, Query, Scan, Sums};
use crate::resolve::objects::{Object, ObjectKind};

/// Such loads are slow for other reasons too, so they must be a large part of the cost.
const MIN_COST: f64 = 0.2;
/// Where the walks themselves are timed, they must be this part of the latency of all loads.
const MIN_WALK_COST: f64 = 0.1;
/// The second-level TLB covers about this much in base pages.
const SMALLEST_OBJECT: u64 = 8 << 20;

crate::group_key! {
    struct Missed {
        recording: usize = Recording,
        object: u64 = Object,
        page_size: u64 = PageSize,
    }
}

pub fn query(scan: &Scan) -> Query {
    let misses = Query::of::<Missed>().only(Condition::one_of(Column::Tlb, [Tlb::Miss as u64]));
    // Huge pages are no cure for loads that already have them.
    scan.loads(misses).only(Condition::within(Column::PageSize, 0..=PAGE_BYTES))
}

/// The loads of the large objects of one name that missed the TLB.
struct Misses {
    data: Data,
    sums: Sums,
    /// The samples that say how large their page is.
    with_page_size: u64,
}

fn by_name(baseline: &Baseline, misses: &Groups) -> BTreeMap<Name, Misses> {
    let is_large = |object: &Object| object.kind != ObjectKind::File && object.bytes >= Some(SMALLEST_OBJECT);
    let (mut by_name, mut counted) = (BTreeMap::new(), BTreeSet::new());
    for (key, sums) in misses.typed::<Missed>() {
        let Some(object) = baseline.scan.recordings[key.recording].object(key.object).filter(is_large) else {
            continue;
        };
        let entry = by_name.entry(object.name).or_insert_with(|| Misses {
            data: Data { bytes: Some(0), ..Data::new(object, baseline.scan.names) },
            sums: Sums::default(),
            with_page_size: 0,
        });
        if counted.insert((key.recording, key.object)) {
            entry.data.bytes = entry.data.bytes.zip(object.bytes).map(|(a, b)| a.saturating_add(b));
        }
        entry.sums += sums;
        entry.with_page_size += if key.page_size > 0 { sums.samples } else { 0 };
    }
    by_name
}

/// The same misses and all loads, with the latency of the whole instruction. It takes another pass.
fn instruction_latencies(baseline: &Baseline) -> Option<(BTreeMap<Name, Misses>, Sums)> {
    let scan = baseline.scan;
    if !scan.recordings.iter().all(|recording| recording.header.may_have_instruction_latency()) {
        return None;
    }
    let queries = [query(scan), scan.loads(Query::by(&[]))].map(Query::with_instruction_latency);
    let [misses, loads] = scan.run(queries).map(Groups::of_instruction_latency);
    Some((by_name(baseline, &misses), loads.total())).filter(|(_, loads)| loads.has_latency())
}

pub fn findings(baseline: &Baseline, misses: &Groups) -> Vec<Finding> {
    let mut candidates = by_name(baseline, misses);
    candidates.retain(|_, misses| misses.sums.effective_samples() >= MIN_SAMPLES);
    if candidates.is_empty() {
        return Vec::new();
    }
    let instructions = instruction_latencies(baseline);
    let finding = |(name, Misses { data, sums, with_page_size })| {
        let (saving, walk_cycles) = match &instructions {
            // The cache's latency leaves the walk out, so the walk is at most the rest of the instruction's.
            Some((whole, all_loads)) => {
                let walks = whole.get(&name)?.sums.weighted_latency.saturating_sub(sums.weighted_latency) as f64;
                let share = Some(walks / all_loads.weighted_latency as f64).filter(|&share| share >= MIN_WALK_COST)?;
                (share * baseline.selected, Some(walks / sums.weight as f64))
            }
            None if baseline.matters(&sums) && sums.cost_share(&baseline.loads) >= MIN_COST => {
                (baseline.saving(&sums, None), None)
            }
            None => return None,
        };
        Some(Finding {
            kind: Kind::TlbMisses,
            data: Some(data),
            code: None,
            process: None,
            runtime: baseline.runtime(0, None),
            measure: Measure::new(&sums, &baseline.loads),
            saving,
            details: Details::TlbMisses(TlbMisses { knows_page_sizes: 2 * with_page_size > sums.samples, walk_cycles }),
        })
    };
    candidates.into_iter().filter_map(finding).collect()
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use memlat_fixtures::{Format, Machine, PerfData, Sample, bits, source};

    use super::*;
    use crate::analyses::summary::Summary;

    /// The finding for generated loads that all hit the L1 after a walk. Each instruction takes 9 cycles more.
    fn finding(cpuid: &str, sample_type: u64, latency: u32) -> Option<(f64, TlbMisses)> {
        let machine = Machine { cpuid: cpuid.to_owned(), ..Machine::regular(1, 2) };
        let mut file = PerfData::new(Cursor::new(Vec::new()), machine, Format { sample_type, ..Format::default() });
        file.map(1, 10, 1 << 30..2 << 30, "rw-p", ("//anon", 0, 0));
        for index in 0..100 {
            let sample = Sample { time: 9, pid: 10, address: 1 << 30 | index << 20, latency, ..Sample::default() };
            file.sample(&Sample { period: 1, page_size: 4096, source: source::with_tlb_miss(source::L1), ..sample });
        }
        let recording = crate::tests::open(file.finish().get_ref()).unwrap();
        Summary::new(&Scan::of(&recording)).findings.list.into_iter().find_map(|finding| match finding.details {
            Details::TlbMisses(misses) => Some((finding.saving, misses)),
            _ => None,
        })
    }

    #[test]
    fn from_sapphire_rapids_on_the_walk_is_the_difference_of_the_two_latencies() {
        const SAPPHIRE_RAPIDS: &str = "GenuineIntel,6,143,8";
        let (saving, misses) = finding(SAPPHIRE_RAPIDS, bits::USUAL, 3).unwrap();
        assert_eq!((saving, misses.walk_cycles), (0.75, Some(9.0)));
        assert_eq!(finding(SAPPHIRE_RAPIDS, bits::USUAL, 400), None);
    }

    #[test]
    fn a_finding_says_whether_it_knows_that_the_pages_are_small() {
        let knows = |fields| finding("GenuineIntel,6,85,4", fields, 100).unwrap().1.knows_page_sizes;
        assert_eq!([bits::USUAL, bits::USUAL | bits::DATA_PAGE_SIZE].map(knows), [false, true]);
    }
}
