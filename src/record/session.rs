//! One recording from start to end.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memlat_analysis::model::header::Source;
use memlat_analysis::model::ids::{CpuId, Nanos};
use memlat_analysis::model::quantity::counted;
use memlat_analysis::model::sideband::Sideband;
use nix::poll::{PollFd, PollFlags, ppoll};

use super::clock::now;
use super::drain::drainer::Tally;
use super::drain::file::Draft;
use super::drain::file::remark;
use super::drain::log::Log;
use super::drain::rounds::Rounds;
use super::heap::{self, Heap, Preload};
use super::process::existing;
use super::setup::config::Config;
use super::setup::events::Events;
use super::setup::ring::{self, Ring};
use crate::count::Meter;
use crate::machine::Machine;
use crate::output::say;
use crate::target::Found;
use crate::workload::{self, Interrupt, Running, Signals, Suspended};

/// Rings are drained this often even when they are far from full: pages migrate, and processes exit.
const ROUND_INTERVAL: Nanos = 20_000_000;
/// Killing the recorder loses about this much.
const FLUSH_INTERVAL: Nanos = 500_000_000;
/// So many samples without a single address or latency are not chance.
const ENOUGH_TO_JUDGE: u64 = 50;

/// A finished recording.
pub struct Outcome {
    pub path: PathBuf,
    pub samples: u64,
    pub lost: u64,
    pub bytes: u64,
}

/// Records, hands the outcome to `done` as soon as the file is whole, and returns the status to exit with.
pub fn record(config: &Config, machine: &Machine, done: impl FnOnce(Outcome)) -> Result<u8> {
    let signals = Signals::catch()?;
    workload::raise_own_limits();
    let preload = config.heap_min.map(|smallest| heap::prepare(smallest, &config.target)).transpose()?;
    let (environment, descriptors) = preload
        .iter()
        .flatten()
        .map(|preload| (preload.environment(), preload.descriptors()))
        .next()
        .unwrap_or_default();
    // The fork comes first, while memlat has one thread and no event open.
    let start = || Suspended::start(&config.command, &environment, &descriptors);
    let suspended = (!config.command.is_empty()).then(start).transpose()?;
    let mut ending = Ending { signals, command: None, interrupt: None };
    let recorded = run(config, machine, suspended, preload.as_ref(), &mut ending).map(done);
    let Some(command) = &mut ending.command else { return recorded.map(|()| 0) };
    if let (Err(error), None) = (&recorded, command.status()) {
        say(format_args!("memlat: recording has stopped, and the command goes on: {error:#}"));
    }
    let status = ending.signals.outlast(command, ending.interrupt);
    recorded.map(|()| status)
}

/// What ends a recording early, and outlives it.
struct Ending {
    signals: Signals,
    command: Option<Running>,
    interrupt: Option<Interrupt>,
}

impl Ending {
    /// Sleeps until a ring is half full or `until`, and returns whether to stop.
    fn wait(&mut self, rings: &BTreeMap<CpuId, Ring>, until: Nanos) -> bool {
        let sources = rings.values().map(|ring| ring.owner.as_fd()).chain([self.signals.as_fd()]);
        let mut sources: Vec<PollFd> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        // An interrupted wait is only a short one.
        let _ = ppoll(&mut sources, Some(Duration::from_nanos(until.saturating_sub(now())).into()), None);
        self.interrupt = self.signals.take();
        self.interrupt.is_some() || self.command.as_mut().is_some_and(|command| command.status().is_some())
    }
}

fn run(
    config: &Config,
    machine: &Machine,
    suspended: Option<Suspended>,
    preload: Option<&Result<Preload, String>>,
    ending: &mut Ending,
) -> Result<Outcome> {
    let target = Found::new(&config.target, suspended.as_ref())?;
    let draft = Draft::create(&config.output)?;
    let plan = config.plan(machine, &target)?;
    let rings = ring::open_rings(machine, config.ring_sizes(machine, &plan)?)?;
    let mut events = Events::new(&plan, machine);
    let mut meter = config.meter(machine, &plan, &target)?;
    let may_duplicate = events.attach(&target, &rings, !config.delay.is_zero())?;
    let mut rounds = Rounds::new(&plan, &events.decoder, &rings, &machine.topology, may_duplicate)?;
    let mut notes: Vec<Sideband> = target.existing().into_iter().flat_map(existing::snapshot).collect();
    notes.iter().for_each(|note| rounds.spaces.apply(note));
    notes.extend(plan.design.remarks.iter().cloned().map(remark));
    match preload {
        Some(Ok(preload)) => rounds.heap = Some(Heap::new(preload, &mut rounds.spaces)?),
        Some(Err(obstacle)) => notes.push(remark(obstacle.clone())),
        None => {}
    }
    let interval = if rounds.heap.is_some() { heap::ROUND_INTERVAL } else { ROUND_INTERVAL };

    let start = now() + config.delay.as_nanos() as Nanos;
    let writer = draft.begin(&config.header(machine, &plan, &target, start))?;
    let mut is_sampling = matches!(target, Found::Command(_)) && config.delay.is_zero();
    if !is_sampling && config.delay.is_zero() {
        events.start_sampling()?;
        is_sampling = true;
    }
    meter.as_mut().map(Meter::start).transpose()?;
    ending.command = suspended.map(Suspended::release).transpose()?;
    let mut log = Log::new(draft.publish(writer)?, notes, meter);

    let stop = config.duration.map_or(Nanos::MAX, |duration| start + duration.as_nanos() as Nanos);
    let mut next_flush = now() + FLUSH_INTERVAL;
    let mut hollow = None;
    let progress = progress_bar();
    while !ending.wait(&rings, (now() + interval).min(if is_sampling { stop } else { start })) && now() < stop {
        if !is_sampling && now() >= start {
            events.start_sampling()?;
            is_sampling = true;
        }
        let flush = now() >= next_flush;
        if !log.add(rounds.run(flush), flush) || target.has_ended() {
            break;
        }
        if flush {
            next_flush = now() + FLUSH_INTERVAL;
            hollow = hollow.or_else(|| {
                empty_samples(plan.design.source, rounds.tally)
                    .inspect(|text| say(format_args!("memlat: so far {text}")))
            });
            progress.set_message(format!("{}, {} lost", counted(rounds.tally.kept, "sample"), log.losses.total()));
        }
    }
    drop(progress);

    let mut closing = events.stop(matches!(target, Found::Command(_) | Found::Processes(_)));
    log.add(rounds.run(false), false);
    closing.extend(empty_samples(plan.design.source, rounds.tally).map(remark));
    let mut last = rounds.run(true);
    closing.extend(rounds.heap.take().into_iter().flat_map(Heap::remarks).map(remark));
    last.notes.extend(closing);
    let (file, lost) = log.close(last);
    let path = file.path.clone();
    Ok(Outcome { path, samples: rounds.tally.kept, lost, bytes: file.finish(Arc::new(rounds.finish()))? })
}

/// Some hypervisors let the event open and then return records with nothing in them.
fn empty_samples(source: Source, tally: Tally) -> Option<String> {
    let missing = match (tally.any_address, tally.any_latency) {
        _ if tally.taken < ENOUGH_TO_JUDGE => return None,
        (true, true) => return None,
        (true, false) => "a latency",
        (false, true) => "an address",
        (false, false) => "an address or a latency",
    };
    Some(format!(
        "none of the {} that {source} took has {missing}, as happens under some hypervisors and older kernels; try --source timer",
        counted(tally.taken, "sample")
    ))
}

fn progress_bar() -> ProgressBar {
    let style =
        ProgressStyle::with_template("memlat: recording for {elapsed}: {wide_msg}").expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}
