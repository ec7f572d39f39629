//! Opens the groups of one pass, and reads what they have counted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use itertools::{Itertools, iproduct};
use memlat_analysis::model::ids::{CpuId, Nanos, Pid, Tid};
use memlat_reports::counts::Per;
use nix::errno::Errno;

use super::trial::{CounterGroup, GroupMember, HEADER_WORDS, TIME_ENABLED, TIME_RUNNING};
use super::{CountPlan, CounterId, Overflow};
use crate::error::Problem;
use crate::events::{CountSource, is_core, is_uncore};
use crate::kernel::{Attr, Event, Kernel, Scope, Subject};
use crate::machine::pmu::Pmu;
use crate::machine::processes;
use crate::machine::{field, vmstat};
use crate::workload::target::Found;

/// How often attaching starts over because a thread appeared meanwhile.
const ATTACH_ATTEMPTS: usize = 8;
/// A group cannot be read while an exiting child's copy of it is being taken apart.
const READ_ATTEMPTS: usize = 1000;
/// Before Linux 6.2 software and hardware events keep separate clocks, which drift a little at each context switch.
const CLOCK_DRIFT: f64 = 0.01;
/// In a guest each switch traps to the hypervisor while only one of those clocks runs. This is the most nanoseconds that
/// are put down to that: a dozen traps of a few microseconds.
const GUEST_SWITCH_DRIFT: f64 = 30_000.0;
/// How many nanoseconds of that allowance an interval can leave to the next. Reads are not all at one instant.
const CARRIED_DRIFT: f64 = 1e7;
/// A pinned group never takes turns, but its clock may run on while the kernel reprograms the PMU.
const REPROGRAMMING: f64 = 1e-4;
/// The kernel divides CPU time into user and system time by ticks, which can be 10 ms apart.
const USER_TIME_SLACK: Nanos = 20_000_000;

/// One counter on one PMU and CPU, or for one thread, over one interval.
#[derive(Clone, Debug)]
pub(super) struct CounterPart {
    pub pmu: Option<Arc<Pmu>>,
    pub cpu: Option<CpuId>,
    pub count: u64,
    /// Nanoseconds in which it counted.
    pub running: u64,
    /// Nanoseconds in which it should have.
    pub expected: u64,
    pub is_whole: bool,
    /// It has been above 0 in this interval or an earlier one.
    pub has_counted: bool,
}

/// One counter between two reads.
#[derive(Clone, Debug)]
pub(super) struct Interval {
    pub parts: Vec<CounterPart>,
    pub pass: usize,
    pub seconds: f64,
}

/// What was counted between two reads.
#[derive(Clone, Debug, Default)]
pub struct Readout {
    pub(super) intervals: BTreeMap<CounterId, Interval>,
    pub(super) seconds: f64,
    pub may_miss_threads: bool,
}

impl Readout {
    /// Adds the counters of a later pass.
    pub fn merge(&mut self, later: Self) {
        self.seconds = if self.intervals.is_empty() { later.seconds } else { self.seconds };
        self.may_miss_threads |= later.may_miss_threads;
        self.intervals.extend(later.intervals);
    }
}

struct OpenCounters<E> {
    group: Arc<CounterGroup>,
    scope: Scope,
    events: Vec<E>,
    /// The words of the last read.
    last: Vec<u64>,
    /// The index of its clock.
    clock: Option<usize>,
    /// How many nanoseconds it may be behind that clock.
    allowed_lag: f64,
}

/// What a clock showed, in nanoseconds.
#[derive(Clone, Copy)]
struct ClockReading {
    /// Since the last read.
    recently: u64,
    in_all: u64,
    /// How much a group that ran all the time may have fallen behind since the last read.
    drift: f64,
}

pub struct Counters<E> {
    /// A pinned group that loses its counters in a child stops without a trace, and one that is bound to a CPU cannot
    /// tell how long its thread was there. So a software event with the same scope says how long each should have run.
    clocks: Vec<OpenCounters<E>>,
    groups: Vec<OpenCounters<E>>,
    vmstat: Vec<(CounterId, &'static str, Option<u64>)>,
    durations: Vec<CounterId>,
    pass: usize,
    is_pinned: bool,
    is_in_guest: bool,
    starts_at_exec: bool,
    may_miss_threads: bool,
    last_read: Instant,
}

fn threads_below(pids: &[Pid]) -> BTreeSet<Tid> {
    processes::with_descendants(pids).into_iter().flat_map(processes::threads).collect()
}

impl<E: Event> Counters<E> {
    /// Opens one pass of the plan. Nothing counts until [`Self::start`].
    pub fn open<K: Kernel<Event = E>>(
        kernel: &K,
        plan: &CountPlan,
        pass: usize,
        target: &Found,
    ) -> Result<Self, Problem> {
        let open =
            |subjects: &[Subject]| Self::open_on(kernel, plan, pass, subjects, matches!(target, Found::Command(_)));
        let Found::Processes(pids) = target else { return open(&[target.subject()]) };
        // A thread that starts meanwhile may or may not have inherited the events, and nothing says which.
        let mut attempts = 1..ATTACH_ATTEMPTS;
        loop {
            let threads = threads_below(pids);
            let mut counters = open(&threads.iter().copied().map(Subject::Thread).collect_vec())?;
            counters.may_miss_threads = !threads_below(pids).is_subset(&threads);
            if !counters.may_miss_threads || attempts.next().is_none() {
                return Ok(counters);
            }
        }
    }

    fn open_on<K: Kernel<Event = E>>(
        kernel: &K,
        plan: &CountPlan,
        pass: usize,
        subjects: &[Subject],
        starts_at_exec: bool,
    ) -> Result<Self, Problem> {
        let pinned = plan.options.overflow != Overflow::Scale;
        let mut counters = Self {
            clocks: Vec::new(),
            groups: Vec::new(),
            vmstat: Vec::new(),
            durations: Vec::new(),
            pass,
            is_pinned: pinned,
            is_in_guest: plan.machine.is_virtual,
            starts_at_exec,
            may_miss_threads: false,
            last_read: Instant::now(),
        };
        let mut groups =
            plan.sets(pass).iter().flat_map(|set| CounterGroup::per_pmu(&plan.counters, set)).collect_vec();
        for &id in plan.sets(pass).iter().flatten() {
            match plan.counters[id].source {
                CountSource::Software(encoding) => groups.push(CounterGroup {
                    pmu: None,
                    members: vec![GroupMember::new(id, &plan.counters[id], encoding)],
                }),
                CountSource::Vmstat(name) => counters.vmstat.push((id, name, None)),
                CountSource::Duration => counters.durations.push(id),
                CountSource::Pmus(_) => {}
            }
        }
        let open = |group: &Arc<CounterGroup>, scope: Scope| {
            let of_thread = matches!(scope.subject, Subject::Thread(_));
            let like =
                Attr { pinned, inherit: of_thread, enable_on_exec: of_thread && starts_at_exec, ..Attr::default() };
            match group.open(kernel, scope, &like) {
                Ok(events) => Ok(Some(OpenCounters {
                    group: group.clone(),
                    scope,
                    last: vec![0; HEADER_WORDS + events.len()],
                    events,
                    clock: None,
                    allowed_lag: 0.0,
                })),
                Err((_, refusal)) if refusal.errno == Errno::ESRCH && !starts_at_exec => Ok(None),
                Err((_, refusal)) => Err(refusal.explain(plan.machine)),
            }
        };
        let (clock, mut clock_of) = (Arc::new(CounterGroup::clock(plan.is_user_only)), BTreeMap::new());
        for group in groups.into_iter().map(Arc::new) {
            for scope in scopes(plan, group.pmu.as_deref(), subjects) {
                let Some(mut opened) = open(&group, scope)? else { continue };
                if let Subject::Thread(tid) = scope.subject
                    && group.pmu.as_deref().is_some_and(is_core)
                {
                    if !clock_of.contains_key(&(tid, scope.cpu))
                        && let Some(clock) = open(&clock, scope)?
                    {
                        clock_of.insert((tid, scope.cpu), counters.clocks.len());
                        counters.clocks.push(clock);
                    }
                    opened.clock = clock_of.get(&(tid, scope.cpu)).copied();
                }
                counters.groups.push(opened);
            }
        }
        Ok(counters)
    }

    /// Starts counting. Call it just before releasing a suspended command, whose own counters start at its exec.
    pub fn start(&mut self) -> Result<(), Problem> {
        self.read_vmstat();
        // The clocks start last and are read first, so that they never show more time than their groups had.
        for open in self.groups.iter().chain(&self.clocks) {
            if !(self.starts_at_exec && matches!(open.scope.subject, Subject::Thread(_))) {
                let failed = |errno| Problem::new(format!("cannot start {}: {errno}", open.group.members[0].name));
                open.events[0].enable().map_err(failed)?;
            }
        }
        self.last_read = Instant::now();
        Ok(())
    }

    /// Whether a command that has ended used more user time than it was counted for, as of the last read. The kernel
    /// stops counting a process that runs a set-user-ID program, and tells nobody.
    pub fn have_missed(&self, user_time: Nanos) -> bool {
        let of_command =
            |open: &&OpenCounters<E>| matches!(open.scope, Scope { subject: Subject::Thread(_), cpu: None });
        let counted = self.groups.iter().filter(of_command).map(|open| open.last[TIME_ENABLED]).max();
        self.starts_at_exec && counted.is_some_and(|counted| user_time > counted + counted / 50 + USER_TIME_SLACK)
    }

    /// What has been counted since the start or the last read.
    pub fn read(&mut self) -> Readout {
        let seconds = std::mem::replace(&mut self.last_read, Instant::now()).elapsed().as_secs_f64();
        let mut reading = Readout { intervals: BTreeMap::new(), seconds, may_miss_threads: self.may_miss_threads };
        let pass = self.pass;
        let mut add = |id, part| {
            reading.intervals.entry(id).or_insert(Interval { parts: Vec::new(), pass, seconds }).parts.push(part)
        };
        let switch_drift = if self.is_in_guest { GUEST_SWITCH_DRIFT } else { 0.0 };
        let read_clock = |clock: &mut OpenCounters<E>| {
            let grown = clock.read()?;
            let drift = grown[TIME_RUNNING] as f64 * CLOCK_DRIFT + grown[HEADER_WORDS] as f64 * switch_drift;
            Some(ClockReading { recently: grown[TIME_RUNNING], in_all: clock.last[TIME_RUNNING], drift })
        };
        let clocks = self.clocks.iter_mut().map(read_clock).collect_vec();
        for open in &mut self.groups {
            let grown = open.read();
            let (enabled, running) = grown.as_ref().map_or((0, 0), |grown| (grown[TIME_ENABLED], grown[TIME_RUNNING]));
            let allowed_wait = if self.is_pinned { enabled as f64 * REPROGRAMMING } else { 0.0 };
            let never_waited = enabled.saturating_sub(running) as f64 <= allowed_wait;
            let is_bound_thread = matches!(open.scope, Scope { subject: Subject::Thread(_), cpu: Some(_) });
            let (expected, is_whole) = match open.clock.and_then(|clock| clocks[clock]) {
                Some(ClockReading { recently, in_all, drift }) => {
                    let lag = in_all.saturating_sub(open.last[TIME_RUNNING]) as f64;
                    let allowed = open.allowed_lag + drift;
                    open.allowed_lag = allowed.min(lag + CARRIED_DRIFT);
                    let kept_up = lag <= allowed;
                    let was_scheduled = is_bound_thread || never_waited;
                    (if is_bound_thread { recently } else { recently.max(enabled) }, kept_up && was_scheduled)
                }
                None if is_bound_thread => (running, true),
                None => (enabled, never_waited),
            };
            for (index, member) in open.group.members.iter().enumerate() {
                let count = grown.as_ref().map_or(0, |grown| grown[HEADER_WORDS + index]);
                let (pmu, is_whole) = (open.group.pmu.clone(), is_whole && grown.is_some());
                let has_counted = open.last[HEADER_WORDS + index] > 0;
                add(
                    member.counter,
                    CounterPart { pmu, cpu: open.scope.cpu, count, running, expected, is_whole, has_counted },
                );
            }
        }
        let nanoseconds = self.durations.iter().map(|&id| (id, Some((seconds * 1e9) as u64))).collect_vec();
        for (id, count) in self.read_vmstat().into_iter().chain(nanoseconds) {
            add(
                id,
                CounterPart {
                    pmu: None,
                    cpu: None,
                    count: count.unwrap_or(0),
                    running: 0,
                    expected: 0,
                    is_whole: count.is_some(),
                    has_counted: true,
                },
            );
        }
        reading
    }

    /// How much each line has grown.
    fn read_vmstat(&mut self) -> Vec<(CounterId, Option<u64>)> {
        let text = if self.vmstat.is_empty() { String::new() } else { vmstat() };
        let grown = |(id, name, last): &mut (CounterId, &str, Option<u64>)| {
            let now = field(&text, name).and_then(|number| number.parse().ok());
            (*id, std::mem::replace(last, now).and_then(|last| now?.checked_sub(last)))
        };
        self.vmstat.iter_mut().map(grown).collect()
    }
}

impl<E: Event> OpenCounters<E> {
    /// How much each word has grown, or `None` if the group has lost its counters.
    fn read(&mut self) -> Option<Vec<u64>> {
        let mut words = vec![0; self.last.len()];
        let attempts = (0..READ_ATTEMPTS).map(|_| self.events[0].read(&mut words));
        let settled = attempts
            .inspect(|read| {
                if read.is_err() {
                    std::thread::yield_now()
                }
            })
            .find(|read| *read != Err(Errno::ECHILD));
        if settled != Some(Ok(words.len())) {
            return None;
        }
        // The TopDown shares are rounded anew at each read, and can step back a little.
        let grown = words.iter().zip(&self.last).map(|(now, last)| now.saturating_sub(*last)).collect();
        self.last = words;
        Some(grown)
    }
}

/// Where a group is opened.
fn scopes(plan: &CountPlan, pmu: Option<&Pmu>, subjects: &[Subject]) -> Vec<Scope> {
    // On any other CPU than those of its cpumask, an uncore event would count the same socket again.
    let subjects = if pmu.is_some_and(is_uncore) { &[Subject::Everything] } else { subjects };
    let is_split = plan.options.per.is_some_and(|per| per != Per::Box);
    let follows_threads =
        matches!(subjects, [Subject::Thread(_), ..]) && !is_split && pmu.and_then(Pmu::cpus).is_none();
    let cpus = match pmu {
        _ if follows_threads => vec![None],
        Some(pmu) => plan.machine.cpus_of(pmu).into_iter().map(Some).collect(),
        None => plan.machine.online_cpus().into_iter().map(Some).collect(),
    };
    iproduct!(subjects, cpus).map(|(&subject, cpu)| Scope { subject, cpu }).collect()
}
