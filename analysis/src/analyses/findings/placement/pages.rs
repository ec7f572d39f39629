//! Tells data that every node reads all of from data of which each node reads its own part.
//!
//! Samples are sparse, so few pages are seen twice. But neighbours tell. Sort the sampled pages by address. If every node
//! reads everything, two neighbours have the same reader only by chance. If the data is split, they nearly always do.
//! Small blocks show only in neighbours that lie close together, so those are also counted apart.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::flow::ObjectKey;
use crate::analyses::findings::details::Readership;
use crate::model::ids::{HUGE_PAGE_BYTES, NodeId, PAGE_BYTES};
use crate::model::sample::Column;
use crate::query::{Condition, Groups, Query, Scan};

/// About so many samples are looked at, which bounds the memory that it takes.
const MAX_SAMPLES: u64 = 1 << 16;
/// Neighbours that are no further apart than this are close.
const CLOSE_BYTES: u64 = 64 << 10;
/// Fewer pairs of neighbours say nothing.
const MIN_PAIRS: u64 = 15;
/// Split data has neighbours that agree at least this part of the way from chance to always.
const MIN_AGREEMENT: f64 = 0.5;
/// That agreement must also lie this many standard deviations above chance.
const MIN_DEVIATIONS: f64 = 3.0;
/// Blocks are smaller than a huge page if this part of the huge pages that were sampled twice had several readers.
const MIN_MIXED_HUGE_PAGES: f64 = 1.0 / 3.0;

crate::group_key! {
    struct PageKey {
        page: u64 = Page,
        from: Option<NodeId> = CpuNode,
        size: u64 = PageSize,
    }
}

pub fn query(scan: &Scan) -> Query {
    let query = Query::of::<(ObjectKey, PageKey)>().only(Condition::known(Column::HomeMatters));
    let samples: u64 = scan.recordings.iter().map(|recording| recording.samples()).sum();
    scan.loads(query.only(Condition::one_in(samples.div_ceil(MAX_SAMPLES))))
}

#[derive(Clone, Copy)]
struct SampledPage {
    address: u64,
    /// `None` if several nodes read it.
    reader: Option<NodeId>,
    /// Unknown for the timer's samples.
    is_huge: Option<bool>,
}

/// The sampled pages of each object, ascending. The key is the recording and the object.
pub struct SampledPages(HashMap<(usize, u64), Vec<SampledPage>>);

/// How often neighbours have the same reader.
#[derive(Default)]
struct Agreement {
    pairs: u64,
    agreeing: u64,
}

impl Agreement {
    fn add(&mut self, [a, b]: &[SampledPage; 2]) {
        self.pairs += 1;
        self.agreeing += u64::from(a.reader.is_some() && a.reader == b.reader);
    }

    fn exceeds(&self, chance: f64) -> bool {
        let excess = self.agreeing as f64 / self.pairs as f64 - chance;
        let deviation = (chance * (1.0 - chance) / self.pairs as f64).sqrt();
        self.pairs >= MIN_PAIRS && excess >= MIN_AGREEMENT * (1.0 - chance) && excess >= MIN_DEVIATIONS * deviation
    }
}

impl SampledPages {
    pub fn new(groups: &Groups) -> Self {
        let mut objects: HashMap<(usize, u64), BTreeMap<u64, SampledPage>> = HashMap::default();
        for ((object, key), _) in groups.typed::<(ObjectKey, PageKey)>() {
            let (Some(address), Some(from)) = (key.page.checked_sub(1), key.from) else { continue };
            let is_huge = (key.size > 0).then_some(key.size > PAGE_BYTES);
            let pages = objects.entry((object.recording, object.object)).or_default();
            let page = pages.entry(address).or_insert(SampledPage { address, reader: Some(from), is_huge });
            page.reader = page.reader.filter(|&reader| reader == from);
            page.is_huge = page.is_huge.max(is_huge);
        }
        Self(objects.into_iter().map(|(object, pages)| (object, pages.into_values().collect())).collect())
    }

    fn of<'a>(&'a self, recording: usize, objects: &'a [u64]) -> impl Iterator<Item = &'a [SampledPage]> {
        objects.iter().filter_map(move |&object| self.0.get(&(recording, object)).map(Vec::as_slice))
    }

    /// How the nodes share out some objects that more than one of them reads.
    pub fn readership(&self, recording: usize, objects: &[u64]) -> Readership {
        let (mut all, mut close) = (Agreement::default(), Agreement::default());
        for pair in self.of(recording, objects).flat_map(<[SampledPage]>::array_windows) {
            all.add(pair);
            if pair[1].address - pair[0].address <= CLOSE_BYTES {
                close.add(pair);
            }
        }
        let pages_by_reader = self.of(recording, objects).flatten().filter_map(|page| page.reader).counts();
        let pages: usize = pages_by_reader.values().sum();
        let squares: usize = pages_by_reader.values().map(|count| count * count).sum();
        let chance = squares as f64 / (pages * pages).max(1) as f64;

        if pages_by_reader.len() > 1 && (all.exceeds(chance) || close.exceeds(chance)) {
            if self.has_mixed_huge_pages(recording, objects) { Readership::SmallBlocks } else { Readership::Parts }
        } else if all.pairs >= 2 * MIN_PAIRS {
            Readership::Whole
        } else {
            Readership::Unknown
        }
    }

    fn has_mixed_huge_pages(&self, recording: usize, objects: &[u64]) -> bool {
        let in_one_huge_page =
            |a: &SampledPage, b: &SampledPage| a.address / HUGE_PAGE_BYTES == b.address / HUGE_PAGE_BYTES;
        let huge_pages = self.of(recording, objects).flat_map(|pages| pages.chunk_by(in_one_huge_page));
        let (mut seen, mut mixed) = (0, 0);
        for pages in huge_pages.filter(|pages| pages.len() > 1) {
            seen += 1;
            mixed += u32::from(!pages.iter().map(|page| page.reader).all_equal());
        }
        mixed > 1 && f64::from(mixed) >= MIN_MIXED_HUGE_PAGES * f64::from(seen)
    }

    /// Whether most of the sampled pages are huge, if the samples say.
    pub fn are_huge(&self, recording: usize, objects: &[u64]) -> Option<bool> {
        let sizes = self.of(recording, objects).flatten().filter_map(|page| page.is_huge).counts();
        (!sizes.is_empty()).then(|| sizes.get(&true) > sizes.get(&false))
    }
}
