//! The recorded processes' mappings as they are now. The full history is rebuilt from the notes when a report needs it.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::{FileId, MmapRecord, Origin, Protection, Sideband};
use rangemap::RangeMap;

use super::existing;
use super::mapped_files::{MappedFile, MappedFiles};
use crate::processes;

/// Samples of an address space can still be on their way for this long after its end.
const LINGER: Nanos = 2_000_000_000;
/// Reading a process's maps takes its lock, so it is not done more often than this.
const REREAD_INTERVAL: Nanos = 200_000_000;
/// How many unexplained addresses of one process wait for the next read.
const MAX_UNEXPLAINED: usize = 1024;

#[derive(Clone, Debug)]
pub struct Region {
    /// When this memory was mapped. Merging with a new neighbour does not change it.
    pub since: Nanos,
    pub file: FileId,
    pub protection: Protection,
    /// An address minus this is its offset in the file.
    pub file_start: u64,
    /// The open file, for code.
    pub code: Option<Arc<MappedFile>>,
}

impl PartialEq for Region {
    fn eq(&self, other: &Self) -> bool {
        (self.since, self.file_start, self.protection, &self.file)
            == (other.since, other.file_start, other.protection, &other.file)
    }
}

#[derive(Clone, Default)]
struct Space {
    since: Nanos,
    /// Shared with the parent until either changes.
    regions: Arc<RangeMap<u64, Region>>,
}

#[derive(Default)]
struct Process {
    /// Oldest first. An exec, or a fork that reuses the id, adds one.
    spaces: Vec<Space>,
    exited: Option<Nanos>,
    last_read: Nanos,
    /// Sampled addresses that no mapping holds, with their times.
    unexplained: Vec<(u64, Nanos)>,
}

#[derive(Default)]
pub struct AddressSpaces {
    processes: HashMap<Pid, Process>,
    pub files: MappedFiles,
}

/// What became of the memory at a sampled address.
pub enum Fate<'a> {
    /// It is still the memory that was sampled, as is the rest of the range.
    Mapped(&'a Range<u64>),
    /// The process has since mapped something else there, or run another program.
    Replaced,
    /// No known mapping holds it.
    Unexplained,
}

impl AddressSpaces {
    /// Takes in a note. Notes must come in the order of their times.
    pub fn apply(&mut self, note: &Sideband) {
        match *note {
            Sideband::Mmap(ref map) => self.map(map),
            Sideband::Comm { time, pid, exec: true, .. } => self.begin(pid, Space { since: time, ..Space::default() }),
            Sideband::Fork { time, pid, parent_pid, .. } if pid != parent_pid => {
                let parent = self.space(parent_pid, time).cloned().unwrap_or_default();
                self.begin(pid, Space { since: time, ..parent });
            }
            Sideband::Exit { time, pid, .. } => self.processes.entry(pid).or_default().exited = Some(time),
            _ => {}
        }
    }

    fn begin(&mut self, pid: Pid, space: Space) {
        let spaces = &mut self.processes.entry(pid).or_default().spaces;
        // A ring that was drained a moment earlier can hold back a fork until after the child's exec was seen.
        spaces.insert(spaces.partition_point(|other| other.since <= space.since), space);
    }

    fn map(&mut self, map: &MmapRecord) {
        let range = map.start..map.end;
        let spaces = &mut self.processes.entry(map.pid).or_default().spaces;
        if spaces.first().is_none_or(|first| first.since > map.time) {
            spaces.insert(0, Space::default());
        }
        let Some(space) = spaces.iter_mut().rfind(|space| space.since <= map.time).filter(|_| !range.is_empty()) else {
            return;
        };
        // The kernel reports a mapping that grew, or merged with a new one, as a whole.
        let has_grown = |(old, region): &(&Range<u64>, &Region)| {
            let is_part = range.start <= old.start && old.end <= range.end && **old != range;
            region.file == map.file && region.protection == map.protection && (is_part || &*map.file.path == "[heap]")
        };
        let since = space
            .regions
            .overlapping(&range)
            .filter(has_grown)
            .map(|(_, region)| region.since)
            .min()
            .unwrap_or(map.time);
        let code = map.protection.is_executable().then(|| self.files.hold(map)).flatten();
        let region = Region {
            since,
            file: map.file.clone(),
            protection: map.protection,
            file_start: map.start.wrapping_sub(map.offset),
            code,
        };
        Arc::make_mut(&mut space.regions).insert(range, region);
    }

    fn space(&self, pid: Pid, time: Nanos) -> Option<&Space> {
        self.processes.get(&pid)?.spaces.iter().rfind(|space| space.since <= time)
    }

    /// The mapping that held an address at `time`, unless it has been replaced. It is found after an exec or exit too.
    pub fn region(&self, pid: Pid, address: u64, time: Nanos) -> Option<(&Range<u64>, &Region)> {
        self.space(pid, time)?.regions.get_key_value(&address).filter(|(_, region)| region.since <= time)
    }

    /// When the process last got a new address space. Its memory cannot answer for samples before that.
    pub fn current_since(&self, pid: Pid) -> Nanos {
        self.processes.get(&pid).and_then(|process| process.spaces.last()).map_or(0, |space| space.since)
    }

    pub fn fate(&self, pid: Pid, address: u64, time: Nanos) -> Fate<'_> {
        match self.space(pid, time).and_then(|space| space.regions.get_key_value(&address)) {
            _ if self.current_since(pid) > time => Fate::Replaced,
            Some((_, region)) if region.since > time => Fate::Replaced,
            Some((range, _)) => Fate::Mapped(range),
            None => Fate::Unexplained,
        }
    }

    pub fn add_unexplained(&mut self, pid: Pid, address: u64, time: Nanos) {
        let unexplained = &mut self.processes.entry(pid).or_default().unexplained;
        if unexplained.len() < MAX_UNEXPLAINED {
            unexplained.push((address, time));
        }
    }

    /// Looks up the unexplained addresses in the processes' maps. The kernel writes no record for an mremap.
    pub fn explain(&mut self, now: Nanos) -> Vec<Sideband> {
        let mut notes = Vec::new();
        for (&pid, process) in &mut self.processes {
            if process.unexplained.is_empty() || now < process.last_read + REREAD_INTERVAL {
                continue;
            }
            process.last_read = now;
            let unexplained = std::mem::take(&mut process.unexplained);
            let Some(current) = process.spaces.last() else {
                // It has joined the cgroup since the start.
                notes.extend(existing::snapshot(pid));
                continue;
            };
            for map in existing::maps(pid, now, Origin::Found) {
                let inside = unexplained
                    .iter()
                    .filter(|&&(address, time)| (map.start..map.end).contains(&address) && time >= current.since);
                let still_unexplained = inside.filter(|(address, _)| !current.regions.contains_key(address));
                notes.extend(
                    still_unexplained
                        .map(|&(_, time)| time)
                        .min()
                        .map(|time| Sideband::Mmap(MmapRecord { time, ..map })),
                );
            }
        }
        notes.iter().for_each(|note| self.apply(note));
        notes
    }

    /// Drops what no sample can refer to any more.
    pub fn forget_old(&mut self, now: Nanos) {
        self.processes.retain(|&pid, process| {
            let ended = process.spaces.partition_point(|space| space.since + LINGER < now).saturating_sub(1);
            process.spaces.drain(..ended);
            // Any thread's exit is only a hint: the others may go on.
            process.exited.take_if(|exited| *exited + LINGER < now).is_none() || processes::is_running(pid)
        });
    }
}
