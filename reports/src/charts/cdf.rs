//! Cumulative distributions as staircases.

use memlat_analysis::analyses::chart_data::Cdf;

use super::axis::Scale;
use super::lines::LineChart;

/// Each series's share at or below a value, over a logarithmic axis.
pub fn cdf(data: &Cdf) -> String {
    LineChart::new(&data.labels, (Scale::Log, Scale::Share), &data.series, staircase).render()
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
