//! What a sampled instruction did and who served it, packed into one column.
//!
//! The numbers are part of the file format: add new ones, and change none.

use strum::{Display, EnumIter, FromRepr, IntoStaticStr};

use super::pattern::LoopRemainder;

/// What the sample was at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[repr(u64)]
pub enum Op {
    /// A load, or a read-modify-write.
    Load = 1,
    /// A store.
    Store = 2,
    /// A minor page fault.
    Fault = 3,
    /// Timer: a locked instruction.
    Atomic = 4,
    /// Timer: a `pause` in a spin loop.
    Spin = 5,
    /// Timer: anything in the kernel.
    Kernel = 6,
    /// An instruction that does not touch memory.
    Other = 7,
}

/// Who served the access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumIter, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[repr(u64)]
pub enum Level {
    /// The first-level cache.
    L1 = 1,
    /// A fill buffer: the line was already on its way.
    Lfb = 2,
    /// Somewhere past the first-level cache.
    L1Miss = 3,
    /// The second-level cache.
    L2 = 4,
    /// The second level's miss buffer.
    L2Mhb = 5,
    /// Somewhere past the second-level cache.
    L2Miss = 6,
    /// The shared cache, or a core that shares it.
    L3 = 7,
    /// Another core complex's cache on the same node.
    NearCache = 8,
    /// Somewhere past the shared cache.
    L3Miss = 9,
    /// A fourth-level or memory-side cache.
    L4 = 10,
    /// Memory that the processor calls local.
    LocalDram = 11,
    /// A cache of another node.
    RemoteCache = 12,
    /// Memory of another node.
    RemoteDram = 13,
    /// Persistent memory.
    Pmem = 14,
    /// A CXL expander.
    Cxl = 15,
    /// A device.
    Io = 16,
    /// Uncacheable memory.
    Uncached = 17,
}

/// Whether a load left the caches of its own node, so that the home of its page matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[repr(u64)]
pub enum Reach {
    /// A local cache served it. Timer: its data fits the caches.
    Cached = 1,
    /// The sample does not say. Timer: its data is about as large as the caches.
    Unclear = 2,
    /// It left the local caches. Timer: its data is larger than they are.
    Memory = 3,
}

/// How another core's cache took part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[repr(u64)]
pub enum Snoop {
    /// It held the line modified.
    Hitm = 1,
    /// It supplied the line, in a state that the processor does not report.
    Peer = 2,
}

/// Whether the address translation was cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[repr(u64)]
pub enum Tlb {
    /// Some level of the TLB had it.
    Hit = 1,
    /// The page tables were walked.
    Miss = 2,
}

impl Op {
    /// The samples that a table holds unless `op` is named.
    pub const LOADS: [Self; 3] = [Self::Load, Self::Fault, Self::Atomic];
}

impl Level {
    /// Whether this level lies beyond the node's own caches.
    pub fn reach(self) -> Reach {
        match self {
            Self::L1 | Self::Lfb | Self::L2 | Self::L2Mhb | Self::L3 | Self::NearCache => Reach::Cached,
            Self::L1Miss | Self::L2Miss => Reach::Unclear,
            _ => Reach::Memory,
        }
    }
}

/// A bit field of [`Access`]. Zero is unknown in each.
#[derive(Clone, Copy)]
pub(crate) struct Bits {
    shift: u32,
    width: u32,
}

impl Bits {
    #[inline]
    pub(crate) fn of(self, access: u64) -> u64 {
        access >> self.shift & ((1 << self.width) - 1)
    }
}

/// The value of [`Column::Access`](super::Column::Access).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access(pub u64);

impl Access {
    pub(crate) const OP: Bits = Bits { shift: 0, width: 3 };
    pub(crate) const LEVEL: Bits = Bits { shift: 3, width: 5 };
    pub(crate) const SNOOP: Bits = Bits { shift: 8, width: 2 };
    pub(crate) const TLB: Bits = Bits { shift: 10, width: 2 };
    const LOCKED: Bits = Bits { shift: 12, width: 1 };
    const INFERRED: Bits = Bits { shift: 13, width: 1 };
    pub(crate) const AMBIGUOUS: Bits = Bits { shift: 14, width: 1 };
    const BASE_ONLY: Bits = Bits { shift: 15, width: 1 };
    const RUN: Bits = Bits { shift: 16, width: 2 };
    const IN_FAULT: Bits = Bits { shift: 18, width: 1 };
    const IN_MAPPING_CALL: Bits = Bits { shift: 19, width: 1 };
    const STRIDE: Bits = Bits { shift: 32, width: 32 };

    /// An access of which only the operation is known.
    pub fn new(op: Op) -> Self {
        Self(op as u64)
    }

    fn with(self, bits: Bits, value: u64) -> Self {
        Self(self.0 & !(((1 << bits.width) - 1) << bits.shift) | value << bits.shift)
    }

    /// The same, as another operation.
    #[inline]
    pub fn with_op(self, op: Op) -> Self {
        self.with(Self::OP, op as u64)
    }

    /// The same, served by `level`.
    pub fn with_level(self, level: Option<Level>) -> Self {
        self.with(Self::LEVEL, level.map_or(0, |level| level as u64))
    }

    /// The same, with another core's part in it.
    pub fn with_snoop(self, snoop: Option<Snoop>) -> Self {
        self.with(Self::SNOOP, snoop.map_or(0, |snoop| snoop as u64))
    }

    /// The same, with the outcome of its translation.
    pub fn with_tlb(self, tlb: Option<Tlb>) -> Self {
        self.with(Self::TLB, tlb.map_or(0, |tlb| tlb as u64))
    }

    /// The same, marked as part of a locked instruction or not.
    pub fn with_locked(self, locked: bool) -> Self {
        self.with(Self::LOCKED, locked.into())
    }

    /// The same, with its address marked as inferred or exact.
    pub fn with_inferred(self, inferred: bool) -> Self {
        self.with(Self::INFERRED, inferred.into())
    }

    /// The same, with its address marked as only the start of the array or not.
    pub fn with_base_only(self, base_only: bool) -> Self {
        self.with(Self::BASE_ONLY, base_only.into())
    }

    /// The same, marked as slow arithmetic or not.
    pub fn with_ambiguous(self, ambiguous: bool) -> Self {
        self.with(Self::AMBIGUOUS, ambiguous.into())
    }

    /// The same, with how far its loop still had to go.
    pub fn with_run(self, run: Option<LoopRemainder>) -> Self {
        self.with(Self::RUN, run.map_or(0, |run| run as u64))
    }

    /// The same, with the stride that a register held.
    pub fn with_stride(self, bytes: Option<u32>) -> Self {
        self.with(Self::STRIDE, bytes.map_or(0, u64::from))
    }

    /// The same, marked as part of handling a fault or not.
    pub fn with_in_fault(self, in_fault: bool) -> Self {
        self.with(Self::IN_FAULT, in_fault.into())
    }

    /// The same, marked as part of a system call that maps or unmaps memory or not.
    pub fn with_in_mapping_call(self, in_call: bool) -> Self {
        self.with(Self::IN_MAPPING_CALL, in_call.into())
    }

    /// Timer: the thread was in `mmap`, `munmap`, `mremap`, `mprotect`, `madvise` or `brk`.
    pub fn is_in_mapping_call(self) -> bool {
        Self::IN_MAPPING_CALL.of(self.0) == 1
    }

    /// Timer: how far its loop still had to go through the array.
    pub fn run(self) -> Option<LoopRemainder> {
        LoopRemainder::from_repr(Self::RUN.of(self.0))
    }

    /// Timer: its loop's stride in bytes, where the code does not show that because a register holds it.
    pub fn stride(self) -> Option<u32> {
        Some(Self::STRIDE.of(self.0) as u32).filter(|&bytes| bytes != 0)
    }

    /// Timer: the thread had entered the kernel by a fault, and not by a system call or an interrupt.
    pub fn is_in_fault(self) -> bool {
        Self::IN_FAULT.of(self.0) == 1
    }

    /// What the sample was at.
    pub fn op(self) -> Option<Op> {
        Op::from_repr(Self::OP.of(self.0))
    }

    /// Whether it is one of [`Op::LOADS`].
    pub fn is_load(self) -> bool {
        self.op().is_some_and(|op| Op::LOADS.contains(&op))
    }

    /// Who served it.
    pub fn level(self) -> Option<Level> {
        Level::from_repr(Self::LEVEL.of(self.0))
    }

    /// Another core's part in it.
    pub fn snoop(self) -> Option<Snoop> {
        Snoop::from_repr(Self::SNOOP.of(self.0))
    }

    /// The outcome of its translation.
    pub fn tlb(self) -> Option<Tlb> {
        Tlb::from_repr(Self::TLB.of(self.0))
    }

    /// Whether it was part of a locked instruction, which also writes.
    pub fn is_locked(self) -> bool {
        Self::LOCKED.of(self.0) == 1
    }

    /// Timer: the load overwrote its address register, so the address comes from its surroundings.
    pub fn is_inferred(self) -> bool {
        Self::INFERRED.of(self.0) == 1
    }

    /// Timer: the index is lost, so the inferred address is the array's start. It names the data, but not the page.
    pub fn is_base_only(self) -> bool {
        Self::BASE_ONLY.of(self.0) == 1
    }

    /// Timer: the instruction is slow arithmetic, so the time may not be the load's.
    pub fn is_ambiguous(self) -> bool {
        Self::AMBIGUOUS.of(self.0) == 1
    }
}
