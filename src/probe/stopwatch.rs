//! Times short pieces of work, and notices when another task had the CPU during one.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

/// Reading the CPU clock is a system call, so it is done only after work that took long enough to hide a task switch.
const SHORTEST_CHECKED: Duration = Duration::from_micros(20);
/// The part of a measurement that may have been spent off the CPU. The two clocks are not read at one instant.
const TOLERATED_SHARE: f64 = 0.1;

/// How long the calling thread has run.
pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).expect("Linux has this clock").into()
}

pub struct Stopwatch {
    /// The wall clock and the thread's CPU time at the last check.
    checked: (Instant, Duration),
}

impl Stopwatch {
    pub fn new() -> Self {
        Self { checked: (Instant::now(), thread_cpu_time()) }
    }

    /// How long `work` took, or `None` if the thread may have been preempted in it.
    pub fn time(&mut self, work: impl FnOnce()) -> Option<Duration> {
        let start = Instant::now();
        work();
        let elapsed = start.elapsed();
        if elapsed < SHORTEST_CHECKED {
            return Some(elapsed);
        }
        let (wall_before, cpu_before) = self.checked;
        *self = Self::new();
        let off_cpu = (self.checked.0 - wall_before).saturating_sub(self.checked.1 - cpu_before);
        (off_cpu <= elapsed.mul_f64(TOLERATED_SHARE)).then_some(elapsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_off_the_cpu_is_not_a_measurement() {
        let mut stopwatch = Stopwatch::new();
        assert_eq!(stopwatch.time(|| std::thread::sleep(Duration::from_millis(20))), None);
        let spin = || {
            let start = Instant::now();
            while start.elapsed() < 5 * SHORTEST_CHECKED {}
        };
        assert!((0..1000).any(|_| stopwatch.time(spin).is_some()));
    }
}
