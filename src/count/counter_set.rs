//! The distinct things that a selection counts.

use itertools::Itertools;

use crate::events::{CountSource, PmuEvent, Resolved};
use crate::kernel::Encoding;
use crate::kernel::intel::{self, SLOTS};

/// One thing that is counted. Events and metrics that need the same thing share it.
#[derive(Clone, Debug)]
pub(super) struct Counter {
    pub name: String,
    pub source: CountSource,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
}

/// An index into the counters of a selection or plan.
pub(super) type CounterId = usize;

#[derive(Default)]
pub(super) struct CounterSet(pub Vec<Counter>);

/// Whether this is `slots` or one of the shares that are read through it.
pub(super) fn is_of_slots_group(placed: &PmuEvent) -> bool {
    let config = placed.encoding.config[0];
    (intel::is_topdown_share(config) || config == SLOTS) && placed.pmu.alias("slots").is_ok_and(|slots| slots.is_some())
}

impl CounterSet {
    /// The counter of this event, which is added unless the set has it.
    pub fn share(&mut self, event: &Resolved) -> CounterId {
        let is_same = |known: &Counter| {
            known.source == event.source
                && known.exclude_user == event.modifiers.excludes_user()
                && known.exclude_kernel == event.modifiers.excludes_kernel()
        };
        self.0.iter().position(is_same).unwrap_or_else(|| self.add(event))
    }

    /// A counter of its own for this event. A TopDown share brings `slots` with it.
    pub fn add(&mut self, event: &Resolved) -> CounterId {
        let shares = event.source.placed().iter().filter(|on| on.encoding.config[0] != SLOTS && is_of_slots_group(on));
        let leaders = shares
            .map(|on| PmuEvent { pmu: on.pmu.clone(), encoding: Encoding::new(on.pmu.kind, SLOTS) })
            .collect_vec();
        if !leaders.is_empty() {
            self.share(&Resolved { name: "slots".to_owned(), source: CountSource::Pmus(leaders), ..event.clone() });
        }
        self.0.push(Counter {
            name: event.name.clone(),
            source: event.source.clone(),
            exclude_user: event.modifiers.excludes_user(),
            exclude_kernel: event.modifiers.excludes_kernel(),
        });
        self.0.len() - 1
    }
}
