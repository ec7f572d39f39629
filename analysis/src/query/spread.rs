//! The distribution of a group's latencies.

use hdrhistogram::Histogram;
use smallvec::SmallVec;

use crate::model::ids::Cycles;

/// With more latencies than this, a histogram is smaller.
const MAX_KEPT: usize = 1024;
const SHORT: usize = 2048;
/// Keeps every value within 1% of its bucket.
const SIGNIFICANT_DIGITS: u8 = 2;

/// Weighted latencies. Which form they take depends only on their number, so threads cannot change a percentile.
#[derive(Clone, Debug)]
pub struct Spread(Form);

#[derive(Clone, Debug)]
enum Form {
    /// Latencies with their periods.
    Kept(SmallVec<[(u32, u32); 2]>),
    /// The weight of each short latency, and the rest. Recording in a histogram costs several times a plain addition, so the
    /// short ones enter it only when it is read.
    Counted(Box<[u64]>, Box<Long>),
}

/// The latencies from [`SHORT`] up.
#[derive(Clone, Debug)]
struct Long {
    histogram: Histogram<u64>,
    max: u32,
}

impl Long {
    fn add(&mut self, latency: u32, weight: u64) {
        self.max = self.max.max(latency);
        self.histogram.record_n(latency.into(), weight).expect("the histogram grows to fit");
    }

    /// All latencies of a group.
    fn with_short(&self, short: &[u64]) -> Self {
        let mut all = self.clone();
        measured(short).for_each(|(latency, weight)| all.add(latency, weight));
        all
    }
}

/// The short latencies that occur, with their weights. 0 is no measurement.
fn measured(short: &[u64]) -> impl DoubleEndedIterator<Item = (u32, u64)> {
    short
        .iter()
        .enumerate()
        .skip(1)
        .filter(|(_, weight)| **weight > 0)
        .map(|(latency, &weight)| (latency as u32, weight))
}

impl Default for Spread {
    fn default() -> Self {
        Self(Form::Kept(SmallVec::new()))
    }
}

impl Spread {
    #[inline]
    pub(crate) fn add(&mut self, latency: u32, period: u32) {
        if let Form::Counted(short, _) = &mut self.0
            && let Some(weight) = short.get_mut(latency as usize)
        {
            *weight += u64::from(period);
        } else if latency != 0 {
            self.add_with_room(latency, period.into());
        }
    }

    #[inline(never)]
    fn add_with_room(&mut self, latency: u32, weight: u64) {
        match &mut self.0 {
            Form::Counted(_, long) if latency as usize >= SHORT => long.add(latency, weight),
            Form::Counted(short, _) => {
                if short.len() <= latency as usize {
                    *short = short
                        .iter()
                        .copied()
                        .chain(std::iter::repeat(0))
                        .take((latency as usize + 1).next_multiple_of(128))
                        .collect();
                }
                short[latency as usize] += weight;
            }
            Form::Kept(kept) => {
                // With millions of groups, growing by doubling would take most of the time.
                if kept.len() == kept.capacity() {
                    kept.reserve_exact((4 * kept.len()).clamp(16, MAX_KEPT + 1) - kept.len());
                }
                kept.push((latency, weight as u32));
                if kept.len() > MAX_KEPT {
                    self.start_counting();
                }
            }
        }
    }

    #[cold]
    fn start_counting(&mut self) {
        let histogram = Histogram::new(SIGNIFICANT_DIGITS).expect("the precision is valid");
        let kept = std::mem::replace(self, Self(Form::Counted(Box::default(), Box::new(Long { histogram, max: 0 }))));
        self.merge(&kept);
    }

    /// Adds the latencies of `other`.
    pub fn merge(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (_, Form::Kept(kept)) => kept.iter().for_each(|&(latency, period)| self.add(latency, period)),
            (Form::Counted(_, own), Form::Counted(short, long)) => {
                own.max = own.max.max(long.max);
                own.histogram.add(&long.histogram).expect("the histogram grows to fit");
                measured(short).rev().for_each(|(latency, weight)| self.add_with_room(latency, weight));
            }
            (Form::Kept(_), Form::Counted(..)) => {
                self.start_counting();
                self.merge(other);
            }
        }
    }

    /// Latencies with their weights, ascending. Each is within 0.4% of those that it stands for.
    pub fn points(&self) -> Vec<(Cycles, u64)> {
        match &self.0 {
            Form::Kept(kept) => {
                let mut points: Vec<_> =
                    kept.iter().map(|&(latency, period)| (Cycles(latency), period.into())).collect();
                points.sort_unstable();
                points
            }
            Form::Counted(short, long) => {
                let Long { histogram, max } = &long.with_short(short);
                let middle = |value| Cycles(histogram.median_equivalent(value).min((*max).into()) as u32);
                histogram
                    .iter_recorded()
                    .map(|bucket| (middle(bucket.value_iterated_to()), bucket.count_at_value()))
                    .collect()
            }
        }
    }

    /// Weighted nearest-rank percentiles, such as `[50, 99]`.
    pub fn percentiles<const N: usize>(&self, percents: [u8; N]) -> [Option<Cycles>; N] {
        let mut points = self.points();
        let mut total = 0;
        for (_, weight) in &mut points {
            total += *weight;
            *weight = total;
        }
        percents.map(|percent| {
            let rank = (u128::from(total) * u128::from(percent)).div_ceil(100);
            points.get(points.partition_point(|&(_, reached)| u128::from(reached) < rank)).map(|&(latency, _)| latency)
        })
    }

    /// The exact maximum.
    pub fn max(&self) -> Option<Cycles> {
        match &self.0 {
            Form::Kept(kept) => kept.iter().map(|&(latency, _)| Cycles(latency)).max(),
            Form::Counted(short, long) => {
                Some(Cycles(long.max.max(measured(short).next_back().map_or(0, |(latency, _)| latency))))
            }
        }
    }

    /// The share of the weight between each two neighbouring `edges`, the lower one included.
    pub fn shares_between(&self, edges: &[f64]) -> Vec<f64> {
        let points = self.points();
        let weight_below = |edge: f64| {
            points.iter().take_while(|(latency, _)| f64::from(latency.0) < edge).map(|(_, weight)| weight).sum::<u64>()
        };
        let total = weight_below(f64::INFINITY).max(1) as f64;
        edges.windows(2).map(|bin| (weight_below(bin[1]) - weight_below(bin[0])) as f64 / total).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_weighted_and_nearest_rank() {
        let mut spread = Spread::default();
        [(300, 1), (0, 50), (100, 90), (200, 9)].into_iter().for_each(|(latency, period)| spread.add(latency, period));
        assert_eq!(spread.percentiles([90, 99, 100]), [100, 200, 300].map(|cycles| Some(Cycles(cycles))));
        assert_eq!(Spread::default().percentiles([50]), [None]);
    }

    #[test]
    fn a_histogram_stays_within_one_percent_and_keeps_the_maximum() {
        let mut spread = Spread::default();
        (1..=100_001).for_each(|latency| spread.add(latency, 1));
        for (found, expected) in spread.percentiles([50, 90, 99]).into_iter().zip([50_001.0, 90_001.0, 99_001.0]) {
            assert!((f64::from(found.unwrap().0) / expected - 1.0).abs() < 0.01);
        }
        assert_eq!(spread.max(), Some(Cycles(100_001)));
    }
}
