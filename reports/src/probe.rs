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
    pub outcome: Result<PairResult, String>,
}

/// What some threads moved together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bandwidth {
    /// The bytes that their loads or stores touched in a second.
    pub bytes_per_second: f64,
    /// The part of the time in which they had their CPUs.
    pub cpu_share: f64,
}

impl Bandwidth {
    pub(crate) fn gigabytes_per_second(self) -> f64 {
        self.bytes_per_second / 1e9
    }
}

/// One thread's latency while the other CPUs of its node read the same memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Loaded {
    /// What the one thread saw.
    pub latencies: Latencies,
    /// What the others read meanwhile.
    pub load: Bandwidth,
}

/// The figures of one [`Pair`].
#[derive(Clone, Debug, PartialEq)]
pub struct PairResult {
    /// Of one thread, with no other reader.
    pub latencies: Latencies,
    /// Unknown if the node has only one usable CPU, or other work kept a thread from running.
    pub loaded: Option<Loaded>,
    /// Of all threads together. Unknown if other work kept one from running.
    pub read: Option<Bandwidth>,
    /// The same for ordinary stores.
    pub write: Option<Bandwidth>,
    /// How many threads read or wrote for the bandwidth.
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

/// A figure of a pair that can fill a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PairFigure {
    /// The median, in nanoseconds.
    Latency,
    /// The median under load, in nanoseconds.
    LoadedLatency,
    /// In GB/s.
    ReadBandwidth,
    /// In GB/s.
    WriteBandwidth,
}

impl Probe {
    /// The pairs that have figures.
    pub fn measured(&self) -> impl Iterator<Item = (&Pair, &PairResult)> {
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
        type Read = fn(&Pair) -> Value;
        fn of<T: Into<Value>>(pair: &Pair, figure: impl Fn(&PairResult) -> Option<T>) -> Value {
            pair.outcome.as_ref().ok().and_then(figure).map_or(Value::Null, Into::into)
        }
        fn idle(pair: &Pair, quantile: f64) -> Value {
            of(pair, |it| Some(it.latencies.quantile(quantile)))
        }
        fn loaded(pair: &Pair, quantile: f64) -> Value {
            of(pair, |it| Some(it.loaded.as_ref()?.latencies.quantile(quantile)))
        }
        // Scripts may read CSV by position, so new columns go last.
        const COLUMNS: [(&str, Unit, Read); 16] = [
            ("cpu_node", Unit::Label, |pair| pair.cpu_node.into()),
            ("mem_node", Unit::Label, |pair| pair.mem_node.into()),
            ("p10_ns", Unit::Number, |pair| idle(pair, 0.1)),
            ("p50_ns", Unit::Number, |pair| idle(pair, 0.5)),
            ("p90_ns", Unit::Number, |pair| idle(pair, 0.9)),
            ("p99_ns", Unit::Number, |pair| idle(pair, 0.99)),
            ("chains", Unit::Number, |pair| of(pair, |it| Some(it.latencies.nanos.len() as u64))),
            ("read_gb_per_s", Unit::Number, |pair| of(pair, |it| Some(it.read?.gigabytes_per_second()))),
            ("threads", Unit::Number, |pair| of(pair, |it| Some(it.threads))),
            ("buffer_bytes", Unit::Bytes, |pair| of(pair, |it| Some(it.buffer_bytes))),
            ("huge_page_share", Unit::Share, |pair| of(pair, |it| it.huge_page_share)),
            ("reason", Unit::Label, |pair| pair.outcome.as_ref().err().cloned().into()),
            ("write_gb_per_s", Unit::Number, |pair| of(pair, |it| Some(it.write?.gigabytes_per_second()))),
            ("loaded_p50_ns", Unit::Number, |pair| loaded(pair, 0.5)),
            ("loaded_p99_ns", Unit::Number, |pair| loaded(pair, 0.99)),
            ("load_gb_per_s", Unit::Number, |pair| {
                of(pair, |it| Some(it.loaded.as_ref()?.load.gigabytes_per_second()))
            }),
        ];
        let rows = self.pairs.iter().map(|pair| COLUMNS.map(|(_, _, read)| read(pair)).into());
        Table::new(COLUMNS.map(|(name, unit, _)| Field::new(name, unit)), rows)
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
        let bandwidth = |bytes_per_second| Bandwidth { bytes_per_second, cpu_share: 1.0 };
        let measured = PairResult {
            latencies,
            loaded: Some(Loaded { latencies: Latencies::new(vec![300.0, 400.0]).unwrap(), load: bandwidth(1.5e9) }),
            read: Some(bandwidth(2e9)),
            write: Some(bandwidth(1e9)),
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
        assert_eq!(rows[0], "0 0 10 50 90 99 100 2 2 4096 0 unknown 1 300 400 1.5");
        assert_eq!(rows[1], format!("0 8 {}full{}", "unknown ".repeat(9), " unknown".repeat(4)));
    }
}
