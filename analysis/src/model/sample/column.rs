//! The columns of a batch. Every value is a `u64`, and 0 is unknown unless a column says otherwise.

use std::ops::{BitOr, RangeInclusive};

use strum::{EnumCount, EnumIter, VariantArray};

use crate::model::limits;

/// A property of a sample. The first ones are stored; each of the rest derives from ones before it.
///
/// A stored column's position is its id in a `.mlat` file, so a new one goes after the last stored one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, VariantArray)]
pub enum Column {
    /// Nanoseconds on the recording's clock.
    Time,
    /// The CPU, by [`from_id`].
    Cpu,
    /// The process, by [`from_id`].
    Pid,
    /// The thread, by [`from_id`].
    Tid,
    /// The instruction's address.
    Ip,
    /// The data's address.
    Address,
    /// Core cycles, below 2³².
    Latency,
    /// How many events the sample stands for: at least 1 and below 2³².
    Period,
    /// An [`Access`](super::Access).
    Access,
    /// The node of the data's page, by [`from_id`].
    Home,
    /// The size of the data's page in bytes.
    PageSize,
    /// How many of [`Batch::frames`](super::Batch::frames) are this sample's.
    StackDepth,
    /// Core cycles of the whole load, its translation included, where [`Self::Latency`] is only the cache's. Below 2³².
    InstructionLatency,

    /// The recording's index in the dataset. Never unknown.
    Recording,
    /// The host's [`Name`](crate::model::name::Name).
    Host,
    /// The MPI rank, by [`from_id`].
    Rank,
    /// Nanoseconds since the recording's start, plus 1.
    Elapsed,
    /// [`Self::Elapsed`], rounded down to a step.
    Interval,
    /// An [`Op`](super::Op).
    Op,
    /// A [`Level`](super::Level).
    Level,
    /// A [`Snoop`](super::Snoop).
    Snoop,
    /// A [`Tlb`](super::Tlb).
    Tlb,
    /// 1 if the sample has a data address.
    Addressed,
    /// The CPU's node, by [`from_id`].
    CpuNode,
    /// A [`Locality`](crate::model::topology::Locality), by [`from_id`].
    Locality,
    /// The data's 4 KiB page, plus 1.
    Page,
    /// The data's cache line, plus 1.
    Line,
    /// The address space, which lasts from a fork or exec to the next.
    Space,
    /// [`Self::Pid`] in the high half and the process's last name in the low half.
    Process,
    /// [`Self::Tid`] in the high half and the thread's last name in the low half.
    Thread,
    /// The thread's name at the time.
    Command,
    /// The instruction, and whether its stride was wide, as an id within the recording. Never unknown.
    CodeId,
    /// The name of the binary that holds the instruction.
    Module,
    /// The function's name.
    Function,
    /// `file:line`, as a name.
    SourceLine,
    /// `module+0x1a2b`, as a name.
    Instruction,
    /// The instruction in AT&T syntax, as a name.
    Disassembly,
    /// The instruction's binary and its offset there, in one number. It is unknown in the kernel and in generated code.
    CodeLocation,
    /// The size of the data's type, by [`from_id`], in the high half and the type's name in the low half.
    Type,
    /// The offset of the data's field, by [`from_id`], in the high half and the field's path in the low half.
    Field,
    /// The field's size in bytes.
    FieldSize,
    /// 1 if the access writes: a store, a locked instruction, or a load that is part of a read-modify-write.
    Writes,
    /// The call stack's functions, outermost first and joined by `;`, as a name.
    Stack,
    /// The mapping that holds the data, as an id within the recording.
    Mapping,
    /// The mapping's name.
    MappingName,
    /// The mapping's first address.
    MappingStart,
    /// The address after the mapping's last.
    MappingEnd,
    /// The data's object, as an id within the recording.
    Object,
    /// The object's name.
    ObjectName,
    /// Where in its object the data lies, rounded down to a step, plus 1.
    Offset,
    /// Who can see the data: one address space, the users of one shared file, or the kernel.
    Owner,
    /// The data's cache line within [`Self::Owner`].
    OwnedLine,
    /// For a sample that can show contention, a hash of its owner and line, which finds hot lines in bounded memory.
    LineBucket,
    /// A [`Reach`](super::Reach).
    Reach,
    /// The instruction's [`Profile`](crate::resolve::patterns::Profile), as an id within the recording.
    Profile,
    /// A [`Pattern`](super::Pattern).
    Pattern,
    /// The bytes from one element to the next, in a sequential or strided pattern.
    Stride,
    /// A [`Wait`](super::Wait).
    Wait,
    /// 1 if the home of the page decided how long the access took.
    HomeMatters,
}

impl Column {
    /// The values that a stored column can have. The readers keep to this, so no query needs to check.
    pub fn range(self) -> RangeInclusive<u64> {
        const BOUNDED: [(Column, RangeInclusive<u64>); 8] = [
            (Column::InstructionLatency, 0..=u32::MAX as u64),
            (Column::Cpu, 0..=u32::MAX as u64),
            (Column::Pid, 0..=u32::MAX as u64),
            (Column::Tid, 0..=u32::MAX as u64),
            (Column::Latency, 0..=u32::MAX as u64),
            (Column::Period, 1..=u32::MAX as u64),
            (Column::Home, 0..=limits::NODES as u64),
            (Column::StackDepth, 0..=limits::STACK_FRAMES as u64),
        ];
        BOUNDED.into_iter().find(|(column, _)| *column == self).map_or(0..=u64::MAX, |(_, range)| range)
    }
}

/// The column value for an id that can be 0.
#[inline]
pub fn from_id(id: Option<impl Into<u32>>) -> u64 {
    id.map_or(0, |id| u64::from(id.into()) + 1)
}

/// The inverse of [`from_id`].
#[inline]
pub fn to_id(value: u64) -> Option<u32> {
    value.checked_sub(1)?.try_into().ok()
}

/// A set of columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Columns(u128);

impl Columns {
    /// The columns that a recording stores.
    pub const STORED: Self = Self((1 << Column::Recording as u32) - 1);

    /// The set of these columns.
    pub fn of(columns: &[Column]) -> Self {
        columns.iter().copied().collect()
    }

    /// Whether the set holds `column`.
    #[inline]
    pub fn contains(self, column: Column) -> bool {
        self.0 >> column as u32 & 1 == 1
    }

    /// The stored columns of the set.
    pub fn stored(self) -> Self {
        Self(self.0 & Self::STORED.0)
    }

    /// The derived columns of the set.
    pub fn derived(self) -> Self {
        Self(self.0 & !Self::STORED.0)
    }

    /// The columns of the set that `other` lacks.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The columns, each after those that it derives from.
    pub fn iter(self) -> impl Iterator<Item = Column> {
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.map_while(|rest| Column::VARIANTS.get(rest.trailing_zeros() as usize).copied())
    }
}

impl FromIterator<Column> for Columns {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Self(columns.into_iter().fold(0, |set, column| set | 1 << column as u32))
    }
}

impl BitOr for Columns {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
