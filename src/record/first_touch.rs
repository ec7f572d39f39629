//! Samples page faults beside the main source, to learn which code placed each region of memory.

use memlat_analysis::decode::{Variable, bits};
use memlat_analysis::ids::{CpuId, Nanos, Pid};
use memlat_analysis::recording::Touch;
use memlat_analysis::sample::{Batch, Column, to_id};
use perf_event_open_sys::bindings::{PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS_MIN};

use super::address_spaces::AddressSpaces;
use super::sources::{Design, Group, Role, STACK_POINTER, Setting};
use crate::kernel::{Attr, Encoding};

/// About one fault in a few hundred while 4 KiB pages are being filled. A fixed period that long would miss the few faults
/// that fill an array of huge pages.
const FREQUENCY: u64 = 2000;
const FRAME_POINTER: u32 = 6;
const INSTRUCTION_POINTER: u32 = 8;
const STACK_BYTES: u32 = 1024;

pub fn group(setting: Setting, design: &Design) -> Group {
    let after_fault = Encoding::software(PERF_COUNT_SW_PAGE_FAULTS_MIN);
    // Two events on one software counter share a sample's data in the kernel, and garble each other's records.
    let is_taken = design.groups.iter().flat_map(|group| &group.events).any(|event| {
        event.attr.encoding.kind == after_fault.kind && event.attr.encoding.config[0] == after_fault.config[0]
    });
    let mut attr = Attr {
        rate: Some(setting.frequency(FREQUENCY)),
        sample_regs_user: 1 << FRAME_POINTER | 1 << STACK_POINTER | 1 << INSTRUCTION_POINTER,
        sample_stack_user: STACK_BYTES,
        ..setting.base_attr(if is_taken { Encoding::software(PERF_COUNT_SW_PAGE_FAULTS) } else { after_fault })
    };
    attr.sample_type |= bits::ADDR | bits::PERIOD | bits::REGS_USER | bits::STACK_USER;
    attr.sample_type |= if setting.abilities.page_sizes && !is_taken { bits::DATA_PAGE_SIZE } else { 0 };
    setting.alone("first touches", attr, Role::FirstTouches)
}

/// Turns fault samples into notes. Each draining thread has its own.
#[derive(Default)]
pub struct FirstTouches;

impl FirstTouches {
    pub fn touch(&mut self, batch: &Batch, row: usize, variable: Variable, spaces: &AddressSpaces) -> Option<Touch> {
        let value = |column| batch[column][row];
        let (pid, time) = (to_id(value(Column::Pid))?, value(Column::Time));
        Some(Touch {
            time,
            pid,
            tid: to_id(value(Column::Tid))?,
            cpu: CpuId(to_id(value(Column::Cpu))?),
            address: value(Column::Address),
            period: value(Column::Period),
            page_size: Some(value(Column::PageSize)).filter(|&bytes| bytes > 0),
            frames: self.frames(pid, time, variable, spaces),
        })
    }

    fn frames(&mut self, _pid: Pid, _time: Nanos, variable: Variable, _spaces: &AddressSpaces) -> Vec<u64> {
        Vec::from_iter(variable.register(INSTRUCTION_POINTER))
    }
}
