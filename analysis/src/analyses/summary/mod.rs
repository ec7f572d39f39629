//! Everything that `memlat report` shows, from one pass over the samples.

mod about;
mod cpu_time;
mod kernel;
mod naming;
pub(crate) mod nodes;
mod residency;
mod top;

use std::sync::Arc;

pub use about::About;
pub(crate) use cpu_time::Verdicts;
pub use cpu_time::{CpuTime, TimeClass, TimeKey, WaitVerdict, Waiting};
use itertools::Itertools;
pub use kernel::KernelParts;
pub use naming::{NamingGap, Unnamed};
pub use nodes::{LevelRow, NodeMatrix};
pub use residency::Residencies;
use top::CodeLine;
pub use top::{CodeRow, Hotspots};

use crate::analyses::findings::{Answers, Baseline, Findings};
use crate::model::ids::Cycles;
use crate::model::sample::Column;
use crate::query::ObjectUse;
use crate::query::{Breakdown, Condition, Filter, Key, Query, Scan, Spread, Sums};

/// How many objects and functions a summary keeps.
const TOP: usize = 50;

/// The whole report.
pub struct Summary {
    /// What was recorded.
    pub about: About,
    /// All loads. Shares are of these unless they say otherwise.
    pub loads: Sums,
    /// Their latencies.
    pub spread: Spread,
    /// All loads by `cpu-node` and `mem-node`: the rows of JSON and CSV.
    pub pairs: Breakdown,
    /// The loads that left the local caches, by node.
    pub matrix: NodeMatrix,
    /// Some page's home is known, so the matrix says something.
    pub has_homes: bool,
    /// Loads by who served them.
    pub levels: Vec<LevelRow>,
    /// For the timer source.
    pub cpu_time: Option<CpuTime>,
    /// The costliest objects. A name of `None` is unknown.
    pub objects: Vec<(Option<Arc<str>>, ObjectUse)>,
    /// The costliest functions.
    pub code: Vec<CodeRow>,
    /// Where the CPU time that waits for memory is, if the samples measure time.
    pub waiting: Option<Hotspots>,
    /// The module that has much of the cost and no names.
    pub unnamed: Option<Unnamed>,
    /// Where the processes' memory lay.
    pub residencies: Residencies,
    /// What to change.
    pub findings: Findings,
}

/// One bar of the summary's histogram.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    /// The lowest latency in it.
    pub from: Cycles,
    /// The highest. The last bin takes all that is left.
    pub to: Cycles,
    /// Its part of the loads that have a latency.
    pub share: f64,
}

impl Summary {
    /// Reads the samples. More passes follow only with a filter, or to look into a finding.
    pub fn new(scan: &Scan) -> Self {
        let near_objects = ObjectUse::query().only(Condition::within(Column::HomeMatters, 0..=0));
        let (answers, [by_node, by_access, near_objects, by_code]) = Answers::beside(
            scan,
            [
                nodes::query(scan),
                CpuTime::query(scan.source()),
                scan.loads(near_objects),
                scan.loads(Query::of::<CodeLine>()),
            ],
        );
        let by_object = near_objects.with(&answers.far_loads);
        let (loads, spread) = by_node.merge_by(|()| Some(())).remove(&()).unwrap_or_default();
        let (matrix, cpu_time) = (NodeMatrix::new(scan, &by_node), CpuTime::new(scan, &by_access));
        let has_homes = nodes::has_homes(&by_node);
        let cpu_nanos = cpu_time.map(|time| time.nanos);
        let baseline = Baseline {
            scan,
            loads,
            cpu_nanos,
            sampled: if cpu_time.is_some() { by_access.total() } else { loads },
            fault_time: cpu_time.and_then(|time| time.kernel_parts.map(|parts| parts.page_faults).or(time.kernel)),
            selected: selected_part(scan, &loads, cpu_nanos),
            counted: matrix.counted(),
            traffic: matrix.traffic(),
            has_homes,
        };
        let findings = Findings::new(&baseline, &answers);
        let code = top::code(scan, &by_code, by_code.ids(), &loads, TOP);
        Self {
            about: About::new(scan),
            residencies: Residencies::new(scan.recordings),
            pairs: Breakdown::from_groups(scan, &[Key::CpuNode, Key::MemNode], by_node.coarsened(2), None),
            levels: nodes::levels(&by_node),
            objects: top::objects(scan, &by_object, by_object.ids(), &loads, TOP),
            unnamed: Unnamed::find(
                scan,
                code.iter()
                    .filter(|row| row.function.is_none())
                    .filter_map(|row| Some((row.module.as_ref()?, row.sums.cost_share(&loads)))),
            ),
            waiting: cpu_time.map(|_| Hotspots::new(scan, &answers.waits, &loads, TOP)),
            code,
            loads,
            spread,
            matrix,
            has_homes,
            cpu_time,
            findings,
        }
    }

    /// The latencies in steps of half a doubling, up to the 99th percentile. Empty without latencies.
    pub fn histogram(&self) -> Vec<Bin> {
        let ([Some(low), Some(high)], Some(max)) = (self.spread.percentiles([1, 99]), self.spread.max()) else {
            return Vec::new();
        };
        let all_edges = (1..u32::BITS).flat_map(|power| [1_u32 << power, 3 << (power - 1)]);
        let mut inner = all_edges.filter(|&edge| edge > low.0 && edge <= high.0).collect_vec();
        if inner.len() > 11 {
            inner.retain(|edge| edge.is_power_of_two());
        }
        let least = self.spread.points()[0].0;
        let starts = [least.0].into_iter().chain(inner.iter().copied()).collect_vec();
        let edges = starts.iter().map(|&edge| edge.into()).chain([f64::INFINITY]).collect_vec();
        let ends = inner.iter().map(|edge| edge - 1).chain([max.0]);
        let bins = itertools::izip!(starts, ends, self.spread.shares_between(&edges));
        bins.map(|(from, to, share)| Bin { from: Cycles(from), to: Cycles(to), share }).collect()
    }
}

/// The part of the whole run's cost that the filter keeps: of its CPU time if that is known, and else of its loads.
fn selected_part(scan: &Scan, loads: &Sums, cpu_nanos: Option<u64>) -> f64 {
    if scan.filter.terms.is_empty() {
        return 1.0;
    }
    let run = Scan { filter: Filter::default(), ..scan.clone() };
    let [all_loads, by_access] = run.run([run.loads(Query::by(&[])), CpuTime::query(run.source())]);
    match cpu_nanos.zip(CpuTime::new(&run, &by_access)) {
        Some((selected, all)) => selected as f64 / all.nanos as f64,
        None => loads.cost_share(&all_loads.total()).min(1.0),
    }
}
