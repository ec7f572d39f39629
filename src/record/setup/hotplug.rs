//! Notices CPUs that go offline and come back. The kernel ends a CPU's own events for good, and writes no record of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use memlat_analysis::model::ids::CpuId;
use perf_event_open_sys::bindings::PERF_COUNT_SW_CPU_CLOCK;

use crate::kernel::{Attr, Encoding, Event, Kernel, Scope, Subject};
use crate::machine::Folder;

/// Without a stable time stamp counter, the kernel's clock moves only with its tick, which can be 10 ms long.
const TWO_TICKS: Duration = Duration::from_millis(20);

pub struct Hotplug<E> {
    /// A clock on each CPU, which stops when that CPU's other events do. Events that follow threads survive, and need none.
    clocks: BTreeMap<CpuId, E>,
    seen_online: BTreeSet<CpuId>,
}

fn online() -> Vec<CpuId> {
    Folder::new("/sys/devices/system/cpu").cpus("online").unwrap_or_default()
}

fn open_clock<K: Kernel>(kernel: &K, cpu: CpuId) -> Option<K::Event> {
    let attr = Attr { encoding: Encoding::software(PERF_COUNT_SW_CPU_CLOCK), ..Attr::default() };
    kernel.open(&attr, Scope { subject: Subject::Everything, cpu: Some(cpu) }, None).ok()
}

fn reading(clock: &impl Event) -> Option<u64> {
    let mut nanos = [0];
    clock.read(&mut nanos).ok().map(|_| nanos[0])
}

impl<E: Event> Hotplug<E> {
    /// `with_own_events` are the CPUs on which events see every thread, or those of a cgroup.
    pub fn watch(kernel: &impl Kernel<Event = E>, with_own_events: impl Iterator<Item = CpuId>) -> Self {
        let clocks = with_own_events.filter_map(|cpu| Some((cpu, open_clock(kernel, cpu)?)));
        Self { clocks: clocks.collect(), seen_online: online().into_iter().collect() }
    }

    /// The CPUs that have lost their events and are online again.
    pub fn returned(&mut self, kernel: &impl Kernel<Event = E>) -> Vec<CpuId> {
        let readings = self.clocks.iter().map(|(&cpu, clock)| (cpu, reading(clock)));
        let mut standing: Vec<_> = readings.filter(|(cpu, before)| reading(&self.clocks[cpu]) == *before).collect();
        if !standing.is_empty() {
            let online = online();
            standing.retain(|(cpu, _)| online.contains(cpu));
        }
        if !standing.is_empty() {
            std::thread::sleep(TWO_TICKS);
        }
        let mut returned = Vec::new();
        for (cpu, before) in standing {
            if reading(&self.clocks[&cpu]) == before
                && let Some(new) = open_clock(kernel, cpu)
            {
                self.clocks.insert(cpu, new);
                returned.push(cpu);
            }
        }
        returned
    }

    /// The CPUs that are online for the first time.
    pub fn arrived(&mut self) -> Vec<CpuId> {
        online().into_iter().filter(|&cpu| self.seen_online.insert(cpu)).collect()
    }
}
