//! The share of the cost that the hottest bytes have.

use itertools::Itertools;
use memlat_analysis::analyses::hotness::Hotness;
use memlat_analysis::model::quantity::{percent, size};
use memlat_analysis::query::Scan;

use super::axis::AxisScale;
use super::lines::{Curve, LineChart};
use super::series::Series;
use crate::wording::captions;

pub fn curve(scan: &Scan) -> Curve {
    let hotness = Hotness::new(scan);
    Curve { labels: captions::hotness(scan, &hotness), series: vec![Series::new("", hotness.points)] }
}

/// Shares over a logarithmic size in bytes.
pub fn draw(data: &Curve) -> String {
    let chart = LineChart::new(&data.labels, (AxisScale::Bytes, AxisScale::Share), &data.series, <[_]>::to_vec);
    let steps = data.series.iter().flat_map(|series| series.points.iter().step_by(2).tuple_windows());
    let chart = chart.with_tips(steps.map(|(before, &(bytes, share))| {
        ((before.0, bytes), vec![format!("{} in the hottest {}", percent(share), size(bytes as u64))])
    }));
    // A line through one page alone would have no length.
    if data.series.iter().all(|series| series.points.len() < 4) { chart.with_dots() } else { chart }.render()
}
