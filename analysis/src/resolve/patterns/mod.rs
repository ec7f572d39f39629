//! Says how each sampled instruction walks its data, from its loop's code and its sampled addresses together.
//!
//! Neither is enough alone. Samples show a sweep and the size of its elements, but a matrix's columns, a gather and a
//! list all look scattered. The code tells those apart, but does not know that a list's nodes happen to lie in order.
//!
//! The instructions that walk one array together, such as the copies in an unrolled loop, are judged as one *stream*.
//! `addresses` measures a stream's samples, `shape` joins that with its code, and `sweeps` works out how fast the
//! regular ones move and how much of their time they wait. `overlap` does the latter for strided and scattered ones.

mod addresses;
mod callers;
mod observation;
mod overlap;
mod profile;
mod shape;
mod sweeps;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::slice::ParallelSliceMut;

use self::observation::Anchor;
pub(crate) use self::observation::{Observation, has_wide_stride};
pub use self::profile::Profile;
use self::profile::WaitShare;
use self::shape::StreamShape;
use crate::model::instruction::InstructionInfo;
use crate::model::memory_speed::MemorySpeed;
use crate::model::sample::Pattern;
use crate::resolve::symbols::Location;

/// The profiles of a recording's instructions.
#[derive(Default)]
pub(crate) struct Patterns {
    profiles: Vec<Profile>,
    /// Each instruction's ids, without and with a wide stride.
    ids: HashMap<Location, [u32; 2]>,
}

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
        let (mut streams, mut members, order) = shape::streams(&observations, &infos);
        callers::join(&mut streams, &mut members, &order);
        shape::time_loops(&mut streams);

        let shapes = streams.iter().map(StreamShape::new).collect_vec();
        let by_anchor = streams.iter().zip(&shapes).into_group_map_by(|(stream, _)| stream.anchor);
        let streams_at = |anchor| by_anchor.get(&anchor).map_or(&[][..], Vec::as_slice);
        let found = streams.iter().zip(&shapes).map(|(stream, shape)| shape.pattern(stream, streams_at)).collect_vec();
        let traffic = sweeps::traffic_by_loop(&streams, &shapes, speed);
        let misses = overlap::misses_by_loop(&streams, &found);
        let mut loop_ids: HashMap<Anchor, u64> = HashMap::default();
        let mut patterns = Self::default();
        for member in members {
            let (stream, shape, pattern) = (&streams[member.stream], &shapes[member.stream], found[member.stream]);
            let traffic = traffic.get(&stream.in_loop.unwrap_or(stream.anchor)).filter(|_| shape.is_regular());
            let misses = stream.in_loop.and_then(|head| misses.get(&head));
            let next_id = loop_ids.len() as u64;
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
                    Some(Pattern::Strided) => overlap::strided_waiting(stream, shape, traffic),
                    Some(Pattern::Random | Pattern::Chase) => overlap::scattered_waiting(stream, misses),
                    Some(Pattern::Fixed) | None => WaitShare::default(),
                },
                held_up: misses.and_then(|misses| overlap::held_up(stream, pattern, misses)).unwrap_or(0.0),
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
