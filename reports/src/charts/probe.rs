//! The charts of `memlat probe`.

use itertools::Itertools;
use memlat_analysis::model::quantity;

use super::bins;
use super::cdf::Cdf;
use super::histogram::Histogram;
use super::lines::Curve;
use super::matrix::{Cell, Matrix};
use super::series::Series;
use crate::probe::{Bandwidth, Latencies, Pair, PairFigure, PairResult, Probe, chain_method};
use crate::wording::captions::Labels;

const BINS_PER_DECADE: u32 = 60;
/// Charts end at this quantile: the slowest chains were interrupted, and would squeeze the rest into a corner.
const CHARTED_QUANTILE: f64 = 0.99;
const CDF_STEPS: u32 = 198;

impl Probe {
    /// Latency by working-set size.
    pub fn size_curve(&self) -> Curve {
        let nodes = self.sizes.iter().map(|it| format!(", CPU node {} to memory node {}", it.cpu_node, it.mem_node));
        let method = format!("Median of dependent loads in random order{}", nodes.format(""));
        let points = self.sizes.iter().flat_map(|curve| &curve.points).map(|&(bytes, nanos)| (bytes as f64, nanos));
        Curve {
            labels: self.labels("Load latency by working-set size", &method, "Working set", "Latency (ns)"),
            series: vec![Series { name: String::new(), points: points.collect(), pair: None }],
        }
    }

    /// The distribution of latency for each pair.
    pub fn histogram(&self) -> Histogram {
        let ends = self.measured().flat_map(|(_, it)| [0.0, CHARTED_QUANTILE].map(|end| it.latencies.quantile(end)));
        let (least, most) = ends.minmax().into_option().unwrap_or((1.0, 1.0));
        let edges = bins::log_edges(least, most, BINS_PER_DECADE);
        let series = self.series(|latencies| latencies.shares(&edges));
        Histogram { labels: self.distribution_labels("Share of chains"), edges, series }
    }

    /// The cumulative distribution of latency for each pair.
    pub fn cdf(&self) -> Cdf {
        let shares = (1..=CDF_STEPS).map(|step| CHARTED_QUANTILE * f64::from(step) / f64::from(CDF_STEPS));
        let series = self.series(|latencies| shares.clone().map(|share| (latencies.quantile(share), share)).collect());
        Cdf { labels: self.distribution_labels("Share of chains at or below"), series }
    }

    /// One figure for each pair, with CPU nodes down and memory nodes across.
    pub fn matrix(&self, figure: PairFigure) -> Matrix {
        let (title, method, colour_label) = match figure {
            PairFigure::Latency => ("Memory latency between nodes", chain_method(), "Median latency (ns)"),
            PairFigure::LoadedLatency => (
                "Memory latency under load between nodes",
                format!("{}, while the node's other CPUs read", chain_method()),
                "Median latency under load (ns)",
            ),
            PairFigure::ReadBandwidth => (
                "Read bandwidth between nodes",
                "Sequential reads, one thread per CPU".to_owned(),
                "Read bandwidth (GB/s)",
            ),
            PairFigure::WriteBandwidth => (
                "Write bandwidth between nodes",
                "Sequential stores, one thread per CPU".to_owned(),
                "Write bandwidth (GB/s)",
            ),
        };
        let rows = || self.pairs.chunk_by(|a, b| a.cpu_node == b.cpu_node);
        let cell = |pair: &Pair| Cell {
            is_local: pair.cpu_node == pair.mem_node,
            ..pair.outcome.as_ref().map(|measured| measured.cell(figure)).unwrap_or_default()
        };
        Matrix {
            labels: self.labels(title, &format!("A frame marks local memory. {method}"), "Memory node", "CPU node"),
            rows: rows().map(|row| row[0].cpu_node.to_string()).collect(),
            columns: rows().take(1).flatten().map(|pair| pair.mem_node.to_string()).collect(),
            cells: rows().map(|row| row.iter().map(cell).collect()).collect(),
            colour_label: colour_label.to_owned(),
            colour_is_share: false,
        }
    }

    fn series<T>(&self, points: impl Fn(&Latencies) -> Vec<T>) -> Vec<Series<T>> {
        let series = |(pair, measured): (&Pair, &PairResult)| {
            let (row, column) = (format!("CPU node {}", pair.cpu_node), format!("memory {}", pair.mem_node));
            Series { name: format!("{row}, {column}"), points: points(&measured.latencies), pair: Some((row, column)) }
        };
        self.measured().map(series).collect()
    }

    fn distribution_labels(&self, y: &str) -> Labels {
        let method = format!("{}, slowest 1% not drawn", chain_method());
        self.labels("Memory latency by node pair", &method, "Latency per load (ns)", y)
    }

    fn labels(&self, title: &str, method: &str, x: &str, y: &str) -> Labels {
        let method = format!("{method}; {}", self.pages());
        let caption = [&method].into_iter().chain(&self.processor).chain(&self.warnings).join(". ") + ".";
        Labels { title: title.to_owned(), caption, x: x.to_owned(), y: y.to_owned() }
    }
}

impl Latencies {
    fn shares(&self, edges: &[f64]) -> Vec<f64> {
        let mut shares = vec![0.0; edges.len() - 1];
        let limit = self.quantile(CHARTED_QUANTILE);
        for &nanos in self.nanos.iter().take_while(|&&nanos| nanos <= limit) {
            shares[bins::bin_of(edges, nanos)] += 1.0 / self.nanos.len() as f64;
        }
        shares
    }
}

impl PairResult {
    fn cell(&self, figure: PairFigure) -> Cell {
        let of_latencies = |latencies: &Latencies| {
            let tail = |percent: u8| format!("p{percent} {:.0}", latencies.quantile(f64::from(percent) / 100.0));
            let median = latencies.quantile(0.5);
            Cell { value: Some(median), lines: vec![format!("{median:.0}"), tail(90), tail(99)], is_local: false }
        };
        let of_bandwidth = |bandwidth: Bandwidth| {
            let rate = bandwidth.gigabytes_per_second();
            Cell {
                value: Some(rate),
                lines: vec![format!("{rate:.1}"), quantity::counted(self.threads.into(), "thread")],
                is_local: false,
            }
        };
        let cell = match figure {
            PairFigure::Latency => Some(of_latencies(&self.latencies)),
            PairFigure::LoadedLatency => self.loaded.as_ref().map(|loaded| of_latencies(&loaded.latencies)),
            PairFigure::ReadBandwidth => self.read.map(of_bandwidth),
            PairFigure::WriteBandwidth => self.write.map(of_bandwidth),
        };
        cell.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::tests::probe;

    #[test]
    fn a_pair_without_figures_is_an_empty_cell() {
        let matrix = probe().matrix(PairFigure::Latency);
        assert_eq!(matrix.columns, ["0", "8"]);
        assert_eq!(matrix.cells[0].iter().map(|cell| cell.value).collect_vec(), [Some(50.0), None]);
    }

    #[test]
    fn the_histogram_holds_all_but_the_slowest_percent() {
        let total: f64 = probe().histogram().series[0].points.iter().sum();
        assert!((total - 0.99).abs() < 1e-9, "{total}");
    }
}
