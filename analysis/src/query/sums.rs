//! The sums of a group. They are integers, so the order of adding cannot change them.

use std::iter::Sum;
use std::ops::{AddAssign, RangeInclusive};

/// A row with fewer samples than this says little.
const THIN_SAMPLES: u64 = 20;
/// The normal quantile for 95% confidence.
const Z: f64 = 1.96;

/// What the samples of a group add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sums {
    /// How many there are.
    pub samples: u64,
    /// Their periods: the events that they stand for.
    pub weight: u64,
    /// The periods of those that have a latency.
    pub measured_weight: u64,
    /// Their latencies, unweighted.
    pub latency: u64,
    /// Their latencies, each times its period.
    pub weighted_latency: u128,
    /// It saturates, at millions of samples, where an interval no longer matters.
    squared_weight: u64,
}

impl Sums {
    #[inline]
    pub(crate) fn add(&mut self, latency: u32, period: u32) {
        let (latency, period) = (u64::from(latency), u64::from(period));
        self.samples += 1;
        self.weight += period;
        self.measured_weight += if latency == 0 { 0 } else { period };
        self.latency += latency;
        self.weighted_latency += u128::from(latency * period);
        self.squared_weight = self.squared_weight.saturating_add(period * period);
    }

    /// Whether any sample has a latency.
    pub fn has_latency(&self) -> bool {
        self.latency > 0
    }

    /// Whether there are too few samples to rely on.
    pub fn is_thin(&self) -> bool {
        self.samples < THIN_SAMPLES
    }

    /// The weighted mean latency.
    pub fn mean(&self) -> Option<f64> {
        (self.measured_weight > 0).then(|| self.weighted_latency as f64 / self.measured_weight as f64)
    }

    /// Its part of the events in `total`.
    pub fn share(&self, total: &Self) -> Option<f64> {
        (total.weight > 0).then(|| self.weight as f64 / total.weight as f64)
    }

    /// Its part of the latency in `total`.
    pub fn latency_share(&self, total: &Self) -> Option<f64> {
        (self.has_latency() && total.weighted_latency > 0)
            .then(|| self.weighted_latency as f64 / total.weighted_latency as f64)
    }

    /// What rows are ranked by: weighted latency if `total` has any, and else weight.
    pub fn cost(&self, total: &Self) -> u128 {
        if total.has_latency() { self.weighted_latency } else { self.weight.into() }
    }

    /// Its part of the [cost](Self::cost) of `total`; 0 if that is empty.
    pub fn cost_share(&self, total: &Self) -> f64 {
        self.cost(total) as f64 / total.cost(total).max(1) as f64
    }

    /// How many samples of equal period would say as much (Kish's effective size).
    pub fn effective_samples(&self) -> f64 {
        ((self.weight as f64).powi(2) / self.squared_weight.max(1) as f64).min(self.samples as f64)
    }

    /// The 95% Wilson interval of a share of these samples.
    pub fn interval(&self, share: f64) -> RangeInclusive<f64> {
        let spread = Z * Z / self.effective_samples().max(f64::EPSILON);
        let centre = (share + spread / 2.0) / (1.0 + spread);
        let margin = (spread * share * (1.0 - share) + spread * spread / 4.0).sqrt() / (1.0 + spread);
        (centre - margin).max(0.0)..=(centre + margin).min(1.0)
    }
}

impl AddAssign<&Self> for Sums {
    fn add_assign(&mut self, other: &Self) {
        self.samples += other.samples;
        self.weight += other.weight;
        self.measured_weight += other.measured_weight;
        self.latency += other.latency;
        self.weighted_latency += other.weighted_latency;
        self.squared_weight = self.squared_weight.saturating_add(other.squared_weight);
    }
}

impl<'a> Sum<&'a Self> for Sums {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unmeasured_sample_counts_but_has_no_latency() {
        let mut sums = Sums::default();
        [(100, 3), (200, 1), (0, 1000)].into_iter().for_each(|(latency, period)| sums.add(latency, period));
        assert_eq!((sums.samples, sums.latency, sums.mean()), (3, 300, Some(125.0)));
    }

    #[test]
    fn the_interval_is_wilsons() {
        let mut sums = Sums::default();
        (0..100).for_each(|_| sums.add(1, 7));
        let interval = sums.interval(0.2);
        assert!((interval.start() - 0.1334).abs() < 1e-3 && (interval.end() - 0.2888).abs() < 1e-3, "{interval:?}");
    }
}
