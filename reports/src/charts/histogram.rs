//! Distributions as stepped outlines, which stay readable where bars would hide each other.

use itertools::Itertools;
use memlat_analysis::analyses::chart_data::Histogram;
use memlat_analysis::model::quantity::percent;

use super::axis::Scale;
use super::lines::LineChart;
use super::palette::Stroke;

/// Each series's share per bin, over a logarithmic axis.
pub fn histogram(data: &Histogram) -> String {
    let tips = data.edges.iter().copied().tuple_windows().enumerate().map(|(bin, (from, to))| {
        let filled = data.series.iter().take(Stroke::DISTINCT).filter_map(|one| Some((one, *one.points.get(bin)?)));
        let shares =
            filled.filter(|(_, share)| *share > 0.0).map(|(one, share)| format!("{} in {}", percent(share), one.name));
        ((from, to), [format!("{from:.0} to {to:.0}")].into_iter().chain(shares).collect())
    });
    LineChart::new(&data.labels, (Scale::Log, Scale::Share), &data.series, |shares| outline(&data.edges, shares))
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
