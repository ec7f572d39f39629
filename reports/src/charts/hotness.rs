//! The share of the cost that the hottest bytes have.

use memlat_analysis::chart_data::Curve;

use super::axis::Scale;
use super::lines::LineChart;

/// Shares over a logarithmic size in bytes.
pub fn hotness(data: &Curve) -> String {
    let chart = LineChart::new(&data.labels, (Scale::Bytes, Scale::Share), &data.series, <[_]>::to_vec);
    // A line through one page alone would have no length.
    if data.series.iter().all(|series| series.points.len() < 4) { chart.with_dots() } else { chart }.render()
}
