//! Times loads of which each needs the result of the one before.

use std::hint::black_box;
use std::time::{Duration, Instant};

use memlat_analysis::model::ids::LINE_BYTES;
use memlat_reports::probe::{CHAIN_LOADS, Latencies};

use super::bandwidth::{self, TimeWindow};
use super::stopwatch::Stopwatch;

const WORD_BYTES: usize = size_of::<u64>();
const LINE_WORDS: usize = LINE_BYTES as usize / WORD_BYTES;
/// A load that hits L1 takes a nanosecond, so the size curve needs longer chains than memory does.
const CURVE_CHAIN_LOADS: usize = 4096;
/// Two laps settle the caches. Beyond this many loads, the data is not going to stay in them.
const MAX_WARMING_LOADS: usize = 1 << 19;

/// A size gets at least this many chains, so that its median is not that of one or two.
const MIN_CURVE_CHAINS: usize = 9;
/// After so many preempted chains, the CPU is too busy to measure on.
const MAX_PREEMPTED_CHAINS: usize = 200;

/// Links every cache line into one cycle in random order (Sattolo's shuffle), which no prefetcher can follow.
fn link(words: &mut [u64]) {
    let lines = words.len() / LINE_WORDS;
    for line in 0..lines {
        words[line * LINE_WORDS] = (line * LINE_WORDS) as u64;
    }
    let mut random = fastrand::Rng::with_seed(lines as u64);
    for line in (1..lines).rev() {
        words.swap(line * LINE_WORDS, random.usize(..line) * LINE_WORDS);
    }
}

#[inline(never)]
fn follow(words: &[u64], mut at: usize, loads: usize) -> usize {
    for _ in 0..loads {
        at = words[at] as usize;
    }
    black_box(at)
}

/// Nanoseconds per load of each chain. `goes_on` hears how many have been timed and how long they took together.
/// A chain in which the thread was preempted is left out of both.
fn time_chains(
    words: &[u64],
    mut at: usize,
    loads: usize,
    goes_on: impl Fn(usize, Duration) -> bool,
) -> Option<Latencies> {
    let mut stopwatch = Stopwatch::new();
    let mut timed = |loads| stopwatch.time(|| at = follow(words, at, loads));
    let mut empty_chains: [Duration; 101] = std::array::from_fn(|_| timed(0).unwrap_or(Duration::MAX));
    let clock_cost = *empty_chains.select_nth_unstable(50).1;
    let (mut nanos, mut spent, mut preempted) = (Vec::new(), Duration::ZERO, 0);
    while preempted < MAX_PREEMPTED_CHAINS && goes_on(nanos.len(), spent) {
        let Some(chain) = timed(loads) else {
            preempted += 1;
            continue;
        };
        spent += chain;
        nanos.push(chain.saturating_sub(clock_cost).as_nanos() as f64 / loads as f64);
    }
    Latencies::new(nanos)
}

/// The median latency when only the first `bytes` are in use.
pub fn latency_within(words: &mut [u64], bytes: usize, time: Duration) -> Option<f64> {
    let words = &mut words[..bytes / WORD_BYTES];
    link(words);
    let at = follow(words, 0, (2 * words.len() / LINE_WORDS).min(MAX_WARMING_LOADS));
    let goes_on = |chains, spent| chains < MIN_CURVE_CHAINS || spent < time;
    Some(time_chains(words, at, CURVE_CHAIN_LOADS, goes_on)?.quantile(0.5))
}

/// Readies a buffer for [`memory_latency`]. Its first half is the cycle. Reading the second half pushes the
/// cycle out of the caches, where this CPU or another could find it.
pub fn prepare(words: &mut [u64]) {
    let (cycle, sweep) = words.split_at_mut(words.len() / 2);
    link(cycle);
    bandwidth::read(sweep);
}

/// The half of a prepared buffer that other threads may read while the cycle is followed.
pub fn sweep_of(words: &[u64]) -> &[u64] {
    &words[words.len() / 2..]
}

/// The latency over so much time on the CPU.
pub fn memory_latency(words: &[u64], time: Duration) -> Option<Latencies> {
    follow_cycle(words, |spent| spent < time)
}

/// The latency while the window is open.
pub fn memory_latency_within(words: &[u64], window: TimeWindow) -> Option<Latencies> {
    std::thread::sleep(window.start.saturating_duration_since(Instant::now()));
    follow_cycle(words, |_| Instant::now() < window.end)
}

/// Follows the cycle for at most one lap, so that no line is loaded twice. Then it pushes the cycle out of the caches.
fn follow_cycle(words: &[u64], has_time: impl Fn(Duration) -> bool) -> Option<Latencies> {
    let cycle = &words[..words.len() / 2];
    let chains_per_lap = cycle.len() / LINE_WORDS / CHAIN_LOADS;
    let latencies = time_chains(cycle, 0, CHAIN_LOADS, |chains, spent| chains < chains_per_lap && has_time(spent));
    bandwidth::read(sweep_of(words));
    latencies
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn one_lap_visits_every_line_once_with_no_steady_stride() {
        let mut words = vec![0; 768 * LINE_WORDS];
        link(&mut words);
        let lap = (1..=768).map(|loads| follow(&words, 0, loads)).collect_vec();
        assert!(lap.iter().all_unique() && lap.ends_with(&[0]));
        assert!(lap.iter().tuple_windows().map(|(from, to)| to.wrapping_sub(*from)).unique().count() > 384);
    }
}
