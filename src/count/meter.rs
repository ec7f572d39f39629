//! Counting for the other commands: `record --count` and `doctor`.

use memlat_reports::counts::CountRow;

use super::{CountOptions, CountPlan, CountSelection, Counters};
use crate::error::Problem;
use crate::events::{Catalog, EventsDir, builtin};
use crate::kernel::{Encoding, Event, Kernel};
use crate::machine::Machine;
use crate::workload::target::Found;

/// Metrics that are counted beside a recording. They leave the sampler its counters.
pub struct Meter<'a, E> {
    plan: CountPlan<'a>,
    counters: Counters<E>,
}

impl<'a, E: Event> Meter<'a, E> {
    /// Opens the counters for `metrics`, each written as after `-m`. It fails if they do not fit beside the `sampled` events.
    pub fn open<K: Kernel<Event = E>>(
        kernel: &K,
        machine: &'a Machine,
        dir: &EventsDir,
        metrics: &[String],
        target: &Found,
        sampled: Vec<Encoding>,
    ) -> Result<Self, Problem> {
        let options = CountOptions::new(kernel, machine, matches!(target, Found::Machine));
        let plan = CountPlan::beside(
            sampled,
            kernel,
            machine,
            CountSelection::new(&Catalog::new(machine, dir)?, options, &[], metrics)?,
        )?;
        Ok(Self { counters: Counters::open(kernel, &plan, 0, target)?, plan })
    }

    /// Call this just before a suspended command is released.
    pub fn start(&mut self) -> Result<(), Problem> {
        self.counters.start()
    }

    /// The values since the start or the last call, in the same order each time. Bandwidth is in `MiB/s`, per socket.
    pub fn read_interval(&mut self) -> Vec<CountRow> {
        self.plan.counts(&self.counters.read())
    }

    /// The optional parts of a group that are not counted, and why.
    pub fn skipped(&self) -> &[(String, Problem)] {
        &self.plan.skipped
    }
}

/// Each built-in metric, and whether the machine has its events. With a `kernel`, also whether this user can count it
/// exactly on a command.
pub fn availability<K: Kernel>(kernel: Option<&K>, machine: &Machine) -> [(&'static str, Result<(), Problem>); 3] {
    let check = |group: &str| {
        let catalog = Catalog::new(machine, &EventsDir::default())?;
        let options = kernel.map(|kernel| CountOptions::new(kernel, machine, false)).unwrap_or_default();
        let selection = CountSelection::new(&catalog, options, &[], &[group.to_owned()])?;
        kernel.map_or(Ok(()), |kernel| CountPlan::new(kernel, machine, selection).map(drop))
    };
    builtin::GROUPS.map(|group| (group, check(group)))
}
