//! One side of a comparison: its loads in blocks of time.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::estimate::Estimate;
use super::{Figure, Subject, stable_name};
use crate::analyses::remote::{Counted, Traffic};
use crate::model::name::Name;
use crate::model::sample::{Column, Reach, to_id};
use crate::query::{Groups, Query, Scan, Spread, Steps, Sums};

const BLOCKS: u64 = 32;

/// The sums of each block.
type Blocks = Vec<Sums>;

pub struct Run {
    steps: Steps,
    /// By block.
    latencies: Vec<(Sums, Spread)>,
    /// By reach, locality, CPU node, home and block.
    nodes: Groups,
    /// Levels, objects and functions.
    pub parts: BTreeMap<Subject, Blocks>,
    pub total: Sums,
}

impl Run {
    pub fn read(scan: &Scan) -> Self {
        let steps = Steps::even(scan, BLOCKS);
        let by = |columns: &[Column]| scan.loads(Query::by(&[columns, &[Column::Interval]].concat()));
        let [reach, locality] = Traffic::COLUMNS;
        let [whole, nodes, levels, objects, functions] = steps.applied_to(scan).run([
            by(&[]).with_spread(),
            by(&[reach, locality, Column::CpuNode, Column::Home]),
            by(&[Column::Level]),
            by(&[Column::ObjectName]),
            by(&[Column::Function, Column::Module]),
        ]);
        let mut by_block = whole.roll_up(|key| Some(block_of(&steps, key)));
        let latencies = (0..steps.count()).map(|block| by_block.remove(&block).unwrap_or_default()).collect();
        let has_levels = levels.iter().any(|(key, _)| key[0] != 0);
        let mut parts = in_blocks(&steps, &levels, |key| has_levels.then_some(Subject::Level(key[0])));
        let text = |raw| scan.names.text_of(Name::from_column(raw));
        let object = |key: &[u64]| text(key[0]).as_deref().map(stable_name::object);
        parts.extend(in_blocks(&steps, &objects, |key| Some(Subject::Object(object(key)))));
        let function = |key: &[u64]| stable_name::code(text(key[0]).as_deref(), text(key[1]).as_deref());
        parts.extend(in_blocks(&steps, &functions, |key| Some(Subject::Function(function(key)))));
        Self { steps, latencies, nodes, parts, total: whole.total() }
    }

    pub fn reaches(&self) -> impl Iterator<Item = u64> {
        self.nodes.iter().map(|(key, _)| key[0])
    }

    pub fn blocks(&self) -> Blocks {
        self.latencies.iter().map(|block| block.0).collect()
    }

    pub fn no_blocks(&self) -> Blocks {
        vec![Sums::default(); self.steps.count()]
    }

    pub fn distribution(&self) -> (Sums, Spread) {
        let mut whole = Spread::default();
        self.latencies.iter().for_each(|(_, spread)| whole.merge(spread));
        (self.total, whole)
    }

    /// The counted loads of each pair of nodes.
    pub fn pairs(&self, counted: Counted) -> BTreeMap<Subject, Blocks> {
        let pair = |key: &[u64]| counted.includes(key[0]).then(|| Subject::Nodes(to_id(key[2]), to_id(key[3])));
        in_blocks(&self.steps, &self.nodes, pair)
    }

    /// The loads whose reach passes a test.
    pub fn reaching(&self, test: impl Fn(u64) -> bool) -> Blocks {
        let mut found = in_blocks(&self.steps, &self.nodes, |key| test(key[0]).then_some(()));
        found.remove(&()).unwrap_or_else(|| self.no_blocks())
    }

    /// A figure of the whole run.
    pub fn estimate(&self, figure: Figure, counted: Counted) -> Option<Estimate> {
        let weight = |sums: &Sums| sums.weight.into();
        match figure {
            Figure::RemoteShare => {
                let (mut whole, mut blocks) = (Traffic::default(), vec![Traffic::default(); self.steps.count()]);
                for (key, sums) in self.nodes.iter() {
                    whole.add_group(counted, key, sums);
                    blocks[block_of(&self.steps, key)].add_group(counted, key, sums);
                }
                let (remote, placed): (Blocks, Blocks) =
                    blocks.iter().map(|block| (block.remote, block.placed)).unzip();
                whole.remote_share().and(Estimate::share(&remote, &placed, weight))
            }
            Figure::MemoryShare if counted == Counted::PastCaches => {
                Estimate::share(&self.reaching(|reach| reach == Reach::Memory as u64), &self.blocks(), weight)
            }
            Figure::LatencyMean => Estimate::mean(&self.blocks()),
            Figure::LatencyP50 => Estimate::percentile(&self.latencies, 50),
            Figure::LatencyP90 => Estimate::percentile(&self.latencies, 90),
            Figure::LatencyP99 => Estimate::percentile(&self.latencies, 99),
            Figure::MemoryShare | Figure::Share | Figure::LatencyShare => None,
        }
    }
}

/// The block of a key that ends with [`Column::Interval`]. Samples without times are all in one.
fn block_of(steps: &Steps, key: &[u64]) -> usize {
    key.last().and_then(|&interval| steps.index(interval)).unwrap_or(0)
}

fn in_blocks<K: Ord>(steps: &Steps, groups: &Groups, subject: impl Fn(&[u64]) -> Option<K>) -> BTreeMap<K, Blocks> {
    let mut subjects: BTreeMap<K, Blocks> = BTreeMap::new();
    // Each value is named once, not once a block.
    for (_, members) in groups.iter().into_group_map_by(|(key, _)| &key[..key.len() - 1]) {
        let Some(subject) = subject(members[0].0) else { continue };
        let blocks = subjects.entry(subject).or_insert_with(|| vec![Sums::default(); steps.count()]);
        members.into_iter().for_each(|(key, sums)| blocks[block_of(steps, key)] += sums);
    }
    subjects
}
