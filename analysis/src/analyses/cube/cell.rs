//! The coordinates of a cube's cells.

use crate::analyses::summary::{TimeClass, WaitVerdict};
use crate::model::ids::NodeId;
use crate::model::limits;
use crate::model::sample::{Pattern, Reach};

/// Of a rank in a detail, and of one in a scope.
pub(super) const RANK_BITS: u32 = 12;
pub(super) const SCOPE_RANK_BITS: u32 = 10;
/// Of a node column's value, which is a node's id plus 1.
const NODE_BITS: u32 = 13;
const _: () = assert!((limits::NODES as u64) < 1 << NODE_BITS);

/// Some fields as one number. Each comes with its width in bits, and the first can have any.
#[inline(always)]
fn packed<const N: usize>(first: u64, rest: [(u64, u32); N]) -> u64 {
    rest.into_iter().fold(first, |bits, (field, width)| bits << width | field)
}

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

    /// As a field of this width. No list is so long that a listed rank has all of those bits set.
    #[inline]
    fn field(self, width: u32) -> (u64, u32) {
        (u64::from(self.0) & ((1 << width) - 1), width)
    }

    /// The same in a list that is cut to `length`.
    #[inline]
    pub(super) fn within(self, length: usize) -> Self {
        if usize::from(self.0) < length { self } else { Self::UNLISTED }
    }
}

/// Everything about a sample that a reader can narrow by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CellScope {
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

impl CellScope {
    /// A number that no other scope has. It is cheaper to hash and to compare than the fields are.
    #[inline(always)]
    pub(super) fn bits(&self) -> u64 {
        let [from, home] = self.nodes.map(|node| (u64::from(node), NODE_BITS));
        let [object, function] = [self.object, self.function].map(|rank| rank.field(SCOPE_RANK_BITS));
        packed(self.step.into(), [from, home, (self.reach.into(), 2), (self.is_load.into(), 1), object, function])
    }

    /// The CPU's node and the page's node.
    pub fn nodes(&self) -> [Option<NodeId>; 2] {
        self.nodes.map(|raw| raw.checked_sub(1).map(|id| NodeId(id.into())))
    }

    /// Whether the access left the caches.
    pub fn reach(&self) -> Option<Reach> {
        Reach::from_repr(self.reach.into())
    }
}

/// What one table or chart tells the samples of a [`CellScope`] apart by. Each variant is a table of its own, so a sample
/// counts once in each that applies to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Detail {
    /// Every load has this one.
    Code(CellCode),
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

impl Detail {
    /// A number that no other detail has. Its lowest bits tell the variants apart.
    #[inline(always)]
    pub(super) fn bits(&self) -> u64 {
        let rank = |rank: Rank| rank.field(RANK_BITS);
        let flag = |flag: bool| (u64::from(flag), 1);
        let (variant, fields) = match *self {
            Self::Code(CellCode { line, instruction, data_type, field, pattern }) => {
                (0, packed(pattern.into(), [rank(line), rank(instruction), rank(data_type), rank(field)]))
            }
            Self::Level(level) => (1, level.into()),
            Self::Latency(bin) => (2, bin.into()),
            Self::Call(call) => (3, packed(0, [rank(call)])),
            Self::Address { strip, band } => (4, packed(band.into(), [rank(strip)])),
            Self::Contention { line, offset, is_load, is_store, is_hitm } => {
                (5, packed(offset.into(), [rank(line), flag(is_load), flag(is_store), flag(is_hitm)]))
            }
            Self::CpuTime { class, verdict, address } => {
                let verdict = verdict.map_or(0, |verdict| verdict as u64 + 1);
                let address = address.map_or(0, |address| address as u64 + 1);
                (6, packed(class as u64, [(verdict, 8), (address, 8)]))
            }
        };
        packed(fields, [(variant, 3)])
    }
}

/// A load's instruction, and what is known about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CellCode {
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

impl CellCode {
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
