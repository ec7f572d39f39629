//! How fast a loop's sweeps move, and how much of their time is a wait for memory.
//!
//! The prefetcher fetches a sweep's lines ahead of it. If the loop has much else to do, it never waits, however large
//! its array and wherever its samples land. Two signs show that it does wait:
//!
//! - Only the access that enters a line can miss. So the time at those accesses, beyond their fair share, is the wait.
//! - Where each access covers a whole line, or is a store, which does not hold up the core itself, that says nothing.
//!   Then the loop waits if it moves a good part of the bytes that the machine can.
//!
//! The core goes on with later turns while it waits, so the wait is never more than what the loop's own work leaves.
//! The constants were set on the loops of `bench/accuracy/kernels.cpp`, on AMD Zen 5.

use foldhash::HashMap;
use itertools::Itertools;

use super::addresses::{MIN_ADDRESSES, median};
use super::shape::{Movement, Stream, StreamShape};
use super::{Anchor, WaitShare};
use crate::model::ids::{LINE_BYTES, Nanos};
use crate::model::instruction::Motion;
use crate::model::memory_speed::MemorySpeed;
use crate::model::sample::Op;

/// A loop waits for none of its time at the first share of the bandwidth, and for all of it at the second.
const UNHURRIED_SHARE: f64 = 0.15;
const HURRIED_SHARE: f64 = 0.5;
/// At this share a loop that writes does, wherever in the lines its samples land.
const SATURATED_SHARE: f64 = 0.75;
/// What a fast core does with cached data: six instructions a cycle but only one turn, at 4 GHz, with its
/// second-level cache some four times as fast as memory.
const INSTRUCTIONS_PER_SECOND: f64 = 24e9;
const TURNS_PER_SECOND: f64 = 4e9;
pub const CACHED_BYTES_PER_SECOND: f64 = 180e9;
/// Without a probe: about the least that a server gives one thread while its other cores are busy, and the most.
const LOWEST_BYTES_PER_SECOND: f64 = 3e9;
const HIGHEST_BYTES_PER_SECOND: f64 = 40e9;
/// Threads that are sampled in a loop within this time count as being in it together.
const TOGETHER: Nanos = 10_000_000;

/// What a loop asks of memory.
pub struct LoopTraffic {
    pub bytes_per_second: f64,
    per_thread: f64,
    writes: bool,
    /// The least share of its time that it would still take with all its data in the caches.
    pub busy_share: f64,
    pub bandwidth_share: Option<f64>,
}

struct SweptArray {
    addresses: std::ops::RangeInclusive<u64>,
    /// Of the lines that the loop touches.
    bytes_per_second: f64,
    is_read: bool,
    is_written: bool,
}

pub fn traffic_by_loop(
    streams: &[Stream],
    shapes: &[StreamShape],
    speed: Option<&MemorySpeed>,
) -> HashMap<Anchor, LoopTraffic> {
    let large = streams.iter().zip(shapes).filter(|(it, shape)| shape.is_regular() && it.is_mostly_uncached());
    let loops =
        large.map(|(stream, shape)| (stream.in_loop.unwrap_or(stream.anchor), (stream, shape))).into_group_map();
    loops.into_iter().filter_map(|(head, sweeps)| Some((head, traffic(sweeps, speed)?))).collect()
}

fn turn_bytes(stream: &Stream) -> Option<f64> {
    match stream.flow?.motion {
        Motion::Linear { advance, .. } => Some(advance?.turn_bytes.unsigned_abs() as f64),
        Motion::Invariant | Motion::Irregular => None,
    }
}

fn traffic(mut sweeps: Vec<(&Stream, &StreamShape)>, speed: Option<&MemorySpeed>) -> Option<LoopTraffic> {
    sweeps.sort_by_key(|(stream, _)| std::cmp::Reverse(stream.points.len()));
    // A rarely sampled stream has wrapped around between its samples, so the most sampled one sets the pace.
    let (main, rate) = sweeps.iter().find_map(|(stream, shape)| Some((stream, shape.bytes_per_second?)))?;
    let turns_per_second = turn_bytes(main).map(|bytes| rate / bytes);
    let mut arrays: Vec<SweptArray> = Vec::new();
    for (stream, shape) in &sweeps {
        let by_turns = turns_per_second.zip(turn_bytes(stream)).map(|(turns, bytes)| turns * bytes);
        let addresses = stream.points.iter().map(|point| point.address).collect_vec();
        let (Some(rate), Some((&low, &high))) =
            (by_turns.or(shape.bytes_per_second), addresses.iter().minmax().into_option())
        else {
            continue;
        };
        let fetched = shape.used_bytes.unwrap_or(1).div_ceil(LINE_BYTES) as f64 * LINE_BYTES as f64;
        let skipping = shape.stride.filter(|_| shape.kind == Movement::SkipsLines);
        let lines = rate * skipping.map_or(1.0, |stride| (fetched / stride as f64).min(1.0));
        // A stencil reads one array at several places, and the later ones find it cached.
        let middle = median(addresses).unwrap_or(low);
        let index = arrays.iter().position(|array| array.addresses.contains(&middle)).unwrap_or_else(|| {
            arrays.push(SweptArray {
                addresses: low..=high,
                bytes_per_second: lines,
                is_read: false,
                is_written: false,
            });
            arrays.len() - 1
        });
        arrays[index].is_read |= !stream.only_stores();
        arrays[index].is_written |= stream.writes;
    }
    let moved = |counts_twice: fn(&SweptArray) -> bool| -> f64 {
        arrays.iter().map(|array| array.bytes_per_second * if counts_twice(array) { 2.0 } else { 1.0 }).sum()
    };
    let per_thread = moved(|array| array.is_written);
    let instructions = main.flow.map_or(0.0, |flow| flow.turn_instructions as f64);
    let turn_seconds = (instructions / INSTRUCTIONS_PER_SECOND).max(1.0 / TURNS_PER_SECOND);
    let computing = turns_per_second.map_or(0.0, |turns| turns * turn_seconds);
    // A cached line is not fetched before it is written, so here it counts twice only if it is read too.
    let moved_if_cached = moved(|array| array.is_read && array.is_written);
    let busy_share = computing.max(moved_if_cached / CACHED_BYTES_PER_SECOND).min(1.0);
    let bytes_per_second = per_thread * threads_together(main);
    let share = |speed: &MemorySpeed| {
        let alone = per_thread / speed.one_thread_bytes_per_second;
        Some(alone.max(bytes_per_second / speed.all_threads_bytes_per_second)).filter(|share| share.is_finite())
    };
    Some(LoopTraffic {
        bytes_per_second,
        per_thread,
        writes: arrays.iter().any(|array| array.is_written),
        busy_share,
        bandwidth_share: speed.and_then(share).map(|share| share.min(1.0)),
    })
}

/// How many threads ran a stream at a time. Threads that take turns on a CPU, and one that changes CPU, count once.
fn threads_together(stream: &Stream) -> f64 {
    let moments = stream.samples.iter().map(|it| it.time / TOGETHER).unique().count();
    let threads = stream.samples.iter().map(|it| (it.time / TOGETHER, it.thread)).unique().count();
    let cpus = stream.samples.iter().map(|it| (it.time / TOGETHER, it.cpu)).unique().count();
    threads.min(cpus) as f64 / moments.max(1) as f64
}

pub fn waiting(stream: &Stream, shape: &StreamShape, traffic: Option<&LoopTraffic>) -> WaitShare {
    let ramp = |share: f64, from: f64, to: f64| ((share - from) / (to - from)).clamp(0.0, 1.0);
    let (least_share, most_share) = match traffic {
        Some(&LoopTraffic { bandwidth_share: Some(share), .. }) => (share, share),
        Some(LoopTraffic { per_thread, .. }) => {
            (per_thread / HIGHEST_BYTES_PER_SECOND, per_thread / LOWEST_BYTES_PER_SECOND)
        }
        None => (0.0, 1.0),
    };
    let [low, high] = match at_line_starts(stream, shape) {
        // Once the memory is saturated, a full store queue holds up the other accesses too.
        Some(share) if traffic.is_some_and(|traffic| traffic.writes) => {
            [share.max(ramp(least_share, HURRIED_SHARE, SATURATED_SHARE)); 2]
        }
        Some(share) => [share; 2],
        None => [least_share, most_share].map(|share| ramp(share, UNHURRIED_SHARE, HURRIED_SHARE)),
    };
    let most = stream.loop_time.left_for_waiting(traffic.map_or(0.0, |traffic| traffic.busy_share));
    WaitShare { surely: low.min(most), perhaps: high.min(most) - low.min(most) }
}

/// The share of a stream's time that its loads spend at entering a line, beyond the time of the others.
fn at_line_starts(stream: &Stream, shape: &StreamShape) -> Option<f64> {
    let bytes = stream.flow?.bytes;
    let apart = shape.stride?.max(bytes);
    let loads = stream.samples.iter().filter(|it| it.access.op() == Some(Op::Load) && !it.is_cached);
    let addresses = loads.filter_map(|it| it.address).collect_vec();
    if apart > LINE_BYTES / 2 || addresses.len() < MIN_ADDRESSES {
        return None;
    }
    let enters_a_line = |address: u64| match shape.is_descending {
        true => address % LINE_BYTES >= LINE_BYTES - apart,
        false => address.wrapping_add(bytes.saturating_sub(1)) % LINE_BYTES < apart,
    };
    let share = addresses.iter().filter(|&&address| enters_a_line(address)).count() as f64 / addresses.len() as f64;
    let fair = apart as f64 / LINE_BYTES as f64;
    Some(((share - fair) / (1.0 - fair)).max(0.0))
}
