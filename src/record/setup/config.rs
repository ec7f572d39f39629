//! Turns what the user asked for into a plan, ring sizes and the recording's header.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};
use memlat_analysis::model::header::{EventInfo, Header, Rate, Source};
use memlat_analysis::model::ids::{CpuId, Nanos, PAGE_BYTES};

use super::plan::{Plan, Planner};
use crate::count::Meter;
use crate::events::EventsDir;
use crate::kernel::{Linux, LinuxEvent};
use crate::machine::numa;
use crate::machine::{Folder, Machine};
use crate::output::say;
use crate::record::sources::Request;
use crate::workload::rank;
use crate::workload::target::{Found, Target};

/// Recorded so that no finding advises a setting that the run had. The rest of the environment can hold secrets.
const ALLOCATOR_VARIABLES: [&str; 5] =
    ["GLIBC_TUNABLES", "MALLOC_CONF", "JE_MALLOC_CONF", "MIMALLOC_LARGE_OS_PAGES", "GODEBUG"];

/// What the kernel lets any user lock per CPU.
const USUAL_RING_BYTES: u64 = 512 << 10;
/// A fixed period can bring millions of samples a second.
const LARGE_RING_BYTES: u64 = 4 << 20;
const ALL_LARGE_RINGS_BYTES: u64 = 128 << 20;

pub struct Config {
    /// `None` takes the best that works.
    pub source: Option<Source>,
    pub request: Request,
    /// Counted beside the samples.
    pub metrics: Vec<String>,
    pub events_dir: EventsDir,
    pub target: Target,
    /// With a target other than the command, it only says how long to record.
    pub command: Vec<OsString>,
    pub delay: Duration,
    pub duration: Option<Duration>,
    pub ring_bytes: Option<u64>,
    /// With `--heap`, the size from which blocks are named.
    pub heap_min: Option<u64>,
}

impl Config {
    /// Finds the events to open, and says which source that is if the user left it open.
    pub fn plan(&self, machine: &Machine, target: &Found, tell: &mut dyn FnMut(&str)) -> Result<Plan> {
        let planner = Planner { kernel: &Linux, machine, subject: target.subject() };
        if let Some(source) = self.source {
            return planner.fit(source, &self.request).map_err(|problem| {
                let has_other = source.needs_pmu()
                    && planner.fit(Source::Timer, &Request::default()).is_ok()
                    && planner.fit(source, &Request::default()).is_err();
                let remedy = has_other.then_some("--source timer, which finds slow data and its node without a PMU");
                remedy.into_iter().fold(problem, |problem, remedy| problem.remedy(remedy)).into()
            });
        }
        let (plan, obstacle) = planner.choose(&self.request)?;
        match obstacle {
            Some(problem) => {
                tell(&format!("using the timer source, which measures time at loads but no latency: {}", problem.cause))
            }
            None => {
                tell(&format!("using the {} source, since this processor can sample load latency", plan.design.source))
            }
        }
        Ok(plan)
    }

    pub fn meter<'a>(
        &self,
        machine: &'a Machine,
        plan: &Plan,
        target: &Found,
    ) -> Result<Option<Meter<'a, LinuxEvent>>> {
        if self.metrics.is_empty() {
            return Ok(None);
        }
        let sampled = plan.events().map(|event| event.attr.encoding).collect();
        let meter =
            Meter::open(&Linux, machine, &self.events_dir, &self.metrics, target, sampled).context("--count")?;
        meter
            .skipped()
            .iter()
            .for_each(|(name, problem)| say(format_args!("memlat: not counting {name}: {}", problem.cause)));
        Ok(Some(meter))
    }

    pub fn ring_sizes(&self, machine: &Machine, plan: &Plan) -> Result<impl Fn(CpuId) -> u64 + use<>> {
        let is_dense = plan.sampling_events().any(|event| matches!(event.attr.rate, Some(Rate::Period(_))))
            || self.request.call_stacks
            // First touches bring tens of MB a second while memory is being filled. Ranks cannot all have large rings.
            || rank::rank().is_none();
        let share = ALL_LARGE_RINGS_BYTES / (machine.topology.cpus.len() as u64).next_power_of_two();
        let usual = if is_dense { share.clamp(USUAL_RING_BYTES, LARGE_RING_BYTES) } else { USUAL_RING_BYTES };
        let bytes = self.ring_bytes.unwrap_or(usual);
        // Each rank has a recorder, and they share one user's locked memory. A rank rarely leaves the CPUs that it was given.
        let is_rank = rank::rank().is_some() && matches!(self.target, Target::Command) && self.ring_bytes.is_none();
        let own_cpus = is_rank.then(numa::allowed_cpus).transpose()?;
        Ok(move |cpu| if own_cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu)) { bytes } else { 2 * PAGE_BYTES })
    }

    pub fn header(&self, machine: &Machine, plan: &Plan, target: &Found, start: Nanos) -> Header {
        let events = plan.sampling_events().filter_map(|event| {
            Some(EventInfo { name: event.name.clone(), config: event.attr.encoding.config, rate: event.attr.rate? })
        });
        // These act on the live processes, whatever --sysroot says.
        let live = Folder::new("/");
        let huge_pages = live.text("sys/kernel/mm/transparent_hugepage/enabled");
        let command = if matches!(self.target, Target::Command) { self.command.as_slice() } else { &[] };
        let settings =
            ALLOCATOR_VARIABLES.iter().filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
        Header {
            source: plan.design.source,
            events: events.collect(),
            ldlat: plan.design.ldlat,
            sampled_kernel: plan.support.sees_kernel,
            from_perf: false,
            target: Some(target.describe(&self.command)),
            command: Some(command.iter().map(|word| word.to_string_lossy().into_owned()).collect()),
            allocator_settings: settings.filter(|_| !command.is_empty()).collect(),
            start: Some(start),
            host: rank::host(),
            rank: rank::rank(),
            kernel: live.text("proc/sys/kernel/osrelease"),
            processor: machine.processor.clone(),
            topology: machine.topology.clone(),
            huge_pages: huge_pages.and_then(|modes| Some(modes.split_once('[')?.1.split_once(']')?.0.to_owned())),
            // A kernel that lacks the setting cannot balance.
            numa_balancing: Some(live.number("proc/sys/kernel/numa_balancing").unwrap_or(0)),
        }
    }
}
