//! Chooses a source and fits its events to what this kernel and this user allow, by trying them.

use memlat_analysis::model::header::Source;
use nix::errno::Errno;
use perf_event_open_sys::bindings::PERF_COUNT_SW_DUMMY;

use super::first_touch;
use super::group::open_group;
use crate::kernel::refusal::Refusal;
use crate::kernel::{Attr, Encoding, Kernel, Scope, Subject};
use crate::machine::Machine;
use crate::problem::Problem;
use crate::record::sources::{self, Design, KernelSupport, PlannedEvent, Request, Role, Setting};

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

            let KernelSupport { sees_kernel, exact_ip, lost_counts, weight_struct, page_sizes, physical_addresses } =
                &mut support;
            let suspects = match refusal.errno {
                Errno::EACCES | Errno::EPERM => vec![sees_kernel],
                Errno::EOPNOTSUPP => vec![exact_ip],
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
            open_group(self.kernel, group, Scope { subject: self.subject, cpu: Some(cpu) }, false).map(drop)
        })
    }
}
