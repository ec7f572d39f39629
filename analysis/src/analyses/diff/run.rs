//! One run of one side: its samples by subject, in blocks of time.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use itertools::Itertools;

use super::estimate::Estimate;
use super::figure::Figure;
use super::subject::{DiffSubject, StableCode};
use crate::analyses::remote::{Counted, Traffic};
use crate::analyses::summary::{TimeClass, TimeKey};
use crate::model::ids::{Nanos, NodeId};
use crate::model::name::Name;
use crate::model::sample::{Level, Op, Reach};
use crate::model::topology::Locality;
use crate::query::{GroupKey, Groups, Query, Scan, Spread, Steps, Sums};
use crate::recording::Recording;
use crate::resolve::objects::Identity;
use crate::resolve::symbols::stable_function_name;

const BLOCKS: u64 = 32;

/// The sums of each block.
pub type Blocks = Vec<Sums>;
pub type Parts = BTreeMap<DiffSubject, Blocks>;

crate::group_key! {
    /// Every query groups by this too.
    struct Moment {
        interval: u64 = Interval,
        op: Option<Op> = Op,
    }
    struct Route {
        reach: u64 = Reach,
        locality: Option<Locality> = Locality,
        from: Option<NodeId> = CpuNode,
        home: Option<NodeId> = Home,
    }
    struct LevelKey {
        level: Option<Level> = Level,
    }
    struct ObjectKey {
        recording: usize = Recording,
        object: u64 = Object,
    }
    struct CodeKey {
        function: Option<Name> = Function,
        module: Option<Name> = Module,
    }
    struct FieldKey {
        type_name: Option<Name> = Type,
        field: Option<Name> = Field,
    }
}

pub struct ComparedRun {
    steps: Steps,
    /// The loads of each block.
    latencies: Vec<(Sums, Spread)>,
    /// The loads by route.
    routes: Groups,
    /// The loads of each level, object, function and field.
    pub loads: Parts,
    /// The samples behind each part's amount. Time counts at every instruction, and not only at loads.
    pub amounts: Parts,
    /// The same for the whole run.
    sampled: Blocks,
    /// The identity of each object's name.
    pub identities: BTreeMap<Arc<str>, Identity>,
    cpu_seconds: Option<f64>,
    wall_seconds: Option<f64>,
    is_filtered: bool,
    /// Turns its amounts into those for the work of the first run.
    pub scale: f64,
}

fn seconds(nanos: Nanos) -> f64 {
    nanos as f64 / 1e9
}

impl ComparedRun {
    pub fn read(scan: &Scan) -> Self {
        let steps = Steps::even(scan, BLOCKS);
        let is_time = scan.source().measures_cpu_time();
        let timed = |query: Query| query.and_by(&Moment::columns());
        let counted = |query: Query| if is_time { timed(query) } else { scan.loads(timed(query)) };
        let [whole, routes, levels, objects, functions, fields, classes] = steps.applied_to(scan).run([
            scan.loads(Query::of::<Moment>().with_spread()),
            scan.loads(timed(Query::of::<Route>())),
            scan.loads(timed(Query::of::<LevelKey>())),
            counted(Query::of::<ObjectKey>()),
            counted(Query::of::<CodeKey>()),
            counted(Query::of::<FieldKey>()),
            counted(if is_time { Query::of::<TimeKey>() } else { Query::of::<()>() }),
        ]);
        let mut by_block = whole.merge_by(|moment: Moment| Some(block_of(&steps, moment)));
        let cpu_time: Option<Nanos> = scan.recordings.iter().map(Recording::cpu_time).sum();
        let mut run = Self {
            latencies: (0..steps.count()).map(|block| by_block.remove(&block).unwrap_or_default()).collect(),
            routes,
            loads: Parts::new(),
            amounts: Parts::new(),
            sampled: in_blocks(&steps, &classes, |()| true),
            identities: BTreeMap::new(),
            cpu_seconds: cpu_time.map(seconds),
            wall_seconds: scan.recordings.iter().filter_map(Recording::duration).max().map(seconds),
            is_filtered: !scan.filter.terms.is_empty(),
            scale: 1.0,
            steps,
        };

        let text = |name| scan.names.text_of(name);
        let mut identities = BTreeMap::new();
        run.add(scan, &objects, |key: ObjectKey| {
            let object = scan.recordings[key.recording].object(key.object);
            let named = object.map(|object| (scan.names.text(object.name), object.label.identity(scan.names)));
            identities.extend(named.clone());
            DiffSubject::Object(named.map(|(_, identity)| identity))
        });
        run.identities = identities;
        run.add(scan, &levels, |key: LevelKey| DiffSubject::Level(key.level));
        run.add(scan, &functions, |key: CodeKey| {
            let function = text(key.function).map(|name| StableCode::Function(stable_function_name(&name).into()));
            DiffSubject::Function(function.or(text(key.module).map(StableCode::Unnamed)))
        });
        run.add(scan, &fields, |key: FieldKey| DiffSubject::Field(text(key.type_name).zip(text(key.field))));
        if is_time {
            run.add(scan, &classes, |key: TimeKey| DiffSubject::Class(Some(TimeClass::of(key))));
        }
        run
    }

    /// Adds the groups to the subjects that `subject_of` names. It is asked once for each key, not once a block.
    fn add<K: GroupKey + Eq + Hash>(
        &mut self,
        scan: &Scan,
        groups: &Groups,
        mut subject_of: impl FnMut(K) -> DiffSubject,
    ) {
        let members = groups.typed::<(K, Moment)>().map(|((key, moment), sums)| (key, (moment, sums)));
        for (key, members) in members.into_group_map() {
            let subject = subject_of(key);
            let is_unknown_data = matches!(subject, DiffSubject::Object(None) | DiffSubject::Field(None));
            let mut loads = self.no_blocks();
            let mut amounts = self.no_blocks();
            for (moment, sums) in members {
                let block = block_of(&self.steps, moment);
                let is_load = scan.counts_as_load(moment.op);
                if is_load {
                    loads[block] += sums;
                }
                // An instruction that touches no memory is not at unknown data.
                if is_load || moment.op == Some(Op::Store) || !is_unknown_data {
                    amounts[block] += sums;
                }
            }
            merge(&mut self.loads, &subject, &loads);
            merge(&mut self.amounts, &subject, &amounts);
        }
    }

    pub fn reaches(&self) -> impl Iterator<Item = u64> {
        self.routes.typed::<Route>().map(|(route, _)| route.reach)
    }

    /// All loads.
    pub fn blocks(&self) -> Blocks {
        self.latencies.iter().map(|block| block.0).collect()
    }

    pub fn no_blocks(&self) -> Blocks {
        vec![Sums::default(); self.steps.count()]
    }

    pub fn latencies(&self) -> impl Iterator<Item = &(Sums, Spread)> {
        self.latencies.iter()
    }

    /// The counted loads of each pair of nodes.
    pub fn pairs(&self, counted: Counted) -> Parts {
        let mut pairs = Parts::new();
        for ((route, moment), sums) in self.routes.typed::<(Route, Moment)>() {
            if counted.includes(route.reach) {
                let blocks =
                    pairs.entry(DiffSubject::Nodes(route.from, route.home)).or_insert_with(|| self.no_blocks());
                blocks[block_of(&self.steps, moment)] += sums;
            }
        }
        pairs
    }

    /// The loads that the pairs of nodes divide.
    pub fn counted(&self, counted: Counted) -> Blocks {
        in_blocks(&self.steps, &self.routes, |route: Route| counted.includes(route.reach))
    }

    /// The share of the loads of which it is unclear whether they left the caches.
    pub fn unclear_share(&self) -> Option<Estimate> {
        let unclear = in_blocks(&self.steps, &self.routes, |route: Route| route.reach == Reach::Unclear as u64);
        Estimate::share(&unclear, &self.blocks(), Figure::MemoryShare)
    }

    /// A figure of the whole run.
    pub fn overall(&self, figure: Figure, sampled_amount: Figure, counted: Counted) -> Option<Estimate> {
        // A clock cannot be narrowed to the samples that a filter leaves.
        let clock =
            |seconds: Option<f64>| Some(Estimate::exact(seconds.filter(|_| !self.is_filtered)?).times(self.scale));
        let sampled = || (figure == sampled_amount).then(|| self.amount_of(&self.sampled, figure));
        match figure {
            Figure::CpuSeconds => clock(self.cpu_seconds).or_else(sampled),
            Figure::WallSeconds => clock(self.wall_seconds),
            Figure::LatencyCycles | Figure::Faults => sampled(),
            Figure::RemoteShare => self.remote_share(counted),
            Figure::MemoryShare if counted == Counted::PastCaches => {
                Estimate::share(&self.counted(counted), &self.blocks(), figure)
            }
            Figure::LatencyMean => Estimate::mean(&self.blocks()),
            Figure::LatencyP50 => Estimate::percentile(&self.latencies, 50),
            Figure::LatencyP90 => Estimate::percentile(&self.latencies, 90),
            Figure::LatencyP99 => Estimate::percentile(&self.latencies, 99),
            Figure::MemoryShare | Figure::Share | Figure::LatencyShare => None,
        }
    }

    /// The amount of a part.
    pub fn amount(&self, subject: &DiffSubject, figure: Figure) -> Estimate {
        self.amount_of(self.amounts.get(subject).map_or(&[], Vec::as_slice), figure)
    }

    fn amount_of(&self, blocks: &[Sums], figure: Figure) -> Estimate {
        Estimate::amount(blocks, &self.sampled.iter().sum(), figure).times(self.scale)
    }

    /// The CPU time that has no samples, such as the kernel's for a user who may not sample it.
    pub fn unsampled_seconds(&self) -> Option<Estimate> {
        let sampled = self.amount_of(&self.sampled, Figure::CpuSeconds);
        let all = self.cpu_seconds.filter(|_| !self.is_filtered)? * self.scale;
        Some(Estimate { value: (all - sampled.value).max(0.0), ..sampled })
    }

    fn remote_share(&self, counted: Counted) -> Option<Estimate> {
        let mut whole = Traffic::default();
        let mut blocks = vec![Traffic::default(); self.steps.count()];
        for ((route, moment), sums) in self.routes.typed::<(Route, Moment)>() {
            if counted.includes(route.reach) {
                whole.add(route.locality, sums);
                blocks[block_of(&self.steps, moment)].add(route.locality, sums);
            }
        }
        let (remote, placed): (Blocks, Blocks) = blocks.iter().map(|block| (block.remote, block.placed)).unzip();
        whole.remote_share().and(Estimate::share(&remote, &placed, Figure::RemoteShare))
    }
}

/// Samples without times are all in the first block.
fn block_of(steps: &Steps, moment: Moment) -> usize {
    steps.index(moment.interval).unwrap_or(0)
}

/// The groups that pass a test.
fn in_blocks<K: GroupKey>(steps: &Steps, groups: &Groups, keep: impl Fn(K) -> bool) -> Blocks {
    let mut blocks = vec![Sums::default(); steps.count()];
    for ((key, moment), sums) in groups.typed::<(K, Moment)>() {
        if keep(key) {
            blocks[block_of(steps, moment)] += sums;
        }
    }
    blocks
}

fn merge(parts: &mut Parts, subject: &DiffSubject, blocks: &[Sums]) {
    if blocks.iter().any(|block| block.samples > 0) {
        let merged = parts.entry(subject.clone()).or_insert_with(|| vec![Sums::default(); blocks.len()]);
        for (merged, block) in merged.iter_mut().zip(blocks) {
            *merged += block;
        }
    }
}
