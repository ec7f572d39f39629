//! The machine's description, read from /sys and /proc or from a copy of them. `allowance`, `numa`, `pinned` and
//! `processes` are always about the live machine.

pub mod allowance;
mod encoding;
mod folder;
pub mod numa;
pub mod pinned;
pub mod pmu;
pub mod processes;
mod topology;

use std::path::Path;

use anyhow::{Result, ensure};
pub use encoding::Encoding;
pub use folder::{Folder, field, vmstat};
use memlat_analysis::model::ids::CpuId;
use memlat_analysis::model::processor::{Processor, Signature};
use memlat_analysis::model::topology::{PhysicalMemory, Topology};
use pmu::Pmu;

const PMUS: &str = "sys/bus/event_source/devices";

#[derive(Clone, Debug)]
pub struct Machine {
    /// The folder that holds `sys` and `proc`.
    pub root: Folder,
    pub topology: Topology,
    pub processor: Processor,
    /// Whether CPUID says that a hypervisor is present.
    pub is_virtual: bool,
}

impl Machine {
    pub fn read(sysroot: &Path) -> Result<Self> {
        let root = Folder::new(sysroot);
        let topology = topology::read(&root);
        let expected = root.join("sys/devices/system/cpu");
        ensure!(!topology.cpus.is_empty(), "cannot read the machine: {} lists no CPUs", expected.path().display());
        let cpuinfo = root.text("proc/cpuinfo").unwrap_or_default();
        let is_virtual =
            field(&cpuinfo, "flags").is_some_and(|flags| flags.split(' ').any(|flag| flag == "hypervisor"));
        Ok(Self { root, topology, processor: processor(&cpuinfo), is_virtual })
    }

    pub fn online_cpus(&self) -> Vec<CpuId> {
        self.topology.cpus.iter().map(|cpu| cpu.id).collect()
    }

    /// The online CPUs on which a PMU's events are opened.
    pub fn cpus_of(&self, pmu: &Pmu) -> Vec<CpuId> {
        let mut cpus = self.online_cpus();
        cpus.retain(|cpu| pmu.cpus().or(pmu.cpumask()).is_none_or(|own| own.contains(cpu)));
        cpus
    }

    pub fn physical_memory(&self) -> PhysicalMemory {
        topology::physical_memory(&self.root, &self.topology)
    }

    /// The folder that lists the PMUs.
    pub fn pmus(&self) -> Folder {
        self.root.join(PMUS)
    }

    /// The PMU of this name, unless it has no online CPU. A hybrid processor lists `cpu_atom` even without E-cores.
    pub fn pmu(&self, name: &str) -> Option<Pmu> {
        Pmu::read(name, self.pmus().join(name)).filter(|pmu| pmu.cpus().is_none() || !self.cpus_of(pmu).is_empty())
    }

    /// One PMU, or one per core type on a hybrid processor.
    pub fn core_pmus(&self) -> Vec<Pmu> {
        ["cpu", "cpu_core", "cpu_atom", "cpu_lowpower"].into_iter().filter_map(|name| self.pmu(name)).collect()
    }

    /// A number under /proc/sys/kernel.
    pub fn sysctl(&self, name: &str) -> Option<i64> {
        self.root.join("proc/sys/kernel").number(name)
    }
}

fn processor(cpuinfo: &str) -> Processor {
    let number = |name| field(cpuinfo, name)?.parse().ok();
    let signature = || {
        Some(Signature {
            vendor: field(cpuinfo, "vendor_id")?.to_owned(),
            family: number("cpu family")?,
            model: number("model")?,
            stepping: number("stepping").unwrap_or(0),
        })
    };
    // x86, POWER and 32-bit Arm each have their own word for it.
    let name = ["model name", "cpu", "Processor"].into_iter().find_map(|name| field(cpuinfo, name));
    Processor { name: name.map(str::to_owned), signature: signature() }
}
