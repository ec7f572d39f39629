//! The CPU clock, with each sample's data address computed from its registers. It needs no PMU.
//!
//! An interrupt is taken when the oldest instruction retires, so a sample lands just after the one that the core was
//! waiting for. The `interpreter` reads the code around it and hands that to [`memlat_analysis::resolve::code::sampled`].

mod interpreter;
mod sites;

use memlat_analysis::format::decode::bits;
use memlat_analysis::model::header::Source;
use memlat_analysis::model::sample::Op;
use perf_event_open_sys::bindings::PERF_COUNT_SW_CPU_CLOCK;

use self::interpreter::Timer;
use super::{Design, Role, Setting};
use crate::error::Problem;
use crate::kernel::{Attr, Encoding};

/// Not a round number, so that sampling does not fall in step with the program's own timers.
const FREQUENCY: u64 = 997;
/// AX to FLAGS and R8 to R15. The kernel refuses most of the segment registers between them.
const REGISTERS: u64 = 0xff_03ff;
/// The frame of most functions, for addresses that were computed from its variables. It is not stored.
const STACK_BYTES: u32 = 256;

pub fn design(setting: Setting) -> Result<Design, Problem> {
    let rate = setting.request.rate.unwrap_or(setting.frequency(FREQUENCY));
    let attr = setting.sampling_attr(Encoding::software(PERF_COUNT_SW_CPU_CLOCK), rate);
    let mut attr = Attr {
        sample_regs_user: REGISTERS,
        sample_stack_user: attr.sample_stack_user.max(STACK_BYTES),
        exclude_idle: true,
        ..attr
    };
    attr.sample_type |= bits::STACK_USER;
    let mut design = Design::new(Source::Timer, vec![setting.alone("cpu-clock", attr, Role::Samples(Op::Other))]);
    let is_intel = setting.machine.processor.is_intel();
    design.interpreter = Some(if is_intel { || Timer::boxed(true) } else { || Timer::boxed(false) });
    Ok(design)
}
