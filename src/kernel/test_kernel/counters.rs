//! How many events a PMU can count at once, after the constraint tables of arch/x86/events.

use itertools::Itertools;
use perf_event_open_sys::bindings as sys;

use crate::kernel::Encoding;
use crate::machine::Machine;
use crate::machine::pmu::Pmu;

pub const SLOTS: u64 = 0x400;
const CYCLES: u64 = 0x3c;
const INSTRUCTIONS: u64 = 0xc0;
const REFERENCE_CYCLES: u64 = 0x300;
const ANY_THREAD: u64 = 1 << 21;
/// The NMI watchdog's event.
pub const WATCHDOG: Encoding = Encoding::new(sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_CPU_CYCLES as u64);

pub fn is_topdown_share(config: u64) -> bool {
    (0x8000..=0x8700).contains(&config) && config & 0xff == 0
}

#[derive(Clone, Debug)]
pub struct Counters {
    pub pmu: String,
    general: usize,
    is_intel_core: bool,
    offcore_masks: usize,
}

impl Counters {
    pub fn of(pmu: &Pmu, machine: &Machine) -> Self {
        let model = machine.processor.signature.as_ref().unwrap().model;
        let is_intel_core = pmu.name.starts_with("cpu") && machine.processor.is_intel();
        let has_smt = machine.root.number("sys/devices/system/cpu/smt/active") == Some(1);
        let general = match &*pmu.name {
            "cpu_atom" => 6,
            _ if is_intel_core && pmu.alias("slots").unwrap().is_some() => 8,
            "cpu" if is_intel_core && !has_smt && model != 0x1a => 8,
            "cpu" if !is_intel_core => 6,
            _ => 4,
        };
        Self { pmu: pmu.name.clone(), general, is_intel_core, offcore_masks: if model == 0x1a { 1 } else { 2 } }
    }

    /// Whether the events fit while somebody else holds `taken` general counters.
    pub fn fit(&self, events: &[Encoding], taken: usize) -> bool {
        if !self.is_intel_core {
            return events.len() + taken <= self.general;
        }
        let raw = |event: &Encoding| match (event.kind, event.config[0] as u32) {
            (sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_CPU_CYCLES) => CYCLES,
            (sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_INSTRUCTIONS) => INSTRUCTIONS,
            _ => event.config[0] & !ANY_THREAD,
        };
        let configs = events.iter().map(raw).filter(|&config| !is_topdown_share(config)).collect_vec();
        let on_fixed =
            [CYCLES, INSTRUCTIONS, REFERENCE_CYCLES, SLOTS].iter().filter(|fixed| configs.contains(fixed)).count();
        let is_offcore = |config: u64| matches!(config & 0xff, 0xb7 | 0xbb | 0x2a | 0x2b);
        let on_first_four =
            configs.iter().filter(|&&config| is_offcore(config) || matches!(config & 0xff, 0xcd | 0xd0..=0xd3));
        let masks = events.iter().filter(|event| is_offcore(event.config[0])).map(|event| event.config[1]).unique();
        configs.len() - on_fixed + taken <= self.general
            && on_first_four.count() <= 4
            && masks.count() <= self.offcore_masks
    }
}
