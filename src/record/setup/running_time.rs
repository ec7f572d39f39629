//! Finds out whether the sampling events had their counters. One that waits for a counter loses nothing, and so would
//! look like a program with few slow loads.

use std::collections::BTreeMap;

use memlat_analysis::model::ids::Nanos;

use crate::kernel::{Scope, Subject};

/// The kernel's two clocks for one event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub enabled: Nanos,
    pub running: Nanos,
}

/// The share of the time in which one of these events was on a counter. Together they must cover every CPU.
pub fn running_share(events: impl IntoIterator<Item = (Scope, Times)>) -> Option<f64> {
    let mut enabled_by_subject: BTreeMap<(bool, u32), Nanos> = BTreeMap::new();
    let mut running = 0;
    for (scope, times) in events {
        // A thread's event on one CPU is enabled whenever the thread runs anywhere, so all its events show one time.
        let subject = match scope.subject {
            Subject::Thread(tid) => (true, tid),
            Subject::Cgroup(_) | Subject::Everything => (false, scope.cpu.map_or(0, |cpu| cpu.0)),
        };
        let enabled = enabled_by_subject.entry(subject).or_default();
        *enabled = times.enabled.max(*enabled);
        running += times.running;
    }
    let enabled: Nanos = enabled_by_subject.values().sum();
    (enabled > 0).then(|| running as f64 / enabled as f64)
}
