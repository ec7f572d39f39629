//! How code walks its data, and whether it waits for it.

use serde::Serialize;
use strum::{Display, EnumIter, FromRepr, IntoStaticStr};

/// How an instruction's address moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, FromRepr, IntoStaticStr, Serialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[repr(u64)]
pub enum Pattern {
    /// It advances so that every cache line is used.
    Sequential = 1,
    /// It advances by the same amount each time, and skips lines.
    Strided = 2,
    /// It is scattered but waits for no slow load, so its misses overlap: a gather, a scatter, a hashed slot.
    Random = 3,
    /// It waits for an earlier slow load: a list, a tree, a hash chain.
    Chase = 4,
    /// It stays on one line.
    Fixed = 5,
}

/// Whether the time of a sample was spent waiting for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[repr(u64)]
pub enum Wait {
    /// The data was cached, or arrived before it was needed.
    No = 1,
    /// The recording cannot tell.
    Maybe = 2,
    /// It waited for data from beyond the caches, or from a last cache that barely holds it.
    Yes = 3,
    /// Its own data was there, but stores of its loop that miss had filled the store queue.
    HeldUp = 4,
}

/// Timer: how far a sampled loop still had to go through its array. The numbers are part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u64)]
pub enum LoopRemainder {
    /// A few cache lines at most, which is too short for the prefetcher to help.
    Short = 1,
    /// Further.
    Long = 2,
}

impl LoopRemainder {
    /// The class of a run that has this many bytes left.
    pub fn of(bytes: u64) -> Self {
        if bytes <= 512 { Self::Short } else { Self::Long }
    }
}
