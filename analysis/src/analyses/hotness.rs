//! How much of the cost falls on the hottest bytes: the fast memory that a tiered machine needs.
//!
//! Ranking pages by their samples would flatter: a gibibyte read evenly and sampled a thousand times shows a thousand
//! hot pages. So thinly sampled neighbours are pooled, and a pool stands for all the memory that it spans.

use itertools::Itertools;
use rayon::slice::ParallelSliceMut;

use super::remote::Counted;
use crate::model::ids::PAGE_BYTES;
use crate::model::sample::Column;
use crate::query::{Condition, Query, Scan, Sums};

/// Enough samples to say how hot a pool is.
const POOL_SAMPLES: u64 = 64;
/// A gap of this many times a pool's median is unused memory. By chance it occurs once in a million.
const HOLE_FACTOR: u64 = 20;
/// Each point of the curve is this much larger than the one before.
const POINT_SPACING: f64 = 1.05;

crate::group_key! {
    struct ByReach { reach: u64 = Reach }

    /// Pages are pooled only within one of these.
    #[derive(PartialOrd, Ord)]
    struct Region { recording: usize = Recording, space: u64 = Space, mapping_start: u64 = MappingStart }

    struct ByPage { page: u64 = Page }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HotPage {
    region: Region,
    number: u64,
    samples: u64,
    cost: u128,
}

struct PagePool {
    bytes: f64,
    cost: f64,
}

/// The share of the cost against the size of the hottest memory.
#[non_exhaustive]
pub struct Hotness {
    /// Sizes in bytes from one page up, each with the share of the cost that the hottest memory of that size has.
    pub points: Vec<(f64, f64)>,
    /// Which loads it counts.
    pub counted: Counted,
    /// Those loads.
    pub total: Sums,
}

impl Hotness {
    /// Reads the samples twice.
    pub fn new(scan: &Scan) -> Self {
        let [reaches] = scan.run([scan.loads(Query::of::<ByReach>())]);
        let counted = Counted::among(reaches.typed::<ByReach>().map(|(key, _)| key.reach));
        let query = scan.loads(Query::of::<(Region, ByPage)>()).only(Condition::known(Column::Page));
        let [groups] = scan.run([query.only(counted.condition())]);
        let total = groups.total();
        let page = |((region, ByPage { page }), sums): ((Region, ByPage), &Sums)| HotPage {
            region,
            number: page / PAGE_BYTES,
            samples: sums.samples,
            cost: sums.cost(&total),
        };
        let mut pages = groups.typed().map(page).collect_vec();
        pages.par_sort_unstable();
        Self { points: curve(pools(&pages), total.cost(&total)), counted, total }
    }

    /// How many bytes have this share of the cost.
    pub fn bytes_with(&self, share: f64) -> Option<u64> {
        self.points.iter().find(|&&(_, reached)| reached >= share).map(|&(bytes, _)| bytes as u64)
    }
}

/// `pages` are in order.
fn pools(pages: &[HotPage]) -> Vec<PagePool> {
    let mut samples = 0;
    let pools = pages.chunk_by(|page, next| {
        samples += page.samples;
        let is_mapped = page.region.mapping_start != 0;
        let goes_on = is_mapped && page.region == next.region && samples.max(next.samples) < POOL_SAMPLES;
        if !goes_on {
            samples = 0;
        }
        goes_on
    });
    pools.map(PagePool::of).collect()
}

impl PagePool {
    fn of(pages: &[HotPage]) -> Self {
        let mut gaps = pages.windows(2).map(|pair| pair[1].number - pair[0].number).sorted().collect_vec();
        let median = gaps.get(gaps.len().saturating_sub(1) / 2).copied().unwrap_or(1);
        gaps.retain(|&gap| gap / HOLE_FACTOR <= median);
        // Two or three stray samples say nothing about what lies between them.
        let spacing = if gaps.len() < 3 { 1.0 } else { gaps.iter().sum::<u64>() as f64 / gaps.len() as f64 };
        Self {
            bytes: spacing * (pages.len() as u64 * PAGE_BYTES) as f64,
            cost: pages.iter().map(|page| page.cost).sum::<u128>() as f64,
        }
    }

    fn heat(&self) -> f64 {
        self.cost / self.bytes
    }
}

fn curve(mut pools: Vec<PagePool>, total: u128) -> Vec<(f64, f64)> {
    pools.sort_by(|a, b| b.heat().total_cmp(&a.heat()).then(a.bytes.total_cmp(&b.bytes)));
    let mut points = Vec::new();
    let mut next = PAGE_BYTES as f64;
    let (mut bytes, mut share) = (0.0, 0.0);
    for pool in &pools {
        let pool_share = pool.cost / total.max(1) as f64;
        while next <= bytes + pool.bytes {
            points.push((next, share + pool_share * (next - bytes) / pool.bytes));
            next = (next * POINT_SPACING / PAGE_BYTES as f64).ceil() * PAGE_BYTES as f64;
        }
        bytes += pool.bytes;
        share += pool_share;
    }
    if !pools.is_empty() {
        points.push((bytes, share));
    }
    points
}
