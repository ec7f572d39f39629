//! The events and metrics that need no list. What differs between generations is rows in two tables.

mod events;
mod generations;
mod metrics;

use generations::{UNKNOWN, only};
use itertools::Itertools;
use memlat_reports::counts::CountUnit;
pub use metrics::{BACKEND_BOUND, BANDWIDTH, GROUPS, MEMORY_BOUND, NUMA, TOPDOWN};

use super::syntax::parse_terms;
use super::{Definition, Metric, MetricOrigin, Scale};
use crate::machine::Machine;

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
