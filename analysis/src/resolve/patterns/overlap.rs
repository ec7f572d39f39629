//! How much of the time at a strided or scattered access is a wait, and how much would remain with its data cached.
//!
//! The core runs ahead of a miss, so work that does not need the missing data is done during the wait, and its samples
//! land at the access. That work remains when the miss is gone. Only a chain of loads leaves the core with nothing to do.
//! The constants were set on the loops of `bench/accuracy/kernels.cpp` and `overlaps.cpp`, on AMD Zen 5.

use foldhash::HashMap;
use itertools::Itertools;

use super::addresses::{Addresses, Point};
use super::shape::{Stream, StreamShape};
use super::sweeps::{CACHED_BYTES_PER_SECOND, LoopTraffic};
use super::{Anchor, WaitShare};
use crate::model::ids::LINE_BYTES;
use crate::model::sample::Pattern;

/// With as many misses in flight as a core can have, one completes in the time of so many instructions.
const INSTRUCTIONS_PER_MISS: f64 = 90.0;
/// A longer loop has fewer loads in flight, so its work stays at about this share of its time.
const MOST_BEHIND_LOADS: f64 = 0.08;
/// A store retires before its line arrives, so the core gets much further ahead of it.
const MOST_BEHIND_STORES: f64 = 0.55;
/// After a wrong guess at a branch, the core waits for the next load even if that is cached.
const WAIT_BEFORE_BRANCH: f64 = 0.85;
/// The rate of a walk by columns is too high if it skips rows, so its work counts for no more than this.
const MOST_BEHIND_COLUMNS: f64 = 0.3;
/// A full store queue stops the core at other instructions too, in at most this many samples for each at the store.
const MOST_HELD_UP: f64 = 1.5;
/// A kind of access sets a loop's pace from one part in this many of the loop's misses.
const SETS_PACE: usize = 10;

/// The scattered accesses of one loop that leave the caches.
#[derive(Clone, Copy, Default)]
pub struct LoopMisses {
    streams: usize,
    samples: usize,
    at_loads: usize,
    at_chains: usize,
    turn_instructions: u64,
    calling_turn_instructions: Option<u64>,
}

impl LoopMisses {
    fn are_stores(&self) -> bool {
        SETS_PACE * self.at_loads < self.samples
    }

    /// The share of the loop's time that its own work takes, unless a chain leaves the core idle.
    fn busy_share(&self) -> Option<f64> {
        let most = if self.are_stores() { MOST_BEHIND_STORES } else { MOST_BEHIND_LOADS };
        let instructions = match self.calling_turn_instructions {
            Some(instructions) => instructions as f64,
            None => self.turn_instructions as f64 / self.streams as f64,
        };
        let share = instructions / INSTRUCTIONS_PER_MISS;
        (SETS_PACE * self.at_chains < self.samples).then_some(share.min(most))
    }
}

fn is_scattered_miss(stream: &Stream, pattern: Option<Pattern>) -> bool {
    matches!(pattern, Some(Pattern::Random | Pattern::Chase)) && stream.is_mostly_uncached()
}

pub fn misses_by_loop(streams: &[Stream], patterns: &[Option<Pattern>]) -> HashMap<Anchor, LoopMisses> {
    let mut loops: HashMap<Anchor, LoopMisses> = HashMap::default();
    for (stream, &pattern) in streams.iter().zip(patterns) {
        let Some(head) = stream.in_loop.filter(|_| is_scattered_miss(stream, pattern)) else { continue };
        let misses = loops.entry(head).or_default();
        misses.streams += 1;
        misses.samples += stream.samples.len();
        misses.at_loads += stream.samples_at_loads();
        misses.turn_instructions = misses.turn_instructions.max(stream.flow.map_or(0, |flow| flow.turn_instructions));
        misses.calling_turn_instructions = misses.calling_turn_instructions.max(stream.calling_turn_instructions);
        if pattern == Some(Pattern::Chase) && !stream.flow.is_some_and(|flow| flow.is_independent) {
            misses.at_chains += stream.samples.len();
        }
    }
    loops
}

/// For a random access or a chase. Outside a loop, nothing is known of the work around it.
pub fn scattered_waiting(stream: &Stream, misses: Option<&LoopMisses>) -> WaitShare {
    misses
        .and_then(LoopMisses::busy_share)
        .map_or(WaitShare { surely: 1.0, perhaps: 0.0 }, |busy| waiting(stream, busy))
}

/// For the other instructions of a loop whose pace is set by stores that miss.
pub fn held_up(stream: &Stream, pattern: Option<Pattern>, misses: &LoopMisses) -> Option<f64> {
    let busy_share = misses.busy_share().filter(|_| misses.are_stores() && !is_scattered_miss(stream, pattern))?;
    let (all, at_stores) = (stream.loop_time.samples() as f64, misses.samples as f64);
    let waiting = ((1.0 - busy_share) * all - at_stores).clamp(0.0, MOST_HELD_UP * at_stores);
    Some(waiting / (all - at_stores).max(1.0))
}

pub fn strided_waiting(stream: &Stream, shape: &StreamShape, traffic: Option<&LoopTraffic>) -> WaitShare {
    let at_columns = column_accesses_per_second(stream, shape)
        .map_or(0.0, |accesses| (accesses * LINE_BYTES as f64 / CACHED_BYTES_PER_SECOND).min(MOST_BEHIND_COLUMNS));
    waiting(stream, traffic.map_or(0.0, |traffic| traffic.busy_share).max(at_columns))
}

fn waiting(stream: &Stream, busy_share: f64) -> WaitShare {
    let most = if stream.flow.is_some_and(|flow| flow.decides_a_branch) { WAIT_BEFORE_BRANCH } else { 1.0 };
    WaitShare { surely: stream.loop_time.left_for_waiting(busy_share).min(most), perhaps: 0.0 }
}

/// A column is walked many times between two samples, but the offsets within the rows show how fast the columns go by.
fn column_accesses_per_second(stream: &Stream, shape: &StreamShape) -> Option<f64> {
    let stride = shape.stride.filter(|&stride| stride > 0 && shape.addresses.sweep.is_none())?;
    let in_rows = stream.main_points.iter().map(|&point| Point { address: point.address % stride, ..point });
    let columns_per_second = Addresses::new(&in_rows.collect_vec()).sweep?.abs() / shape.element_bytes? as f64;
    Some(columns_per_second * (shape.addresses.extent_bytes? / stride) as f64)
}
