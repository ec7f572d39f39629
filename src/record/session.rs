//! One recording from start to end: it starts the command, sets everything up, and decides when to stop.

use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Result, ensure};
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::Sideband;
use nix::poll::{PollFd, PollFlags, ppoll};

use super::clock::now;
use super::drain::periodic::Periodic;
use super::drain::rounds::Rounds;
use super::drain::sink::{Beginning, RecordSink};
use super::heap::{self, Heap, Preload};
use super::outlet::Outlet;
use super::run::{Run, Totals};
use super::setup::config::Config;
use super::setup::core_frequency::CoreFrequency;
use super::setup::cpu_time::CpuClock;
use super::setup::events::Events;
use super::setup::ring::{self, Rings};
use crate::kernel::{Linux, LinuxEvent};
use crate::machine::Machine;
use crate::workload::target::Found;
use crate::workload::{self, Interrupt, Running, Signals, Status, Suspended};

/// Rings are drained this often even when they are far from full: pages migrate, and processes exit.
const ROUND_INTERVAL: Nanos = 20_000_000;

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
    pub fn run(&mut self, machine: &Machine, sink: &mut dyn RecordSink) -> Result<Totals> {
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
        let mut outlet = Outlet::new(sink);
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

        let interval = if rounds.heap.is_some() { heap::ROUND_INTERVAL } else { ROUND_INTERVAL };
        let mut run = Run::new(&plan, &target, events, rounds, cpu_clock, Periodic::start(meter), outlet);
        loop {
            let until = (now() + interval).min(if run.is_sampling() { stop } else { start });
            if ending.wait(&rings, until) || now() >= stop {
                break;
            }
            if !run.is_sampling() && now() >= start {
                run.start_sampling()?;
            }
            if !run.round() || target.has_ended() {
                break;
            }
        }
        let is_whole_run =
            matches!(target, Found::Command(_)) && !is_delayed && ending.interrupt.is_none() && now() < stop;
        let whole_run = ending.command.as_ref().and_then(Running::usage).filter(|_| is_whole_run);
        let frequency = frequency.and_then(CoreFrequency::hertz).map(|hertz| Sideband::CoreFrequency { hertz });
        Ok(run.finish(whole_run, frequency))
    }

    /// The command's process, if it has started and not ended.
    pub fn running_command(&mut self) -> Option<Pid> {
        let command = self.ending.command.as_mut()?;
        command.status().is_none().then_some(command.pid)
    }

    /// Waits for the command, if it was started, and returns the status to exit with.
    pub fn outlast(self) -> Status {
        let Ending { signals, command, interrupt } = self.ending;
        command.map_or(Status::SUCCESS, |mut command| signals.outlast(&mut command, interrupt))
    }
}
