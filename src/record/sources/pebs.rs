//! Intel's PEBS load latency. Every encoding comes from sysfs, so a processor newer than memlat works too.

use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::sample::Op;

use super::{DEFAULT_LDLAT, Design, Group, PlannedEvent, Role, Setting};
use crate::error::Problem;
use crate::events::SamplingEvent;
use crate::kernel::{Attr, Encoding, refusal};
use crate::machine::pmu::{EncodingError, Pmu};

/// The kernel adapts the period to this, which suits rare slow loads and constant ones alike.
const FREQUENCY: u64 = 4000;
/// The longest period that a counter takes. The auxiliary event counts blocked loads, whose samples nobody wants.
const AUXILIARY_PERIOD: u64 = (1 << 31) - 1;

pub fn design(setting: Setting) -> Result<Design, Problem> {
    let Setting { request, machine, .. } = setting;
    if machine.processor.is_amd() {
        return Err(Problem::new("PEBS is Intel's, and this processor is AMD's"));
    }
    if machine.core_pmus().is_empty() {
        return Err(refusal::no_pmu(machine));
    }
    let mut design = Design::new(Source::Pebs, Vec::new());
    for pmu in machine.core_pmus() {
        let chosen =
            if request.events.is_empty() { usual_events(setting, &pmu)? } else { custom_events(setting, &pmu) };
        for event in chosen {
            let threshold = load_threshold(&pmu, event.attr.encoding)?;
            design.ldlat = design.ldlat.or(threshold);
            let auxiliary = if threshold.is_some() { auxiliary_event(setting, &pmu)? } else { None };
            design
                .groups
                .push(Group { cpus: machine.cpus_of(&pmu), events: auxiliary.into_iter().chain([event]).collect() });
        }
    }
    if design.groups.iter().flat_map(|group| &group.events).any(|event| event.attr.precise_ip == 1) {
        design
            .remarks
            .push("this PMU reports the instruction after each load, so a source line can be one late".to_owned());
    }
    Ok(design)
}

/// On Sapphire Rapids and Alder Lake, a load's data source is right only while this event is active in the same group.
fn auxiliary_event(setting: Setting, pmu: &Pmu) -> Result<Option<PlannedEvent>, EncodingError> {
    Ok(pmu.alias("mem-loads-aux")?.map(|encoding| PlannedEvent {
        name: format!("{}/mem-loads-aux/", pmu.name),
        // It stays a precise sampling event, since that is the only form that perf has proven.
        attr: precise_attr(setting, encoding, Rate::Period(AUXILIARY_PERIOD)),
        role: Role::Auxiliary,
    }))
}

fn usual_events(setting: Setting, pmu: &Pmu) -> Result<Vec<PlannedEvent>, Problem> {
    let unlisted = |alias| format!("{}/events has no {alias}", pmu.folder.path().display());
    let mut loads = pmu.alias("mem-loads")?.ok_or_else(|| no_pebs(setting, unlisted("mem-loads")))?;
    let ldlat = setting.request.ldlat.unwrap_or(DEFAULT_LDLAT);
    pmu.set(&mut loads, "ldlat", ldlat)?;
    let planned = |name, encoding, op| PlannedEvent {
        name,
        attr: precise_attr(setting, encoding, rate(setting)),
        role: Role::Samples(op),
    };
    let mut events = vec![planned(format!("{}/mem-loads,ldlat={ldlat}/", pmu.name), loads, Op::Load)];
    if setting.request.stores {
        let missing = || {
            Problem::new("this processor cannot sample stores")
                .seen(unlisted("mem-stores"))
                .remedy("leave out --stores")
        };
        events.push(planned(
            format!("{}/mem-stores/", pmu.name),
            pmu.alias("mem-stores")?.ok_or_else(missing)?,
            Op::Store,
        ));
    }
    Ok(events)
}

fn custom_events(setting: Setting, pmu: &Pmu) -> Vec<PlannedEvent> {
    let planned = |(name, event): &(String, SamplingEvent)| {
        let mut attr = precise_attr(setting, event.encoding, rate(setting));
        attr.precise_ip = event.precise.unwrap_or(attr.precise_ip);
        attr.exclude_user = event.exclude_user;
        attr.exclude_kernel |= event.exclude_kernel;
        // The user chose this event, so its samples belong in the tables even if it names no operation.
        PlannedEvent { name: name.clone(), attr, role: Role::Samples(Op::Load) }
    };
    setting.request.events.iter().filter(|(_, event)| event.pmu.name == pmu.name).map(planned).collect()
}

fn rate(setting: Setting) -> Rate {
    setting.request.rate.unwrap_or(setting.frequency(FREQUENCY))
}

/// The precision is found by trying, since `caps/max_precise` reads 0 until the first hardware event since boot.
fn precise_attr(setting: Setting, encoding: Encoding, rate: Rate) -> Attr {
    // 3 would need counter 0, on which the newer cores cannot count loads.
    let precise_ip = if setting.support.exact_ip { 2 } else { 1 };
    Attr { precise_ip, ..setting.latency_attr(encoding, rate) }
}

/// The threshold, if this is the PMU's load-latency event.
fn load_threshold(pmu: &Pmu, encoding: Encoding) -> Result<Option<u64>, EncodingError> {
    Ok(pmu.alias("mem-loads")?.filter(|loads| loads.config[0] == encoding.config[0]).map(|_| encoding.config[1]))
}

fn no_pebs(setting: Setting, evidence: String) -> Problem {
    if let Some(old_kernel) = refusal::old_kernel(setting.machine) {
        return old_kernel.seen(evidence);
    }
    let cause = match setting.machine.is_virtual {
        true => "the hypervisor does not pass PEBS through to this virtual machine",
        false => "this processor's PMU has no PEBS load-latency event",
    };
    Problem::new(cause).seen(evidence)
}
