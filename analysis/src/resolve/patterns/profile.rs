//! What is known of one instruction's walk, and whether its samples waited.

use crate::model::sample::{Access, Pattern, Reach, Wait};
use crate::resolve::footprint::BEYOND_CORE_BYTES;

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
    pub(super) waiting: WaitShare,
    /// The share of its other time in which its loop's stores hold it up.
    pub(super) held_up: f64,
}

/// How much of an instruction's time is a wait, where its data is larger than the caches.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct WaitShare {
    pub surely: f64,
    pub perhaps: f64,
}

impl Profile {
    /// Whether a timer sample of this instruction waited for memory.
    ///
    /// A loop waits for only a part of its time, and no single sample shows whether it is of that part. So `lot`, which
    /// is spread evenly from 0 to 1 over the samples, picks that part of them.
    pub(crate) fn wait(&self, access: Access, reach: Option<Reach>, lot: f64) -> Wait {
        match reach.map_or(Wait::No, |reach| self.own_wait(access, reach, lot)) {
            Wait::No if 1.0 - lot <= self.held_up => Wait::HeldUp,
            wait => wait,
        }
    }

    fn own_wait(&self, access: Access, reach: Reach, lot: f64) -> Wait {
        let WaitShare { surely, perhaps } = self.waiting;
        let is_scattered = matches!(self.pattern, Some(Pattern::Strided | Pattern::Random | Pattern::Chase));
        match reach {
            Reach::Cached => Wait::No,
            // Whether or not the last cache holds such data, no prefetcher hides the way there.
            Reach::Unclear if is_scattered && self.extent_bytes >= Some(BEYOND_CORE_BYTES) && lot < surely => Wait::Yes,
            // Without a pattern, the time at `addsd (%rax),%xmm0` may be the addition's.
            Reach::Memory if self.pattern.is_none() && !access.is_ambiguous() => Wait::Yes,
            _ if self.pattern.is_none() => Wait::Maybe,
            Reach::Memory if lot < surely => Wait::Yes,
            _ if lot < surely + perhaps => Wait::Maybe,
            _ => Wait::No,
        }
    }
}
