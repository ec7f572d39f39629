//! A kernel for tests that refuses what the real one refuses, on the machines of `tools/model-machine`.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use memlat_analysis::decode::bits;
use nix::errno::Errno;
use tempfile::TempDir;

use super::{Attr, Event, Kernel, Rate, Scope, Subject};
use crate::machine::Machine;
use crate::machine::pmu::Pmu;

/// A model's sysroot, which lasts as long as this value.
pub struct Model {
    pub machine: Machine,
    _sysroot: TempDir,
}

impl Model {
    pub fn new(name: &str) -> Self {
        let sysroot = TempDir::new().unwrap();
        let tool = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/tools/model-machine");
        assert!(Command::new(tool).arg(name).arg(sysroot.path()).status().unwrap().success());
        Self { machine: Machine::read(sysroot.path()).unwrap(), _sysroot: sysroot }
    }
}

/// One successful perf_event_open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opened {
    pub attr: Attr,
    pub scope: Scope,
    /// The index of its leader among the opened events.
    pub leader: Option<usize>,
}

pub struct TestKernel<'a> {
    machine: &'a Machine,
    /// Major and minor version, which decide the bits that it knows.
    pub version: (u32, u32),
    /// `perf_event_paranoid` as it applies to the caller: -1 for root.
    pub paranoid: i64,
    opened: Mutex<Vec<Opened>>,
}

#[derive(Debug)]
pub struct TestEvent {
    /// Its index among the opened events.
    pub index: usize,
}

fn require(holds: bool, otherwise: Errno) -> Result<(), Errno> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl<'a> TestKernel<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, version: (6, 15), paranoid: -1, opened: Mutex::default() }
    }

    /// Every event that it has opened, in order, closed or not.
    pub fn opened(&self) -> Vec<Opened> {
        self.opened.lock().unwrap().clone()
    }

    fn check_fields(&self, attr: &Attr) -> Result<(), Errno> {
        let added = [(bits::PHYS_ADDR, (4, 14)), (bits::DATA_PAGE_SIZE, (5, 11)), (bits::WEIGHT_STRUCT, (5, 12))];
        require(added.iter().all(|&(bit, since)| attr.sample_type & bit == 0 || self.version >= since), Errno::EINVAL)?;
        require(attr.read_format & bits::FORMAT_LOST == 0 || self.version >= (6, 0), Errno::EINVAL)?;
        let weights = bits::WEIGHT | bits::WEIGHT_STRUCT;
        require(attr.sample_type & weights != weights, Errno::EINVAL)?;
        require(attr.sample_type & bits::REGS_USER == 0 || attr.sample_regs_user != 0, Errno::EINVAL)?;
        require(!matches!(attr.rate, Some(Rate::Frequency(100_001..))), Errno::EINVAL)
    }

    fn check_rights(&self, attr: &Attr, scope: Scope) -> Result<(), Errno> {
        require(self.paranoid <= 2, Errno::EACCES)?;
        let sees_kernel = !attr.exclude_kernel || attr.sample_type & bits::PHYS_ADDR != 0;
        require(self.paranoid <= 1 || !sees_kernel, Errno::EACCES)?;
        require(self.paranoid <= 0 || matches!(scope.subject, Subject::Thread(_)), Errno::EACCES)
    }

    fn check_group(attr: &Attr, scope: Scope, leader: &Opened) -> Result<(), Errno> {
        let agrees = leader.attr.inherit == attr.inherit && leader.attr.timestamps == attr.timestamps;
        require(leader.leader.is_none() && leader.scope == scope && agrees && !attr.pinned, Errno::EINVAL)
    }

    fn check_core(&self, pmu: &Pmu, attr: &Attr, scope: Scope, group: &[&Opened]) -> Result<(), Errno> {
        require(scope.cpu.is_none_or(|cpu| self.machine.cpus_of(pmu).contains(&cpu)), Errno::ENOENT)?;
        require(attr.precise_ip <= pmu.max_precise().unwrap(), Errno::EOPNOTSUPP)?;
        require(attr.precise_ip == 0 || attr.rate.is_some(), Errno::EINVAL)?;
        let needs_long_period = matches!(self.machine.processor.signature.as_ref().unwrap().model, 0x1a | 0x3f);
        require(!(needs_long_period && matches!(attr.rate, Some(Rate::Period(..32)))), Errno::EINVAL)?;

        let config_of = |alias| pmu.alias(alias).unwrap().map(|encoding| encoding.config[0]);
        if config_of("mem-loads") != Some(attr.encoding.config[0]) {
            return Ok(());
        }
        require(attr.encoding.config[1] <= 0xffff, Errno::EINVAL)?;
        let lacks_counter_0 = config_of("topdown-mem-bound").is_some();
        require(!(lacks_counter_0 && attr.precise_ip == 3), Errno::EINVAL)?;
        match config_of("mem-loads-aux") {
            Some(aux) if attr.sample_type & bits::DATA_SRC != 0 => {
                require(group.iter().any(|member| member.attr.encoding.config[0] == aux), Errno::ENODATA)
            }
            _ => Ok(()),
        }
    }

    fn check_ibs(&self, pmu: &Pmu, attr: &Attr, scope: Scope) -> Result<(), Errno> {
        let filters_in_software = pmu.has_term("swfilt") && attr.encoding.config[2] & 1 == 1;
        let excludes_a_mode = attr.exclude_user || attr.exclude_kernel || attr.exclude_hv;
        require(!attr.exclude_guest && !attr.exclude_idle && (filters_in_software || !excludes_a_mode), Errno::EINVAL)?;
        require(self.version >= (6, 2) || !matches!(scope.subject, Subject::Thread(_)), Errno::EINVAL)?;
        if let Some(Rate::Period(period)) = attr.rate {
            require(period.is_multiple_of(16) && period >= 0x90, Errno::EINVAL)?;
        }
        require(!pmu.has_term("ldlat") || matches!(attr.encoding.config[1], 0 | 128..=2048), Errno::EINVAL)
    }
}

impl Kernel for TestKernel<'_> {
    type Event = TestEvent;

    fn open(&self, attr: &Attr, scope: Scope, leader: Option<&TestEvent>) -> Result<TestEvent, Errno> {
        let mut opened = self.opened.lock().unwrap();
        let leader = leader.map(|leader| leader.index);
        self.check_fields(attr)?;
        self.check_rights(attr, scope)?;
        require(scope.cpu.is_some() || matches!(scope.subject, Subject::Thread(_)), Errno::EINVAL)?;
        require(scope.cpu.is_none_or(|cpu| self.machine.online_cpus().contains(&cpu)), Errno::ENODEV)?;
        if let Some(leader) = leader {
            Self::check_group(attr, scope, &opened[leader])?;
        }
        let in_group =
            |&(index, event): &(usize, &Opened)| leader.is_some() && [Some(index), event.leader].contains(&leader);
        let group: Vec<&Opened> = opened.iter().enumerate().filter(in_group).map(|(_, event)| event).collect();

        let mut pmus = self.machine.pmus().names().into_iter().filter_map(|name| self.machine.pmu(&name));
        let pmu = pmus.find(|pmu| pmu.kind == attr.encoding.kind).ok_or(Errno::ENOENT)?;
        if pmu.name == "ibs_op" {
            self.check_ibs(&pmu, attr, scope)?;
        } else if pmu.name.starts_with("cpu") {
            self.check_core(&pmu, attr, scope, &group)?;
        }
        opened.push(Opened { attr: attr.clone(), scope, leader });
        Ok(TestEvent { index: opened.len() - 1 })
    }
}

impl Event for TestEvent {
    fn id(&self) -> Result<u64, Errno> {
        Ok(self.index as u64)
    }

    fn enable(&self) -> Result<(), Errno> {
        Ok(())
    }

    fn disable(&self) -> Result<(), Errno> {
        Ok(())
    }

    fn read(&self, _: &mut [u64]) -> Result<usize, Errno> {
        Ok(0)
    }
}
