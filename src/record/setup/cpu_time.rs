//! Measures all the CPU time that the target uses, whether or not it is sampled.

use std::path::PathBuf;

use memlat_analysis::model::ids::Nanos;
use perf_event_open_sys::bindings::PERF_COUNT_SW_TASK_CLOCK;

use crate::kernel::{Attr, Encoding, Event, Kernel, Scope, Subject};
use crate::machine::processes;
use crate::machine::{Folder, field};
use crate::workload::target::Found;

/// The kernel counts in hundredths of a second in /proc/stat, whatever its own tick.
const TICK: Nanos = 10_000_000;
/// The columns of /proc/stat in which a CPU works: user, nice, system, irq and softirq.
const BUSY_COLUMNS: [usize; 5] = [0, 1, 2, 5, 6];

pub struct CpuClock<E> {
    kind: ClockKind<E>,
    at_start: Option<Nanos>,
}

enum ClockKind<E> {
    /// A counter on each thread, which its later threads and children inherit. It counts time in the kernel for any user.
    Threads(Vec<E>),
    Cgroup(PathBuf),
    Machine,
}

impl<E: Event> CpuClock<E> {
    /// With `on_exec`, a command's clock starts at its exec.
    pub fn open(kernel: &impl Kernel<Event = E>, target: &Found, on_exec: bool) -> Self {
        let attr = Attr {
            encoding: Encoding::software(PERF_COUNT_SW_TASK_CLOCK),
            disabled: true,
            enable_on_exec: on_exec,
            inherit: true,
            exclude_kernel: true,
            exclude_hv: true,
            ..Attr::default()
        };
        // A thread that cannot have one has exited, or will refuse the sampling events too.
        let open = |tid| kernel.open(&attr, Scope { subject: Subject::Thread(tid), cpu: None }, None).ok();
        let kind = match target {
            Found::Command(pid) => ClockKind::Threads(Vec::from_iter(open(*pid))),
            Found::Processes(roots) => {
                // All are listed before any gets a counter, so none can have inherited one and be counted twice.
                let threads: Vec<_> =
                    processes::with_descendants(roots).into_iter().flat_map(processes::threads).collect();
                ClockKind::Threads(threads.into_iter().filter_map(open).collect())
            }
            Found::Cgroup(path, _) => ClockKind::Cgroup(path.clone()),
            Found::Machine => ClockKind::Machine,
        };
        Self { kind, at_start: on_exec.then_some(0) }
    }

    pub fn start(&mut self) {
        self.at_start = self.read();
        if let ClockKind::Threads(counters) = &self.kind {
            for counter in counters {
                let _ = counter.enable();
            }
        }
    }

    /// The CPU time since the start. There is none for a cgroup of version 1, or for one that has been removed.
    pub fn elapsed(&self) -> Option<Nanos> {
        self.read()?.checked_sub(self.at_start?)
    }

    fn read(&self) -> Option<Nanos> {
        match &self.kind {
            ClockKind::Threads(counters) => {
                let read = |counter: &E| {
                    let mut nanos = [0];
                    counter.read(&mut nanos).ok().map(|_| nanos[0])
                };
                counters.iter().filter_map(read).reduce(|sum, nanos| sum + nanos)
            }
            ClockKind::Cgroup(path) => {
                let micros: u64 = field(&Folder::new(path).text("cpu.stat")?, "usage_usec")?.parse().ok()?;
                Some(micros * 1000)
            }
            ClockKind::Machine => {
                let stat = Folder::new("/proc").text("stat")?;
                let ticks: Vec<&str> = stat.lines().next()?.split_whitespace().skip(1).collect();
                BUSY_COLUMNS.into_iter().map(|column| Some(ticks.get(column)?.parse::<u64>().ok()? * TICK)).sum()
            }
        }
    }
}
