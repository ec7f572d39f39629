//! Decides which counters are counted in which pass, before the workload starts.

use itertools::Itertools;

use super::counter_set::is_of_slots_group;
use super::selection::{Demand, Item, Need};
use super::trial::{CounterGroup, GroupMember, may_count_kernel};
use super::{CountOptions, CountSelection, Counter, CounterId, Overflow};
use crate::error::Problem;
use crate::events::{CountSource, happens_in_kernel, is_core};
use crate::kernel::refusal::Refusal;
use crate::kernel::{Encoding, Kernel, Scope, Subject, intel};
use crate::machine::{Machine, field, vmstat};

#[derive(Debug)]
pub struct CountPlan<'a> {
    pub(super) machine: &'a Machine,
    pub(super) options: CountOptions,
    pub(super) counters: Vec<Counter>,
    pub(super) items: Vec<Item>,
    /// Counters that fit at the same time. The first set also has all that take no hardware counter.
    sets: Vec<Vec<CounterId>>,
    /// What a recording has open. Pinned counters must leave it room.
    sampled: Vec<Encoding>,
    /// What was optional and is not counted, and why.
    pub skipped: Vec<(String, Problem)>,
    /// The kernel lets this user count only what happens outside it.
    pub is_user_only: bool,
}

impl<'a> CountPlan<'a> {
    pub fn new<K: Kernel>(kernel: &K, machine: &'a Machine, selection: CountSelection) -> Result<Self, Problem> {
        Self::beside(Vec::new(), kernel, machine, selection)
    }

    pub(super) fn beside<K: Kernel>(
        sampled: Vec<Encoding>,
        kernel: &K,
        machine: &'a Machine,
        selection: CountSelection,
    ) -> Result<Self, Problem> {
        let CountSelection { options, counters, items, mut requests, skipped, .. } = selection;
        let is_user_only = !may_count_kernel(kernel).map_err(|refusal| refusal.explain(machine))?;
        let mut plan = Self {
            machine,
            options,
            counters: counters.0,
            items,
            sets: vec![Vec::new()],
            sampled,
            skipped,
            is_user_only,
        };
        for counter in plan.counters.iter_mut().filter(|counter| is_user_only && !counter.exclude_user) {
            counter.exclude_kernel |= match &counter.source {
                CountSource::Software(encoding) => !happens_in_kernel(*encoding),
                source => source.placed().iter().any(|on| is_core(&on.pmu)),
            };
        }
        requests.sort_by_key(|request| request.need);
        for request in requests {
            let before = plan.sets.clone();
            match plan.place(kernel, &request) {
                Err(problem) if request.need == Need::Optional => {
                    plan.sets = before;
                    plan.skipped.push((request.label, problem));
                }
                placed => placed?,
            }
        }
        Ok(plan)
    }

    /// How many times the command must run.
    pub fn passes(&self) -> usize {
        if self.options.overflow == Overflow::Scale { 1 } else { self.sets.len() }
    }

    /// The sets that are open during a pass.
    pub(super) fn sets(&self, pass: usize) -> &[Vec<CounterId>] {
        if self.options.overflow == Overflow::Scale { &self.sets } else { &self.sets[pass..=pass] }
    }

    pub(super) fn is_planned(&self, counter: CounterId) -> bool {
        self.sets.iter().any(|set| set.contains(&counter))
    }

    fn place<K: Kernel>(&mut self, kernel: &K, request: &Demand) -> Result<(), Problem> {
        let wanted = request.counters.iter().copied().filter(|&id| !self.is_planned(id));
        let (hardware, free): (Vec<_>, Vec<_>) =
            wanted.partition(|&id| matches!(self.counters[id].source, CountSource::Pmus(_)));
        for id in free {
            self.check_free(id)?;
            self.sets[0].push(id);
        }
        let units = hardware.iter().map(|&id| self.with_companions(id)).unique().collect_vec();
        let all = units.concat();
        if self.add_to(kernel, 0, &all)? {
            return Ok(());
        }
        // An event that the kernel rejects looks, inside a group, like one that does not fit.
        for unit in &units {
            if !self.fit(kernel, unit, unit)? {
                let names = unit.iter().map(|&id| &self.counters[id].name).join(", ");
                return Err(self.with_holders(Problem::new(format!("no counter is free for {names}"))));
            }
        }
        if self.options.overflow == Overflow::Refuse {
            return Err(self.overfull(request, &all));
        }
        if self.add_anywhere(kernel, &all)? {
            return Ok(());
        }
        if request.need == Need::Together {
            return Err(self.overfull(request, &all));
        }
        for unit in &units {
            if !self.add_anywhere(kernel, unit)? {
                return Err(self.overfull(request, unit));
            }
        }
        Ok(())
    }

    fn check_free(&self, id: CounterId) -> Result<(), Problem> {
        let counter = &self.counters[id];
        match counter.source {
            CountSource::Software(encoding) if self.is_user_only && !counter.exclude_kernel => {
                let scope = Scope { subject: Subject::Thread(std::process::id()), cpu: None };
                let (event, attr) = (counter.name.clone(), GroupMember::new(id, counter, encoding).attr);
                Err(Refusal { event, attr, scope, errno: nix::errno::Errno::EACCES }.explain(self.machine))
            }
            CountSource::Vmstat(name) if field(&vmstat(), name).is_none() => {
                Err(Problem::new("this kernel does not keep every NUMA counter")
                    .seen(format!("/proc/vmstat has no {name}")))
            }
            _ => Ok(()),
        }
    }

    /// The counter, and those that cannot be in another group than it.
    fn with_companions(&self, id: CounterId) -> Vec<CounterId> {
        let is_of_slots = |&id: &CounterId| self.counters[id].source.placed().iter().any(is_of_slots_group);
        if is_of_slots(&id) { (0..self.counters.len()).filter(is_of_slots).collect() } else { vec![id] }
    }

    /// Adds the counters to the first set that has room for them all, or to a new one.
    fn add_anywhere<K: Kernel>(&mut self, kernel: &K, ids: &[CounterId]) -> Result<bool, Problem> {
        for set in 0..self.sets.len() {
            if self.add_to(kernel, set, ids)? {
                return Ok(true);
            }
        }
        let fits = self.fit(kernel, ids, ids)?;
        self.sets.extend(fits.then(|| ids.to_vec()));
        Ok(fits)
    }

    fn add_to<K: Kernel>(&mut self, kernel: &K, set: usize, ids: &[CounterId]) -> Result<bool, Problem> {
        let fits = self.fit(kernel, &[&self.sets[set], ids].concat(), ids)?;
        self.sets[set].extend(ids.iter().filter(|_| fits));
        Ok(fits)
    }

    /// Whether `all` fit at once. Only the PMUs of the `new` ones among them need to be asked.
    fn fit<K: Kernel>(&self, kernel: &K, all: &[CounterId], new: &[CounterId]) -> Result<bool, Problem> {
        for mut group in CounterGroup::per_pmu(&self.counters, all) {
            if !group.members.iter().any(|member| new.contains(&member.counter)) {
                continue;
            }
            let kind = group.pmu.as_ref().map(|pmu| pmu.kind);
            for &encoding in self.sampled.iter().filter(|encoding| Some(encoding.kind) == kind) {
                let first = group.members[0].counter;
                group.members.push(GroupMember::new(first, &self.counters[first], encoding));
            }
            if !group.fits(kernel, self.machine).map_err(|refusal| refusal.explain(self.machine))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn overfull(&self, request: &Demand, ids: &[CounterId]) -> Problem {
        let is_group = request.need == Need::Together && self.options.overflow != Overflow::Refuse;
        let rivals = if is_group { ids.to_vec() } else { [&self.sets[0], ids].concat() };
        let groups = CounterGroup::per_pmu(&self.counters, &rivals);
        let affected = groups.iter().filter(|group| group.members.iter().any(|member| ids.contains(&member.counter)));
        let members = affected.max_by_key(|group| group.members.len()).map_or(&[][..], |group| &group.members);
        let mut problem = Problem::new("the events do not all fit the counters at once").seen(format!(
            "no room for {} in a set of {}",
            request.label,
            members.iter().map(|member| &member.name).join(", ")
        ));
        let masks = members.iter().map(|member| member.attr.encoding.config);
        if masks
            .filter(|config| intel::is_offcore_response(config[0]) && config[1] != 0)
            .unique_by(|config| config[1])
            .count()
            > 1
        {
            problem = problem.seen("a core holds two offcore response masks at a time, and Nehalem one");
        }
        if !self.sampled.is_empty() {
            problem = problem
                .seen("sampling needs a counter as well")
                .remedy("count fewer metrics here, and the rest with memlat stat");
        } else if is_group {
            problem = problem.remedy("fewer events between the braces");
        } else {
            problem = problem
                .remedy("--passes, which runs the command again for the rest")
                .remedy("--scale, which takes turns and gives estimates");
        }
        self.with_holders(problem)
    }

    fn with_holders(&self, problem: Problem) -> Problem {
        match self.machine.sysctl("nmi_watchdog") {
            Some(1) => problem.remedy("sudo sysctl kernel.nmi_watchdog=0, which frees one counter of each core"),
            _ => problem.seen("another tool or the hypervisor may hold some counters"),
        }
    }
}
