//! AMD's instruction-based sampling. It samples operations of every kind, so the loads are picked out afterwards.

use std::ops::RangeInclusive;

use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::sample::{Access, Op};

use super::{DEFAULT_LDLAT, Design, Role, Setting};
use crate::kernel::refusal;
use crate::problem::Problem;

/// Higher than for PEBS, since most sampled operations are not slow loads.
const FREQUENCY: u64 = 10_000;
const PERIOD_STEP: u64 = 16;
const SHORTEST_PERIOD: u64 = 0x90;
const HARDWARE_THRESHOLDS: RangeInclusive<u64> = 128..=2048;

pub fn design(setting: Setting) -> Result<Design, Problem> {
    let Setting { request, machine, support } = setting;
    let pmu = machine.pmu("ibs_op").ok_or_else(|| missing(setting))?;
    // A kernel that lacks this lacks the memory fields too, and would give samples with nothing in them.
    let is_too_frequent =
        matches!(request.rate, Some(asked @ Rate::Frequency(hertz)) if setting.frequency(hertz) != asked);
    if !support.lost_counts && !is_too_frequent {
        return Err(Problem::new("this kernel refuses IBS or is too old for it: following a process needs Linux 6.2")
            .remedy("-a, if it is Linux 6.1"));
    }
    let mut remarks = Vec::new();
    let rate = match request.rate {
        Some(Rate::Period(..SHORTEST_PERIOD)) => {
            return Err(Problem::new(format!("IBS needs a period of at least {SHORTEST_PERIOD}")));
        }
        Some(Rate::Period(period)) if !period.is_multiple_of(PERIOD_STEP) => {
            let rounded = period.next_multiple_of(PERIOD_STEP);
            remarks.push(format!("the period is {rounded}, since IBS counts in steps of {PERIOD_STEP}"));
            Rate::Period(rounded)
        }
        rate => rate.unwrap_or(setting.frequency(FREQUENCY)),
    };

    let mut encoding = pmu.blank();
    // Counting operations, not cycles, makes a sample's period a number of operations.
    if pmu.has_term("cnt_ctl") {
        pmu.set(&mut encoding, "cnt_ctl", 1)?;
    }
    let ldlat = request.ldlat.unwrap_or(DEFAULT_LDLAT);
    // The hardware's filter would drop the stores.
    if pmu.has_term("ldlat") && HARDWARE_THRESHOLDS.contains(&ldlat) && !request.stores {
        pmu.set(&mut encoding, "ldlat", ldlat)?;
        remarks
            .push("the threshold is applied in hardware, which on Zen 5 keeps only loads that miss the L3".to_owned());
    }
    // IBS cannot leave the kernel out. Only newer kernels do it in software; older ones need the right to see it.
    let leaves_kernel_out = !support.sees_kernel && pmu.has_term("swfilt");
    if leaves_kernel_out {
        pmu.set(&mut encoding, "swfilt", 1)?;
    }
    let mut attr = setting.latency_attr(encoding, rate);
    (attr.exclude_kernel, attr.exclude_hv) = (leaves_kernel_out, leaves_kernel_out);

    let stores = request.stores;
    let keep = move |access: Access, latency| match access.op() {
        Some(Op::Load) => latency > ldlat,
        op => stores && op == Some(Op::Store),
    };
    let group = setting.alone("ibs_op", attr, Role::Samples(Op::Other));
    Ok(Design { ldlat: Some(ldlat), remarks, keep: Some(Box::new(keep)), ..Design::new(Source::Ibs, vec![group]) })
}

fn missing(Setting { machine, .. }: Setting) -> Problem {
    if !machine.processor.is_amd() {
        return Problem::new("IBS is AMD's, and this processor is not");
    }
    if machine.core_pmus().is_empty() {
        return refusal::no_pmu(machine);
    }
    let problem = match machine.is_virtual {
        true => Problem::new("the hypervisor does not pass IBS through to this virtual machine"),
        false => {
            Problem::new("the kernel found no IBS on this processor").remedy("enable IBS in the firmware's set-up")
        }
    };
    problem.seen(format!("no \"ibs_op\" under {}", machine.pmus().path().display()))
}
