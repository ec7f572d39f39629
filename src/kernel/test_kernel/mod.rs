//! A kernel for tests that refuses what the real one refuses, on the modelled machines of `memlat-fixtures`.

mod counters;
mod scheduler;

use std::sync::{Arc, Mutex};

use memlat_analysis::format::decode::bits;
use memlat_fixtures::platform::{Core, Platform};
use nix::errno::Errno;
use perf_event_open_sys::bindings as sys;
pub use scheduler::Scheduler;
use tempfile::TempDir;

use super::{Attr, Event, Kernel, Rate, Scope, Subject, intel};
use crate::machine::Machine;
use crate::machine::pmu::Pmu;

/// A model's sysroot, which lasts as long as this value.
pub struct Model {
    pub machine: Machine,
    pub platform: Platform,
    _sysroot: TempDir,
}

impl Model {
    pub fn new(name: &str) -> Self {
        Self::of(Platform::named(name))
    }

    pub fn of(platform: Platform) -> Self {
        let sysroot = TempDir::new().unwrap();
        platform.write_sysroot(sysroot.path()).unwrap();
        Self { machine: Machine::read(sysroot.path()).unwrap(), platform, _sysroot: sysroot }
    }

    /// The model with one file of its sysroot changed.
    pub fn with(mut self, file: &str, text: &str) -> Self {
        std::fs::write(self.machine.root.join(file).path(), text).unwrap();
        self.machine = Machine::read(self.machine.root.path()).unwrap();
        self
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
    platform: Platform,
    /// A virtual machine runs to which KVM hands the whole PMU.
    pub hosts_mediated_guest: bool,
    /// `perf_event_paranoid` as it applies to the caller: -1 for root.
    pub paranoid: i64,
    scheduler: Arc<Mutex<Scheduler>>,
}

#[derive(Debug)]
pub struct TestEvent {
    /// Its index among the opened events.
    pub index: usize,
    scheduler: Arc<Mutex<Scheduler>>,
}

fn require(holds: bool, otherwise: Errno) -> Result<(), Errno> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl<'a> TestKernel<'a> {
    pub fn new(model: &'a Model) -> Self {
        let scheduler = Arc::new(Mutex::new(Scheduler::new(&model.machine, model.platform)));
        Self { machine: &model.machine, platform: model.platform, hosts_mediated_guest: false, paranoid: -1, scheduler }
    }

    /// Every event that it has opened, in order, closed or not.
    pub fn opened(&self) -> Vec<Opened> {
        self.scheduler().opened.clone()
    }

    /// Lets a test pass time, script counts and take counters away.
    pub fn scheduler(&self) -> std::sync::MutexGuard<'_, Scheduler> {
        self.scheduler.lock().unwrap()
    }

    /// The PMU that takes this event. Software events and tracepoints need none.
    fn pmu_of(&self, attr: &Attr) -> Result<Option<Pmu>, Errno> {
        let kind = match (attr.encoding.kind, (attr.encoding.config[0] >> 32) as u32) {
            (sys::PERF_TYPE_HARDWARE | sys::PERF_TYPE_HW_CACHE, 0) => sys::PERF_TYPE_RAW,
            (sys::PERF_TYPE_HARDWARE | sys::PERF_TYPE_HW_CACHE, core_type) => core_type,
            (sys::PERF_TYPE_TRACEPOINT, _) => return Ok(None),
            (kind, _) => kind,
        };
        let mut pmus = self
            .machine
            .pmus()
            .names()
            .into_iter()
            .filter_map(|name| Pmu::read(&name, self.machine.pmus().join(&name)));
        let pmu = pmus.find(|pmu| pmu.kind == kind).ok_or(Errno::ENOENT)?;
        Ok(Some(pmu).filter(|pmu| pmu.name != "software"))
    }

    /// The uncore and the `msr` PMU only count, and do so in every mode. Only the latter can follow a thread.
    fn check_plain_counter(pmu: &Pmu, attr: &Attr, scope: Scope) -> Result<(), Errno> {
        let excludes = attr.exclude_user || attr.exclude_kernel || attr.exclude_hv || attr.exclude_guest;
        require(attr.rate.is_none() && !excludes, Errno::EINVAL)?;
        require(scope.subject == Subject::Everything || pmu.name == "msr", Errno::EINVAL)
    }

    /// `any=1`, and the TopDown shares that are read through `slots`.
    fn check_counting(&self, pmu: &Pmu, attr: &Attr, group: &[&Opened]) -> Result<(), Errno> {
        let config = attr.encoding.config[0];
        if pmu.has_term("any") && config & intel::ANY_THREAD != 0 {
            // KVM offers version 2 of the PMU's interface, and `any` came with version 3.
            require(!self.platform.is_guest, Errno::EINVAL)?;
            require(self.paranoid <= 0, Errno::EACCES)?;
        }
        let is_led_by_slots = group.first().is_some_and(|leader| leader.attr.encoding.config[0] == intel::SLOTS);
        let has_slots = pmu.alias("slots").unwrap().is_some();
        require(!(has_slots && intel::is_topdown_share(config)) || is_led_by_slots, Errno::EINVAL)
    }

    fn check_fields(&self, attr: &Attr) -> Result<(), Errno> {
        let added = [(bits::PHYS_ADDR, (4, 14)), (bits::DATA_PAGE_SIZE, (5, 11)), (bits::WEIGHT_STRUCT, (5, 12))];
        require(
            added.iter().all(|&(bit, since)| attr.sample_type & bit == 0 || self.platform.linux >= since),
            Errno::EINVAL,
        )?;
        require(attr.read_format & bits::FORMAT_LOST == 0 || self.platform.linux >= (6, 0), Errno::EINVAL)?;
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

    fn check_core(&self, pmu: &Pmu, core: &Core, attr: &Attr, scope: Scope, group: &[&Opened]) -> Result<(), Errno> {
        let cpus = self.machine.cpus_of(pmu);
        // The driver checks a group on one of the PMU's CPUs, and reports having none as a lack of memory.
        require(!cpus.is_empty(), Errno::ENOMEM)?;
        require(scope.cpu.is_none_or(|cpu| cpus.contains(&cpu)), Errno::ENOENT)?;
        // This does not go by `caps/max_precise`, which reads 0 until the first event since boot has been opened.
        let max_precise = if self.platform.has_pebs() { core.max_precise } else { 0 };
        require(attr.precise_ip <= max_precise, Errno::EOPNOTSUPP)?;
        require(attr.precise_ip == 0 || attr.rate.is_some(), Errno::EINVAL)?;
        require(!matches!(attr.rate, Some(Rate::Period(period)) if period < core.min_period), Errno::EINVAL)?;

        let config_of = |alias| pmu.alias(alias).unwrap().map(|encoding| encoding.config[0]);
        if config_of("mem-loads") != Some(attr.encoding.config[0]) {
            return Ok(());
        }
        require(attr.encoding.config[1] <= 0xffff, Errno::EINVAL)?;
        // KVM does not emulate the register that holds the threshold.
        require(!self.platform.is_guest, Errno::ENXIO)?;
        require(core.loads_can_use_counter_0 || attr.precise_ip < 3, Errno::EINVAL)?;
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
        require(!attr.exclude_idle && !attr.exclude_guest && (filters_in_software || !excludes_a_mode), Errno::EINVAL)?;
        require(self.platform.linux >= (6, 2) || scope.subject == Subject::Everything, Errno::EINVAL)?;
        require(pmu.has_term("l3missonly") || attr.encoding.config[0] & 1 << 16 == 0, Errno::EINVAL)?;
        // A period that is no multiple of 16 is rounded down without a word.
        if let Some(Rate::Period(period)) = attr.rate {
            require(period >= 0x90 || self.platform.linux < (6, 15), Errno::EINVAL)?;
        }
        require(!pmu.has_term("ldlat") || matches!(attr.encoding.config[1], 0 | 128..=2048), Errno::EINVAL)
    }
}

impl Kernel for TestKernel<'_> {
    type Event = TestEvent;

    fn open(&self, attr: &Attr, scope: Scope, leader: Option<&TestEvent>) -> Result<TestEvent, Errno> {
        let mut scheduler = self.scheduler();
        let opened = &scheduler.opened;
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

        let pmu = self.pmu_of(attr)?;
        if let Some(pmu) = &pmu {
            match self.platform.core_of(&pmu.name) {
                Some(core) => {
                    self.check_core(pmu, core, attr, scope, &group)?;
                    self.check_counting(pmu, attr, &group)?;
                    require(attr.exclude_guest || !self.hosts_mediated_guest, Errno::EOPNOTSUPP)?;
                }
                None if pmu.name == "ibs_op" => self.check_ibs(pmu, attr, scope)?,
                None => Self::check_plain_counter(pmu, attr, scope)?,
            }
        }
        let index = scheduler.add(Opened { attr: attr.clone(), scope, leader }, pmu.as_ref())?;
        Ok(TestEvent { index, scheduler: self.scheduler.clone() })
    }
}

impl Event for TestEvent {
    fn id(&self) -> Result<u64, Errno> {
        Ok(self.index as u64)
    }

    fn enable(&self) -> Result<(), Errno> {
        self.scheduler.lock().unwrap().set_enabled(self.index, true);
        Ok(())
    }

    fn disable(&self) -> Result<(), Errno> {
        self.scheduler.lock().unwrap().set_enabled(self.index, false);
        Ok(())
    }

    fn map_ring(&self, bytes: usize) -> std::io::Result<memmap2::MmapRaw> {
        Ok(memmap2::MmapMut::map_anon(bytes)?.into())
    }

    fn set_output(&self, _owner: &Self) -> Result<(), Errno> {
        Ok(())
    }

    fn read(&self, words: &mut [u64]) -> Result<usize, Errno> {
        let read = self.scheduler.lock().unwrap().read(self.index);
        words.get_mut(..read.len()).ok_or(Errno::ENOSPC)?.copy_from_slice(&read);
        Ok(read.len())
    }
}

impl Drop for TestEvent {
    fn drop(&mut self) {
        // A failed assertion may have poisoned the lock.
        let _ = self.scheduler.lock().map(|mut scheduler| scheduler.close(self.index));
    }
}
