//! The `#constants` of expressions.

use std::collections::BTreeSet;

use memlat_reports::counts::{MachinePart, Per};

use super::CountOptions;
use crate::machine::{Machine, field};

pub(super) const NAMES: &str = "#smt_on, #core_wide, #any_thread, #has_pmem, #system_tsc_freq, #num_cpus, \
    #num_cpus_online, #num_cores, #num_dies, #num_packages";

/// What a `#num_` constant counts. Its value depends on the place, so that a metric is also right per socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CountedUnit {
    Cpus,
    Cores,
    Dies,
    Sockets,
}

pub(super) enum Constant {
    /// NaN if this machine does not say.
    Fixed(f64),
    Extent(CountedUnit),
}

pub(super) fn find(name: &str, machine: &Machine, options: CountOptions) -> Option<Constant> {
    let flag = |holds: bool| Constant::Fixed(holds.into());
    Some(match name {
        "smt_on" => flag(has_smt(machine)),
        "core_wide" => {
            let sums_whole_cores = options.is_machine_wide && options.per != Some(Per::Cpu) && options.sees_siblings;
            flag(!has_smt(machine) || sums_whole_cores)
        }
        "any_thread" => flag(options.sees_siblings),
        "has_pmem" => flag(machine.root.join("sys/firmware/acpi/tables/NFIT").path().exists()),
        "system_tsc_freq" => Constant::Fixed(tsc_hertz(machine).unwrap_or(f64::NAN)),
        "num_cpus" | "num_cpus_online" => Constant::Extent(CountedUnit::Cpus),
        "num_cores" => Constant::Extent(CountedUnit::Cores),
        "num_dies" => Constant::Extent(CountedUnit::Dies),
        "num_packages" => Constant::Extent(CountedUnit::Sockets),
        _ => return None,
    })
}

fn has_smt(machine: &Machine) -> bool {
    let cpus = machine.root.join("sys/devices/system/cpu");
    let has_siblings = || cpus.ids("cpu0/topology/thread_siblings_list").is_some_and(|ids| ids.len() > 1);
    cpus.number::<u8>("smt/active").map_or_else(has_siblings, |active| active == 1)
}

/// On x86 the kernel derives BogoMIPS from the TSC: they are twice its megahertz.
fn tsc_hertz(machine: &Machine) -> Option<f64> {
    machine.processor.signature.as_ref()?;
    Some(field(&machine.root.text("proc/cpuinfo")?, "bogomips")?.parse::<f64>().ok()? * 0.5e6)
}

impl CountedUnit {
    pub fn within(self, place: &MachinePart, machine: &Machine) -> f64 {
        let topology = &machine.topology;
        let inside = topology.cpus.iter().filter(|cpu| {
            place.socket.is_none_or(|socket| cpu.socket == Some(socket))
                && place.node.is_none_or(|node| topology.node_of(cpu.id) == Some(node))
                && place.cpu.is_none_or(|own| cpu.id == own)
        });
        let read = |cpu, name| machine.root.text(&format!("sys/devices/system/cpu/cpu{cpu}/topology/{name}"));
        let distinct = inside.map(|cpu| match self {
            Self::Cpus => (cpu.socket, Some(cpu.id.to_string())),
            Self::Cores => (cpu.socket, read(cpu.id, "thread_siblings_list")),
            Self::Dies => (cpu.socket, read(cpu.id, "die_id")),
            Self::Sockets => (cpu.socket, None),
        });
        distinct.collect::<BTreeSet<_>>().len() as f64
    }
}
