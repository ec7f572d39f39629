//! Cumulative distributions as staircases.

use memlat_analysis::query::Scan;

use super::axis::AxisScale;
use super::lines::LineChart;
use super::series::{Series, SeriesLoads, SeriesSplit};
use crate::wording::captions::Labels;

/// Cumulative distributions.
#[derive(Clone, Debug, PartialEq)]
pub struct Cdf {
    pub labels: Labels,
    /// Positive ascending values, each with the share at or below it. The most important series comes first.
    pub series: Vec<Series<(f64, f64)>>,
}

impl Cdf {
    pub(super) fn of(scan: &Scan, split: &SeriesSplit) -> Self {
        let cumulative = |group: &SeriesLoads| {
            let mut reached = 0;
            let points = group.spread.points().into_iter().map(|(latency, weight)| {
                reached += weight;
                (f64::from(latency.0), reached as f64 / group.sums.measured_weight as f64)
            });
            group.series(points.collect())
        };
        Self {
            labels: split.labels(scan, "Share of the series's loads at or below", ""),
            series: split.measured().iter().map(cumulative).collect(),
        }
    }
}

/// Each series's share at or below a value, over a logarithmic axis.
pub fn draw(data: &Cdf) -> String {
    LineChart::new(&data.labels, (AxisScale::Log, AxisScale::Share), &data.series, staircase).render()
}

/// A slope between two points would claim values that were never seen.
fn staircase(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let shares_before = [0.0].into_iter().chain(points.iter().map(|point| point.1));
    points.iter().zip(shares_before).flat_map(|(&(value, share), before)| [(value, before), (value, share)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_rises_only_at_a_value() {
        assert_eq!(staircase(&[(10.0, 0.25), (90.0, 1.0)]), [(10.0, 0.0), (10.0, 0.25), (90.0, 0.25), (90.0, 1.0)]);
    }
}
