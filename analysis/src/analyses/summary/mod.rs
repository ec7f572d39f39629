//! Everything that `memlat report` shows, from one pass over the samples.

mod about;
mod cpu_time;
pub(crate) mod nodes;
mod residency;
mod slices;

use std::cmp::Reverse;
use std::sync::Arc;

pub use about::About;
pub use cpu_time::CpuTime;
use itertools::Itertools;
pub use nodes::{LevelRow, NodeMatrix};
pub use residency::Residencies;
pub use slices::{Choice, Slice};

use crate::analyses::findings::{self, Findings};
use crate::model::ids::Cycles;
use crate::model::name::Name;
use crate::model::sample::Column;
use crate::model::sideband::FileId;
use crate::query::ObjectUse;
use crate::query::{Breakdown, Condition, Key, Query, Scan, Spread, Sums};

/// How many objects and functions a summary keeps.
const TOP: usize = 50;
/// A module whose unnamed code has this part of the cost is worth a word.
const NOTABLE_WITHOUT_NAMES: f64 = 0.2;
/// What the groups of a [`CodeRow`] start with.
const CODE: [Column; 2] = [Column::Function, Column::Module];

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
    /// How to get names, if much of the code has none.
    pub naming_advice: Option<String>,
    /// Where the processes' memory lay.
    pub residencies: Residencies,
    /// What to change.
    pub findings: Findings,
}

/// The loads of one function.
#[derive(Clone, Debug)]
pub struct CodeRow {
    /// `None` stands for all of the module's code that has no name.
    pub function: Option<Arc<str>>,
    /// The binary.
    pub module: Option<Arc<str>>,
    /// Its loads.
    pub sums: Sums,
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

fn text(scan: &Scan, name: u64) -> Option<Arc<str>> {
    scan.names.text_of(Name::from_column(name))
}

impl Summary {
    /// Reads the samples. A second pass follows only if some cache line is heavily contended.
    pub fn new(scan: &Scan) -> Self {
        let source = scan.source();
        let [far_uses, far_readers, tlb_misses, contention] = findings::queries(scan, source);
        let near = |columns| scan.loads(Query::by(columns).only(Condition::within(Column::HomeMatters, 0..=0)));
        let [by_node, by_access, near_objects, near_code, far_uses, far_readers, tlb_misses, contention] = scan.run([
            nodes::query(scan),
            CpuTime::query(source),
            near(&ObjectUse::COLUMNS),
            near(&CODE),
            far_uses,
            far_readers,
            tlb_misses,
            contention,
        ]);
        let (by_object, by_code) = (near_objects.with(&far_uses), near_code.with(&far_readers));
        let (loads, spread) = by_node.roll_up(|_| Some(())).remove(&()).unwrap_or_default();
        let (matrix, cpu_time) = (NodeMatrix::new(scan, &by_node), CpuTime::new(scan, &by_access));
        let has_homes = by_node.iter().any(|(key, _)| key[1] != 0);
        let whole = findings::Whole {
            scan,
            source,
            loads,
            matrix: &matrix,
            has_homes,
            cpu_nanos: cpu_time.map(|time| time.nanos),
        };
        let findings = Findings::new(&whole, [far_uses, far_readers, tlb_misses, contention]);
        let code = top_code(scan, by_code.iter(), &loads, TOP);
        Self {
            about: About::new(scan),
            residencies: Residencies::new(scan.recordings),
            pairs: Breakdown::from_groups(scan, &[Key::CpuNode, Key::MemNode], by_node.coarsened(2), None),
            levels: nodes::levels(&by_node),
            objects: top_objects(scan, by_object.iter(), &loads, TOP),
            naming_advice: naming_advice(scan, &code, &loads),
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

fn naming_advice(scan: &Scan, code: &[CodeRow], loads: &Sums) -> Option<String> {
    let is_notable = |row: &&CodeRow| row.function.is_none() && row.sums.cost_share(loads) >= NOTABLE_WITHOUT_NAMES;
    let module = code.iter().filter(is_notable).find_map(|row| row.module.as_deref())?;
    let remedy = match module {
        FileId::JIT => {
            "run a JVM with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or Node.js with --perf-basic-prof"
        }
        _ if scan.recordings.iter().any(|recording| recording.header.from_perf) => {
            "give --symbols a folder with that very binary; perf needs --buildid-mmap to identify it in a pipe"
        }
        FileId::KERNEL => "record as a user who may read the addresses in /proc/kallsyms",
        _ => "install its debug symbols, or give --symbols a folder with them",
    };
    Some(format!("To name the code of {module}, {remedy}."))
}

fn top_objects<'a>(
    scan: &Scan,
    groups: impl Iterator<Item = (&'a [u64], &'a Sums)>,
    loads: &Sums,
    most: usize,
) -> Vec<(Option<Arc<str>>, ObjectUse)> {
    let objects = ObjectUse::by_name(scan.recordings, groups).into_iter().map(|(name, used)| (text(scan, name), used));
    objects.k_smallest_by_key(most, |(name, used)| (Reverse(used.sums.cost(loads)), name.clone())).collect()
}

fn top_code<'a>(
    scan: &Scan,
    groups: impl Iterator<Item = (&'a [u64], &'a Sums)>,
    loads: &Sums,
    most: usize,
) -> Vec<CodeRow> {
    let rows =
        groups.map(|(key, sums)| CodeRow { function: text(scan, key[0]), module: text(scan, key[1]), sums: *sums });
    let order = |a: &CodeRow, b: &CodeRow| {
        (b.sums.cost(loads), &a.function, &a.module).cmp(&(a.sums.cost(loads), &b.function, &b.module))
    };
    rows.k_smallest_by(most, order).collect()
}
