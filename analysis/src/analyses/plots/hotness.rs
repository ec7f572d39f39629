//! How much of the cost falls on the hottest bytes: the fast memory that a tiered machine needs.
//!
//! Ranking pages by their samples would flatter: a gibibyte read evenly and sampled a thousand times shows a thousand
//! hot pages. So thinly sampled neighbours are pooled, and a pool stands for all the memory that it spans.

use itertools::Itertools;
use rayon::slice::ParallelSliceMut;

use super::caption::{caption, cost_name, counted_loads};
use crate::analyses::chart_data::{Chart, Curve, Labels, Series};
use crate::analyses::remote::Counted;
use crate::model::ids::PAGE_BYTES;
use crate::model::quantity::size;
use crate::model::sample::Column;
use crate::query::{Condition, Query, Scan, Sums};

/// Enough samples to say how hot a pool is.
const POOL_SAMPLES: u64 = 64;
/// A gap of this many times a pool's median is unused memory. By chance it occurs once in a million.
const HOLE_FACTOR: u64 = 20;
/// Each point of the curve is this much larger than the one before.
const POINT_SPACING: f64 = 1.05;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Page {
    /// The recording, the address space and the mapping.
    place: [u64; 3],
    number: u64,
    samples: u64,
    cost: u128,
}

/// The share of the cost against the size of the hottest memory.
pub fn hotness(scan: &Scan) -> Chart {
    let columns = [Column::Recording, Column::Space, Column::MappingStart, Column::Page];
    let [reaches] = scan.run([scan.loads(Query::by(&[Column::Reach]))]);
    let counted = Counted::among(reaches.iter().map(|(key, _)| key[0]));
    let query = scan.loads(Query::by(&columns)).only(Condition::known(Column::Page));
    let [groups] = scan.run([query.only(counted.condition())]);
    let total: Sums = groups.total();
    let page = |(key, sums): (&[u64], &Sums)| Page {
        place: [key[0], key[1], key[2]],
        number: key[3] / PAGE_BYTES,
        samples: sums.samples,
        cost: sums.cost(&total),
    };
    let mut pages = groups.iter().map(page).collect_vec();
    pages.par_sort_unstable();
    let points = curve(pools(&pages), total.cost(&total));

    let cost = cost_name(scan, &total);
    let needed = |share: f64| points.iter().find(|point| point.1 >= share).map(|point| size(point.0 as u64));
    let headline = match [0.5, 0.9].map(needed) {
        [Some(half), Some(most)] => format!("About {half} has half of the {cost}, and {most} has 90%."),
        _ => String::new(),
    };
    let scope =
        format!("It counts {}; sizes are estimated from the spread of their addresses.", counted_loads(scan, counted));
    Chart::Hotness(Curve {
        labels: Labels {
            title: format!("Share of {cost} in the hottest memory"),
            caption: caption(scan, &total, &[&headline, &scope]),
            x: "Size of the hottest memory".to_owned(),
            y: format!("Share of {cost}"),
        },
        series: vec![Series::new("", points)],
    })
}

/// The bytes and the cost of each pool of `pages`, which are in order.
fn pools(pages: &[Page]) -> Vec<(f64, f64)> {
    let mut samples = 0;
    let pools = pages.chunk_by(|page, next| {
        samples += page.samples;
        let is_mapped = page.place[2] != 0;
        let goes_on = is_mapped && page.place == next.place && samples.max(next.samples) < POOL_SAMPLES;
        samples *= u64::from(goes_on);
        goes_on
    });
    let measure = |pool: &[Page]| {
        let mut gaps = pool.windows(2).map(|pair| pair[1].number - pair[0].number).sorted().collect_vec();
        let median = gaps.get(gaps.len().saturating_sub(1) / 2).copied().unwrap_or(1);
        gaps.retain(|&gap| gap / HOLE_FACTOR <= median);
        // Two or three stray samples say nothing about what lies between them.
        let spacing = if gaps.len() < 3 { 1.0 } else { gaps.iter().sum::<u64>() as f64 / gaps.len() as f64 };
        (spacing * (pool.len() as u64 * PAGE_BYTES) as f64, pool.iter().map(|page| page.cost).sum::<u128>() as f64)
    };
    pools.map(measure).collect()
}

/// Sizes from one page up, each with the share of the hottest pools that fit in it.
fn curve(mut pools: Vec<(f64, f64)>, total: u128) -> Vec<(f64, f64)> {
    pools.sort_by(|a, b| (b.1 / b.0).total_cmp(&(a.1 / a.0)).then(a.0.total_cmp(&b.0)));
    let (mut points, mut next) = (Vec::new(), PAGE_BYTES as f64);
    let (mut bytes, mut share) = (0.0, 0.0);
    for &(pool_bytes, cost) in &pools {
        let pool_share = cost / total.max(1) as f64;
        while next <= bytes + pool_bytes {
            points.push((next, share + pool_share * (next - bytes) / pool_bytes));
            next = (next * POINT_SPACING / PAGE_BYTES as f64).ceil() * PAGE_BYTES as f64;
        }
        (bytes, share) = (bytes + pool_bytes, share + pool_share);
    }
    points.extend((!pools.is_empty()).then_some((bytes, share)));
    points
}
