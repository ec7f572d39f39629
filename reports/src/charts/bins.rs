//! Log-spaced bins, and how latencies are spread over them.

use itertools::Itertools;
use memlat_analysis::query::{Spread, Sums};

/// A [`Spread`] tells this many leading bits of a latency apart.
const SIGNIFICANT_BITS: u32 = 8;

/// Log-spaced edges, `per_decade` bins to a factor of ten, whose bins hold both `least` and `most`.
pub fn log_edges(least: f64, most: f64, per_decade: u32) -> Vec<f64> {
    let step = |value: f64| (value.log10() * f64::from(per_decade)).floor() as i32;
    (step(least)..=step(most) + 1).map(|step| 10_f64.powf(f64::from(step) / f64::from(per_decade))).collect()
}

/// The bin that holds a value. One outside the edges counts in the nearest bin.
pub fn bin_of(edges: &[f64], value: f64) -> usize {
    edges.partition_point(|&edge| edge <= value).min(edges.len().saturating_sub(1)).saturating_sub(1)
}

/// Shared edges, and the share of each group's own weight in each bin. Fewer samples get wider bins.
pub fn binned(groups: &[(&Sums, &Spread)]) -> (Vec<f64>, Vec<Vec<f64>>) {
    let points = groups.iter().map(|(_, spread)| spread.points()).collect_vec();
    let latencies = points.iter().flatten().map(|(latency, _)| latency.0);
    let (least, most) = latencies.minmax().into_option().unwrap_or((1, 1));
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

#[cfg(test)]
mod tests {
    use memlat_analysis::Recording;
    use memlat_analysis::model::sample::{Batch, Column};
    use memlat_analysis::query::{Query, Scan};

    use super::*;

    #[test]
    fn every_value_has_a_bin() {
        let edges = log_edges(3.0, 100.0, 1);
        assert_eq!(edges, [1.0, 10.0, 100.0, 1000.0]);
        assert_eq!([0.5, 3.0, 10.0, 100.0, 5000.0].map(|value| bin_of(&edges, value)), [0, 0, 1, 2, 2]);
    }

    #[test]
    fn evenly_spread_latencies_make_no_ripples() {
        let five_of = |latency| {
            let mut batch = Batch::default();
            for _ in 0..5 {
                batch.push(&[(Column::Latency, latency), (Column::Period, 1)]);
            }
            batch
        };
        let recording = Recording::in_memory(Default::default(), Vec::new(), &(4..4096).map(five_of).collect_vec());
        let [groups] = Scan::of(&recording).run([Query::of::<()>().with_spread()]);
        let group = groups.ids().next().unwrap();
        let (edges, shares) = binned(&[(groups.sums(group), groups.spread(group))]);
        assert!((shares[0].iter().sum::<f64>() - 1.0).abs() < 1e-9);
        for (bin, share) in edges.windows(2).zip(&shares[0]).filter(|(bin, _)| bin[0] > 4.0 && bin[1] < 4000.0) {
            assert!((share / (bin[1] - bin[0]) * 4092.0 - 1.0).abs() < 1e-6, "{bin:?} holds {share}");
        }
    }
}
