//! Which groups run, for how long, and what they count.

use std::time::Duration;

use memlat_analysis::format::decode::bits;
use memlat_fixtures::platform::Platform;
use nix::errno::Errno;

use super::counters::{Capacity, WATCHDOG};
use super::{Opened, require};
use crate::kernel::{Encoding, Subject};
use crate::machine::Machine;
use crate::machine::pmu::Pmu;

#[derive(Debug, Default)]
struct EventState {
    /// `None` for a software event.
    counters: Option<Capacity>,
    is_closed: bool,
    is_enabled: bool,
    /// It is pinned and has been without its counters.
    has_failed: bool,
    count: u64,
    enabled: u64,
    running: u64,
}

#[derive(Debug)]
pub struct Scheduler {
    /// General counters of each core that another tool has pinned. IBS has one.
    pub taken: usize,
    /// A pinned group fails only in the children that inherited it, which its descriptor does not show.
    pub fails_in_children: bool,
    /// The share of the time that the hardware events' clock misses. Before Linux 6.2 it is not the software events'.
    pub hardware_clock_loss: f64,
    pub(super) opened: Vec<Opened>,
    states: Vec<EventState>,
    machine: Machine,
    platform: Platform,
}

impl Scheduler {
    pub(super) fn new(machine: &Machine, platform: Platform) -> Self {
        Self {
            taken: 0,
            fails_in_children: false,
            hardware_clock_loss: 0.0,
            opened: Vec::new(),
            states: Vec::new(),
            machine: machine.clone(),
            platform,
        }
    }

    /// The events that are still open, each with its index among all that were opened.
    pub fn open_now(&self) -> Vec<(usize, Opened)> {
        self.opened.iter().cloned().enumerate().filter(|(index, _)| !self.states[*index].is_closed).collect()
    }

    /// Lets the command exec and time pass. `count` says what an event would count if it ran all the time.
    /// A thread spends an equal share of the time on each CPU.
    pub fn run(&mut self, time: Duration, count: impl Fn(&Opened) -> u64) {
        let leaders: Vec<usize> =
            self.open_now().iter().filter(|open| open.1.leader.is_none()).map(|open| open.0).collect();
        for &leader in &leaders {
            self.states[leader].is_enabled |= self.opened[leader].attr.enable_on_exec;
        }
        for leader in leaders {
            let share = self.share(leader);
            let Opened { attr, scope, .. } = &self.opened[leader];
            if !self.states[leader].is_enabled || attr.pinned && share == 0.0 {
                self.states[leader].has_failed |= self.states[leader].is_enabled && !self.fails_in_children;
                continue;
            }
            let is_hardware = self.states[leader].counters.is_some();
            let time = if is_hardware { time.mul_f64(1.0 - self.hardware_clock_loss) } else { time };
            let is_bound_thread = matches!(scope.subject, Subject::Thread(_)) && scope.cpu.is_some();
            let there = time / if is_bound_thread { self.machine.online_cpus().len() as u32 } else { 1 };
            self.states[leader].enabled += time.as_nanos() as u64;
            self.states[leader].running += there.mul_f64(share).as_nanos() as u64;
            for member in self.members(leader) {
                self.states[member].count += (count(&self.opened[member]) as f64 * share) as u64;
            }
        }
    }

    /// The kernel checks a group against an idle PMU, so one that opens may still never run.
    pub(super) fn add(&mut self, event: Opened, pmu: Option<&Pmu>) -> Result<usize, Errno> {
        let counters = pmu.map(|pmu| Capacity::of(pmu, &self.platform, &self.machine));
        if let Some(counters) = &counters {
            let others = event.leader.map(|leader| self.members(leader)).unwrap_or_default();
            let mut pmus = others.iter().filter_map(|&other| self.states[other].counters.as_ref());
            require(pmus.all(|other| other.pmu == counters.pmu), Errno::EINVAL)?;
            require(counters.fit(&[self.encodings(&others), vec![event.attr.encoding]].concat(), 0), Errno::EINVAL)?;
        }
        self.states.push(EventState { counters, is_enabled: !event.attr.disabled, ..EventState::default() });
        self.opened.push(event);
        Ok(self.opened.len() - 1)
    }

    pub(super) fn set_enabled(&mut self, index: usize, is_enabled: bool) {
        self.states[index].is_enabled = is_enabled;
        self.states[index].has_failed = is_enabled && self.opened[index].attr.pinned && self.share(index) == 0.0;
    }

    pub(super) fn close(&mut self, index: usize) {
        self.states[index].is_closed = true;
    }

    /// The words that `read_format` asks for, but for ids. No sample is ever lost.
    pub(super) fn read(&self, index: usize) -> Vec<u64> {
        let state = &self.states[index];
        if state.has_failed {
            return Vec::new();
        }
        let has = |bit: u64| self.opened[index].attr.read_format & bit != 0;
        let members = self.members(index);
        let mut words = vec![if has(bits::FORMAT_GROUP) { members.len() as u64 } else { state.count }];
        words.extend(has(bits::FORMAT_TIME_ENABLED).then_some(state.enabled));
        words.extend(has(bits::FORMAT_TIME_RUNNING).then_some(state.running));
        if has(bits::FORMAT_GROUP) {
            words.extend(members.iter().map(|&member| self.states[member].count));
        } else if has(bits::FORMAT_LOST) {
            words.push(0);
        }
        words
    }

    fn members(&self, leader: usize) -> Vec<usize> {
        (leader..self.opened.len())
            .filter(|&index| index == leader || self.opened[index].leader == Some(leader))
            .collect()
    }

    fn encodings(&self, events: &[usize]) -> Vec<Encoding> {
        let in_hardware = events.iter().filter(|&&index| self.states[index].counters.is_some());
        in_hardware.map(|&index| self.opened[index].attr.encoding).collect()
    }

    /// The part of its time in which a group has counters.
    fn share(&self, leader: usize) -> f64 {
        let Some(counters) = &self.states[leader].counters else { return 1.0 };
        let is_core = counters.pmu.starts_with("cpu");
        let fit = |leaders: &[usize]| {
            let mut events =
                self.encodings(&leaders.iter().flat_map(|&leader| self.members(leader)).collect::<Vec<_>>());
            events.extend((is_core && self.machine.sysctl("nmi_watchdog") == Some(1)).then_some(WATCHDOG));
            counters.fit(&events, if is_core || counters.pmu == "ibs_op" { self.taken } else { 0 })
        };
        let competes = |&other: &usize| {
            let (state, event) = (&self.states[other], &self.opened[other]);
            let shares_pmu = state.counters.as_ref().is_some_and(|other| other.pmu == counters.pmu);
            state.is_enabled
                && !state.is_closed
                && shares_pmu
                && event.leader.is_none()
                && event.scope == self.opened[leader].scope
        };
        let rivals: Vec<usize> = (0..self.opened.len()).filter(competes).collect();
        match self.opened[leader].attr.pinned {
            true => fit(&rivals.into_iter().filter(|&rival| rival <= leader).collect::<Vec<_>>()).into(),
            false if fit(&rivals) => 1.0,
            false => f64::from(fit(&[leader])) / rivals.len() as f64,
        }
    }
}
