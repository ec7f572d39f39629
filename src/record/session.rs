//! One recording from start to end.

use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::model::losses::Losses;
use memlat_analysis::model::sideband::Sideband;
use memlat_reports::wording::warnings::warning;
use nix::poll::{PollFd, PollFlags, ppoll};

use super::clock::now;
use super::coverage::Measured;
use super::drain::periodic::Periodic;
use super::drain::rounds::Rounds;
use super::drain::short_threads::Decision;
use super::drain::sink::{Beginning, Sink};
use super::heap::{self, Heap, Preload};
use super::memory_probe;
use super::setup::config::Config;
use super::setup::core_frequency::CoreFrequency;
use super::setup::cpu_time::CpuClock;
use super::setup::events::Events;
use super::setup::ring::{self, Rings};
use crate::kernel::{Linux, LinuxEvent};
use crate::machine::Machine;
use crate::target::Found;
use crate::workload::{self, Interrupt, Running, Signals, Status, Suspended};

/// Rings are drained this often even when they are far from full: pages migrate, and processes exit.
const ROUND_INTERVAL: Nanos = 20_000_000;
/// Fewer samples lead to no conclusion that would be worth the wait for the probe.
const MIN_SAMPLES_TO_PROBE: u64 = 200;
/// Killing the recorder loses about this much.
const FLUSH_INTERVAL: Nanos = 500_000_000;

/// The samples of a finished recording.
pub struct Totals {
    pub samples: u64,
    pub lost: u64,
}

/// Call [`Self::prepare`], [`Self::run`] and [`Self::outlast`], in this order.
pub struct Session<'a> {
    config: &'a Config,
    /// With `--heap`, what the command is started with, or why that cannot be done.
    preload: Option<Result<Preload, String>>,
    suspended: Option<Suspended>,
    ending: Ending,
}

/// What ends a recording early, and outlives it.
struct Ending {
    signals: Signals,
    command: Option<Running>,
    interrupt: Option<Interrupt>,
}

impl Ending {
    /// Sleeps until a ring is half full or `until`, and returns whether to stop.
    fn wait(&mut self, rings: &Rings<LinuxEvent>, until: Nanos) -> bool {
        let sources = rings.values().map(|ring| ring.owner.as_fd()).chain([self.signals.as_fd()]);
        let mut sources: Vec<PollFd> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        // An interrupted wait is only a short one.
        let _ = ppoll(&mut sources, Some(Duration::from_nanos(until.saturating_sub(now())).into()), None);
        self.interrupt = self.signals.take();
        self.interrupt.is_some() || self.command.as_mut().is_some_and(|command| command.status().is_some())
    }
}

impl<'a> Session<'a> {
    /// Catches signals and forks the command, which waits. Call it while memlat has one thread and no event open.
    pub fn prepare(config: &'a Config) -> Result<Self> {
        // The timer would decode other code as x86, and the numbers of the sampled registers are x86-64's.
        ensure!(cfg!(target_arch = "x86_64"), "memlat records only on x86-64; here it can read recordings from there");
        let signals = Signals::catch()?;
        workload::raise_own_limits();
        let preload = config.heap_min.map(|smallest| heap::prepare(smallest, &config.target)).transpose()?;
        let suspended = match &preload {
            _ if config.command.is_empty() => None,
            Some(Ok(preload)) => {
                Some(Suspended::start(&config.command, &preload.environment(), &preload.descriptors())?)
            }
            _ => Some(Suspended::start(&config.command, &[], &[])?),
        };
        Ok(Self { config, preload, suspended, ending: Ending { signals, command: None, interrupt: None } })
    }

    /// Records into `sink`, until the target or the time ends, a signal arrives, or the sink has had enough.
    pub fn run(&mut self, machine: &Machine, sink: &mut dyn Sink) -> Result<Totals> {
        let Self { config, preload, suspended, ending } = self;
        let target = Found::new(&config.target, suspended.as_ref())?;
        let plan = config.plan(machine, &target, &mut |message| sink.tell(message))?;
        let rings = ring::open_rings(&Linux, machine, config.ring_sizes(machine, &plan)?)?;
        let mut meter = config.meter(machine, &plan, &target)?;
        let is_delayed = !config.delay.is_zero();
        let mut events = Events::attach(&Linux, &plan, machine, &rings, &target, is_delayed)?;
        let mut cpu_clock = CpuClock::open(&Linux, &target, events.is_sampling);
        let mut rounds = Rounds::new(&plan, &rings, &machine.topology, &target)?;
        let mut remarks = plan.design.remarks.clone();
        match preload {
            Some(Ok(preload)) => rounds.heap = Some(Heap::new(preload, &mut rounds.spaces)?),
            Some(Err(obstacle)) => remarks.push(obstacle.clone()),
            None => {}
        }
        let mut outlet = Outlet { sink, waiting: Vec::new(), losses: Losses::default() };
        outlet.add(remarks.into_iter().map(|text| Sideband::Remark { text }));

        let start = now() + config.delay.as_nanos() as Nanos;
        let stop = config.duration.map_or(Nanos::MAX, |duration| start + duration.as_nanos() as Nanos);
        let header = config.header(machine, &plan, &target, start);
        outlet.sink.begin(Beginning {
            header,
            drainers: rounds.drainers(),
            binaries: rounds.spaces.files.binaries(),
        })?;
        if !events.is_sampling && !is_delayed {
            cpu_clock.start();
            events.start_sampling()?;
        }
        if let Some(meter) = &mut meter {
            meter.start()?;
        }
        let frequency = CoreFrequency::start(&Linux, machine, &plan, &target, meter.is_none());
        ending.command = suspended.take().map(Suspended::release).transpose()?;
        outlet.sink.started()?;

        let mut periodic = Periodic::start(meter);
        let interval = if rounds.heap.is_some() { heap::ROUND_INTERVAL } else { ROUND_INTERVAL };
        let mut next_flush = now() + FLUSH_INTERVAL;
        // Only samples of load latency must have both an address and a latency.
        let mut may_be_empty = plan.design.ldlat.is_some();
        loop {
            let until = (now() + interval).min(if events.is_sampling { stop } else { start });
            if ending.wait(&rings, until) || now() >= stop {
                break;
            }
            if !events.is_sampling && now() >= start {
                cpu_clock.start();
                events.start_sampling()?;
            }
            let flush = now() >= next_flush;
            let round = rounds.run(&events.decoder, events.may_duplicate, outlet.sink, flush);
            outlet.add(round.sideband);
            periodic.add_due(round.sampled, flush, &mut outlet.waiting);
            if events.is_sampling {
                match rounds.judge_short_threads() {
                    Decision::Start(spawners) => events.start_fast_timers(&spawners),
                    Decision::Stop => events.stop_fast_timers(),
                    Decision::Keep => {}
                }
            }
            if flush {
                next_flush = now() + FLUSH_INTERVAL;
                outlet.add(events.follow_hotplug().into_iter().map(Sideband::Warning));
                if may_be_empty && let Some(empty) = rounds.tally.empty_samples() {
                    outlet.sink.tell(&format!("so far {}", warning(&empty)));
                    may_be_empty = false;
                }
            }
            if !outlet.end_round(flush) || target.has_ended() {
                break;
            }
        }

        let cpu_nanos = cpu_clock.elapsed();
        outlet.add(events.stop());
        let end = now();
        outlet.add(frequency.and_then(CoreFrequency::hertz).map(|hertz| Sideband::CoreFrequency { hertz }));
        outlet.add(events.follow_hotplug().into_iter().map(Sideband::Warning));
        // A sample is finished in the round after the one that drains it.
        let mut sampled = HashSet::default();
        for _ in 0..2 {
            let round = rounds.run(&events.decoder, events.may_duplicate, outlet.sink, false);
            outlet.add(round.sideband);
            sampled.extend(round.sampled);
        }
        periodic.finish(sampled, end, &mut outlet.waiting);
        outlet.add(rounds.tally.empty_samples().filter(|_| plan.design.ldlat.is_some()).map(Sideband::Warning));
        outlet.add(rounds.finish_heap());
        let is_whole_run =
            matches!(target, Found::Command(_)) && !is_delayed && ending.interrupt.is_none() && end < stop;
        let measured = Measured {
            cpu_nanos,
            whole_run: ending.command.as_ref().and_then(Running::usage).filter(|_| is_whole_run),
            sampled_nanos: plan.design.source.measures_cpu_time().then_some(rounds.tally.weight),
            samples_kernel: plan.support.sees_kernel,
            short_threads: rounds.short_threads.as_ref().map_or(0, |short| short.count),
        };
        outlet.add(measured.records());
        // The probe must not run beside the workload, and the other ranks of a job may still be at work.
        let is_over =
            matches!(target, Found::Command(_)) && crate::rank::rank().is_none() && rounds.spaces.have_all_ended();
        if is_over && rounds.tally.kept >= MIN_SAMPLES_TO_PROBE {
            outlet.add(memory_probe::measure().map(Sideband::MemorySpeed));
        }
        outlet.end_round(true);
        Ok(Totals { samples: rounds.finish().kept, lost: outlet.losses.total() })
    }

    pub fn is_command_running(&mut self) -> bool {
        self.ending.command.as_mut().is_some_and(|command| command.status().is_none())
    }

    /// Waits for the command, if it was started, and returns the status to exit with.
    pub fn outlast(self) -> Status {
        let Ending { signals, command, interrupt } = self.ending;
        command.map_or(Status::SUCCESS, |mut command| signals.outlast(&mut command, interrupt))
    }
}

/// Gathers a round's side-band records for the sink.
struct Outlet<'a> {
    sink: &'a mut dyn Sink,
    waiting: Vec<Sideband>,
    losses: Losses,
}

impl Outlet<'_> {
    /// The user hears of remarks and warnings now, and the report's reader later.
    fn add(&mut self, records: impl IntoIterator<Item = Sideband>) {
        for record in records {
            match &record {
                Sideband::Remark { text } => self.sink.tell(text),
                Sideband::Warning(what) => self.sink.tell(&warning(what)),
                _ => self.losses.extend([&record]),
            }
            self.waiting.push(record);
        }
    }

    fn end_round(&mut self, flush: bool) -> bool {
        self.sink.end_round(std::mem::take(&mut self.waiting), flush)
    }
}
