//! Reads a process's maps to learn what the kernel writes no record for: mremap and munmap. It also makes up for
//! records that were missed.

use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::{MmapRecord, Origin, Sideband};

use super::address_spaces::{AddressSpaces, Process};
use super::existing;
use super::homes::SampledAddress;
use super::space::Mapped;
use crate::machine::processes;
use crate::record::clock::now;

/// How many unexplained addresses of one process wait for the next read.
const MAX_UNEXPLAINED: usize = 1024;
/// A read that explained nothing is not repeated sooner, however cheap it is.
const REREAD_INTERVAL: Nanos = 200_000_000;
/// So many mappings of files are confirmed in a round. Each takes a few microseconds.
const MAX_CONFIRMED: usize = 8;
/// With fewer ranges than this, the unmapped ones are not worth looking for.
const MANY_RANGES: usize = 4096;

impl AddressSpaces {
    pub fn add_unexplained(&mut self, (pid, address, time): SampledAddress) {
        let unexplained = &mut self.processes.entry(pid).or_default().unexplained;
        if unexplained.len() < MAX_UNEXPLAINED {
            unexplained.push((address, time));
        }
    }

    /// Checks that the files at these addresses are still mapped. Where one is not, its address counts as unexplained.
    pub fn confirm_files(&mut self, mut sampled: Vec<SampledAddress>) {
        fastrand::shuffle(&mut sampled);
        for (pid, address, time) in sampled.into_iter().take(MAX_CONFIRMED) {
            let Some((range, _)) = self.region(pid, address, time) else { continue };
            let link = processes::folder(pid).path().join(format!("map_files/{:x}-{:x}", range.start, range.end));
            if link.symlink_metadata().is_err() {
                self.add_unexplained((pid, address, time));
            }
        }
    }

    /// Looks up the unexplained addresses, and drops ranges that were mapped before `settled` and are gone.
    pub fn reread(&mut self, now: Nanos, settled: Nanos, out: &mut Vec<Sideband>) {
        let mut found = Vec::new();
        for (&pid, process) in &mut self.processes {
            if !process.unexplained.is_empty() && process.budget.allows(now) {
                let explained = process.explain(pid, now);
                if explained.is_empty() {
                    process.budget.rest_until(now + REREAD_INTERVAL);
                }
                found.extend(explained);
            }
            process.drop_unmapped(pid, settled);
        }
        for record in found {
            self.apply_or_defer(&record, true, out);
            if let Sideband::Mmap(map) = &record {
                out.extend(self.files.mark_sampled(&map.file));
            }
        }
    }

    /// Notes that records have been missed until `time`.
    pub fn doubt_programs(&mut self, time: Nanos) {
        for process in self.processes.values_mut() {
            process.doubted = Some(time);
        }
    }

    /// Makes up for a missed exec of a process that has had samples since [`Self::doubt_programs`].
    pub fn check_program(&mut self, pid: Pid, out: &mut Vec<Sideband>) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let Some(time) = process.doubted.take_if(|_| process.budget.allows(now())) else { return };
        let Some(current) = process.spaces.last().filter(|current| current.since < time) else { return };
        let maps = process.budget.spend(|| existing::maps(pid, time, Origin::Found));
        let Some(program) = maps.iter().find(|map| map.protection.is_executable() && map.file.is_file()) else {
            return;
        };
        if current.ranges.get(program.start).is_some_and(|(_, known)| known.region.file.inode == program.file.inode) {
            return;
        }
        let name = processes::folder(pid).text("comm").unwrap_or_default();
        self.apply_or_defer(&Sideband::Comm { time, pid, tid: pid, name, exec: true }, true, out);
        for map in maps {
            self.apply(&Sideband::Mmap(map), out);
        }
    }

    /// Drops the processes that have ended unnoticed, because the record of an exit was lost.
    pub fn forget_dead(&mut self) {
        self.processes.retain(|&pid, process| process.exit.is_some() || processes::exists(pid));
    }
}

impl Process {
    fn explain(&mut self, pid: Pid, now: Nanos) -> Vec<Sideband> {
        let unexplained = std::mem::take(&mut self.unexplained);
        let Some(current) = self.spaces.last().filter(|_| !self.threads.is_empty()) else {
            // It has joined the cgroup since the start, or the record of its fork was lost.
            return existing::snapshot(pid).collect();
        };
        let mut found = Vec::new();
        for map in self.budget.spend(|| existing::maps(pid, now, Origin::Found)) {
            let explains = |&&(address, time): &&(u64, Nanos)| {
                // A file that the kernel has reported since the sample says nothing about it.
                let is_stale =
                    |known: &Mapped| known.region.file.inode != 0 && map.file.inode == 0 && known.time < time;
                (map.start..map.end).contains(&address)
                    && time >= current.since
                    && current.ranges.get(address).is_none_or(|(_, known)| is_stale(known))
            };
            if let Some(time) = unexplained.iter().filter(explains).map(|&(_, time)| time).min() {
                found.push(Sideband::Mmap(MmapRecord { time, ..map }));
            }
        }
        found
    }

    /// It waits until the ranges have doubled, so it reads one line of the maps for each mmap at most.
    fn drop_unmapped(&mut self, pid: Pid, settled: Nanos) {
        let Some(current) = self.spaces.last_mut() else { return };
        if current.ranges.count() < MANY_RANGES.max(2 * self.live_ranges) {
            return;
        }
        let maps = existing::maps(pid, 0, Origin::Found);
        // Without them the process has gone, or may not be looked at. Then old ranges go, lest they grow without end.
        current.ranges.retain(|range, mapped| {
            let next = maps.get(maps.partition_point(|map| map.end <= range.start));
            mapped.time >= settled
                || mapped.region.code.is_some() && maps.is_empty()
                || next.is_some_and(|map| map.start < range.end)
        });
        self.live_ranges = current.ranges.iter().filter(|(_, mapped)| mapped.time < settled).count();
    }
}
