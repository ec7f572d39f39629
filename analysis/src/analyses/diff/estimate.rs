//! A figure of one run, with its sampling error.
//!
//! The samples of a run are not independent, so errors come from how its blocks of time differ.

use itertools::Itertools;

use super::figure::Figure;
use crate::query::{Spread, Sums};

/// Standard errors on each side of a change. A comparison has many rows, and none should stand out by chance.
pub const ERRORS: f64 = 3.0;
/// A latency needs samples in this many blocks for its error to be known.
const MIN_BLOCKS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    /// The standard error. It is `None` where too few samples stand behind the value.
    pub error: Option<f64>,
}

impl Estimate {
    /// A figure that was read from a clock.
    pub fn exact(value: f64) -> Self {
        Self { value, error: Some(0.0) }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, error: self.error.map(|error| error * factor) }
    }

    /// What the blocks add up to. They are a part of the samples of `whole`.
    pub fn amount(blocks: &[Sums], whole: &Sums, figure: Figure) -> Self {
        let amounts = blocks.iter().map(|block| figure.measure(block)).collect_vec();
        // The sum of no numbers would be -0.0.
        let value = amounts.iter().fold(0.0, |sum, amount| sum + amount);
        // Blocks that happen to agree say no more than independent samples would.
        let least_error = value / blocks.iter().sum::<Sums>().effective_samples().max(1.0).sqrt();
        Self { value, error: (!whole.is_thin()).then(|| error_of_sum(&amounts).max(least_error)) }
    }

    /// The share that `parts` have of `wholes`, block by block.
    pub fn share(parts: &[Sums], wholes: &[Sums], figure: Figure) -> Option<Self> {
        let measures = parts.iter().zip(wholes).map(|(part, whole)| (figure.measure(part), figure.measure(whole)));
        let (value, error) = ratio(measures)?;
        let whole: Sums = wholes.iter().sum();
        let independent = whole.interval(value);
        // A 95% interval is four standard errors wide.
        let least_error = (independent.end() - independent.start()) / 4.0;
        Some(Self { value, error: (!whole.is_thin()).then_some(error.max(least_error)) })
    }

    pub fn mean(blocks: &[Sums]) -> Option<Self> {
        let (value, error) =
            ratio(blocks.iter().map(|block| (block.weighted_latency as f64, block.measured_weight as f64)))?;
        Some(Self { value, error: has_enough(blocks).then_some(error) })
    }

    /// The error of the share below the percentile, turned into cycles by the distribution (Woodruff's method).
    pub fn percentile(blocks: &[(Sums, Spread)], percent: u8) -> Option<Self> {
        let mut whole = Spread::default();
        for (_, spread) in blocks {
            whole.merge(spread);
        }
        let value = whole.percentiles([percent])[0]?;
        let weight_up_to =
            |spread: &Spread| spread.points().iter().filter(|point| point.0 <= value).map(|point| point.1 as f64).sum();
        let (_, error) =
            ratio(blocks.iter().map(|(sums, spread)| (weight_up_to(spread), sums.measured_weight as f64)))?;

        let sums: Vec<Sums> = blocks.iter().map(|block| block.0).collect();
        let total: Sums = sums.iter().sum();
        let share = f64::from(percent) / 100.0;
        let reach = ERRORS * error.max((share * (1.0 - share) / total.effective_samples()).sqrt());
        let points = whole.points();
        let distance_to = |share: f64| {
            let mut left = share * total.measured_weight as f64;
            let reached = points.iter().find_or_last(|point| {
                left -= point.1 as f64;
                left <= 0.0
            });
            reached.map(|point| point.0.0.abs_diff(value.0))
        };
        let error = f64::from(distance_to(share + reach)?.max(distance_to(share - reach)?)) / ERRORS;
        Some(Self { value: value.0.into(), error: has_enough(&sums).then_some(error) })
    }
}

fn has_enough(blocks: &[Sums]) -> bool {
    blocks.iter().filter(|block| block.has_latency()).count() >= MIN_BLOCKS && !blocks.iter().sum::<Sums>().is_thin()
}

/// The ratio of two sums over blocks, and its standard error.
fn ratio(blocks: impl Iterator<Item = (f64, f64)>) -> Option<(f64, f64)> {
    let blocks = blocks.filter(|block| block.1 > 0.0).collect_vec();
    let (part, whole) = blocks.iter().copied().reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    let value = part / whole;
    let residuals = blocks.iter().map(|(part, block)| (part - value * block) / whole).collect_vec();
    Some((value, error_of_sum(&residuals)))
}

/// It comes from the differences of neighbours, so that the phases of a program, which every run has, count only
/// where they meet.
fn error_of_sum(blocks: &[f64]) -> f64 {
    let count = blocks.len() as f64;
    let squares: f64 = blocks.array_windows().map(|[first, next]| (next - first).powi(2)).sum();
    (squares * count / (2.0 * (count - 1.0).max(1.0))).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The error of a part that has this many of each block's 1,000 samples.
    fn error(in_block: impl Fn(usize) -> u32) -> f64 {
        let sums = |samples: u32| {
            let mut sums = Sums::default();
            (0..samples).for_each(|_| sums.add(0, 1));
            sums
        };
        let parts: Vec<Sums> = (0..32).map(|block| sums(in_block(block))).collect();
        Estimate::share(&parts, &[sums(1000); 32], Figure::Share).unwrap().error.unwrap()
    }

    #[test]
    fn bursts_are_less_certain_than_phases() {
        assert!((0.002..0.003).contains(&error(|_| 500)));
        assert!((0.02..0.03).contains(&error(|block| if block < 16 { 1000 } else { 0 })));
        assert!(error(|block| if block % 2 == 0 { 1000 } else { 0 }) > 0.1);
    }
}
