//! Tries each source and counter the way that `record` and `stat` would, so that all three use the same words.

use std::path::Path;

use itertools::Itertools;
use memlat_analysis::model::header::Source;
use nix::errno::Errno;
use serde::Serialize;

use crate::count;
use crate::error::Problem;
use crate::kernel::refusal::{Refusal, Rights};
use crate::kernel::{Attr, Linux, Scope, Subject};
use crate::machine::Machine;
use crate::machine::numa;
use crate::record::setup::plan::{Plan, Planner};
use crate::record::sources::{self, KernelSupport, Request};

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    /// `None` where a described machine has it, but the running kernel is not that machine's.
    pub works: Option<bool>,
    /// What it gives, or why it does not work.
    pub detail: String,
    pub evidence: Vec<String>,
    pub remedies: Vec<String>,
}

impl Check {
    fn new(name: &'static str, result: Result<String, Problem>) -> Self {
        let works = Some(result.is_ok());
        let Problem { cause, evidence, remedies } = result.map_or_else(|problem| problem, Problem::new);
        Self { name, works, detail: cause, evidence, remedies }
    }
}

/// The checks under their headings.
pub fn checks(machine: &Machine) -> [(&'static str, Vec<Check>); 3] {
    let planner = Planner { kernel: &Linux, machine, subject: Subject::Thread(std::process::id()) };
    let sources =
        [Source::Pebs, Source::Ibs, Source::Timer, Source::Faults].map(|source| check_source(&planner, source));
    let kernel = (machine.root.path() == Path::new("/")).then_some(&Linux);
    let metrics = count::availability(kernel, machine).map(|(name, result)| {
        let check = Check::new(name, result.map(|()| format!("memlat stat -m {name}")));
        Check { works: check.works.filter(|&works| !works || kernel.is_some()), ..check }
    });
    let plan = planner.fit(Source::Faults, &Request::default());
    [("sources", sources.into()), ("access", access(machine, plan.as_ref().ok())), ("counters", metrics.into())]
}

/// What stands in the way of an event that needs `perf_event_paranoid` to be at most `level`.
fn forbidden(machine: &Machine, level: i64) -> Option<Problem> {
    let rights = Rights::read(machine);
    let attr = Attr { exclude_kernel: level >= 2, ..Attr::default() };
    let subject = if level == 0 { Subject::Everything } else { Subject::Thread(std::process::id()) };
    let refusal = Refusal { event: String::new(), attr, scope: Scope { subject, cpu: None }, errno: Errno::EACCES };
    // Nothing was opened, so there is no errno to show.
    (rights.paranoid > Some(level) && !rights.privileged)
        .then(|| Problem { evidence: Vec::new(), ..refusal.explain_with(machine, rights) })
}

fn check_source(planner: &Planner<Linux>, source: Source) -> Check {
    let (machine, request) = (planner.machine, Request::default());
    let gives = match source {
        Source::Pebs | Source::Ibs => "latency, level and address of slow loads",
        Source::Timer => "time at loads and their addresses, without latency",
        Source::Faults => "where pages are placed",
    };
    let describe = |design: &sources::Design| {
        let events = design.groups.iter().flat_map(|group| &group.events).filter(|event| event.role.is_the_sources());
        format!("{gives} ({})", events.map(|event| &event.name).join(", "))
    };
    let tried = planner.fit(source, &request).map(|plan| describe(&plan.design));
    if machine.root.path() == Path::new("/") {
        return Check::new(source.into(), tried);
    }
    match (sources::design(source, &request, machine, KernelSupport::ALL), forbidden(machine, 2), tried) {
        (Err(problem), ..) | (_, Some(problem), _) => Check::new(source.into(), Err(problem)),
        (Ok(design), None, Err(_)) => {
            let listed = format!("that machine has it, but this kernel is not its own: {}", describe(&design));
            Check { works: None, ..Check::new(source.into(), Ok(listed)) }
        }
        (_, None, tried) => Check::new(source.into(), tried),
    }
}

fn access(machine: &Machine, plan: Option<&Plan>) -> Vec<Check> {
    let unless_forbidden = |level, gives: &str| match (forbidden(machine, level), plan) {
        (Some(problem), _) => Err(problem),
        (None, None) => Err(Problem::new("no source works")),
        (None, Some(plan)) if !plan.support.sees_kernel => {
            Err(Problem::new("the kernel refuses it").remedy("run memlat with sudo"))
        }
        (None, Some(_)) => Ok(gives.to_owned()),
    };
    let has_physical = plan.is_some_and(|plan| plan.support.sees_kernel && plan.support.physical_addresses);
    let homes = match numa::page_nodes(numa::THIS_PROCESS, &[]) {
        _ if machine.topology.only_memory_node().is_some() => {
            Ok("one node has all the memory, so there is nothing to look up")
        }
        Ok(_) if has_physical && !machine.physical_memory().is_empty() => {
            Ok("by physical address, and by move_pages for the timer")
        }
        Ok(_) => Ok("by move_pages, so pages that are freed within about 20 ms stay unknown"),
        Err(errno) => Err(Problem::new("move_pages is forbidden, so only samples with a physical address get a node")
            .seen(format!("move_pages failed with {errno}"))
            .remedy("start the container with --cap-add SYS_NICE and a seccomp profile that allows move_pages")),
    };
    vec![
        Check::new("page nodes", homes.map(str::to_owned)),
        Check::new("kernel", unless_forbidden(1, "samples in the kernel, and physical addresses")),
        Check::new("-a, --cgroup", unless_forbidden(0, "the whole machine or a cgroup")),
    ]
}
