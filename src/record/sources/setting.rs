//! What a source is designed for: the user's request, the machine and the kernel. It makes the attrs that sources share.

use memlat_analysis::format::decode::bits;
use memlat_analysis::model::header::Rate;

use super::design::{Group, PlannedEvent, Role};
use crate::events::SamplingEvent;
use crate::kernel::{Attr, Encoding};
use crate::machine::Machine;

/// The kernel's `PERF_REG_X86_BP`.
pub const FRAME_POINTER: u32 = 6;
/// `PERF_REG_X86_SP`.
pub const STACK_POINTER: u32 = 7;
/// `PERF_REG_X86_IP`.
pub const INSTRUCTION_POINTER: u32 = 8;
pub const UNWINDING_REGISTERS: u64 = 1 << FRAME_POINTER | 1 << STACK_POINTER | 1 << INSTRUCTION_POINTER;
pub const DEFAULT_LDLAT: u64 = 30;

/// What the user asked to sample.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub ldlat: Option<u64>,
    pub rate: Option<Rate>,
    pub stores: bool,
    pub call_stacks: bool,
    /// Precise events, with the names that they were typed by, to sample instead of load latency.
    pub events: Vec<(String, SamplingEvent)>,
}

/// What the kernel and the user's rights are taken to allow. Each refusal clears one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelSupport {
    /// Samples in the kernel, and physical addresses.
    pub sees_kernel: bool,
    /// The sample names its own instruction, not the next.
    pub exact_ip: bool,
    /// Linux 6.2. Before it, IBS can only be opened on whole CPUs.
    pub ibs_follows_threads: bool,
    /// Linux 6.0.
    pub lost_counts: bool,
    /// Linux 5.12.
    pub weight_struct: bool,
    /// Linux 5.11.
    pub page_sizes: bool,
    /// Linux 4.14. There is no use for them where only one node has memory.
    pub physical_addresses: bool,
}

impl KernelSupport {
    pub const ALL: Self = Self {
        sees_kernel: true,
        exact_ip: true,
        ibs_follows_threads: true,
        lost_counts: true,
        weight_struct: true,
        page_sizes: true,
        physical_addresses: true,
    };
}

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub request: &'a Request,
    pub machine: &'a Machine,
    pub support: KernelSupport,
}

impl Setting<'_> {
    /// A frequency that the kernel allows. It lowers its limit by itself when interrupts are slow.
    pub fn frequency(&self, wanted: u64) -> Rate {
        let limit = self.machine.sysctl("perf_event_max_sample_rate").and_then(|limit| limit.try_into().ok());
        Rate::Frequency(limit.map_or(wanted, |limit| wanted.min(limit)))
    }

    /// What every event of a recording has.
    pub fn base_attr(&self, encoding: Encoding) -> Attr {
        Attr {
            encoding,
            sample_type: bits::IDENTIFIER | bits::TID | bits::TIME | bits::CPU,
            read_format: if self.support.lost_counts { bits::FORMAT_LOST } else { 0 },
            exclude_kernel: !self.support.sees_kernel,
            exclude_hv: !self.support.sees_kernel,
            timestamps: true,
            ..Attr::default()
        }
    }

    /// An event that takes samples of instructions.
    pub fn sampling_attr(&self, encoding: Encoding, rate: Rate) -> Attr {
        let mut attr = Attr { rate: Some(rate), sample_regs_user: 1 << STACK_POINTER, ..self.base_attr(encoding) };
        attr.sample_type |= bits::IP | bits::REGS_USER;
        // Given a fixed period and this bit, a software event would sample every time.
        if matches!(rate, Rate::Frequency(_)) {
            attr.sample_type |= bits::PERIOD;
        }
        if self.request.call_stacks {
            attr.sample_type |= bits::CALLCHAIN | bits::STACK_USER;
            attr.sample_regs_user = UNWINDING_REGISTERS;
            attr.sample_stack_user = self.stack_bytes(rate);
        }
        attr
    }

    /// How much of the stack a sample copies for `-g`. Each takes that much of its ring, however short the stack is.
    fn stack_bytes(&self, rate: Rate) -> u32 {
        const KIB: u64 = 1024;
        // An unprivileged user's rings are small.
        let bytes_per_second = if self.support.sees_kernel { 32 * KIB * KIB } else { 8 * KIB * KIB };
        let kibs = match rate {
            Rate::Frequency(frequency) => (bytes_per_second / KIB / frequency.max(1)).clamp(2, 32),
            // Page faults come by the hundred thousand a second.
            Rate::Period(..100) => 1,
            Rate::Period(_) => 8,
        };
        (kibs * KIB) as u32
    }

    /// The same, with the data's address and page.
    pub(super) fn address_attr(&self, encoding: Encoding, rate: Rate) -> Attr {
        let KernelSupport { sees_kernel, physical_addresses, page_sizes, .. } = self.support;
        let mut attr = self.sampling_attr(encoding, rate);
        attr.sample_type |= bits::ADDR;
        attr.sample_type |= if sees_kernel && physical_addresses { bits::PHYS_ADDR } else { 0 };
        attr.sample_type |= if page_sizes { bits::DATA_PAGE_SIZE } else { 0 };
        attr
    }

    /// The same, with latency and data source.
    pub(super) fn latency_attr(&self, encoding: Encoding, rate: Rate) -> Attr {
        let mut attr = self.address_attr(encoding, rate);
        attr.read_format |= bits::FORMAT_TIME_ENABLED | bits::FORMAT_TIME_RUNNING;
        attr.sample_type |=
            bits::DATA_SRC | if self.support.weight_struct { bits::WEIGHT_STRUCT } else { bits::WEIGHT };
        attr
    }

    /// A group of one event, on every CPU.
    pub fn alone(&self, name: &str, attr: Attr, role: Role) -> Group {
        Group { cpus: self.machine.online_cpus(), events: vec![PlannedEvent { name: name.to_owned(), attr, role }] }
    }
}
