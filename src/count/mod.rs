//! Counting, in four steps: a [`CountSelection`] says what is wanted, a [`CountPlan`] finds counters for it, [`Counters`] are
//! opened and read, and [`CountPlan::counts`] sums a reading into results. [`Meter`] does all four for one pass.

mod advice;
mod constants;
mod counter_set;
mod counters;
mod formula;
mod meter;
mod plan;
mod selection;
mod sums;
#[cfg(test)]
mod tests;
mod trial;

pub use advice::{is_memory_bound, notes};
use counter_set::{Counter, CounterId};
pub use counters::{Counters, Readout};
use memlat_reports::counts::Per;
pub use meter::{Meter, availability};
pub use plan::CountPlan;
pub use selection::CountSelection;

use crate::kernel::Kernel;
use crate::kernel::refusal::Rights;
use crate::machine::Machine;

/// What happens when the events do not fit the counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    #[default]
    Refuse,
    /// Run the command again for the rest.
    Passes,
    /// Let the kernel take turns, and estimate.
    Scale,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CountOptions {
    pub per: Option<Per>,
    pub overflow: Overflow,
    /// Every CPU is counted, whatever runs on it.
    pub is_machine_wide: bool,
    /// The user may count, and the PMU can count, both threads of a core.
    pub sees_siblings: bool,
}

impl CountOptions {
    pub fn new<K: Kernel>(kernel: &K, machine: &Machine, is_machine_wide: bool) -> Self {
        let rights = Rights::read(machine);
        let has_rights = rights.privileged || rights.paranoid.is_some_and(|level| level <= 0);
        let sees_siblings = has_rights && !trial::refuses_any_thread(kernel, machine);
        Self { is_machine_wide, sees_siblings, ..Self::default() }
    }
}
