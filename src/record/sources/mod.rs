//! One file per source. Each says which events to open and what its samples mean; nothing else knows its quirks.

mod design;
mod faults;
mod ibs;
mod ibs_filter;
mod pebs;
mod setting;
mod timer;

pub use design::{Design, Group, Interpreter, PlannedEvent, Role};
use memlat_analysis::model::header::Source;
pub use setting::{
    DEFAULT_LDLAT, FRAME_POINTER, INSTRUCTION_POINTER, KernelSupport, Request, STACK_POINTER, Setting,
    UNWINDING_REGISTERS,
};

use crate::error::Problem;
use crate::machine::Machine;

pub fn design(source: Source, request: &Request, machine: &Machine, support: KernelSupport) -> Result<Design, Problem> {
    let setting = Setting { request, machine, support };
    let mut design = match source {
        Source::Pebs => pebs::design(setting),
        _ if !request.events.is_empty() => Err(Problem::new("-e needs the pebs source, which samples precise events")),
        Source::Ibs => ibs::design(setting),
        Source::Timer => timer::design(setting),
        Source::Faults => Ok(faults::design(setting)),
    }?;
    if request.ldlat.is_some() && design.ldlat.is_none() {
        design.remarks.push("--ldlat had no effect: these samples have no latency threshold".to_owned());
    }
    Ok(design)
}
