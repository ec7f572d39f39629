//! The event that `record -e` samples.

use super::syntax::{Precision, parse_event};
use super::{Catalog, EventsDir, Lookup, PmuEvent, is_core};
use crate::error::Problem;
use crate::kernel::Encoding;
use crate::machine::Machine;
use crate::machine::pmu::Pmu;

/// An event on one core type.
#[derive(Clone, Debug)]
pub struct SamplingEvent {
    pub pmu: Pmu,
    pub encoding: Encoding,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    /// `precise_ip`, if the user chose one. `:P` leaves it to the source, since the PMU's highest does not suit loads.
    pub precise: Option<u8>,
}

/// The event that `text` names, once for each core PMU that has it. The list is never empty.
pub fn sampling_events(machine: &Machine, dir: &EventsDir, text: &str) -> Result<Vec<SamplingEvent>, Problem> {
    let event = Catalog::new(machine, dir)?.resolve(&parse_event(text)?, Lookup::default())?;
    let on_core = |PmuEvent { pmu, encoding }: &PmuEvent| SamplingEvent {
        pmu: Pmu::clone(pmu),
        encoding: *encoding,
        exclude_user: event.modifiers.excludes_user(),
        exclude_kernel: event.modifiers.excludes_kernel(),
        precise: event.modifiers.precise.and_then(|precision| match precision {
            Precision::Level(level) => Some(level),
            Precision::Highest => None,
        }),
    };
    let events: Vec<_> = event.source.placed().iter().filter(|placed| is_core(&placed.pmu)).map(on_core).collect();
    if events.is_empty() {
        return Err(Problem::new(format!("{} is not an event of a core's PMU, so it cannot sample loads", event.name))
            .remedy(format!("memlat stat -e {text}, which counts it")));
    }
    Ok(events)
}
