//! Opens a plan's events on each subject and CPU, and sends each CPU's records to one ring.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use memlat_analysis::format::decode::{Decoder, EventFormat, Homes, bits};
use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::ids::{CpuId, Tid};
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::model::warning::Warning;
use nix::errno::Errno;
use perf_event_open_sys::bindings::PERF_COUNT_SW_DUMMY;

use super::group::open_group;
use super::hotplug::Hotplug;
use super::plan::Plan;
use super::ring::Rings;
use super::running_time::{Times, running_share};
use crate::kernel::{Attr, Encoding, Event, Kernel, Scope, Subject};
use crate::machine::Machine;
use crate::machine::processes;
use crate::record::sources::{Group, Role};
use crate::workload::target::Found;

/// Threads that start while memlat attaches mostly inherit the events; these passes catch those that do not.
const ATTACH_PASSES: usize = 4;

/// Sampling events that were on a counter for less of the time are worth a warning.
const MIN_RUNNING_SHARE: f64 = 0.9;

/// When events start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Start {
    /// All at the subject's exec.
    Exec,
    /// The recorder's own at the exec, and sampling when it is enabled.
    ExecThenSampling,
    /// The recorder's own at once, and sampling when it is enabled.
    NowThenSampling,
    /// All at once.
    Now,
}

struct OpenEvent<E> {
    event: E,
    role: Role,
    scope: Scope,
    read_format: u64,
    /// It leads a group that takes the recording's samples.
    leads_sampling: bool,
}

impl<E: Event> OpenEvent<E> {
    /// Its times, if it keeps them, and how many of its records were lost.
    fn read(&self) -> (Times, u64) {
        let mut words = [0; 4];
        let _ = self.event.read(&mut words);
        match words {
            [_, enabled, running, lost] if self.read_format & bits::FORMAT_TIME_RUNNING != 0 => {
                (Times { enabled, running }, lost)
            }
            [_, lost, ..] => (Times::default(), lost),
        }
    }
}

pub struct Events<'a, K: Kernel> {
    kernel: &'a K,
    plan: &'a Plan,
    machine: &'a Machine,
    rings: &'a Rings<K::Event>,
    subject: Subject,
    open: Vec<OpenEvent<K::Event>>,
    fast_timers: Vec<OpenEvent<K::Event>>,
    anchors: Vec<K::Event>,
    hotplug: Hotplug<K::Event>,
    pub is_sampling: bool,
    /// Whether a thread may have got the events twice, directly and by inheriting.
    pub may_duplicate: bool,
    pub decoder: Decoder,
}

fn decoder(plan: &Plan, machine: &Machine) -> Decoder {
    let format = |attr: &Attr, role| EventFormat {
        sample_type: attr.sample_type,
        sample_regs_user: attr.sample_regs_user,
        sample_id_all: true,
        period: if let Some(Rate::Period(period)) = attr.rate { period } else { 1 },
        op: if let Role::Samples(op) = role { Some(op) } else { None },
        is_amd: plan.design.source == Source::Ibs,
        ..EventFormat::default()
    };
    let formats: Vec<_> = plan.events().map(|event| format(&event.attr, event.role)).collect();
    Decoder::new(&formats, Homes::new(&machine.topology, || machine.physical_memory()))
}

impl<'a, K: Kernel> Events<'a, K> {
    /// Opens the events. A command's start at its exec unless `is_delayed`; all others wait for [`Self::start_sampling`].
    pub fn attach(
        kernel: &'a K,
        plan: &'a Plan,
        machine: &'a Machine,
        rings: &'a Rings<K::Event>,
        target: &Found,
        is_delayed: bool,
    ) -> Result<Self> {
        let start = match target {
            Found::Command(_) if is_delayed => Start::ExecThenSampling,
            Found::Command(_) => Start::Exec,
            _ => Start::NowThenSampling,
        };
        let subject = target.subject();
        let follows_threads = matches!(subject, Subject::Thread(_));
        let mut events = Self {
            kernel,
            plan,
            machine,
            rings,
            subject,
            open: Vec::new(),
            fast_timers: Vec::new(),
            anchors: Vec::new(),
            hotplug: Hotplug::watch(kernel, rings.keys().copied().filter(|_| !follows_threads)),
            is_sampling: start == Start::Exec,
            may_duplicate: false,
            decoder: decoder(plan, machine),
        };
        if let Found::Processes(roots) = target {
            events.attach_to_threads(|| {
                processes::with_descendants(roots).into_iter().flat_map(processes::threads).collect()
            })?;
        } else {
            ensure!(events.open_plan(subject, start, |_| true)?, "the command was killed before it could start");
        }
        Ok(events)
    }

    fn attach_to_threads(&mut self, list_threads: impl Fn() -> Vec<Tid>) -> Result<()> {
        let mut seen = BTreeSet::new();
        for pass in 0..ATTACH_PASSES {
            let mut has_attached = false;
            for tid in list_threads().into_iter().filter(|&tid| seen.insert(tid)).collect_vec() {
                has_attached |= self.open_plan(Subject::Thread(tid), Start::NowThenSampling, |_| true)?;
            }
            if !has_attached {
                ensure!(pass > 0, "the process exited while memlat was attaching to it");
                break;
            }
            self.may_duplicate = pass > 0;
        }
        Ok(())
    }

    /// Opens every event on `subject`. Returns false if that thread has gone.
    fn open_plan(&mut self, subject: Subject, start: Start, is_wanted: impl Fn(CpuId) -> bool) -> Result<bool> {
        let mut first_format = 0;
        let design = &self.plan.design;
        let is_first_subject = self.open.is_empty();
        for group in &design.groups {
            // Events on whole CPUs serve every thread, and no exec starts them.
            let is_shared = design.subject_of(group, subject) != subject;
            let subject = design.subject_of(group, subject);
            let start = if is_shared && start == Start::Exec { Start::Now } else { start };
            for &cpu in group.cpus.iter().filter(|&&cpu| is_wanted(cpu) && (is_first_subject || !is_shared)) {
                let Some(opened) = self.open_on_cpu(group, first_format, subject, cpu, start)? else {
                    return Ok(false);
                };
                self.open.extend(opened);
            }
            first_format += group.events.len();
        }
        Ok(true)
    }

    /// `first_format` is the leader's index in the decoder. Returns `None` if the thread has gone.
    fn open_on_cpu(
        &mut self,
        group: &Group,
        first_format: usize,
        subject: Subject,
        cpu: CpuId,
        start: Start,
    ) -> Result<Option<Vec<OpenEvent<K::Event>>>> {
        let Some(ring) = self.rings.get(&cpu) else { return Ok(Some(Vec::new())) };
        let samples = group.samples();
        let on_exec = start == Start::Exec || start == Start::ExecThenSampling && !samples;
        let scope = Scope { subject, cpu: Some(cpu) };
        let events = match open_group(self.kernel, group, scope, on_exec) {
            Ok(events) => events,
            Err(refusal) if refusal.errno == Errno::ESRCH => return Ok(None),
            // The CPU has just gone offline.
            Err(refusal) if refusal.errno == Errno::ENODEV => Vec::new(),
            Err(refusal) => return Err(refusal.explain(self.machine).into()),
        };
        let mut opened = Vec::new();
        for (index, (event, planned)) in events.into_iter().zip(&group.events).enumerate() {
            event
                .set_output(&ring.owner)
                .with_context(|| format!("cannot connect {} to CPU {cpu}'s ring", planned.name))?;
            self.decoder.add_id(event.id()?, first_format + index);
            opened.push(OpenEvent {
                event,
                role: planned.role,
                scope,
                read_format: planned.attr.read_format,
                leads_sampling: samples && index == 0,
            });
        }
        if let Some(leader) = opened.first()
            && (start == Start::Now || start == Start::NowThenSampling && !samples)
        {
            leader.event.enable()?;
        }
        Ok(Some(opened))
    }

    pub fn start_sampling(&mut self) -> Result<()> {
        for open in self.open.iter().filter(|open| open.leads_sampling) {
            open.event.enable().context("cannot start sampling")?;
        }
        self.is_sampling = true;
        Ok(())
    }

    pub fn sample_first_touches(&self, is_wanted: bool) {
        for open in self.open.iter().filter(|open| open.role == Role::FirstTouches) {
            // An event that refuses has gone with its thread or its CPU.
            let _ = if is_wanted { open.event.enable() } else { open.event.disable() };
        }
    }

    /// Gives these threads, and those that they start from now on, the plan's fast timer.
    pub fn start_fast_timers(&mut self, threads: &[Tid]) {
        let Some(group) = self.plan.fast_timer() else { return };
        for (&tid, &cpu) in threads.iter().cartesian_product(&group.cpus) {
            // It shares the usual timer's format. If it is refused, the time that it would have found counts as unsampled.
            if let Ok(Some(opened)) = self.open_on_cpu(&group, 0, Subject::Thread(tid), cpu, Start::Now) {
                self.fast_timers.extend(opened);
            }
        }
        // One of them may have inherited it already.
        self.may_duplicate = true;
    }

    /// Gives each of these threads an idle event that is not inherited, so that the kernel never swaps its events.
    pub fn anchor(&mut self, threads: &[Tid]) {
        let encoding = Encoding::software(PERF_COUNT_SW_DUMMY);
        let attr = Attr { encoding, disabled: true, exclude_kernel: true, exclude_hv: true, ..Attr::default() };
        let open = |&tid| self.kernel.open(&attr, Scope { subject: Subject::Thread(tid), cpu: None }, None).ok();
        self.anchors.extend(threads.iter().filter_map(open));
    }

    pub fn stop_fast_timers_and_anchors(&mut self) {
        self.anchors.clear();
        self.fast_timers.clear();
    }

    /// Opens the events again on CPUs that have been offline, and returns what the recording has missed.
    pub fn follow_hotplug(&mut self) -> Vec<Warning> {
        let start = if self.is_sampling { Start::Now } else { Start::NowThenSampling };
        let mut warnings = Vec::new();
        for cpu in self.hotplug.returned(self.kernel) {
            warnings.push(match self.open_plan(self.subject, start, |other| other == cpu) {
                Ok(_) => Warning::CpuWasOffline { cpu },
                Err(_) => Warning::CpuNotSampled { cpu },
            });
        }
        warnings.extend(self.hotplug.arrived().into_iter().map(|cpu| Warning::CpuNotSampled { cpu }));
        warnings
    }

    /// The warning, if the events for loads or for stores spent much of the time waiting for a counter.
    fn starvation(&self) -> Option<Warning> {
        let share_of = |role: Role| {
            let events = self.open.iter().filter(|open| open.role == role).collect_vec();
            // An event for one core type of a hybrid processor rightly rests on the others.
            let covers_every_cpu = events.iter().unique_by(|open| open.scope.cpu).count() == self.rings.len();
            running_share(events.iter().map(|open| (open.scope, open.read().0))).filter(|_| covers_every_cpu)
        };
        let roles = self.plan.sampling_events().map(|event| event.role);
        let share = roles.filter_map(share_of).reduce(f64::min).filter(|&share| share < MIN_RUNNING_SHARE)?;
        Some(Warning::CounterTaken { running_percent: (100.0 * share) as u8 })
    }

    /// Stops all events, and returns what only their final counts can tell.
    pub fn stop(&self) -> Vec<Sideband> {
        // An event that cannot be stopped or read has gone with its CPU, and has nothing to add.
        for open in self.open.iter().chain(&self.fast_timers) {
            let _ = open.event.disable();
        }
        let mut sideband = Vec::from_iter(self.starvation().map(Sideband::Warning));
        if !self.plan.support.lost_counts {
            return sideband;
        }
        let (mut samples, mut first_touches, mut records) = (0, 0, 0);
        for open in &self.open {
            let (_, lost) = open.read();
            match open.role {
                Role::Samples(_) => samples += lost,
                Role::FirstTouches => first_touches += lost,
                Role::Tasks => records += lost,
                Role::Auxiliary => {}
            }
        }
        sideband.push(Sideband::LostTotal { samples });
        if first_touches > 0 {
            sideband.push(Sideband::Warning(Warning::FirstTouchesLost { samples: first_touches }));
        }
        if records > 0 {
            sideband.push(Sideband::Warning(Warning::SidebandLost { records }));
        }
        sideband
    }
}
