//! The coordinates of a cube's cells.

use crate::analyses::summary::{TimeClass, WaitVerdict};
use crate::model::ids::NodeId;
use crate::model::sample::{Pattern, Reach};

/// A position in one of a cube's lists, which are ordered by cost. What is too cheap to be listed has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(u16);

impl Rank {
    pub(super) const UNLISTED: Self = Self(u16::MAX);

    pub(super) fn new(index: usize) -> Self {
        u16::try_from(index).map_or(Self::UNLISTED, Self)
    }

    /// The index into its list.
    pub fn index(self) -> Option<usize> {
        (self != Self::UNLISTED).then_some(self.0.into())
    }

    /// The same in a list that is cut to `length`.
    #[inline]
    pub(super) fn within(self, length: usize) -> Self {
        if usize::from(self.0) < length { self } else { Self::UNLISTED }
    }
}

/// Everything about a sample that a reader can narrow by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    /// The number of the step of time plus 1, or 0 for samples without times.
    pub(super) step: u16,
    /// The values of the two node columns, which fit 16 bits.
    pub(super) nodes: [u16; 2],
    pub(super) reach: u8,
    /// Whether the tables count it. Other samples count only in CPU time and at contended lines.
    pub is_load: bool,
    /// In [`Lists::objects`](super::Lists::objects).
    pub object: Rank,
    /// In [`Lists::functions`](super::Lists::functions).
    pub function: Rank,
}

impl Scope {
    /// The CPU's node and the page's node.
    pub fn nodes(&self) -> [Option<NodeId>; 2] {
        self.nodes.map(|raw| raw.checked_sub(1).map(|id| NodeId(id.into())))
    }

    /// Whether the access left the caches.
    pub fn reach(&self) -> Option<Reach> {
        Reach::from_repr(self.reach.into())
    }
}

/// What one table or chart tells the samples of a [`Scope`] apart by. Each variant is a table of its own, so a sample
/// counts once in each that applies to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Detail {
    /// Every load has this one.
    Code(Code),
    /// Who served a load, as a [`Level`](crate::model::sample::Level)'s number.
    Level(u8),
    /// The bin of a load's latency; see [`Cube::latency_edge`](super::Cube::latency_edge).
    Latency(u8),
    /// A load's innermost call in [`Lists::calls`](super::Lists::calls).
    Call(Rank),
    /// Where in its object a load was.
    Address {
        /// In [`Lists::strips`](super::Lists::strips).
        strip: Rank,
        /// From the lowest address.
        band: u8,
    },
    /// A load or a store at one of the contended lines.
    Contention {
        /// In the lines that the cube was given.
        line: Rank,
        /// Within the line.
        offset: u8,
        /// It is a load, whatever the tables count.
        is_load: bool,
        /// It is a store.
        is_store: bool,
        /// The load found the line modified in another core.
        is_hitm: bool,
    },
    /// What a timer sample's time went to.
    CpuTime {
        /// The row of the summary.
        class: TimeClass,
        /// Whether it waits for memory.
        verdict: Option<WaitVerdict>,
        /// How a load's address is known. Other samples have none.
        address: Option<Addressing>,
    },
}

/// A load's instruction, and what is known about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Code {
    /// In [`Lists::lines`](super::Lists::lines).
    pub line: Rank,
    /// In [`Lists::instructions`](super::Lists::instructions).
    pub instruction: Rank,
    /// In [`Lists::types`](super::Lists::types).
    pub data_type: Rank,
    /// In [`Lists::fields`](super::Lists::fields).
    pub field: Rank,
    pub(super) pattern: u8,
}

impl Code {
    /// How the instruction walks its data.
    pub fn pattern(&self) -> Option<Pattern> {
        Pattern::from_repr(self.pattern.into())
    }
}

/// How the timer knows a load's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Addressing {
    Exact,
    Inferred,
    Unknown,
}
