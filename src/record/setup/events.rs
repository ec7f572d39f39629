//! Opens a plan's events on each subject and CPU, and sends each CPU's records to one ring.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use memlat_analysis::format::decode::{Decoder, EventFormat, Homes};
use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::ids::CpuId;
use memlat_analysis::model::sideband::Sideband;
use nix::errno::Errno;

use super::group::open_group;
use super::plan::Plan;
use super::ring::Ring;
use crate::kernel::{Attr, Event, Linux, LinuxEvent, Scope, Subject};
use crate::machine::Machine;
use crate::processes;
use crate::record::sources::Role;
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
}

struct Open {
    event: LinuxEvent,
    role: Role,
    /// It leads a group that takes the recording's samples.
    leads_sampling: bool,
}

pub struct Events<'a> {
    plan: &'a Plan,
    machine: &'a Machine,
    open: Vec<Open>,
    pub decoder: Decoder,
}

impl<'a> Events<'a> {
    pub fn new(plan: &'a Plan, machine: &'a Machine) -> Self {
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
        let homes = Homes::new(&machine.topology, || machine.physical_memory());
        Self { plan, machine, open: Vec::new(), decoder: Decoder::new(&formats, homes) }
    }

    /// Opens the events. Returns whether a thread may have got them twice, directly and by inheriting.
    pub fn attach(&mut self, target: &Found, rings: &BTreeMap<CpuId, Ring>, is_delayed: bool) -> Result<bool> {
        let Found::Processes(roots) = target else {
            let start = match target {
                Found::Command(_) if is_delayed => Start::ExecThenSampling,
                Found::Command(_) => Start::Exec,
                _ => Start::NowThenSampling,
            };
            ensure!(self.open_on(target.subject(), start, rings)?, "the command was killed before it could start");
            return Ok(false);
        };
        let mut seen = BTreeSet::new();
        let mut attached = [false; ATTACH_PASSES];
        for attached in &mut attached {
            let threads = processes::with_descendants(roots).into_iter().flat_map(processes::threads);
            for tid in threads.filter(|&tid| seen.insert(tid)).collect_vec() {
                *attached |= self.open_on(Subject::Thread(tid), Start::NowThenSampling, rings)?;
            }
            if !*attached {
                break;
            }
        }
        ensure!(attached[0], "the process exited while memlat was attaching to it");
        Ok(attached[1])
    }

    /// Opens every event on `subject`. Returns false if that thread has gone.
    fn open_on(&mut self, subject: Subject, start: Start, rings: &BTreeMap<CpuId, Ring>) -> Result<bool> {
        let mut first_index = 0;
        for group in &self.plan.design.groups {
            let samples = group.events.iter().any(|event| matches!(event.role, Role::Samples(_)));
            let on_exec = start == Start::Exec || start == Start::ExecThenSampling && !samples;
            for (&cpu, ring) in group.cpus.iter().filter_map(|cpu| rings.get_key_value(cpu)) {
                let opened = match open_group(&Linux, group, Scope { subject, cpu: Some(cpu) }, on_exec) {
                    Ok(opened) => opened,
                    Err(refusal) if refusal.errno == Errno::ESRCH => return Ok(false),
                    // The CPU has just gone offline.
                    Err(refusal) if refusal.errno == Errno::ENODEV => continue,
                    Err(refusal) => return Err(refusal.explain(self.machine).into()),
                };
                for ((index, event), planned) in opened.into_iter().enumerate().zip(&group.events) {
                    event
                        .write_to_ring_of(&ring.owner)
                        .with_context(|| format!("cannot connect {} to CPU {cpu}'s ring", planned.name))?;
                    self.decoder.add_id(event.id()?, first_index + index);
                    if start == Start::NowThenSampling && !samples {
                        event.enable()?;
                    }
                    self.open.push(Open { event, role: planned.role, leads_sampling: samples && index == 0 });
                }
            }
            first_index += group.events.len();
        }
        Ok(true)
    }

    pub fn start_sampling(&self) -> Result<()> {
        self.open
            .iter()
            .filter(|open| open.leads_sampling)
            .try_for_each(|open| open.event.enable())
            .context("cannot start sampling")
    }

    /// Stops all events, and returns what only their final counts can tell.
    pub fn stop(&self, follows_threads: bool) -> Vec<Sideband> {
        // An event that cannot be stopped or read has gone with its CPU, and has nothing to add.
        for open in &self.open {
            let _ = open.event.disable();
        }
        let sum = |is_wanted: fn(Role) -> bool| {
            let counts = self.open.iter().filter(|open| is_wanted(open.role)).map(|open| {
                let mut count_and_lost = [0; 2];
                let _ = open.event.read(&mut count_and_lost);
                count_and_lost
            });
            counts.fold([0, 0], |sum, counts| [sum[0] + counts[0], sum[1] + counts[1]])
        };
        let [count, samples] = sum(|role| matches!(role, Role::Samples(_)));
        let [_, lost_records] = sum(|role| role == Role::Tasks);
        let text =
            format!("{lost_records} records of mappings and threads were lost, so some names may be missing or stale");
        let notes = [
            self.plan.support.lost_counts.then_some(Sideband::LostTotal { samples }),
            // On a whole CPU the clock also counts idle time.
            (self.plan.design.source == Source::Timer && follows_threads).then_some(Sideband::CpuTime { nanos: count }),
            (lost_records > 0).then_some(Sideband::Remark { text }),
        ];
        notes.into_iter().flatten().collect()
    }
}
