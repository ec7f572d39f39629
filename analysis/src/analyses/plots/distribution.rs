//! Histograms and CDFs of latency, and the bars that stand in for them where there is none.

use itertools::Itertools;

use super::caption::caption;
use super::series::Split;
use crate::analyses::chart_data::{Bars, Cdf, Chart, Histogram, Labels, MAX_OVERLAID_PAIRS, Series, bin_of, log_edges};
use crate::model::quantity::{counted, percent};
use crate::query::{Key, Scan, Spread, Sums};

pub const LATENCY_AXIS: &str = "Latency (core cycles)";
const MAX_SERIES: usize = 12;
/// Past the first few bars, a smaller share than this counts among the rest.
const MIN_BAR: f64 = 0.002;
const MIN_BARS: usize = 4;
/// A [`Spread`] tells this many leading bits of a latency apart.
const SIGNIFICANT_BITS: u32 = 8;

/// Latency per bin, with a series for each value of `keys`, or by default for each pair of nodes.
pub fn histogram(scan: &Scan, keys: &[Key]) -> Chart {
    let split = Split::new(scan, keys, MAX_SERIES);
    let total = split.breakdown.total;
    if !total.has_latency() {
        return bars(scan, &split);
    }
    let mut series = measured(&split);
    // In panels of one scale, a small pair's shape would be a flat line.
    let is_each_whole = series.iter().filter(|one| one.pair.is_some()).count() > MAX_OVERLAID_PAIRS
        && series.iter().any(|one| !one.points[0].0.is_thin());
    let mut remark = "";
    if is_each_whole {
        let before = series.len();
        series.retain(|one| !one.points[0].0.is_thin());
        remark = if series.len() < before { "Pairs with few samples are left out." } else { "" };
    }
    let (edges, shares) = binned(&series.iter().map(|one| &one.points[0]).collect_vec());
    let series = series.into_iter().zip(shares).map(|(Series { name, pair, points }, shares)| {
        let part = if is_each_whole { 1.0 } else { points[0].0.measured_weight as f64 / total.measured_weight as f64 };
        Series { name, pair, points: shares.into_iter().map(|share| share * part).collect() }
    });
    let y = if is_each_whole { "Share of the pair's loads, per bin" } else { "Share of all sampled loads, per bin" };
    Chart::Histogram(Histogram { labels: labels(scan, &split, y, remark), edges, series: series.collect() })
}

/// The share of each series's loads at or below a latency. The series are those of [`histogram`].
pub fn cdf(scan: &Scan, keys: &[Key]) -> Chart {
    let split = Split::new(scan, keys, MAX_SERIES);
    if !split.breakdown.total.has_latency() {
        return bars(scan, &split);
    }
    let cumulative = |(sums, spread): &(Sums, Spread)| {
        let steps = spread.points().into_iter().scan(0, |reached, (latency, weight)| {
            *reached += weight;
            Some((f64::from(latency.0), *reached as f64 / sums.measured_weight as f64))
        });
        steps.collect()
    };
    let series = measured(&split).into_iter().map(|one| Series {
        points: cumulative(&one.points[0]),
        name: one.name,
        pair: one.pair,
    });
    let labels = labels(scan, &split, "Share of the series's loads at or below", "");
    Chart::Cdf(Cdf { labels, series: series.collect() })
}

fn labels(scan: &Scan, split: &Split, y: &str, remark: &str) -> Labels {
    let is_overlaid = split.breakdown.rows().count() <= MAX_OVERLAID_PAIRS || !split.is_by_pair();
    let legend = if is_overlaid { "The legend has each series's share of the loads." } else { "" };
    Labels {
        title: format!("Load latency by {}", split.subject()),
        caption: caption(scan, &split.breakdown.total, &[split.remark, legend, remark]),
        x: LATENCY_AXIS.to_owned(),
        y: y.to_owned(),
    }
}

/// The series that have a latency, and one for the rest. The only point of each is its samples.
fn measured(split: &Split) -> Vec<Series<(Sums, Spread)>> {
    let total = &split.breakdown.total;
    let ranked = split
        .breakdown
        .rows()
        .map(|(values, sums, spread)| (split.name(&values), split.pair(&values), *sums, spread.clone()));
    let rest = split.breakdown.rest().map(|(count, sums, spread)| (counted(count as u64, "other"), None, sums, spread));
    let series = ranked.chain(rest).filter(|(_, _, sums, _)| sums.has_latency()).map(|(name, pair, sums, spread)| {
        let share = percent(sums.share(total).unwrap_or(0.0));
        let name = format!("{name} ({share}{})", if sums.is_thin() { ", few" } else { "" });
        Series { name, pair, points: vec![(sums, spread)] }
    });
    series.collect()
}

/// Shared edges, and the share of each group's own weight in each bin. Fewer samples get wider bins.
pub fn binned(groups: &[&(Sums, Spread)]) -> (Vec<f64>, Vec<Vec<f64>>) {
    let points = groups.iter().map(|(_, spread)| spread.points()).collect_vec();
    let (least, most) = points.iter().flatten().map(|point| point.0.0).minmax().into_option().unwrap_or((1, 1));
    let typical_samples = groups.iter().map(|(sums, _)| sums.samples).sum::<u64>() / groups.len().max(1) as u64;
    let per_decade = (2.0 * (typical_samples as f64).cbrt()).clamp(8.0, 40.0) as u32;
    let edges = log_edges(stands_for(least).0, stands_for(most).1, per_decade);
    let shares = points.iter().zip(groups).map(|(points, (sums, _))| {
        let mut shares = vec![0.0; edges.len() - 1];
        for &(latency, weight) in points {
            let (low, high) = stands_for(latency.0);
            for bin in bin_of(&edges, low)..=bin_of(&edges, high) {
                let overlap = high.min(edges[bin + 1]) - low.max(edges[bin]);
                shares[bin] += overlap / (high - low) * weight as f64 / sums.measured_weight as f64;
            }
        }
        shares
    });
    let shares = shares.collect();
    (edges, shares)
}

/// The range that a rounded latency stands for. Taken as points, neighbouring bins would hold two whole numbers and
/// three in turn, and the outline would ripple.
fn stands_for(latency: u32) -> (f64, f64) {
    let width = 1 << (latency.ilog2() + 1).saturating_sub(SIGNIFICANT_BITS);
    let low = f64::from(latency - latency % width) - 0.5;
    (low, low + f64::from(width))
}

fn bars(scan: &Scan, split: &Split) -> Chart {
    let (total, share_of) = (&split.breakdown.total, scan.share_of());
    let mut rows = split.breakdown.rows().map(|(values, sums, _)| (split.name(&values), *sums)).collect_vec();
    let (mut others, mut rest, _) = split.breakdown.rest().unwrap_or_default();
    let visible = rows.iter().take_while(|(_, sums)| sums.cost_share(total) >= MIN_BAR).count();
    for (_, sums) in rows.drain(visible.clamp(MIN_BARS, MAX_SERIES).min(rows.len())..) {
        others += 1;
        rest += &sums;
    }
    rows.extend((others > 0).then(|| (counted(others as u64, "other"), rest)));
    let remark = if total.samples > 0 { "These samples have no latency, so the bars show shares." } else { "" };
    Chart::Bars(Bars {
        labels: Labels {
            title: format!("Share of {share_of} by {}", split.subject()),
            caption: caption(scan, total, &[remark, split.remark]),
            x: format!("Share of {share_of}"),
            y: String::new(),
        },
        legend: Vec::new(),
        rows: rows.into_iter().map(|(name, sums)| (name, vec![sums.cost_share(total)])).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evenly_spread_latencies_make_no_ripples() {
        let mut group = <(Sums, Spread)>::default();
        for latency in (4..4096).cycle().take(4092 * 5) {
            group.0.add(latency, 1);
            group.1.add(latency, 1);
        }
        let (edges, shares) = binned(&[&group]);
        assert!((shares[0].iter().sum::<f64>() - 1.0).abs() < 1e-9);
        for (bin, share) in edges.windows(2).zip(&shares[0]).filter(|(bin, _)| bin[0] > 4.0 && bin[1] < 4000.0) {
            assert!((share / (bin[1] - bin[0]) * 4092.0 - 1.0).abs() < 1e-6, "{bin:?} holds {share}");
        }
    }
}
