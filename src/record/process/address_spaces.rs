//! The recorded processes as they are now: their threads, and the mappings of their address spaces.
//!
//! A program can map memory or start threads a million times a second, and hardly any of those is ever sampled. So once a
//! recording has [`ALLOWANCE`] records, the further ones wait here as [`Deferred`], and end with the thing that they describe.
//! `needs` writes those that a sample depends on. What is written is always the kernel's own record, at its own time.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use memlat_analysis::model::ids::{Nanos, Pid, Tid};
use memlat_analysis::model::sideband::{MmapRecord, Sideband};
use memlat_analysis::resolve::objects::JVM_LIBRARY;
use memlat_analysis::resolve::spaces::Ranges;
use memlat_analysis::resolve::spaces::replay::{TaskChange, TaskIds, change_of};

use super::budget::Budget;
use super::deferred::Deferred;
use super::mapped_files::MappedFiles;
pub use super::space::LiveMapping;
use super::space::LiveSpace;
use super::threads::Threads;

/// So many records are written whether or not a sample needs them. Most programs have fewer.
const ALLOWANCE: usize = 20_000;
/// A chain of records that need each other is written when it gets this long, which frees it.
const MAX_DEPTH: u8 = 64;
/// In a longer line of threads that each start the next, a thread goes by its process's name.
const MAX_THREAD_DEPTH: u8 = 8;

#[derive(Default)]
pub(super) struct Process {
    /// Oldest first. An exec, or a fork that reuses the id, adds one.
    pub spaces: Vec<LiveSpace>,
    pub threads: Threads,
    /// Its first thread's exit, which lets a report free what it holds for the process.
    pub exit: Option<Sideband>,
    /// In how many rounds it has had samples.
    pub sampled_rounds: u32,
    /// Records were missed up to this time, so it may have run another program unnoticed.
    pub doubted: Option<Nanos>,
    /// For reading its maps.
    pub budget: Budget,
    /// Sampled addresses that no mapping holds, with their times.
    pub unexplained: Vec<(u64, Nanos)>,
    /// How many ranges were left when the unmapped ones were last dropped.
    pub live_ranges: usize,
}

pub struct AddressSpaces {
    pub(super) processes: HashMap<Pid, Process>,
    pub files: MappedFiles,
    allowance: usize,
    /// The ids that the recording has named. A later thread with one of them needs its own record.
    pub(super) named_threads: Mutex<HashSet<Tid>>,
}

/// What is at a sampled address now.
pub enum Presence {
    /// The memory that was sampled.
    Mapped,
    /// The process has since mapped something else there, or run another program.
    Replaced,
    /// No known mapping holds it.
    Unexplained,
}

impl Default for AddressSpaces {
    fn default() -> Self {
        Self::with_allowance(ALLOWANCE)
    }
}

impl AddressSpaces {
    pub(super) fn with_allowance(allowance: usize) -> Self {
        Self {
            processes: HashMap::default(),
            files: MappedFiles::default(),
            allowance,
            named_threads: Mutex::default(),
        }
    }

    /// Takes in a record, and adds to `out` what goes into the recording now. Records must come in the order of their times.
    pub fn apply(&mut self, record: &Sideband, out: &mut Vec<Sideband>) {
        let is_allowed = self.allowance > 0;
        self.allowance = self.allowance.saturating_sub(1);
        self.apply_or_defer(record, is_allowed, out);
    }

    pub(super) fn apply_or_defer(&mut self, record: &Sideband, write_now: bool, out: &mut Vec<Sideband>) {
        let Some((time, task, change)) = change_of(record) else { return out.push(record.clone()) };
        let deferred = match change {
            TaskChange::Mapped(map) => self.map(map, out),
            TaskChange::ThreadStarted { parent } => self.start_thread(record, task, parent),
            TaskChange::Forked { parent } => self.fork(record, task, parent, out),
            TaskChange::Renamed(_) | TaskChange::Executed(_) => {
                let process = self.processes.entry(task.pid).or_default();
                let deferred = process.threads.rename(task.tid, task.tid == task.pid, record.clone());
                if let TaskChange::Executed(_) = change {
                    process.spaces.push(LiveSpace::new(time, deferred.clone(), Ranges::default()));
                    process.exit = None;
                    process.sampled_rounds = 0;
                }
                deferred
            }
            TaskChange::Exited => {
                if let Some(process) = self.processes.get_mut(&task.pid) {
                    process.threads.exit(task.tid, time);
                    if task.tid == task.pid && !write_now {
                        process.exit = Some(record.clone());
                    }
                }
                return out.extend(write_now.then(|| record.clone()));
            }
        };
        if write_now || deferred.depth() >= MAX_DEPTH {
            self.write_naming(&deferred, out);
        }
    }

    /// Writes a record, and remembers which threads it and those that it needs have named.
    pub(super) fn write_naming(&self, deferred: &Deferred, out: &mut Vec<Sideband>) {
        let before = out.len();
        deferred.write(out);
        self.remember_named(&out[before..]);
    }

    pub(super) fn remember_named(&self, written: &[Sideband]) {
        for record in written {
            if let Sideband::Fork { tid, .. } | Sideband::Comm { tid, .. } = *record
                && let Ok(mut named) = self.named_threads.lock()
            {
                named.insert(tid);
            }
        }
    }

    fn map(&mut self, map: &MmapRecord, out: &mut Vec<Sideband>) -> Arc<Deferred> {
        let map = self.files.with_version(map);
        let code = if map.protection.is_executable() { self.files.hold(&map) } else { None };
        let spaces = &mut self.processes.entry(map.pid).or_default().spaces;
        if spaces.first().is_none_or(|first| first.since > map.time) {
            spaces.insert(0, LiveSpace::default());
        }
        let current = spaces.partition_point(|space| space.since <= map.time) - 1;
        let (record, ends_sampled) = spaces[current].map(map, code);
        // Without it a report could take a later mapping here for the sampled one, grown.
        if ends_sampled {
            self.write_naming(&record, out);
        }
        record
    }

    /// The record from which a new task gets its name.
    fn name_of(&self, parent: TaskIds, time: Nanos) -> Option<Arc<Deferred>> {
        let name = self.processes.get(&parent.pid)?.threads.get(parent.tid)?.name_at(time)?;
        (name.depth() < MAX_THREAD_DEPTH).then(|| name.clone())
    }

    fn start_thread(&mut self, record: &Sideband, task: TaskIds, parent: TaskIds) -> Arc<Deferred> {
        let birth = Deferred::new(record.clone(), self.name_of(parent, record.time()));
        let threads = &mut self.processes.entry(task.pid).or_default().threads;
        let has_leaders_name = parent.tid == task.pid || threads.get(parent.tid).is_some_and(|it| it.has_leaders_name);
        threads.start(task.tid, birth.clone(), has_leaders_name);
        birth
    }

    fn fork(&mut self, record: &Sideband, task: TaskIds, parent: TaskIds, out: &mut Vec<Sideband>) -> Arc<Deferred> {
        let time = record.time();
        let name = self.name_of(parent, time);
        let spaces = self.processes.get_mut(&parent.pid).map(|parent| &mut parent.spaces);
        let copied = spaces.and_then(|spaces| spaces.iter_mut().rfind(|space| space.since <= time));
        let birth =
            Deferred::new(record.clone(), name.into_iter().chain(copied.as_ref().and_then(|it| it.origin.clone())));
        let mut space = LiveSpace::new(time, birth.clone(), Ranges::default());
        if let Some(copied) = copied {
            copied.last_fork = Some(birth.clone());
            space.ranges = copied.ranges.clone();
            space.program_code = copied.program_code.clone();
        }
        // An earlier process with this id may have samples that were only just drained. It keeps its spaces for those.
        let child = self.processes.entry(task.pid).or_default();
        out.extend(child.take_exit_if_written(task.pid));
        *child = Process { spaces: std::mem::take(&mut child.spaces), ..Process::default() };
        child.spaces.push(space);
        child.threads.start(task.tid, birth.clone(), false);
        birth
    }

    pub fn knows(&self, pid: Pid) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn is_jvm(&self, pid: Pid) -> bool {
        let mut mappings = self.space(pid, Nanos::MAX).into_iter().flat_map(|space| space.ranges.iter());
        mappings.any(|(_, mapped)| mapped.region.code.is_some() && mapped.region.file.base_name() == JVM_LIBRARY)
    }

    /// Whether no recorded process is left.
    pub fn have_all_ended(&self) -> bool {
        self.processes.keys().all(|&pid| !crate::machine::processes::folder(pid).path().exists())
    }

    pub(super) fn space(&self, pid: Pid, time: Nanos) -> Option<&LiveSpace> {
        self.processes.get(&pid)?.spaces.iter().rfind(|space| space.since <= time)
    }

    /// The mapping that held an address at `time`, unless it has been replaced. It is found after an exec or exit too.
    pub fn region(&self, pid: Pid, address: u64, time: Nanos) -> Option<(&Range<u64>, &LiveMapping)> {
        let (range, mapped) = self.space(pid, time)?.ranges.get(address)?;
        (mapped.region.since <= time).then_some((range, &mapped.region))
    }

    /// When the process last got a new address space. Its memory cannot answer for samples before that.
    pub fn current_since(&self, pid: Pid) -> Nanos {
        self.processes.get(&pid).and_then(|process| process.spaces.last()).map_or(0, |space| space.since)
    }

    pub fn presence(&self, pid: Pid, address: u64, time: Nanos) -> Presence {
        match self.space(pid, time).and_then(|space| space.ranges.get(address)) {
            _ if self.current_since(pid) > time => Presence::Replaced,
            Some((_, mapped)) if mapped.region.since > time => Presence::Replaced,
            Some(_) => Presence::Mapped,
            None => Presence::Unexplained,
        }
    }

    /// Drops the mappings that were covered before `covered`, and the threads and spaces that ended before `ended`.
    pub fn forget(&mut self, covered: Nanos, ended: Nanos, out: &mut Vec<Sideband>) {
        self.processes.retain(|&pid, process| {
            let outdated = process.spaces.partition_point(|space| space.since < ended).saturating_sub(1);
            process.spaces.drain(..outdated);
            for space in &mut process.spaces {
                space.forget_covered(covered);
            }
            if process.exit.as_ref().is_some_and(|exit| exit.time() < ended) {
                out.extend(process.take_exit_if_written(pid));
            }
            process.threads.forget(pid, ended);
            !process.threads.is_empty() || !process.unexplained.is_empty()
        });
    }
}

impl Process {
    fn take_exit_if_written(&mut self, pid: Pid) -> Option<Sideband> {
        let is_written =
            self.threads.get(pid).and_then(|leader| leader.name_at(0)).is_none_or(|birth| birth.is_written());
        self.exit.take().filter(|_| is_written)
    }
}
