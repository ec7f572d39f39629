//! Says how each sampled instruction walks its data, from its loop's code and its sampled addresses together.
//!
//! Neither is enough alone. Samples show a sweep and the size of its elements, but a matrix's columns, a gather and a
//! list all look scattered. The code tells those apart, but does not know that a list's nodes happen to lie in order.
//!
//! The instructions that walk one array together, such as the copies in an unrolled loop, are judged as one *stream*.
//! `addresses` measures a stream's samples, `shape` joins that with its code, and `sweeps` works out how fast the
//! regular ones move and how much of their time they wait.

mod addresses;
mod shape;
mod sweeps;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::slice::ParallelSliceMut;

use self::shape::{Stream, StreamShape};
use crate::model::ids::{LINE_BYTES, Nanos};
use crate::model::instruction::InstructionInfo;
use crate::model::memory_speed::MemorySpeed;
use crate::model::sample::{Access, Pattern, Reach, Wait};
use crate::resolve::symbols::{Location, ModuleId};

/// How one instruction walks its data. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// An instruction that touches no memory has none.
    pub pattern: Option<Pattern>,
    /// For a sequential or strided walk, the bytes from one element to the next, whatever the loop's unrolling.
    pub stride: Option<u64>,
    /// The size of the data's elements. It equals the stride in an array of structs, and is smaller in a matrix's column.
    pub element_bytes: Option<u64>,
    /// How many bytes of each element the whole loop uses.
    pub used_bytes: Option<u64>,
    /// How many bytes its sampled addresses span.
    pub extent_bytes: Option<u64>,
    /// Whether it writes.
    pub writes: bool,
    /// The same for the instructions of one innermost loop.
    pub loop_id: Option<u64>,
    /// The same for the instructions that walk one array together.
    pub stream_id: u64,
    /// How fast one thread advances through the array while it is in the loop.
    pub bytes_per_second: Option<f64>,
    /// How fast all the threads in the loop move the cache lines of all its large arrays. A written line counts twice.
    pub loop_bytes_per_second: Option<f64>,
    /// That as a share of what the machine gave as many threads of the probe. At 1, the loop is bound by bandwidth.
    pub bandwidth_share: Option<f64>,
    waiting: WaitShare,
}

/// How much of an instruction's time is a wait, where its data is larger than the caches.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct WaitShare {
    surely: f64,
    perhaps: f64,
}

impl Profile {
    /// Whether a timer sample of this instruction waited for memory.
    ///
    /// A sweep waits for only a part of its time, and no single sample shows whether it is of that part. So `lot`, which
    /// is spread evenly from 0 to 1 over the samples, picks that part of them.
    pub(crate) fn wait(&self, access: Access, reach: Reach, lot: f64) -> Wait {
        let WaitShare { surely, perhaps } = self.waiting;
        match reach {
            Reach::Cached => Wait::No,
            // Without a pattern, the time at `addsd (%rax),%xmm0` may be the addition's.
            Reach::Memory if self.pattern.is_none() && !access.is_ambiguous() => Wait::Yes,
            _ if self.pattern.is_none() => Wait::Maybe,
            Reach::Memory if lot < surely => Wait::Yes,
            _ if lot < surely + perhaps => Wait::Maybe,
            _ => Wait::No,
        }
    }
}

/// A sample, as far as it matters here.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observation {
    pub location: Location,
    pub thread: u64,
    pub cpu: u64,
    pub time: Nanos,
    /// The CPU time that it stands for, if the source measures that.
    pub nanos: Option<Nanos>,
    pub access: Access,
    /// The data's address, unless it is unknown or only the array's start.
    pub address: Option<u64>,
    /// Addresses are compared only within one region: a mapping of one process.
    pub region: u64,
    /// It is known that the data was in a cache.
    pub is_cached: bool,
}

/// One routine of a library serves rows and columns alike, with the stride in a register. So an instruction has two
/// profiles: one for the samples at which that stride skips lines, and one for the rest.
pub(crate) fn has_wide_stride(access: Access) -> bool {
    access.stride().is_some_and(|stride| u64::from(stride) > LINE_BYTES)
}

/// The profiles of a recording's instructions.
#[derive(Default)]
pub(crate) struct Patterns {
    profiles: Vec<Profile>,
    /// Each instruction's ids, without and with a wide stride.
    ids: HashMap<Location, [u32; 2]>,
}

/// A position in a module that stands for a loop or a stream.
type Anchor = (ModuleId, u64);

impl Patterns {
    /// `describe` is asked once for each instruction, in the order of their offsets.
    pub fn new(
        mut observations: Vec<Observation>,
        describe: impl Fn(Location) -> Option<Arc<InstructionInfo>>,
        speed: Option<&MemorySpeed>,
    ) -> Self {
        let locations = observations.iter().map(|it| it.location).collect::<HashSet<_>>();
        let infos =
            locations.into_iter().sorted_unstable().map(|location| (location, describe(location))).collect_vec();
        observations.par_sort_unstable_by_key(|it| (it.thread, it.time));
        let (streams, members) = shape::streams(&observations, &infos);

        let shapes = streams.iter().map(StreamShape::new).collect_vec();
        let by_anchor = streams.iter().zip(&shapes).into_group_map_by(|(stream, _)| stream.anchor);
        let traffic = sweeps::traffic_by_loop(&streams, &shapes, speed);
        let mut loop_ids: HashMap<Anchor, u64> = HashMap::default();
        let mut patterns = Self::default();
        for member in members {
            let (stream, shape): (&Stream, _) = (&streams[member.stream], &shapes[member.stream]);
            let traffic = traffic.get(&stream.in_loop.unwrap_or(stream.anchor)).filter(|_| shape.is_regular());
            let next_id = loop_ids.len() as u64;
            let pattern = shape.pattern(stream, |anchor| by_anchor.get(&anchor).map_or(&[], Vec::as_slice));
            patterns.profiles.push(Profile {
                pattern,
                stride: shape.stride,
                element_bytes: shape.element_bytes,
                used_bytes: shape.used_bytes,
                extent_bytes: shape.addresses.extent_bytes,
                writes: member.writes,
                loop_id: member.in_loop.map(|head| *loop_ids.entry(head).or_insert(next_id)),
                stream_id: member.stream as u64,
                bytes_per_second: shape.bytes_per_second,
                loop_bytes_per_second: traffic.map(|traffic| traffic.bytes_per_second),
                bandwidth_share: traffic.and_then(|traffic| traffic.bandwidth_share),
                waiting: match pattern {
                    Some(Pattern::Sequential) => sweeps::waiting(stream, shape, traffic),
                    Some(Pattern::Strided | Pattern::Random | Pattern::Chase) => {
                        WaitShare { surely: 1.0, perhaps: 0.0 }
                    }
                    Some(Pattern::Fixed) | None => WaitShare::default(),
                },
            });
            patterns.ids.entry(member.location).or_default()[usize::from(member.is_wide)] =
                patterns.profiles.len() as u32;
        }
        patterns
    }

    /// The ids of an instruction's profiles, without and with a wide stride. An id of 0 is none.
    pub fn ids(&self, location: Location) -> [u32; 2] {
        self.ids.get(&location).copied().unwrap_or_default()
    }

    pub fn get(&self, id: u64) -> Option<&Profile> {
        self.profiles.get(id.checked_sub(1)? as usize)
    }
}
