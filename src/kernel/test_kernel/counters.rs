//! How many events a PMU can count at once, after the constraint tables of arch/x86/events.

use itertools::Itertools;
use memlat_fixtures::platform::{Platform, Vendor};
use perf_event_open_sys::bindings as sys;

use crate::kernel::Encoding;
use crate::kernel::intel::{self, ANY_THREAD, CYCLES, SLOTS};
use crate::machine::Machine;
use crate::machine::pmu::Pmu;

const INSTRUCTIONS: u64 = 0xc0;
const REFERENCE_CYCLES: u64 = 0x300;
/// Load latency, and the events that count retired loads and stores.
const MEMORY_EVENT_CODES: [u64; 5] = [0xcd, 0xd0, 0xd1, 0xd2, 0xd3];
const UNCORE_COUNTERS: usize = 4;
/// The NMI watchdog's event.
pub const WATCHDOG: Encoding = Encoding::new(sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_CPU_CYCLES as u64);

#[derive(Clone, Debug)]
pub struct Capacity {
    pub pmu: String,
    general: usize,
    is_intel_core: bool,
    offcore_masks: usize,
}

impl Capacity {
    pub fn of(pmu: &Pmu, platform: &Platform, machine: &Machine) -> Self {
        let core = platform.core_of(&pmu.name);
        let has_smt = machine.root.number("sys/devices/system/cpu/smt/active") == Some(1);
        let general = match core {
            Some(core) => core.counters[usize::from(has_smt)],
            None if pmu.name == "ibs_op" => 1,
            None => UNCORE_COUNTERS,
        };
        Self {
            pmu: pmu.name.clone(),
            general,
            is_intel_core: core.is_some() && platform.processor.vendor == Vendor::Intel,
            offcore_masks: core.map_or(0, |core| core.offcore_masks),
        }
    }

    /// Whether the events fit while somebody else holds `taken` general counters.
    pub fn fit(&self, events: &[Encoding], taken: usize) -> bool {
        if !self.is_intel_core {
            return events.len() + taken <= self.general;
        }
        let raw = |event: &Encoding| match (event.kind, event.config[0] as u32) {
            (sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_CPU_CYCLES) => CYCLES,
            (sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_INSTRUCTIONS) => INSTRUCTIONS,
            (sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_REF_CPU_CYCLES) => REFERENCE_CYCLES,
            _ => event.config[0] & !ANY_THREAD,
        };
        let configs = events.iter().map(raw).filter(|&config| !intel::is_topdown_share(config)).collect_vec();
        let on_fixed =
            [CYCLES, INSTRUCTIONS, REFERENCE_CYCLES, SLOTS].iter().filter(|fixed| configs.contains(fixed)).count();
        let needs_one_of_first_four =
            |config: &&u64| intel::is_offcore_response(**config) || MEMORY_EVENT_CODES.contains(&(*config & 0xff));
        let offcore = events.iter().filter(|event| intel::is_offcore_response(event.config[0]));
        configs.len() - on_fixed + taken <= self.general
            && configs.iter().filter(needs_one_of_first_four).count() <= 4
            && offcore.unique_by(|event| event.config[1]).count() <= self.offcore_masks
    }
}
