//! Bounds the time for which memlat holds a process up by looking into it.
//!
//! To answer for a process's maps or pages the kernel takes its mapping lock, and meanwhile the process cannot map, unmap or
//! grow anything. Each look is made of short steps, and the budget spaces the looks out.

use std::time::Duration;

use memlat_analysis::model::ids::Nanos;
use nix::time::ClockId;

use crate::record::clock::now;

/// A look is followed by a rest this many times as long. A process has two budgets, which together come to 0.5%.
const REST_FACTOR: u64 = 400;

#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    rests_until: Nanos,
}

/// A look's cost is its CPU time. Its wall time would include waiting for a CPU.
pub fn thread_cpu_time() -> Nanos {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(0, |time| Duration::from(time).as_nanos() as Nanos)
}

impl Budget {
    pub fn allows(&self, now: Nanos) -> bool {
        now >= self.rests_until
    }

    /// Takes a look, and adds the rest that must follow it.
    pub fn spend<T>(&mut self, look: impl FnOnce() -> T) -> T {
        let before = thread_cpu_time();
        let seen = look();
        self.rests_until = self.rests_until.max(now()) + (thread_cpu_time() - before) * REST_FACTOR;
        seen
    }

    pub fn rest_until(&mut self, time: Nanos) {
        self.rests_until = self.rests_until.max(time);
    }
}
