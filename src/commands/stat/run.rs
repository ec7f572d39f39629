//! Runs the workload under the counters, and decides when to read them.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::Args;
use crate::count::{CountPlan, Counters, Readout};
use crate::kernel::{Linux, LinuxEvent};
use crate::workload::target::Found;
use crate::workload::{Interrupt, Running, Signals, Status, Suspended};

/// How often attached processes and cgroups are checked for having ended.
const LIVENESS_CHECK: Duration = Duration::from_millis(20);

pub(super) struct StatRunner<'a> {
    args: &'a Args,
    plan: &'a CountPlan<'a>,
    signals: Signals,
    found: Option<Found>,
    subject: String,
    /// `None` once they have been read for the last time.
    counters: Option<Counters<LinuxEvent>>,
    command: Option<Running>,
    started: Instant,
    interrupt: Option<Interrupt>,
    status: Status,
}

impl<'a> StatRunner<'a> {
    pub fn new(args: &'a Args, plan: &'a CountPlan) -> Result<Self> {
        Ok(Self {
            args,
            plan,
            signals: Signals::catch()?,
            found: None,
            subject: String::new(),
            counters: None,
            command: None,
            started: Instant::now(),
            interrupt: None,
            status: Status::SUCCESS,
        })
    }

    /// Opens the counters of a pass and, only if that works, lets the command run.
    pub fn start(&mut self, pass: usize) -> Result<()> {
        let command = &self.args.target.command;
        let suspended = (!command.is_empty()).then(|| Suspended::start(command, &[], &[])).transpose()?;
        let found = self.found.insert(Found::new(&self.args.target.target(), suspended.as_ref())?);
        self.subject = found.describe(command);
        self.counters.insert(Counters::open(&Linux, self.plan, pass, found)?).start()?;
        self.started = Instant::now();
        self.command = suspended.map(Suspended::release).transpose()?;
        Ok(())
    }

    /// Waits for the end of an interval or of the counting. Returns the seconds since the start, and what was counted.
    pub fn next_reading(&mut self) -> Option<(f64, Readout)> {
        self.counters.as_ref()?;
        // Intervals keep to a grid, so that slow reads do not add up.
        let next_step = |step: Duration| step.mul_f64((self.started.elapsed().div_duration_f64(step)).floor() + 1.0);
        let read_at = self.args.interval.map(next_step).into_iter().chain(self.args.duration).min();
        let has_ended = loop {
            let (ended, now) = (self.has_workload_ended(), self.started.elapsed());
            if ended || read_at.is_some_and(|time| now >= time) {
                break ended || self.args.duration.is_some_and(|duration| now >= duration);
            }
            let check = matches!(self.found, Some(Found::Processes(_) | Found::Cgroup(..))).then_some(LIVENESS_CHECK);
            self.interrupt = self.signals.wait(read_at.map(|time| time - now).into_iter().chain(check).min());
        };
        let (seconds, counters) = (self.started.elapsed().as_secs_f64(), self.counters.as_mut()?);
        let mut readout = counters.read();
        let usage = self.command.as_ref().and_then(Running::usage);
        readout.may_miss_threads |= usage.is_some_and(|usage| counters.have_missed(usage.user));
        self.counters.take_if(|_| has_ended);
        Some((seconds, readout))
    }

    fn has_workload_ended(&mut self) -> bool {
        let are_gone = self.found.as_ref().is_some_and(Found::has_ended);
        self.interrupt.is_some() || are_gone || self.command.as_mut().is_some_and(|command| command.status().is_some())
    }

    /// What is being counted, in words.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Whether the last run was cut short, as far as is known without waiting.
    pub fn has_failed(&mut self) -> bool {
        self.interrupt.is_some()
            || self.command.as_mut().and_then(Running::status).unwrap_or(self.status) != Status::SUCCESS
    }

    /// Waits for the command, and returns the status to exit with.
    pub fn finish(&mut self) -> Status {
        if let Some(mut command) = self.command.take() {
            self.status = self.signals.outlast(&mut command, self.interrupt);
        }
        self.status
    }
}
