//! Distributions as stepped outlines, which stay readable where bars would hide each other.

use itertools::Itertools;
use memlat_analysis::model::quantity::percent;
use memlat_analysis::query::Scan;

use super::axis::AxisScale;
use super::bins::binned;
use super::lines::LineChart;
use super::palette::Stroke;
use super::series::{MAX_OVERLAID_PAIRS, Series, SeriesSplit};
use crate::wording::captions::{self, Labels};

/// Distributions over shared bins.
#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    pub labels: Labels,
    /// Positive, ascending and log-spaced. There is one more edge than there are bins.
    pub edges: Vec<f64>,
    /// A share from 0 to 1 for each bin. The most important series comes first.
    pub series: Vec<Series<f64>>,
}

impl Histogram {
    pub(super) fn of(scan: &Scan, split: &SeriesSplit) -> Self {
        let mut groups = split.measured();
        // In panels of one scale, a small pair's shape would be a flat line.
        let is_each_whole = groups.iter().filter(|group| group.pair.is_some()).count() > MAX_OVERLAID_PAIRS
            && groups.iter().any(|group| !group.sums.is_thin());
        let mut remark = "";
        if is_each_whole && groups.iter().any(|group| group.sums.is_thin()) {
            groups.retain(|group| !group.sums.is_thin());
            remark = captions::THIN_PAIRS_LEFT_OUT;
        }
        let (edges, shares) = binned(&groups.iter().map(|group| (&group.sums, &group.spread)).collect_vec());
        let all_weight = split.breakdown.total.measured_weight as f64;
        let series = groups.iter().zip(shares).map(|(group, shares)| {
            let part = if is_each_whole { 1.0 } else { group.sums.measured_weight as f64 / all_weight };
            group.series(shares.into_iter().map(|share| share * part).collect())
        });
        let y =
            if is_each_whole { "Share of the pair's loads, per bin" } else { "Share of all sampled loads, per bin" };
        Self { labels: split.labels(scan, y, remark), edges, series: series.collect() }
    }
}

/// Each series's share per bin, over a logarithmic axis.
pub fn draw(data: &Histogram) -> String {
    let tips = data.edges.iter().copied().tuple_windows().enumerate().map(|(bin, (from, to))| {
        let filled = data.series.iter().take(Stroke::DISTINCT).filter_map(|one| Some((one, *one.points.get(bin)?)));
        let shares =
            filled.filter(|(_, share)| *share > 0.0).map(|(one, share)| format!("{} in {}", percent(share), one.name));
        ((from, to), [format!("{from:.0} to {to:.0}")].into_iter().chain(shares).collect())
    });
    LineChart::new(&data.labels, (AxisScale::Log, AxisScale::Share), &data.series, |shares| {
        outline(&data.edges, shares)
    })
    .with_tips(tips)
    .render()
}

/// From the first bin that holds anything to the last.
fn outline(edges: &[f64], shares: &[f64]) -> Vec<(f64, f64)> {
    let bins = edges.iter().copied().tuple_windows().zip(shares.iter().copied()).collect_vec();
    let Some((first, last)) = bins.iter().positions(|bin| bin.1 > 0.0).minmax().into_option() else {
        return Vec::new();
    };
    let tops = bins[first..=last].iter().flat_map(|&((left, right), share)| [(left, share), (right, share)]);
    [(edges[first], 0.0)].into_iter().chain(tops).chain([(edges[last + 1], 0.0)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outline_spans_only_the_bins_in_use() {
        let edges = [1.0, 2.0, 4.0, 8.0];
        assert_eq!(outline(&edges, &[0.0, 1.0, 0.0]), [(2.0, 0.0), (2.0, 1.0), (4.0, 1.0), (4.0, 0.0)]);
        assert_eq!(outline(&edges, &[0.0; 3]), []);
    }
}
