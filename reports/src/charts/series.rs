//! The named series of a chart, and how samples are split into them.

use itertools::Itertools;
use memlat_analysis::model::quantity::{counted, percent};
use memlat_analysis::query::table::Value;
use memlat_analysis::query::{Breakdown, Key, Scan, Spread, Sums};

use crate::wording::captions::{self, Labels};

/// More pairs than this get a panel each.
pub const MAX_OVERLAID_PAIRS: usize = 6;
/// The rest share one series.
pub const MAX_SERIES: usize = 12;
/// Every pair of 32 nodes.
const MAX_PAIRS: usize = 1024;
const NODE_PAIR: [Key; 2] = [Key::CpuNode, Key::MemNode];

/// One group's figures.
#[derive(Clone, Debug, PartialEq)]
pub struct Series<T> {
    /// It may come from the profiled program.
    pub name: String,
    /// From left to right.
    pub points: Vec<T>,
    /// For a pair such as two nodes, its row and column: many such series are drawn as a grid of panels.
    pub pair: Option<(String, String)>,
}

impl<T> Series<T> {
    /// A series that is not one of a pair.
    pub fn new(name: impl Into<String>, points: Vec<T>) -> Self {
        Self { name: name.into(), points, pair: None }
    }
}

/// The loads that become one series.
pub struct SeriesLoads {
    name: String,
    pub pair: Option<(String, String)>,
    pub sums: Sums,
    pub spread: Spread,
}

impl SeriesLoads {
    pub fn series<T>(&self, points: Vec<T>) -> Series<T> {
        Series { name: self.name.clone(), points, pair: self.pair.clone() }
    }
}

/// The loads of a chart in groups, costliest first.
pub struct SeriesSplit {
    keys: Vec<Key>,
    pub breakdown: Breakdown,
    /// Why the groups are not pairs of nodes, if that was not asked for.
    pub remark: &'static str,
}

impl SeriesSplit {
    /// By `keys`. Without any, by pair of nodes where that tells samples apart.
    pub fn new(scan: &Scan, keys: &[Key]) -> Self {
        let by = |keys: &[Key], remark| {
            let [groups] = scan.run([Breakdown::query(scan, keys)]);
            let most = if keys == NODE_PAIR { MAX_PAIRS } else { MAX_SERIES };
            Self { keys: keys.to_vec(), breakdown: Breakdown::from_groups(scan, keys, groups, Some(most)), remark }
        };
        let instead = [if scan.source().tells_level() { Key::Level } else { Key::Object }];
        if !keys.is_empty() {
            return by(keys, "");
        }
        if scan.recordings.iter().all(|recording| recording.header.topology.nodes.len() == 1) {
            return by(&instead, captions::ONE_NODE);
        }
        let pairs = by(&NODE_PAIR, "");
        let has_homes = pairs.breakdown.rows().any(|(values, ..)| !matches!(values[..], [_, Value::Null]));
        if has_homes || pairs.breakdown.total.samples == 0 {
            pairs
        } else {
            by(&instead, captions::without_homes(scan))
        }
    }

    fn is_by_pair(&self) -> bool {
        self.keys == NODE_PAIR
    }

    /// What follows "by" in a title.
    pub fn subject(&self) -> String {
        if self.is_by_pair() { "CPU node and memory node".to_owned() } else { self.keys.iter().join(" and ") }
    }

    pub fn name(&self, values: &[Value]) -> String {
        captions::series_name(self.breakdown.key_fields(), values)
    }

    /// The groups that have a latency, and one for the rest. Each name has its share of the loads.
    pub fn measured(&self) -> Vec<SeriesLoads> {
        let group = |name: String, pair, sums: Sums, spread| {
            let share = percent(sums.share(&self.breakdown.total).unwrap_or(0.0));
            SeriesLoads {
                name: format!("{name} ({share}{})", if sums.is_thin() { ", few" } else { "" }),
                pair,
                sums,
                spread,
            }
        };
        let ranked = self.breakdown.rows().map(|(values, sums, spread)| {
            let pair = match &values[..] {
                [from, home] if self.is_by_pair() => Some((format!("CPU node {from}"), format!("mem {home}"))),
                _ => None,
            };
            group(self.name(&values), pair, *sums, spread.clone())
        });
        let rest = self.breakdown.rest();
        let rest = rest.map(|(count, sums, spread)| group(counted(count as u64, "other"), None, sums, spread));
        ranked.chain(rest).filter(|group| group.sums.has_latency()).collect()
    }

    /// The words around a distribution of these groups' latencies.
    pub fn labels(&self, scan: &Scan, y: &str, remark: &str) -> Labels {
        let is_overlaid = self.breakdown.rows().count() <= MAX_OVERLAID_PAIRS || !self.is_by_pair();
        let legend = if is_overlaid { captions::LEGEND_HAS_SHARES } else { "" };
        captions::distribution(scan, &self.breakdown.total, &self.subject(), y, &[self.remark, legend, remark])
    }
}
