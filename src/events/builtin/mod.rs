//! The events and metrics that need no list. What differs between generations is rows in two tables.

mod events;
mod metrics;

use std::ops::RangeInclusive;

use itertools::Itertools;
use memlat_analysis::analyses::counts::SHARE;
pub use metrics::{BACKEND_BOUND, MEMORY_BOUND};

use super::syntax::parse_terms;
use super::{Definition, Metric, Origin, Scale};
use crate::machine::Machine;

pub const TOPDOWN: &str = "topdown";
pub const NUMA: &str = "numa";
pub const BANDWIDTH: &str = "bandwidth";
/// In the order in which they get counters when there are too few.
pub const GROUPS: [&str; 3] = [TOPDOWN, NUMA, BANDWIDTH];

/// A set of processor generations, a bit each.
type Generations = u32;

const NHM_EP: Generations = 1 << 0;
/// Nehalem-EX and Westmere-EX.
const NHM_EX: Generations = 1 << 1;
const WSM_EP: Generations = 1 << 2;
const JKT: Generations = 1 << 3;
const IVT: Generations = 1 << 4;
const HSX: Generations = 1 << 5;
const BDX: Generations = 1 << 6;
/// Skylake-SP, Cascade Lake and Cooper Lake.
const SKX: Generations = 1 << 7;
const ICX: Generations = 1 << 8;
/// Sapphire Rapids and Emerald Rapids.
const SPR: Generations = 1 << 9;
const GNR: Generations = 1 << 10;
const SRF: Generations = 1 << 11;
const ZEN4: Generations = 1 << 12;
const ZEN5: Generations = 1 << 13;
// Desktop and laptop parts share a server's core, but neither its uncore nor its remote memory.
const IVB: Generations = 1 << 14;
const HSW: Generations = 1 << 15;
const BDW: Generations = 1 << 16;
const SKL: Generations = 1 << 17;
const ICL: Generations = 1 << 18;
/// The P-cores of Alder Lake and Raptor Lake.
const ADL: Generations = 1 << 19;
/// Any other processor. It gets what sysfs names.
const OTHER: Generations = 1 << 20;

const ZEN: Generations = ZEN4 | ZEN5;
/// The P-core servers from Skylake on.
const SKX_ON: Generations = SKX | ICX | SPR | GNR;
const BEFORE_SKYLAKE: Generations = IVT | IVB | HSX | HSW | BDX | BDW;
const SKYLAKE: Generations = SKX | SKL;
const FOUR_SLOTS: Generations = BEFORE_SKYLAKE | SKYLAKE;
const SUNNY_COVE: Generations = ICX | ICL;
/// Golden Cove and Redwood Cove.
const GOLDEN_COVE: Generations = SPR | GNR | ADL;

/// Models of Intel's family 6.
pub(super) const INTEL: &[(Generations, &[u32])] = &[
    (NHM_EP, &[0x1a]),
    (NHM_EX, &[0x2e, 0x2f]),
    (WSM_EP, &[0x2c]),
    (JKT, &[0x2d]),
    (IVT, &[0x3e]),
    (HSX, &[0x3f]),
    (BDX, &[0x4f]),
    (SKX, &[0x55]),
    (ICX, &[0x6a, 0x6c]),
    (SPR, &[0x8f, 0xcf]),
    (GNR, &[0xad, 0xae]),
    (SRF, &[0xaf]),
    (IVB, &[0x3a]),
    (HSW, &[0x3c, 0x45, 0x46]),
    (BDW, &[0x3d, 0x47, 0x56]),
    (SKL, &[0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6]),
    (ICL, &[0x7d, 0x7e, 0x8c, 0x8d, 0xa7]),
    (ADL, &[0x97, 0x9a, 0xb7, 0xba, 0xbf]),
];

/// AMD's families and models.
pub(super) const AMD: &[(Generations, u32, RangeInclusive<u32>)] = &[
    (ZEN4, 25, 0x10..=0x1f),
    (ZEN4, 25, 0x60..=0xaf),
    (ZEN5, 26, 0x00..=0x2f),
    (ZEN5, 26, 0x40..=0x4f),
    (ZEN5, 26, 0x60..=0x7f),
];

fn generation(machine: &Machine) -> Option<Generations> {
    let (processor, signature) = (&machine.processor, machine.processor.signature.as_ref()?);
    let intel =
        INTEL.iter().filter(|row| processor.is_intel() && signature.family == 6 && row.1.contains(&signature.model));
    let amd =
        AMD.iter().filter(|row| processor.is_amd() && signature.family == row.1 && row.2.contains(&signature.model));
    intel.map(|row| row.0).chain(amd.map(|row| row.0)).next()
}

/// The rows that apply to one machine.
#[derive(Debug)]
pub struct BuiltIn {
    pub events: Vec<Definition>,
    /// Those without a group are steps of the others.
    pub metrics: Vec<Metric>,
}

impl BuiltIn {
    pub(super) fn of(machine: &Machine) -> Self {
        let generation = generation(machine).unwrap_or(OTHER);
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
        let metric = |row: &metrics::Row| {
            let &(_, expression) = row.expressions.iter().find(|(generations, _)| generations & generation != 0)?;
            Some(Metric {
                name: row.name.to_owned(),
                groups: row.group.into_iter().map(str::to_owned).collect(),
                expression: expression.split_whitespace().join(" "),
                scale: Scale::unit(row.unit),
                description: row.description.to_owned(),
                pmu: p_cores.clone().filter(|_| row.group != Some(BANDWIDTH)),
                origin: Origin::BuiltIn,
                is_extra: row.is_extra,
                checks: if row.group == Some(TOPDOWN) && row.unit == SHARE { metrics::TOPDOWN_CHECKS } else { &[] },
            })
        };
        Self { events, metrics: metrics::METRICS.iter().filter_map(metric).collect() }
    }

    /// The group that this name means or belongs to on some processor.
    pub fn group_of(name: &str) -> Option<&'static str> {
        let is_meant =
            |row: &&metrics::Row| row.group.into_iter().chain([row.name]).any(|own| own.eq_ignore_ascii_case(name));
        metrics::METRICS.iter().find(is_meant)?.group
    }
}
