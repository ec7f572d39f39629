//! Sorts samples into streams, and joins what a stream's code and its addresses say into a pattern.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::addresses::{self, Addresses, MIN_ADDRESSES, Point, median};
use super::{Anchor, Observation, has_wide_stride};
use crate::model::ids::{LINE_BYTES, Nanos};
use crate::model::instruction::{InstructionInfo, Motion, OperandFlow, Runs};
use crate::model::sample::{LoopRemainder, Op, Pattern};
use crate::resolve::symbols::Location;

/// No thread reads every line of an array this fast, so a sweep that does skips some.
const IMPOSSIBLE_BYTES_PER_SECOND: f64 = 150e9;
/// A load that feeds an address is slow if it has at least this share of the samples that the address has.
const SLOW_FEEDER_SHARE: f64 = 0.1;

/// The samples of the instructions that walk one array together.
pub struct Stream<'a> {
    pub anchor: Anchor,
    pub in_loop: Option<Anchor>,
    /// That of its most sampled instruction.
    pub flow: Option<&'a OperandFlow>,
    pub writes: bool,
    /// By thread and time.
    pub samples: Vec<&'a Observation>,
    pub points: Vec<Point>,
    /// Those of its most sampled instruction, which all have the same offset within an element.
    pub main_points: Vec<Point>,
    /// How many samples may have been beyond the caches.
    pub uncached: usize,
    /// For each sample that has one before and one after it in its thread and region, at any instruction: whether its
    /// address lies between theirs.
    pub in_line: Vec<bool>,
    pub loop_time: LoopTime,
    /// For a store that its loop calls: about how long a turn of that loop is.
    pub calling_turn_instructions: Option<u64>,
}

/// How a loop's samples divide among its instructions.
#[derive(Clone, Copy, Default)]
pub struct LoopTime {
    at_linear_accesses: usize,
    at_other_accesses: usize,
    without_access: usize,
}

impl LoopTime {
    pub fn samples(&self) -> usize {
        self.at_linear_accesses + self.at_other_accesses + self.without_access
    }

    /// The share of the time at the loop's accesses that can be a wait, if its own work takes `busy_share` of all its
    /// time. The time at its other instructions is part of that work already.
    pub fn left_for_waiting(&self, busy_share: f64) -> f64 {
        let accesses = (self.at_linear_accesses + self.at_other_accesses).max(1);
        (1.0 - busy_share) * (accesses + self.without_access) as f64 / accesses as f64
    }

    fn is_mostly_computing(&self) -> bool {
        self.without_access > self.at_linear_accesses
    }
}

impl Stream<'_> {
    fn new(anchor: Anchor) -> Self {
        let (samples, points, main_points, in_line) = Default::default();
        Self {
            anchor,
            in_loop: None,
            flow: None,
            writes: false,
            samples,
            points,
            main_points,
            uncached: 0,
            in_line,
            loop_time: LoopTime::default(),
            calling_turn_instructions: None,
        }
    }

    pub fn is_mostly_uncached(&self) -> bool {
        2 * self.uncached > self.samples.len()
    }

    pub fn samples_at_loads(&self) -> usize {
        self.samples.iter().filter(|it| matches!(it.access.op(), Some(Op::Load | Op::Atomic))).count()
    }

    pub fn only_stores(&self) -> bool {
        self.writes && self.samples_at_loads() == 0
    }

    /// Whether it is on the way of a sweep, though it may be sampled too rarely to show that by itself. A scattered
    /// address lies between two others one time in three.
    pub fn follows_a_sweep(&self) -> bool {
        let between = self.in_line.iter().filter(|&&is_between| is_between).count();
        between >= 5 && 10 * between >= 7 * self.in_line.len()
    }
}

/// One instruction of a stream.
pub struct StreamMember {
    pub location: Location,
    pub is_wide: bool,
    pub stream: usize,
    pub in_loop: Option<Anchor>,
    pub writes: bool,
}

/// `observations` are by thread and time, and `infos` has each of their instructions. The last result is each one's stream.
pub fn streams<'a>(
    observations: &'a [Observation],
    infos: &'a [(Location, Option<Arc<InstructionInfo>>)],
) -> (Vec<Stream<'a>>, Vec<StreamMember>, Vec<usize>) {
    let mut counts: HashMap<(Location, bool), usize> = HashMap::default();
    observations.iter().for_each(|it| *counts.entry((it.location, has_wide_stride(it.access))).or_default() += 1);
    let (mut streams, mut members) = (Vec::<Stream>::new(), Vec::new());
    let mut stream_ids = HashMap::default();
    // By stream: its most sampled member, with that one's count.
    let mut mains = Vec::new();
    for ((location, info), is_wide) in infos.iter().cartesian_product([false, true]) {
        let Some(&count) = counts.get(&(*location, is_wide)) else { continue };
        let flow = info.as_ref().and_then(|info| info.operand.as_ref());
        let anchor = (location.module, flow.map_or(location.offset, |flow| flow.stream));
        let in_loop = info.as_ref().and_then(|info| info.loop_head).map(|head| (location.module, head));
        let index = *stream_ids.entry((anchor, is_wide)).or_insert_with(|| {
            streams.push(Stream::new(anchor));
            mains.push((0, 0));
            streams.len() - 1
        });
        let writes = flow.is_some_and(|flow| flow.writes);
        streams[index].writes |= writes;
        if count > mains[index].1 {
            mains[index] = (members.len(), count);
            (streams[index].flow, streams[index].in_loop) = (flow, in_loop);
        }
        members.push(StreamMember { location: *location, is_wide, stream: index, in_loop, writes });
    }

    let member_ids: HashMap<_, usize> = members.iter().map(|it| (it.location, it.is_wide)).zip(0..).collect();
    // A loop's own clock stands still while its thread runs other code, or is not running at all.
    let mut clocks: HashMap<(u64, Option<Anchor>), Nanos> = HashMap::default();
    // The last two addresses of each thread in each region, and the stream of the later one.
    let mut trails: HashMap<(u64, u64), (Option<u64>, u64, usize)> = HashMap::default();
    let mut order = Vec::with_capacity(observations.len());
    for (number, observation) in (0..).zip(observations) {
        let member_id = member_ids[&(observation.location, has_wide_stride(observation.access))];
        let member = &mut members[member_id];
        member.writes |= observation.access.op() == Some(Op::Store);
        let clock = observation.nanos.map_or(observation.time, |nanos| {
            let mut advance =
                |in_loop| *clocks.entry((observation.thread, in_loop)).and_modify(|it| *it += nanos).or_default();
            let of_thread = advance(None);
            if member.in_loop.is_some() { advance(member.in_loop) } else { of_thread }
        });
        let stream = &mut streams[member.stream];
        order.push(member.stream);
        stream.samples.push(observation);
        stream.uncached += usize::from(!observation.is_cached);
        if let Some(address) = observation.address {
            let point = Point { thread: observation.thread, number, clock, address, region: observation.region };
            stream.points.push(point);
            stream.main_points.extend((mains[member.stream].0 == member_id).then_some(point));
            let trail = trails.get(&(point.thread, point.region)).copied();
            trails.insert((point.thread, point.region), (trail.map(|(_, last, _)| last), address, member.stream));
            if let Some((Some(before), middle, stream)) = trail {
                streams[stream].in_line.push(before.min(address) < middle && middle < before.max(address));
            }
        }
    }
    (streams, members, order)
}

/// Fills in each stream's `loop_time`.
pub fn time_loops(streams: &mut [Stream]) {
    let mut loop_times: HashMap<Anchor, LoopTime> = HashMap::default();
    for (stream, head) in streams.iter().filter_map(|stream| Some((stream, stream.in_loop?))) {
        let time = loop_times.entry(head).or_default();
        *match stream.flow.map(|flow| flow.motion) {
            None => &mut time.without_access,
            Some(Motion::Linear { .. }) => &mut time.at_linear_accesses,
            Some(Motion::Invariant | Motion::Irregular) => &mut time.at_other_accesses,
        } += stream.samples.len();
    }
    for stream in streams {
        stream.loop_time = stream.in_loop.and_then(|head| loop_times.get(&head)).copied().unwrap_or_default();
    }
}

/// A pattern, before a chase is told from random access, which takes the other streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Movement {
    Dense,
    SkipsLines,
    Scattered,
    Fixed,
    #[default]
    Unknown,
}

#[derive(Default)]
pub struct StreamShape {
    pub kind: Movement,
    pub addresses: Addresses,
    pub stride: Option<u64>,
    pub element_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
    pub bytes_per_second: Option<f64>,
    pub is_descending: bool,
}

impl StreamShape {
    pub fn new(stream: &Stream) -> Self {
        let addresses = Addresses::new(&stream.points);
        let spacing = addresses::spacing(&stream.main_points);
        let shape = Self {
            addresses,
            element_bytes: spacing,
            used_bytes: stream.flow.and_then(|flow| flow.used_bytes),
            bytes_per_second: addresses.sweep.map(f64::abs),
            is_descending: addresses.sweep.is_some_and(|rate| rate < 0.0),
            ..Self::default()
        };
        let is_sweep = addresses.sweep.is_some() || stream.follows_a_sweep();
        match stream.flow.map(|flow| (flow, flow.motion)) {
            Some((_, Motion::Invariant)) => Self { kind: Movement::Fixed, ..Self::default() },
            _ if addresses.is_on_one_line => Self { kind: Movement::Fixed, ..Self::default() },
            Some((flow, Motion::Linear { runs, .. })) if is_sweep || has_long_runs(stream, runs) => {
                shape.linear(stream, flow)
            }
            // The code is a chase or a gather, but the data lies in the order in which it is visited.
            _ if is_sweep => {
                let used = shape.used_bytes.or(stream.flow.map(|flow| flow.bytes)).unwrap_or(LINE_BYTES);
                let skips_lines = spacing.is_some_and(|spacing| spacing >= used.saturating_add(LINE_BYTES));
                Self {
                    kind: if skips_lines { Movement::SkipsLines } else { Movement::Dense },
                    stride: spacing,
                    ..shape
                }
            }
            Some(_) => Self { kind: Movement::Scattered, ..shape },
            // Without the code, a column, a gather and a list cannot be told apart.
            None => shape,
        }
    }

    fn linear(mut self, stream: &Stream, flow: &OperandFlow) -> Self {
        let sampled_stride = median(stream.samples.iter().filter_map(|it| it.access.stride()).collect());
        let skips_lines = if let Motion::Linear { advance: Some(advance), .. } = flow.motion {
            self.stride = Some(advance.stride);
            // An array that is swept in about a sampling period seems to move backwards, as a wheel does in a film.
            self.bytes_per_second = self.bytes_per_second.filter(|_| self.is_descending == (advance.turn_bytes < 0));
            self.is_descending = advance.turn_bytes < 0;
            advance.skips_lines
        } else if let Some(stride) = sampled_stride.map(u64::from) {
            self.stride = Some(stride);
            self.used_bytes = self.used_bytes.map(|used| used.min(stride));
            stride >= self.used_bytes.unwrap_or(flow.bytes).saturating_add(LINE_BYTES)
        } else if let Some(rate) = self.bytes_per_second {
            rate > IMPOSSIBLE_BYTES_PER_SECOND
        } else if stream.points.len() >= 2 * MIN_ADDRESSES {
            // A dense walk misses as it enters each line. A column's loads miss wherever in a line they fall.
            2 * stream.points.iter().filter(|point| point.address % LINE_BYTES < flow.bytes).count()
                < stream.points.len()
        } else {
            return self;
        };
        self.kind = if skips_lines { Movement::SkipsLines } else { Movement::Dense };
        if let Some(stride) = self.stride {
            self.element_bytes = match addresses::keep_their_offset(&stream.main_points, stride) {
                _ if self.used_bytes == Some(stride) => Some(stride),
                Some(true) => Some(stride),
                Some(false) => self.element_bytes.filter(|&spacing| spacing < stride),
                None => None,
            };
        }
        self
    }

    pub fn is_regular(&self) -> bool {
        matches!(self.kind, Movement::Dense | Movement::SkipsLines)
    }

    /// `streams_at` finds the other streams of the function.
    pub fn pattern<'a>(
        &self,
        stream: &Stream,
        streams_at: impl Fn(Anchor) -> &'a [(&'a Stream<'a>, &'a StreamShape)],
    ) -> Option<Pattern> {
        let (module, own) = stream.anchor;
        let weight = |of: &Stream| if stream.uncached > 0 { of.uncached } else { of.samples.len() } as f64;
        let is_slow = |&(feeder, shape): &(&Stream, &StreamShape)| {
            shape.kind == Movement::Scattered && weight(feeder) >= SLOW_FEEDER_SHARE * weight(stream)
        };
        let waits_for_a_load = |flow: &OperandFlow| {
            // Where a given pointer came from cannot be seen. One that is scattered has mostly just been loaded.
            flow.is_given_pointer
                || flow.feeders.iter().any(|&feeder| feeder == own || streams_at((module, feeder)).iter().any(is_slow))
        };
        match self.kind {
            Movement::Dense => Some(Pattern::Sequential),
            Movement::SkipsLines => Some(Pattern::Strided),
            // Nothing waits for a store's line, so the misses of stores overlap wherever their addresses come from.
            Movement::Scattered if stream.only_stores() => Some(Pattern::Random),
            Movement::Scattered if stream.flow.is_some_and(waits_for_a_load) => Some(Pattern::Chase),
            Movement::Scattered => Some(Pattern::Random),
            Movement::Fixed => Some(Pattern::Fixed),
            Movement::Unknown => None,
        }
    }
}

/// Whether a linear loop goes far, or starts again nearby. A `memcpy` or `strcmp` of a few bytes does neither: its
/// time is the first miss of each call, so it is as scattered as its callers' pointers. The rows of a sparse matrix
/// are short too, but their loop has time for its arithmetic, which shows that no such miss holds it up.
fn has_long_runs(stream: &Stream, runs: Runs) -> bool {
    let count = |run| stream.samples.iter().filter(|it| it.access.run() == Some(run)).count();
    let (short, long) = (count(LoopRemainder::Short), count(LoopRemainder::Long));
    match runs {
        Runs::Nested => true,
        Runs::Counted => short <= 2 * long || stream.loop_time.is_mostly_computing(),
        Runs::Searching => stream.loop_time.is_mostly_computing(),
    }
}
