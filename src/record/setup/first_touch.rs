//! The event that samples page faults beside the main source, to learn which code placed each region of memory.

use memlat_analysis::format::decode::bits;
use memlat_analysis::model::header::Rate;
use perf_event_open_sys::bindings::{PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS_MIN};

use crate::kernel::{Attr, Encoding};
use crate::record::sources::{Design, Group, Role, Setting, UNWINDING_REGISTERS};

/// Short, since 64 MiB of huge pages take only 32 faults, and a fault costs more the shorter it is.
/// A frequency would miss them all: after a burst of small faults the kernel sits out the long period that it has chosen.
/// A prime sees every array of a loop that fills several.
pub const PERIOD: u64 = 23;
const STACK_BYTES: u32 = 1024;

pub fn group(setting: Setting, design: &Design) -> Group {
    let after_fault = Encoding::software(PERF_COUNT_SW_PAGE_FAULTS_MIN);
    // Two events on one software counter share a sample's data in the kernel, and garble each other's records.
    let is_taken = design.groups.iter().flat_map(|group| &group.events).any(|event| {
        event.attr.encoding.kind == after_fault.kind && event.attr.encoding.config[0] == after_fault.config[0]
    });
    let mut attr = Attr {
        rate: Some(Rate::Period(PERIOD)),
        sample_regs_user: UNWINDING_REGISTERS,
        sample_stack_user: STACK_BYTES,
        ..setting.base_attr(if is_taken { Encoding::software(PERF_COUNT_SW_PAGE_FAULTS) } else { after_fault })
    };
    attr.sample_type |= bits::ADDR | bits::REGS_USER | bits::STACK_USER;
    attr.sample_type |= if setting.support.page_sizes && !is_taken { bits::DATA_PAGE_SIZE } else { 0 };
    setting.alone("first touches", attr, Role::FirstTouches)
}
