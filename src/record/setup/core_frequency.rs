//! Measures how fast the cores ran while the target was on them, so that a report can turn cycles into nanoseconds.

use super::plan::Plan;
use crate::count::Meter;
use crate::events::EventsDir;
use crate::kernel::{Event, Kernel};
use crate::machine::Machine;
use crate::workload::target::Found;

/// Each divides the core's own cycles by those of a clock that ticks with the TSC while the core is not halted.
/// The first takes no counter, but needs the right to see the kernel.
const FROM_REGISTERS: &str = "hertz=msr@aperf@ / msr@mperf@ * #system_tsc_freq";
const FROM_COUNTERS: &str = "hertz=cycles / ref-cycles * #system_tsc_freq";

pub struct CoreFrequency<'a, E>(Meter<'a, E>);

impl<'a, E: Event> CoreFrequency<'a, E> {
    /// Starts measuring, if there are latencies to convert and a way to measure. It leaves the counters alone unless
    /// `may_take_counters`.
    pub fn start<K: Kernel<Event = E>>(
        kernel: &K,
        machine: &'a Machine,
        plan: &Plan,
        target: &Found,
        may_take_counters: bool,
    ) -> Option<Self> {
        // The core types of a hybrid processor run at different speeds, and no one figure would suit both.
        if !plan.design.source.tells_latency() || machine.core_pmus().len() != 1 {
            return None;
        }
        let open = |metric: &str| {
            let sampled = plan.events().map(|event| event.attr.encoding).collect();
            Meter::open(kernel, machine, &EventsDir::default(), &[metric.to_owned()], target, sampled).ok()
        };
        let has_reference_cycles = may_take_counters && machine.processor.is_intel();
        let mut meter = open(FROM_REGISTERS).or_else(|| has_reference_cycles.then(|| open(FROM_COUNTERS))?)?;
        meter.start().ok()?;
        Some(Self(meter))
    }

    /// The mean since the start.
    pub fn hertz(mut self) -> Option<u64> {
        let count = self.0.read_interval().pop().filter(|count| count.is_exact())?;
        Some(count.number()? as u64).filter(|&hertz| hertz > 0)
    }
}
