//! What patterns are found from.

use crate::model::ids::{LINE_BYTES, Nanos};
use crate::model::sample::Access;
use crate::resolve::symbols::{Location, ModuleId};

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

/// A position in a module that stands for a loop or a stream.
pub(super) type Anchor = (ModuleId, u64);
