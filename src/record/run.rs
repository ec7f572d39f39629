//! A recording under way: what happens in each round, and after the last.

use foldhash::HashSet;
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::model::warning::Warning;
use memlat_reports::wording::warnings::warning;

use super::clock::now;
use super::coverage::Measured;
use super::drain::periodic::Periodic;
use super::drain::rounds::Rounds;
use super::drain::short_threads::Decision;
use super::memory_probe;
use super::outlet::Outlet;
use super::process::budget::thread_cpu_time;
use super::setup::cpu_time::CpuClock;
use super::setup::events::Events;
use super::setup::plan::Plan;
use crate::kernel::{Linux, LinuxEvent};
use crate::workload::Usage;
use crate::workload::rank;
use crate::workload::target::Found;

/// Killing the recorder loses about this much.
const FLUSH_INTERVAL: Nanos = 500_000_000;
/// While a managed heap grows, first touches rest this long after each round, or this many times as long as it takes to
/// switch them, which is a call for each thread and CPU.
const FIRST_TOUCH_REST: Nanos = 200_000_000;
const SWITCHING_RATIO: u64 = 100;
/// Fewer samples lead to no conclusion that would be worth the wait for the probe.
const MIN_SAMPLES_TO_PROBE: u64 = 200;

/// The samples of a finished recording.
pub struct Totals {
    pub samples: u64,
    pub lost: u64,
}

pub struct Run<'a> {
    plan: &'a Plan,
    target: &'a Found,
    events: Events<'a, Linux>,
    rounds: Rounds<'a>,
    cpu_clock: CpuClock<LinuxEvent>,
    periodic: Periodic<'a>,
    outlet: Outlet<'a>,
    next_flush: Nanos,
    first_touches_rest_until: Option<Nanos>,
    has_warned_of_empty_samples: bool,
}

/// Only samples of load latency must have both an address and a latency.
fn empty_samples(plan: &Plan, rounds: &Rounds) -> Option<Warning> {
    plan.design.ldlat.and(rounds.tally.empty_samples())
}

impl<'a> Run<'a> {
    pub fn new(
        plan: &'a Plan,
        target: &'a Found,
        events: Events<'a, Linux>,
        rounds: Rounds<'a>,
        cpu_clock: CpuClock<LinuxEvent>,
        periodic: Periodic<'a>,
        outlet: Outlet<'a>,
    ) -> Self {
        let next_flush = now() + FLUSH_INTERVAL;
        Self {
            plan,
            target,
            events,
            rounds,
            cpu_clock,
            periodic,
            outlet,
            next_flush,
            first_touches_rest_until: None,
            has_warned_of_empty_samples: false,
        }
    }

    pub fn is_sampling(&self) -> bool {
        self.events.is_sampling
    }

    pub fn start_sampling(&mut self) -> anyhow::Result<()> {
        self.cpu_clock.start();
        self.events.start_sampling()
    }

    /// Returns whether the sink wants more.
    pub fn round(&mut self) -> bool {
        let flush = now() >= self.next_flush;
        let round = self.rounds.run(&self.events.decoder, self.events.may_duplicate, self.outlet.sink, flush);
        self.pace_first_touches(round.is_heap_growth);
        self.outlet.add(round.sideband);
        self.periodic.add_due(round.sampled, flush, &mut self.outlet.waiting);
        if self.is_sampling() {
            for decision in self.rounds.judge_short_threads() {
                match decision {
                    Decision::Anchor(spawners) => self.events.anchor(&spawners),
                    Decision::Start(spawners) => self.events.start_fast_timers(&spawners),
                    Decision::Stop => self.events.stop_fast_timers_and_anchors(),
                }
            }
        }
        if flush {
            self.next_flush = now() + FLUSH_INTERVAL;
            self.follow_hotplug();
            if let Some(empty) = empty_samples(self.plan, &self.rounds).filter(|_| !self.has_warned_of_empty_samples) {
                self.outlet.sink.tell(&format!("so far {}", warning(&empty)));
                self.has_warned_of_empty_samples = true;
            }
        }
        self.outlet.end_round(flush)
    }

    fn pace_first_touches(&mut self, is_heap_growth: bool) {
        if self.first_touches_rest_until.take_if(|until| now() >= *until).is_some() {
            self.events.sample_first_touches(true);
        } else if is_heap_growth && self.first_touches_rest_until.is_none() {
            let before = thread_cpu_time();
            self.events.sample_first_touches(false);
            let rest = FIRST_TOUCH_REST.max(SWITCHING_RATIO * (thread_cpu_time() - before));
            self.first_touches_rest_until = Some(now() + rest);
        }
    }

    fn follow_hotplug(&mut self) {
        // Before any sample of a CPU that has returned.
        let time = now();
        for missed in self.events.follow_hotplug() {
            self.rounds.spaces.doubt_programs(time);
            self.outlet.add([Sideband::Warning(missed)]);
        }
    }

    /// Stops the events, and gives the sink the rest. `whole_run` is the command's usage, if all of its run was recorded.
    pub fn finish(mut self, whole_run: Option<Usage>, closing: impl IntoIterator<Item = Sideband>) -> Totals {
        self.follow_hotplug();
        let Self { plan, target, events, mut rounds, cpu_clock, periodic, mut outlet, .. } = self;
        let cpu_nanos = cpu_clock.elapsed();
        outlet.add(events.stop());
        let end = now();
        // A sample is finished in the round after the one that drains it.
        let mut sampled = HashSet::default();
        for _ in 0..2 {
            let round = rounds.run(&events.decoder, events.may_duplicate, outlet.sink, false);
            outlet.add(round.sideband);
            sampled.extend(round.sampled);
        }
        periodic.finish(sampled, end, &mut outlet.waiting);
        outlet.add(closing);
        outlet.add(empty_samples(plan, &rounds).map(Sideband::Warning));
        if let Some(processes @ 1..) = rounds.newcomers.as_mut().map(|newcomers| newcomers.left_out()) {
            outlet.add([Sideband::Warning(Warning::ShortProcessesThinned { processes })]);
        }
        outlet.add(rounds.finish_heap());
        let measured = Measured {
            cpu_nanos,
            whole_run,
            sampled_nanos: plan.design.source.measures_cpu_time().then_some(rounds.tally.weight),
            samples_kernel: plan.support.sees_kernel,
            short_threads: rounds.short_threads.as_ref().map_or(0, |short| short.count),
        };
        outlet.add(measured.records());

        // The probe must not run beside the workload, and the other ranks of a job may still be at work.
        let is_over = matches!(target, Found::Command(_)) && rank::rank().is_none() && rounds.spaces.have_all_ended();
        let samples = rounds.finish().kept;
        if is_over && samples >= MIN_SAMPLES_TO_PROBE && plan.design.source.tells_use() {
            outlet.add(memory_probe::measure().map(Sideband::MemorySpeed));
        }
        outlet.end_round(true);
        Totals { samples, lost: outlet.losses.total() }
    }
}
