//! The events and metrics that need no list. What differs between generations is rows in two tables.

mod events;
mod metrics;

use itertools::Itertools;
use memlat_analysis::model::generation::Generation;
use memlat_reports::counts::CountUnit;
pub use metrics::{BACKEND_BOUND, MEMORY_BOUND};

use super::syntax::parse_terms;
use super::{Definition, Metric, MetricOrigin, Scale};
use crate::machine::Machine;

pub const TOPDOWN: &str = "topdown";
pub const NUMA: &str = "numa";
pub const BANDWIDTH: &str = "bandwidth";
/// In the order in which they get counters when there are too few.
pub const GROUPS: [&str; 3] = [TOPDOWN, NUMA, BANDWIDTH];

/// A set of processor generations, a bit each.
type Generations = u64;

const fn only(generation: Generation) -> Generations {
    1 << generation as u32
}

// The abbreviations are those of Intel's event lists.
const NHM_EP: Generations = only(Generation::NehalemEp);
const NHM_EX: Generations = only(Generation::NehalemEx);
const WSM_EP: Generations = only(Generation::WestmereEp);
const JKT: Generations = only(Generation::SandyBridgeEp);
const IVT: Generations = only(Generation::IvyBridgeEp);
const HSX: Generations = only(Generation::HaswellEp);
const BDX: Generations = only(Generation::BroadwellEp);
const SKX: Generations = only(Generation::SkylakeSp);
const ICX: Generations = only(Generation::IceLakeSp);
const SPR: Generations = only(Generation::SapphireRapids);
const GNR: Generations = only(Generation::GraniteRapids);
const SRF: Generations = only(Generation::SierraForest);
const CWF: Generations = only(Generation::ClearwaterForest);
const ZEN2: Generations = only(Generation::Zen2);
const ZEN3: Generations = only(Generation::Zen3);
const ZEN4: Generations = only(Generation::Zen4);
const ZEN5: Generations = only(Generation::Zen5);
// Desktop and laptop parts share a server's core, but neither its uncore nor its remote memory.
const IVB: Generations = only(Generation::IvyBridge);
const HSW: Generations = only(Generation::Haswell);
const BDW: Generations = only(Generation::Broadwell);
const SKL: Generations = only(Generation::Skylake);
const ICL: Generations = only(Generation::IceLake);
const ADL: Generations = only(Generation::AlderLake);
/// Any other processor. It gets what sysfs names.
const OTHER: Generations = !(SERVERS | FOUR_SLOTS | SUNNY_COVE | GOLDEN_COVE);
/// The bit of a model that has no [`Generation`].
const UNKNOWN: Generations = 1 << (Generations::BITS - 1);

const SERVERS: Generations =
    NHM_EP | NHM_EX | WSM_EP | JKT | IVT | HSX | BDX | SKX_ON | SRF | CWF | ZEN2 | ZEN3 | ZEN4_ON;
const ZEN4_ON: Generations = ZEN4 | ZEN5;
/// The P-core servers from Skylake on.
const SKX_ON: Generations = SKX | ICX | SPR | GNR;
const BEFORE_SKYLAKE: Generations = IVT | IVB | HSX | HSW | BDX | BDW;
const SKYLAKE: Generations = SKX | SKL;
const FOUR_SLOTS: Generations = BEFORE_SKYLAKE | SKYLAKE;
const SUNNY_COVE: Generations = ICX | ICL;
/// Golden Cove and Redwood Cove.
const GOLDEN_COVE: Generations = SPR | GNR | ADL;

/// The rows that apply to one machine.
#[derive(Debug)]
pub struct BuiltIn {
    pub events: Vec<Definition>,
    /// Those without a group are steps of the others.
    pub metrics: Vec<Metric>,
}

impl BuiltIn {
    pub(super) fn of(machine: &Machine) -> Self {
        let generation = machine.processor.generation().map_or(UNKNOWN, only);
        let p_cores = machine.pmu("cpu_core").map(|pmu| pmu.name);
        let mut events = Vec::new();
        for &(pmu, description, rows) in events::EVENTS {
            let pmu = p_cores.as_deref().filter(|_| pmu == "cpu").unwrap_or(pmu);
            events.extend(rows.iter().filter(|row| row.0 & generation != 0).map(|&(_, name, terms)| Definition {
                name: name.to_owned(),
                pmu: pmu.to_owned(),
                terms: parse_terms(terms).expect("a test reads every row"),
                scale: None,
                description: description.to_owned(),
            }));
        }
        let metric = |row: &metrics::MetricRow| {
            let &(_, expression) = row.expressions.iter().find(|(generations, _)| generations & generation != 0)?;
            let unit = CountUnit::from(row.unit);
            Some(Metric {
                name: row.name.to_owned(),
                groups: row.group.into_iter().map(str::to_owned).collect(),
                expression: expression.split_whitespace().join(" "),
                scale: Scale { factor: 1.0, unit: unit.clone() },
                description: row.description.to_owned(),
                pmu: p_cores.clone().filter(|_| row.group != Some(BANDWIDTH)),
                origin: MetricOrigin::BuiltIn,
                is_extra: row.is_extra,
                checks: if row.group == Some(TOPDOWN) && unit == CountUnit::Share {
                    metrics::TOPDOWN_CHECKS
                } else {
                    &[]
                },
            })
        };
        Self { events, metrics: metrics::METRICS.iter().filter_map(metric).collect() }
    }

    /// The group that this name means or belongs to on some processor.
    pub fn group_of(name: &str) -> Option<&'static str> {
        let is_meant = |row: &&metrics::MetricRow| {
            row.group.into_iter().chain([row.name]).any(|own| own.eq_ignore_ascii_case(name))
        };
        metrics::METRICS.iter().find(is_meant)?.group
    }
}
