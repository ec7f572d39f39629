//! Where each field of a sample lies, worked out once per event.

use strum::EnumCount;

use super::bits;
use super::record::RecordHeader;
use crate::format::bytes::{self, Bytes};
use crate::model::ids::VirtAddr;
use crate::model::sample::Op;

const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;
/// Call-chain entries from here up are not addresses: they mark where the kernel's or the user's part starts.
const FIRST_CONTEXT_MARKER: u64 = -4095_i64 as u64;
const CONTEXT_USER: u64 = -512_i64 as u64;
/// What follows it is a cookie for a later record, not a frame.
const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;
const REGISTERS_ABI_64: u64 = 2;

/// What decides the shape and meaning of an event's records. Most are fields of `perf_event_attr`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct EventFormat {
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_regs_intr: u64,
    pub sample_id_all: bool,
    /// The period of samples that do not carry theirs.
    pub period: u64,
    /// The operation of samples whose data source names none.
    pub op: Option<Op>,
    /// It is IBS. AMD's driver gives one old flag a meaning of its own, and puts its registers into the raw data.
    pub is_amd: bool,
}

impl EventFormat {
    /// Whether its samples have any of these [`bits`].
    #[inline]
    pub fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// How many of these [`bits`] its samples have.
    pub(super) fn count(&self, fields: u64) -> u32 {
        (self.sample_type & fields).count_ones()
    }
}

/// A field of one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount)]
pub(super) enum SampleField {
    Id,
    Ip,
    Task,
    Time,
    Address,
    Cpu,
    Period,
    Weight,
    /// The same word, where it also holds the instruction's latency.
    WeightVar2,
    DataSource,
    Physical,
    PageSize,
}

impl SampleField {
    #[inline]
    pub fn is_in_tail(self) -> bool {
        self >= Self::Weight
    }
}

/// The fields of a sample whose length varies.
#[derive(Clone, Copy, Debug, Default)]
pub struct VariableFields<'a> {
    call_chain: &'a [u8],
    pub(super) raw: &'a [u8],
    register_mask: u64,
    registers: &'a [u8],
    /// The user stack from the stack pointer up, as far as the kernel could copy it.
    pub stack: &'a [u8],
}

impl VariableFields<'_> {
    /// The address at which the interrupt came, and its callers, innermost first.
    ///
    /// In code without frame pointers the kernel follows whatever the register holds. So the user's part ends at the
    /// first entry that cannot be user code.
    pub fn call_chain(&self) -> impl Iterator<Item = u64> {
        let mut is_in_user_part = false;
        let is_sound = move |&entry: &u64| {
            if is_in_user_part {
                return entry != 0 && !VirtAddr(entry).is_kernel();
            }
            is_in_user_part = entry == CONTEXT_USER;
            entry != CONTEXT_USER_DEFERRED
        };
        bytes::words(self.call_chain).take_while(is_sound).filter(|&entry| entry < FIRST_CONTEXT_MARKER)
    }

    /// A register of a 64-bit program, by the kernel's `PERF_REG_*` number.
    pub fn register(&self, number: u32) -> Option<u64> {
        let before = (self.register_mask & ((1 << number) - 1)).count_ones();
        bytes::words(self.registers).nth(before as usize).filter(|_| self.register_mask >> number & 1 == 1)
    }
}

#[derive(Clone, Debug)]
pub(super) struct SampleLayout {
    pub format: EventFormat,
    /// From the start of the record or of its tail.
    offsets: [Option<u16>; SampleField::COUNT],
    head_bytes: usize,
    tail_bytes: usize,
    is_variable: bool,
}

impl SampleLayout {
    pub fn new(format: &EventFormat) -> Self {
        // The kernel's order, which is not the order of the bits.
        let head = [
            (bits::IDENTIFIER, Some(SampleField::Id)),
            (bits::IP, Some(SampleField::Ip)),
            (bits::TID, Some(SampleField::Task)),
            (bits::TIME, Some(SampleField::Time)),
            (bits::ADDR, Some(SampleField::Address)),
            (bits::ID, Some(SampleField::Id)),
            (bits::STREAM_ID, None),
            (bits::CPU, Some(SampleField::Cpu)),
            (bits::PERIOD, Some(SampleField::Period)),
        ];
        let tail = [
            (bits::WEIGHT | bits::WEIGHT_STRUCT, Some(SampleField::Weight)),
            (bits::DATA_SRC, Some(SampleField::DataSource)),
            (bits::TRANSACTION, None),
            (bits::REGS_INTR, None),
            (bits::PHYS_ADDR, Some(SampleField::Physical)),
            (bits::CGROUP, None),
            (bits::DATA_PAGE_SIZE, Some(SampleField::PageSize)),
        ];
        let mut offsets = [None; SampleField::COUNT];
        let mut place = |fields: &[(u64, Option<SampleField>)], mut offset: usize| {
            for &(bit, field) in fields.iter().filter(|(bit, _)| format.has(*bit)) {
                if let Some(field) = field {
                    offsets[field as usize].get_or_insert(offset as u16);
                }
                // An interrupt always has registers, so their length is fixed.
                let registers = if bit == bits::REGS_INTR { format.sample_regs_intr.count_ones() } else { 0 };
                offset += 8 * (1 + registers as usize);
            }
            offset
        };
        let (head_bytes, tail_bytes) = (place(&head, RecordHeader::BYTES), place(&tail, 0));
        // AMD puts the time until retirement there, which includes waiting for older instructions.
        if format.has(bits::WEIGHT_STRUCT) && !format.is_amd {
            offsets[SampleField::WeightVar2 as usize] = offsets[SampleField::Weight as usize];
        }
        let variable =
            bits::READ | bits::CALLCHAIN | bits::RAW | bits::BRANCH_STACK | bits::REGS_USER | bits::STACK_USER;
        Self { format: *format, offsets, head_bytes, tail_bytes, is_variable: format.has(variable) }
    }

    #[inline]
    pub fn offset(&self, field: SampleField) -> Option<usize> {
        self.offsets[field as usize].map(usize::from)
    }

    #[inline]
    pub fn has(&self, field: SampleField) -> bool {
        self.offset(field).is_some()
    }

    /// Whether the tail lies at one distance from the end of every record. Only hardware traces, and perhaps fields that
    /// are newer than memlat, vary in length after it.
    #[inline]
    pub fn has_fixed_end(&self) -> bool {
        !self.format.has(bits::AUX | !(2 * bits::WEIGHT_STRUCT - 1))
    }

    /// Where the tail starts, if the record is long enough for all its fields.
    #[inline(always)]
    pub fn tail_offset(&self, record: &[u8]) -> Option<usize> {
        let offset = if self.is_variable { record.len() - self.variable(Bytes(record))?.1 } else { self.head_bytes };
        (offset + self.tail_bytes <= record.len()).then_some(offset)
    }

    /// The fields between head and tail, and how many bytes follow them.
    pub fn variable<'a>(&self, mut record: Bytes<'a>) -> Option<(VariableFields<'a>, usize)> {
        let format = &self.format;
        let mut parts = VariableFields::default();
        record.take(self.head_bytes)?;
        if format.has(bits::READ) {
            let count = |fields: u64| u64::from((format.read_format & fields).count_ones());
            let members = if count(bits::FORMAT_GROUP) == 1 { record.u64()? } else { 1 };
            record.words(count(bits::FORMAT_TIME_ENABLED | bits::FORMAT_TIME_RUNNING))?;
            record.words(members.checked_mul(1 + count(bits::FORMAT_ID | bits::FORMAT_LOST))?)?;
        }
        if format.has(bits::CALLCHAIN) {
            let depth = record.u64()?;
            parts.call_chain = record.words(depth)?;
        }
        if format.has(bits::RAW) {
            parts.raw = record.sized()?;
        }
        if format.has(bits::BRANCH_STACK) {
            let count = |option: u64| u64::from(format.branch_sample_type & option != 0);
            let branches = record.u64()?;
            record.words(count(BRANCH_HW_INDEX))?;
            record.words(branches.checked_mul(3 + count(BRANCH_COUNTERS))?)?;
        }
        if format.has(bits::REGS_USER) {
            let abi = record.u64()?;
            parts.registers = record.words(if abi == 0 { 0 } else { format.sample_regs_user.count_ones() })?;
            parts.register_mask = if abi == REGISTERS_ABI_64 { format.sample_regs_user } else { 0 };
        }
        if format.has(bits::STACK_USER) {
            let reserved = record.u64()?;
            if reserved > 0 {
                let stack = record.take(reserved)?;
                parts.stack = stack.get(..record.u64()? as usize)?;
            }
        }
        Some((parts, record.0.len()))
    }
}
