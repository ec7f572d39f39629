//! Figures of one run with their errors, and the change between two.
//!
//! Samples of a run are not independent, so errors come from how blocks of time differ. And two identical runs differ
//! by more than either can know: they get other pages, cores and neighbours. So every interval has an allowance too.

use itertools::Itertools;

use crate::query::table::Unit;
use crate::query::{Spread, Sums};

/// Standard errors on each side of a change. A comparison has many rows, and none should stand out by chance.
const ERRORS: f64 = 3.0;
/// What a share may differ by between identical runs: this much, and a part of its distance from 0 or 1.
const SHARE_ALLOWANCE: (f64, f64) = (0.02, 0.15);
/// The same for a latency, as a part of it.
const LATENCY_ALLOWANCE: f64 = 0.1;
/// A latency needs samples in this many blocks for its error to be known.
const MIN_BLOCKS: usize = 4;

/// A figure of one run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    /// `None` where too few samples stand behind it.
    error: Option<f64>,
}

impl Estimate {
    /// The share that `parts` have of `wholes`, block by block, in this measure.
    pub fn share(parts: &[Sums], wholes: &[Sums], measure: impl Fn(&Sums) -> u128) -> Option<Self> {
        let (value, error) = ratio(parts.iter().zip(wholes).map(|(part, whole)| (measure(part), measure(whole))))?;
        // Blocks that happen to agree say no more than independent samples would.
        let whole: Sums = wholes.iter().sum();
        let independent = whole.interval(value);
        let least_error = (independent.end() - independent.start()) / 4.0;
        Some(Self { value, error: (!whole.is_thin()).then_some(error.max(least_error)) })
    }

    pub fn mean(blocks: &[Sums]) -> Option<Self> {
        let (value, error) = ratio(blocks.iter().map(|block| (block.weighted_latency, block.measured_weight.into())))?;
        Some(Self { value, error: has_enough(blocks).then_some(error) })
    }

    /// The error of the share below the percentile, turned into cycles by the distribution (Woodruff's method).
    pub fn percentile(blocks: &[(Sums, Spread)], percent: u8) -> Option<Self> {
        let mut whole = Spread::default();
        blocks.iter().for_each(|(_, spread)| whole.merge(spread));
        let value = whole.percentiles([percent])[0]?;
        let weight_up_to = |spread: &Spread| {
            spread.points().iter().filter(|point| point.0 <= value).map(|point| u128::from(point.1)).sum()
        };
        let (_, error) =
            ratio(blocks.iter().map(|(sums, spread)| (weight_up_to(spread), sums.measured_weight.into())))?;
        let sums: Vec<Sums> = blocks.iter().map(|block| block.0).collect();
        let (share, samples) = (f64::from(percent) / 100.0, sums.iter().sum::<Sums>().effective_samples());
        let reach = ERRORS * error.max((share * (1.0 - share) / samples).sqrt());
        let (points, weight) = (whole.points(), sums.iter().sum::<Sums>().measured_weight as f64);
        let at = |share: f64| {
            let mut left = share * weight;
            let reached = points.iter().find_or_last(|point| {
                left -= point.1 as f64;
                left <= 0.0
            });
            reached.map(|point| point.0.0)
        };
        let error = f64::from(at(share + reach)?.abs_diff(value.0).max(at(share - reach)?.abs_diff(value.0))) / ERRORS;
        Some(Self { value: value.0.into(), error: has_enough(&sums).then_some(error) })
    }

    /// The interval of the change from `self` to `after`.
    pub fn change_to(self, after: Self, unit: Unit) -> Option<(f64, f64)> {
        let middle = f64::midpoint(self.value, after.value);
        let allowance = match unit {
            Unit::Share => SHARE_ALLOWANCE.0 + SHARE_ALLOWANCE.1 * middle.min(1.0 - middle),
            _ => LATENCY_ALLOWANCE * middle,
        };
        let (change, margin) = (after.value - self.value, ERRORS * self.error?.hypot(after.error?) + allowance);
        let limit = if unit == Unit::Share { 1.0 } else { f64::INFINITY };
        Some(((change - margin).max(-limit), (change + margin).min(limit)))
    }
}

fn has_enough(blocks: &[Sums]) -> bool {
    blocks.iter().filter(|block| block.has_latency()).count() >= MIN_BLOCKS && !blocks.iter().sum::<Sums>().is_thin()
}

/// The ratio of two sums over blocks, and its standard error. That comes from the differences of neighbours, so that
/// the phases of a program, which every run has, count only where they meet.
fn ratio(blocks: impl Iterator<Item = (u128, u128)>) -> Option<(f64, f64)> {
    let blocks: Vec<(f64, f64)> =
        blocks.filter(|block| block.1 > 0).map(|(part, whole)| (part as f64, whole as f64)).collect();
    let (part, whole) = blocks.iter().copied().reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    let (value, count) = (part / whole, blocks.len() as f64);
    let residual = |(part, block): (f64, f64)| (part - value * block) / whole;
    let squares: f64 = blocks.windows(2).map(|pair| (residual(pair[1]) - residual(pair[0])).powi(2)).sum();
    Some((value, (squares * count / (2.0 * (count - 1.0).max(1.0))).sqrt()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a part that has this many of each block's 1,000 samples.
    fn share(in_block: impl Fn(usize) -> u32) -> Estimate {
        let sums = |samples: u32| {
            let mut sums = Sums::default();
            (0..samples).for_each(|_| sums.add(0, 1));
            sums
        };
        let parts: Vec<Sums> = (0..32).map(|block| sums(in_block(block))).collect();
        Estimate::share(&parts, &[sums(1000); 32], |sums| sums.weight.into()).unwrap()
    }

    #[test]
    fn bursts_widen_the_interval_more_than_phases_do() {
        let steady = share(|_| 250);
        let low_end = |after: Estimate| steady.change_to(after, Unit::Share).unwrap().0;
        assert!(low_end(share(|_| 500)) > 0.15);
        assert!(low_end(share(|block| if block < 16 { 1000 } else { 0 })) > 0.05);
        assert!(low_end(share(|block| if block % 2 == 0 { 1000 } else { 0 })) < 0.0);
    }

    #[test]
    fn no_number_of_samples_makes_a_small_change_clear() {
        assert!(share(|_| 500).change_to(share(|_| 550), Unit::Share).unwrap().0 < 0.0);
    }
}
