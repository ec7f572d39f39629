//! Opens a plan's events on each subject and CPU, and sends each CPU's records to one ring.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use memlat_analysis::format::decode::{Decoder, EventFormat, Homes};
use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::ids::{CpuId, Tid};
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::model::warning::Warning;
use nix::errno::Errno;

use super::group::open_group;
use super::hotplug::Hotplug;
use super::plan::Plan;
use super::ring::Rings;
use crate::kernel::{Attr, Event, Kernel, Scope, Subject};
use crate::machine::Machine;
use crate::processes;
use crate::record::sources::{Group, Role};
use crate::target::Found;

/// Threads that start while memlat attaches mostly inherit the events; these passes catch those that do not.
const ATTACH_PASSES: usize = 4;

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

struct Open<E> {
    event: E,
    role: Role,
    /// It leads a group that takes the recording's samples.
    leads_sampling: bool,
}

pub struct Events<'a, K: Kernel> {
    kernel: &'a K,
    plan: &'a Plan,
    machine: &'a Machine,
    rings: &'a Rings<K::Event>,
    subject: Subject,
    open: Vec<Open<K::Event>>,
    fast_timers: Vec<Open<K::Event>>,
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
        for group in &self.plan.design.groups {
            for &cpu in group.cpus.iter().filter(|&&cpu| is_wanted(cpu)) {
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
    ) -> Result<Option<Vec<Open<K::Event>>>> {
        let Some(ring) = self.rings.get(&cpu) else { return Ok(Some(Vec::new())) };
        let samples = group.events.iter().any(|event| matches!(event.role, Role::Samples(_)));
        let on_exec = start == Start::Exec || start == Start::ExecThenSampling && !samples;
        let events = match open_group(self.kernel, group, Scope { subject, cpu: Some(cpu) }, on_exec) {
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
            opened.push(Open { event, role: planned.role, leads_sampling: samples && index == 0 });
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

    pub fn stop_fast_timers(&mut self) {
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

    /// Stops all events, and returns what only their final counts can tell.
    pub fn stop(&self) -> Vec<Sideband> {
        // An event that cannot be stopped or read has gone with its CPU, and has nothing to add.
        for open in self.open.iter().chain(&self.fast_timers) {
            let _ = open.event.disable();
        }
        if !self.plan.support.lost_counts {
            return Vec::new();
        }
        let (mut samples, mut first_touches, mut records) = (0, 0, 0);
        for open in &self.open {
            let mut count_and_lost = [0; 2];
            let _ = open.event.read(&mut count_and_lost);
            let [_, lost] = count_and_lost;
            match open.role {
                Role::Samples(_) => samples += lost,
                Role::FirstTouches => first_touches += lost,
                Role::Tasks => records += lost,
                Role::Auxiliary => {}
            }
        }
        let mut sideband = vec![Sideband::LostTotal { samples }];
        if first_touches > 0 {
            sideband.push(Sideband::Warning(Warning::FirstTouchesLost { samples: first_touches }));
        }
        if records > 0 {
            sideband.push(Sideband::Warning(Warning::SidebandLost { records }));
        }
        sideband
    }
}
