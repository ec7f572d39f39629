//! Chooses a source and fits its events to what this kernel and this user allow, by trying them.

use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::ids::Nanos;
use nix::errno::Errno;
use perf_event_open_sys::bindings::PERF_COUNT_SW_DUMMY;

use super::first_touch;
use super::group::open_group;
use crate::error::Problem;
use crate::kernel::refusal::Refusal;
use crate::kernel::{Attr, Encoding, Kernel, Scope, Subject};
use crate::machine::Machine;
use crate::record::sources::{self, Design, Group, KernelSupport, PlannedEvent, Request, Role, Setting};

/// The timer for short threads is this many times as fast as the usual one.
pub const FASTER: u64 = 8;
/// A timer that is faster than this has no faster one.
const MAX_USUAL_FREQUENCY: u64 = 2000;
/// The kernel's timer fires no more often than this, but would label each sample with the period that was asked for.
const SHORTEST_TIMER_PERIOD: Nanos = 10_000;
const SECOND: Nanos = 1_000_000_000;

/// Events that the kernel has accepted once.
pub struct Plan {
    /// Its groups include the recorder's own events.
    pub design: Design,
    pub support: KernelSupport,
}

impl Plan {
    /// Every event, in the order of the groups.
    pub fn events(&self) -> impl Iterator<Item = &PlannedEvent> {
        self.design.groups.iter().flat_map(|group| &group.events)
    }

    /// The events that take the recording's samples.
    pub fn sampling_events(&self) -> impl Iterator<Item = &PlannedEvent> {
        self.events().filter(|event| matches!(event.role, Role::Samples(_)))
    }

    fn timer_frequency(&self) -> Option<u64> {
        match self.sampling_events().next()?.attr.rate? {
            Rate::Frequency(hertz @ 1..=MAX_USUAL_FREQUENCY) if self.design.source.measures_cpu_time() => Some(hertz),
            Rate::Frequency(_) | Rate::Period(_) => None,
        }
    }

    /// The timer's period, if the samples come from a timer that a faster one may stand in for.
    pub fn timer_period(&self) -> Option<Nanos> {
        self.timer_frequency().map(|hertz| SECOND / hertz)
    }

    /// The first group, which is the timer, at [`FASTER`] times its rate.
    pub fn fast_timer(&self) -> Option<Group> {
        let mut group = self.design.groups.first()?.clone();
        group.events.first_mut()?.attr.rate = Some(Rate::Frequency(self.timer_frequency()? * FASTER));
        Some(group)
    }
}

/// Tries plans on one subject.
pub struct Planner<'a, K> {
    pub kernel: &'a K,
    pub machine: &'a Machine,
    pub subject: Subject,
}

impl<K: Kernel> Planner<'_, K> {
    /// The best source that works. If that is not the processor's own, also what stands in that one's way.
    pub fn choose(&self, request: &Request) -> Result<(Plan, Option<Problem>), Problem> {
        let hardware = if self.machine.processor.is_amd() { Source::Ibs } else { Source::Pebs };
        match self.fit(hardware, request) {
            Ok(plan) => Ok((plan, None)),
            // Another source would not give what was asked for, and would hide a mistake in the options.
            Err(problem) if !request.events.is_empty() || self.fit(hardware, &Request::default()).is_ok() => {
                Err(problem)
            }
            Err(problem) => Ok((self.fit(Source::Timer, request)?, Some(problem))),
        }
    }

    pub fn fit(&self, source: Source, request: &Request) -> Result<Plan, Problem> {
        let period = request.rate.map(|rate| match rate {
            Rate::Period(nanos) => nanos,
            Rate::Frequency(hertz) => SECOND / hertz.max(1),
        });
        if source.measures_cpu_time() && period.is_some_and(|period| period < SHORTEST_TIMER_PERIOD) {
            let cause = "the kernel's timer cannot fire more often than every 10,000 ns";
            return Err(Problem::new(cause).remedy("--period 10000 or more, or --freq 100000 or less"));
        }
        let physical_addresses = self.machine.topology.only_memory_node().is_none();
        let mut support = KernelSupport { physical_addresses, ..KernelSupport::ALL };
        loop {
            let mut design = sources::design(source, request, self.machine, support)?;
            let setting = Setting { request, machine: self.machine, support };
            let tasks = Attr {
                track_tasks: true,
                exclude_kernel: true,
                exclude_hv: true,
                ..setting.base_attr(Encoding::software(PERF_COUNT_SW_DUMMY))
            };
            design.groups.push(first_touch::group(setting, &design));
            design.groups.push(setting.alone("task tracking", tasks, Role::Tasks));
            let Err(refusal) = self.try_out(&design) else { return Ok(Plan { design, support }) };

            let KernelSupport {
                sees_kernel,
                exact_ip,
                ibs_follows_threads,
                lost_counts,
                weight_struct,
                page_sizes,
                physical_addresses,
            } = &mut support;
            let suspects = match refusal.errno {
                Errno::EACCES | Errno::EPERM => vec![sees_kernel],
                Errno::EOPNOTSUPP => vec![exact_ip],
                Errno::EINVAL
                    if *ibs_follows_threads && source == Source::Ibs && matches!(self.subject, Subject::Thread(_)) =>
                {
                    vec![ibs_follows_threads]
                }
                // The kernel does not say which field it does not know, so the newest goes first.
                Errno::EINVAL => vec![lost_counts, weight_struct, page_sizes, physical_addresses],
                _ => Vec::new(),
            };
            match suspects.into_iter().find(|able| **able) {
                Some(able) => *able = false,
                None => return Err(refusal.explain(self.machine)),
            }
        }
    }

    fn try_out(&self, design: &Design) -> Result<(), Box<Refusal>> {
        let mut placed = design.groups.iter().filter_map(|group| Some((group, *group.cpus.first()?)));
        placed.try_for_each(|(group, cpu)| {
            let scope = Scope { subject: design.subject_of(group, self.subject), cpu: Some(cpu) };
            open_group(self.kernel, group, scope, false).map(drop)
        })
    }
}
