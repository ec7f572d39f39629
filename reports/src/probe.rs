//! What `memlat probe` measured, and the tables of it.

use itertools::Itertools;

use memlat_analysis::model::ids::NodeId;
use memlat_analysis::query::table::{Field, Table, Unit, Value};

/// Dependent loads that are timed together. One load is too short for the clock.
pub const CHAIN_LOADS: usize = 32;

/// Nanoseconds per load, one figure for each timed chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Latencies {
    /// Ascending and not empty.
    pub(crate) nanos: Vec<f64>,
}

impl Latencies {
    /// Keeps the positive figures. A clock too coarse to see a chain leaves none.
    pub fn new(mut nanos: Vec<f64>) -> Option<Self> {
        nanos.retain(|&nanos| nanos > 0.0);
        nanos.sort_unstable_by(f64::total_cmp);
        (!nanos.is_empty()).then_some(Self { nanos })
    }

    /// By nearest rank.
    pub fn quantile(&self, quantile: f64) -> f64 {
        self.nanos[((quantile * self.nanos.len() as f64).ceil() as usize).clamp(1, self.nanos.len()) - 1]
    }
}

/// The CPUs of one node reading the memory of one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    /// Where the readers ran.
    pub cpu_node: NodeId,
    /// Where the buffer was.
    pub mem_node: NodeId,
    /// The figures, or why there are none.
    pub outcome: Result<Measured, String>,
}

/// The figures of one [`Pair`].
#[derive(Clone, Debug, PartialEq)]
pub struct Measured {
    /// Of one thread, with no other reader.
    pub latencies: Latencies,
    /// What all threads together read in a second. Unknown if other work kept one from running.
    pub bytes_per_second: Option<f64>,
    /// How many threads read for the bandwidth.
    pub threads: u32,
    /// The size of the buffer.
    pub buffer_bytes: u64,
    /// How much of the buffer was in huge pages.
    pub huge_page_share: Option<f64>,
}

/// Latency by working-set size, for one pair of nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct SizeCurve {
    /// Where the reader ran.
    pub cpu_node: NodeId,
    /// Where the data was.
    pub mem_node: NodeId,
    /// Ascending sizes in bytes, each with its median nanoseconds per load.
    pub points: Vec<(u64, f64)>,
}

/// One run of the probe.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    /// The processor's name.
    pub processor: Option<String>,
    /// Every CPU node with every memory node, by ascending ids.
    pub pairs: Vec<Pair>,
    /// Absent if no pair could be measured.
    pub sizes: Option<SizeCurve>,
    /// What makes the figures less than they seem.
    pub warnings: Vec<String>,
}

/// A figure that every measured pair has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    /// The median, in nanoseconds.
    Latency,
    /// In GB/s.
    Bandwidth,
}

impl Measured {
    pub(crate) fn gigabytes_per_second(&self) -> Option<f64> {
        Some(self.bytes_per_second? / 1e9)
    }
}

impl Probe {
    /// The pairs that have figures.
    pub fn measured(&self) -> impl Iterator<Item = (&Pair, &Measured)> {
        self.pairs.iter().filter_map(|pair| Some((pair, pair.outcome.as_ref().ok()?)))
    }

    /// Each reason for which a pair has no figures, once.
    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        self.pairs.iter().filter_map(|pair| pair.outcome.as_ref().err()).map(String::as_str).unique()
    }

    /// The page size that the buffers got, in words.
    pub fn pages(&self) -> String {
        let shares: Option<Vec<f64>> = self.measured().map(|(_, measured)| measured.huge_page_share).collect();
        match shares.and_then(|shares| shares.into_iter().minmax().into_option()) {
            None => "pages of unknown size".to_owned(),
            Some((least, _)) if least >= 0.99 => "huge pages".to_owned(),
            Some((_, 0.0)) => "base pages, so TLB misses are included".to_owned(),
            Some(_) => "huge and base pages, so some TLB misses are included".to_owned(),
        }
    }

    /// One row per pair.
    pub fn pair_table(&self) -> Table<'_> {
        type Read = fn(&Measured) -> Value;
        const FIGURES: [(&str, Unit, Read); 9] = [
            ("p10_ns", Unit::Number, |it| it.latencies.quantile(0.1).into()),
            ("p50_ns", Unit::Number, |it| it.latencies.quantile(0.5).into()),
            ("p90_ns", Unit::Number, |it| it.latencies.quantile(0.9).into()),
            ("p99_ns", Unit::Number, |it| it.latencies.quantile(0.99).into()),
            ("chains", Unit::Number, |it| (it.latencies.nanos.len() as u64).into()),
            ("read_gb_per_s", Unit::Number, |it| it.gigabytes_per_second().into()),
            ("threads", Unit::Number, |it| it.threads.into()),
            ("buffer_bytes", Unit::Bytes, |it| it.buffer_bytes.into()),
            ("huge_page_share", Unit::Share, |it| it.huge_page_share.into()),
        ];
        let label = |name| Field::new(name, Unit::Label);
        let figures = FIGURES.map(|(name, unit, _)| Field::new(name, unit));
        let fields = [label("cpu_node"), label("mem_node")].into_iter().chain(figures).chain([label("reason")]);
        let row = |pair: &Pair| {
            let figures = FIGURES.map(|(_, _, read)| pair.outcome.as_ref().map_or(Value::Null, read));
            let reason = pair.outcome.as_ref().err().cloned().into();
            [pair.cpu_node.into(), pair.mem_node.into()].into_iter().chain(figures).chain([reason]).collect()
        };
        Table::new(fields.collect_vec(), self.pairs.iter().map(row))
    }

    /// One row per working-set size.
    pub fn size_table(&self) -> Table<'_> {
        let columns =
            [("cpu_node", Unit::Label), ("mem_node", Unit::Label), ("bytes", Unit::Bytes), ("p50_ns", Unit::Number)];
        let rows = self.sizes.iter().flat_map(|curve| {
            let row = |&(bytes, nanos): &(u64, f64)| {
                vec![curve.cpu_node.into(), curve.mem_node.into(), bytes.into(), nanos.into()]
            };
            curve.points.iter().map(row)
        });
        Table::new(columns.map(|(name, unit)| Field::new(name, unit)), rows)
    }
}

/// What one latency figure is.
pub fn chain_method() -> String {
    format!("Each measurement is the mean of a chain of {CHAIN_LOADS} dependent loads")
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Generated: chains of 1 to 100 ns on node 0, and a node 8 that could not be used.
    pub fn probe() -> Probe {
        let latencies = Latencies::new((0..=100).rev().map(f64::from).collect()).unwrap();
        let measured = Measured {
            latencies,
            bytes_per_second: Some(2e9),
            threads: 2,
            buffer_bytes: 4096,
            huge_page_share: Some(0.0),
        };
        let pair = |node, outcome| Pair { cpu_node: NodeId(0), mem_node: NodeId(node), outcome };
        let pairs = vec![pair(0, Ok(measured)), pair(8, Err("full".to_owned()))];
        Probe { processor: None, pairs, sizes: None, warnings: Vec::new() }
    }

    #[test]
    fn a_row_has_nearest_rank_percentiles_or_a_reason() {
        let rows = probe().pair_table().rows.map(|row| row.iter().join(" ")).collect_vec();
        assert_eq!(rows[0], "0 0 10 50 90 99 100 2 2 4096 0 unknown");
        assert_eq!(rows[1], format!("0 8 {}full", "unknown ".repeat(9)));
    }
}
