//! What can be counted: events and metrics by name, and how a name becomes an encoding.
//!
//! [`syntax`] and [`expression`] read what the user typed. The [`Catalog`] looks each name up among the kernel's
//! generic events, the aliases in sysfs, the event lists and the built-in table.

pub mod builtin;
mod catalog;
mod cursor;
pub mod expression;
mod generic;
pub mod listing;
mod lists;
mod metric;
mod sampling;
mod suggestions;
pub mod syntax;
#[cfg(test)]
pub(crate) mod tests;
mod tracepoint;

use std::path::PathBuf;
use std::sync::Arc;

pub use catalog::{Catalog, Lookup};
use cursor::{Cursor, SyntaxError};
pub use generic::{DURATION, KERNEL_NUMA_COUNTERS, happens_in_kernel};
pub use lists::is_processor;
use memlat_reports::counts::CountUnit;
pub use metric::{Metric, MetricOrigin};
pub use sampling::{SamplingEvent, sampling_events};
pub use suggestions::is_unknown_name;
use syntax::{EventTerm, Modifiers};
pub use tracepoint::expand_tracepoints;
use wildmatch::WildMatch;

use crate::kernel::Encoding;
use crate::machine::pmu::Pmu;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct EventsDir {
    /// Read event names and metrics from Intel's perfmon or perf's pmu-events, which have a mapfile.csv
    #[arg(long, value_name = "DIR", env = "MEMLAT_EVENTS_DIR")]
    #[arg(value_parser = clap::builder::TypedValueParser::map(clap::builder::OsStringValueParser::new(), PathBuf::from))]
    pub events_dir: Option<PathBuf>,
}

/// What turns a raw figure into one with a unit.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub factor: f64,
    pub unit: CountUnit,
}

impl Scale {
    pub fn unit(unit: &str) -> Self {
        Self { factor: 1.0, unit: unit.into() }
    }

    fn count() -> Self {
        Self::unit("count")
    }

    /// A list's `ScaleUnit`, such as `64Bytes`, `6.1e-5MiB` or `100%`. Percentages become shares.
    fn parse(text: &str) -> Option<Self> {
        let split = |end| Some((text.get(..end)?.parse::<f64>().ok()?, text[end..].trim()));
        let (factor, unit) = (1..=text.len().min(32)).rev().find_map(split)?;
        Some(match unit {
            "%" => Self { factor: factor / 100.0, unit: CountUnit::Share },
            _ => Self { factor, unit: unit.into() },
        })
    }
}

/// A named event of a list or of the built-in table.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    /// The PMU's name, without the number of a box.
    pub pmu: String,
    pub terms: Vec<EventTerm>,
    pub scale: Option<Scale>,
    pub description: String,
}

/// An event as one PMU takes it.
#[derive(Clone, Debug)]
pub struct PmuEvent {
    pub pmu: Arc<Pmu>,
    pub encoding: Encoding,
}

impl PartialEq for PmuEvent {
    fn eq(&self, other: &Self) -> bool {
        self.pmu.name == other.pmu.name && self.encoding == other.encoding
    }
}

/// Where a count comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum CountSource {
    /// The sum over these PMUs: each core type, or each box of an uncore unit.
    Pmus(Vec<PmuEvent>),
    /// A software event or a tracepoint, which takes no counter.
    Software(Encoding),
    /// A line of /proc/vmstat.
    Vmstat(&'static str),
    /// The seconds that have passed.
    Duration,
}

impl CountSource {
    pub fn placed(&self) -> &[PmuEvent] {
        if let Self::Pmus(placed) = self { placed } else { &[] }
    }

    pub fn is_uncore(&self) -> bool {
        self.placed().iter().any(|placed| is_uncore(&placed.pmu))
    }
}

/// An event that has been looked up.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub name: String,
    pub source: CountSource,
    pub scale: Scale,
    pub modifiers: Modifiers,
}

/// Whether the PMU counts for a whole socket, and not for a thread.
pub fn is_uncore(pmu: &Pmu) -> bool {
    pmu.cpumask().is_some()
}

pub fn is_core(pmu: &Pmu) -> bool {
    pmu.name == "cpu" || pmu.cpus().is_some() && !is_uncore(pmu)
}

/// `uncore_imc` for `uncore_imc_3`.
fn family(pmu: &str) -> &str {
    pmu.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(pmu, |(family, _)| family)
}

/// Whether the text is the pattern, in any letter case and with anything in place of each `*`.
fn fits_pattern(text: &str, pattern: &str) -> bool {
    WildMatch::new_case_insensitive(pattern).matches(text)
}
