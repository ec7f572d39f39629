//! AMD's instruction-based sampling. It samples operations of every kind, so the loads are picked out afterwards.
//!
//! About one operation in a hundred goes past the L2, which leaves few slow loads at any bearable rate. From Zen 4 on
//! the term `l3missonly` makes the hardware pass over the others without an interrupt. It still tags one operation per
//! period, so the period remains each sample's weight. But it hides the cache hits, which show sharing and say how much
//! of the latency is memory's. So by default there are two events, one with the term and one without. A core has one IBS
//! unit, so the kernel makes them take turns, and [`IbsFilter`] takes each kind of sample from only one of them.

use std::ops::RangeInclusive;

use memlat_analysis::format::decode::bits;
use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::sample::Op;

use super::ibs_filter::IbsFilter;
use super::{DEFAULT_LDLAT, Design, Group, Role, Setting};
use crate::error::Problem;
use crate::kernel::refusal;
use crate::machine::pmu::Pmu;

/// Higher than for PEBS, since most sampled operations are not slow loads.
const FREQUENCY: u64 = 10_000;
const PERIOD_STEP: u64 = 16;
const SHORTEST_PERIOD: u64 = 0x90;
const HARDWARE_THRESHOLDS: RangeInclusive<u64> = 128..=2048;
/// Hardly any hit in the core's own L3 takes so many cycles.
const SLOWER_THAN_L3: u64 = 128;

pub fn design(setting: Setting) -> Result<Design, Problem> {
    let Setting { request, machine, support } = setting;
    let pmu = machine.pmu("ibs_op").ok_or_else(|| missing(setting))?;
    let mut remarks = Vec::new();
    let rate = rate(setting, &mut remarks)?;
    let ldlat = request.ldlat.unwrap_or(DEFAULT_LDLAT);

    let can_filter = pmu.has_term("l3missonly");
    // The hardware's filters would drop most stores.
    let wants_only_misses = ldlat >= SLOWER_THAN_L3 && !request.stores;
    // With a fixed period, the misses' event would find no more than the other.
    let takes_turns = can_filter && !wants_only_misses && matches!(rate, Rate::Frequency(_));
    let groups = if takes_turns {
        vec![group(setting, &pmu, rate, &[])?, group(setting, &pmu, rate, &[("l3missonly", 1)])?]
    } else if can_filter && wants_only_misses {
        remarks.push("at this threshold the hardware keeps only loads that miss the L3".to_owned());
        let mut terms = vec![("l3missonly", 1)];
        if pmu.has_term("ldlat") && HARDWARE_THRESHOLDS.contains(&ldlat) {
            terms.push(("ldlat", ldlat));
        }
        vec![group(setting, &pmu, rate, &terms)?]
    } else {
        vec![group(setting, &pmu, rate, &[])?]
    };

    if !support.ibs_follows_threads {
        let remark = "before Linux 6.2 IBS cannot follow a process, so it interrupts every CPU; \
            other programs' samples are dropped";
        remarks.push(remark.to_owned());
    }
    Ok(Design {
        ldlat: Some(ldlat),
        remarks,
        filter: Some(IbsFilter { ldlat, keeps_stores: request.stores, takes_turns }),
        samples_whole_cpus: !support.ibs_follows_threads,
        ..Design::new(Source::Ibs, groups)
    })
}

fn rate(setting: Setting, remarks: &mut Vec<String>) -> Result<Rate, Problem> {
    match setting.request.rate {
        None => Ok(setting.frequency(FREQUENCY)),
        // The kernel's EINVAL for this would be taken for its age.
        Some(Rate::Frequency(hertz)) => {
            refusal::too_frequent(setting.machine, hertz).map_or(Ok(Rate::Frequency(hertz)), Err)
        }
        Some(Rate::Period(..SHORTEST_PERIOD)) => {
            Err(Problem::new(format!("IBS needs a period of at least {SHORTEST_PERIOD}")))
        }
        Some(Rate::Period(period)) => {
            let rounded = period.next_multiple_of(PERIOD_STEP);
            if rounded != period {
                remarks.push(format!("the period is {rounded}, since IBS counts in steps of {PERIOD_STEP}"));
            }
            Ok(Rate::Period(rounded))
        }
    }
}

/// One event, with the terms of the hardware's `filters`.
fn group(setting: Setting, pmu: &Pmu, rate: Rate, filters: &[(&str, u64)]) -> Result<Group, Problem> {
    let mut encoding = pmu.blank();
    // Counting operations, not cycles, makes a sample's period a number of operations.
    if pmu.has_term("cnt_ctl") {
        pmu.set(&mut encoding, "cnt_ctl", 1)?;
    }
    for &(term, value) in filters {
        pmu.set(&mut encoding, term, value)?;
    }
    // IBS cannot leave the kernel out. Only newer kernels do it in software; older ones need the right to see it.
    let leaves_kernel_out = !setting.support.sees_kernel && pmu.has_term("swfilt");
    if leaves_kernel_out {
        pmu.set(&mut encoding, "swfilt", 1)?;
    }
    let mut attr = setting.latency_attr(encoding, rate);
    attr.exclude_kernel = leaves_kernel_out;
    attr.exclude_hv = leaves_kernel_out;
    attr.sample_type |= bits::RAW;
    let terms: Vec<String> = filters.iter().map(|(term, value)| format!("{term}={value}")).collect();
    let name = if terms.is_empty() { pmu.name.clone() } else { format!("{}/{}/", pmu.name, terms.join(",")) };
    Ok(setting.alone(&name, attr, Role::Samples(Op::Other)))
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
