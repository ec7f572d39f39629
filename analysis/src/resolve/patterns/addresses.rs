//! What a stream's sampled addresses show by themselves.

use itertools::Itertools;

use crate::model::ids::{LINE_BYTES, Nanos};

/// Fewer addresses than this can be in order, or a multiple of something apart, by chance.
pub const MIN_ADDRESSES: usize = 8;
/// In a sweep at least this share of the steps go one way. The rest are restarts. In anything else it is half.
const SWEEP_SHARE: f64 = 0.7;

/// A sample with an address.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub thread: u64,
    /// The sample's place among all the thread's samples.
    pub number: u64,
    /// The time that the thread had spent in the loop, or else the time of day.
    pub clock: Nanos,
    pub address: u64,
    pub region: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Addresses {
    /// If they sweep: the median rate in bytes a second, which is negative going down.
    pub sweep: Option<f64>,
    /// Each thread stays on one cache line.
    pub is_on_one_line: bool,
    pub extent_bytes: Option<u64>,
}

pub fn median<T: Copy + PartialOrd>(mut values: Vec<T>) -> Option<T> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, |a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal)).1)
}

impl Addresses {
    /// `points` are in the order of their threads and times.
    pub fn new(points: &[Point]) -> Self {
        let steps = points.array_windows().filter(|[from, to]| from.thread == to.thread).collect_vec();
        let stays = steps.iter().filter(|[from, to]| from.address / LINE_BYTES == to.address / LINE_BYTES).count();
        let is_on_one_line = steps.len() >= 3 && 10 * stays >= 9 * steps.len();
        Self {
            // A sweep that takes a few sampling periods has started again between most of its samples, but not
            // between those that follow one another closely.
            sweep: [u64::MAX, 3, 1].into_iter().find_map(|within| sweep(&steps, within)).filter(|_| !is_on_one_line),
            is_on_one_line,
            extent_bytes: (points.len() >= MIN_ADDRESSES).then(|| extent(points)),
        }
    }
}

/// The median rate of the steps that are at most `within` samples long, if those go one way.
fn sweep(steps: &[&[Point; 2]], within: u64) -> Option<f64> {
    let rate = |[from, to]: &&[Point; 2]| {
        let is_comparable = from.region == to.region && from.address != to.address && to.number - from.number <= within;
        let nanos = to.clock.abs_diff(from.clock).max(1);
        is_comparable.then(|| to.address.wrapping_sub(from.address) as i64 as f64 * 1e9 / nanos as f64)
    };
    let (up, down): (Vec<f64>, Vec<f64>) = steps.iter().filter_map(rate).partition(|&rate| rate > 0.0);
    let (moves, lead) = ((up.len() + down.len()) as f64, up.len().abs_diff(down.len()) as f64);
    let most = if up.len() > down.len() { up } else { down };
    // Among scattered addresses, the lead of one direction has a standard deviation of √(moves / 3), and of √moves if
    // the steps do not adjoin.
    let deviations = if within == u64::MAX { 2.0 } else { 3.0 };
    let is_sweep =
        most.len() >= MIN_ADDRESSES && most.len() as f64 >= SWEEP_SHARE * moves && lead > deviations * moves.sqrt();
    median(most).filter(|_| is_sweep)
}

/// The span in each region, leaving out the outer twentieth on each side and making up for it.
fn extent(points: &[Point]) -> u64 {
    let places = points.iter().map(|point| (point.region, point.address)).sorted_unstable().collect_vec();
    let span = |places: &[(u64, u64)]| {
        let outer = places.len() / 20;
        let inner = places[places.len() - 1 - outer].1 - places[outer].1;
        (inner as f64 * places.len() as f64 / (places.len() - 2 * outer) as f64) as u64
    };
    places.chunk_by(|a, b| a.0 == b.0).map(span).fold(0, u64::saturating_add)
}

/// The greatest common divisor of the distances between one instruction's addresses.
pub fn spacing(points: &[Point]) -> Option<u64> {
    fn gcd(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let pairs = points.array_windows().filter(|[a, b]| a.region == b.region && a.address != b.address);
    let distances = pairs.map(|[a, b]| a.address.abs_diff(b.address)).collect_vec();
    (distances.len() >= MIN_ADDRESSES).then(|| distances.into_iter().fold(0, gcd))
}

/// Whether one instruction's addresses are at the same offset of each stride, as those of a field are. A walk down a
/// matrix's columns has another offset in each column. A few offsets pass, since one loop may serve several arrays.
pub fn keep_their_offset(points: &[Point], stride: u64) -> Option<bool> {
    let counts = points.iter().counts_by(|point| (point.region, point.address % stride.max(1)));
    let by_region = counts.into_iter().map(|((region, _), count)| (region, count)).into_group_map();
    let commonest: usize = by_region.into_values().flat_map(|counts| counts.into_iter().k_largest(3)).sum();
    (points.len() >= 2 * MIN_ADDRESSES).then_some(10 * commonest >= 9 * points.len())
}
