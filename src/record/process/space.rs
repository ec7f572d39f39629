//! One address space as it is now, with the records that would explain it to a report.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::{FileId, MmapRecord, Protection, Sideband};
use memlat_analysis::resolve::spaces::Ranges;
use memlat_analysis::resolve::spaces::replay::{self, Earlier, GUARD_BYTES, STANDALONE_BYTES};

use super::deferred::Deferred;
use super::mapped_files::MappedFile;

/// A binary has fewer segments than this, so a longer chain of neighbours explains nothing more.
const MAX_NEIGHBOUR_DEPTH: u8 = 16;

#[derive(Clone, Debug)]
pub struct LiveMapping {
    /// When this memory was mapped. Merging with a new neighbour does not change it.
    pub since: Nanos,
    pub file: FileId,
    pub protection: Protection,
    pub holds_generated_code: bool,
    /// An address minus this is its offset in the file.
    pub file_start: u64,
    /// The open file, for code.
    pub code: Option<Arc<MappedFile>>,
}

/// What one of the kernel's records mapped.
pub struct Mapped {
    pub region: LiveMapping,
    pub record: Arc<Deferred>,
    pub time: Nanos,
    range: Range<u64>,
    pid: Pid,
    is_anonymous: bool,
    /// It merged with earlier mappings.
    is_merged: bool,
    /// The earlier records that show where its large parts begin. Empty if its own record does.
    boundaries: Vec<Arc<Deferred>>,
    /// Shared by all the records of a mapping that keeps growing: the range and time of the last that a sample needed.
    /// A sample within that range needs none of the later ones.
    explained: Arc<Mutex<(Range<u64>, Nanos)>>,
    pub is_sampled: AtomicBool,
    /// How many threads have been noted as having their stack here.
    pub stacks: AtomicU8,
}

impl Mapped {
    fn explained(&self) -> MutexGuard<'_, (Range<u64>, Nanos)> {
        self.explained.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The range around `address` that an earlier record of the same mapping has already explained.
    pub fn explained_around(&self, address: u64) -> Option<Range<u64>> {
        let (range, time) = self.explained().clone();
        (range.contains(&address) && time <= self.time).then_some(range)
    }

    pub fn write(&self, out: &mut Vec<Sideband>) {
        self.record.write(out);
        let mut explained = self.explained();
        if explained.1 <= self.time {
            *explained = (self.range.clone(), self.time);
        }
    }

    fn landmarks(&self) -> &[Arc<Deferred>] {
        if self.boundaries.is_empty() { std::slice::from_ref(&self.record) } else { &self.boundaries }
    }
}

/// A part of a mapping that a later one covered.
struct Covered {
    until: Nanos,
    range: Range<u64>,
    mapped: Arc<Mapped>,
}

#[derive(Default)]
pub struct LiveSpace {
    pub since: Nanos,
    /// The fork or exec that made it, unless it is older than the recording.
    pub origin: Option<Arc<Deferred>>,
    /// After a fork, writes fault again, and a report must not take those faults for first touches.
    pub last_fork: Option<Arc<Deferred>>,
    pub ranges: Ranges<Arc<Mapped>>,
    pub program_code: Option<Range<u64>>,
    /// For the samples that are still in the rings or were just drained. Oldest first.
    covered: Vec<Covered>,
}

/// A mapping, with the addresses and times for which it is the answer.
pub struct Hit<'a> {
    pub mapped: &'a Mapped,
    pub addresses: Range<u64>,
    pub times: Range<Nanos>,
}

impl LiveSpace {
    pub fn new(since: Nanos, origin: Arc<Deferred>, ranges: Ranges<Arc<Mapped>>) -> Self {
        Self { since, origin: Some(origin), ranges, ..Self::default() }
    }

    /// Takes in a record. Returns it, and whether it ends a mapping that the recording has samples in.
    pub fn map(&mut self, map: MmapRecord, code: Option<Arc<MappedFile>>) -> (Arc<Deferred>, bool) {
        let range = map.start..map.end;
        match (&self.program_code, self.ranges.get(map.start)) {
            (Some(code), Some((_, program))) if replay::moves_code(&map, code) => {
                return (program.record.clone(), false);
            }
            (None, _) if replay::is_binary_code(&map) => self.program_code = Some(range.clone()),
            _ => {}
        }
        let split = replay::split(&map, &self.ranges, |earlier| Earlier {
            is_alike: earlier.is_anonymous
                && earlier.region.file == map.file
                && earlier.region.protection == map.protection,
            is_merged: earlier.is_merged,
        });
        let merged = || split.below.into_iter().chain(split.above);
        let is_merged = merged().next().is_some();
        // The same range again means that some part of it was replaced, and the kernel does not say which.
        let has_grown = !split.new.is_empty() || &*map.file.path == "[heap]";
        let since = merged().filter(|_| has_grown).map(|earlier| earlier.region.since).min().unwrap_or(map.time);

        // A large new part is an array of its own, and a report finds its ends only by the records just before.
        let is_large = split.new.end.saturating_sub(split.new.start) >= STANDALONE_BYTES;
        let mut earlier_records: Vec<Arc<Deferred>> = if is_large {
            merged().map(|earlier| earlier.record.clone()).collect()
        } else {
            merged().flat_map(|earlier| earlier.landmarks().last().cloned()).collect()
        };
        earlier_records.dedup_by(|one, other| Arc::ptr_eq(one, other));
        // A forked child's mapping grows apart from its parent's.
        let continued =
            merged().filter(|earlier| earlier.pid == map.pid).max_by_key(|old| old.range.end - old.range.start);
        let explained = continued.map(|earlier| earlier.explained.clone()).unwrap_or_default();

        let needs = self.origin.iter().chain(&earlier_records).chain(self.telling_neighbour(&map)).cloned();
        let mapped = Arc::new(Mapped {
            region: LiveMapping {
                since,
                file: map.file.clone(),
                protection: map.protection,
                holds_generated_code: map.holds_generated_code(),
                file_start: map.start.wrapping_sub(map.offset),
                code,
            },
            time: map.time,
            range: range.clone(),
            pid: map.pid,
            is_anonymous: !map.file.is_file() && !map.shared,
            is_merged,
            explained,
            is_sampled: false.into(),
            stacks: 0.into(),
            record: Deferred::new(Sideband::Mmap(map.clone()), needs),
            boundaries: if is_large { Vec::new() } else { earlier_records },
        });
        let record = mapped.record.clone();
        let mut ends_sampled = false;
        self.ranges.insert(range, mapped, |range, old| {
            ends_sampled |= !is_merged && old.is_sampled.load(Ordering::Relaxed);
            self.covered.push(Covered { until: map.time, range, mapped: old.clone() });
        });
        (record, ends_sampled)
    }

    /// The record below `map` from which a report learns what it is: a binary's earlier segment, or a stack's guard.
    fn telling_neighbour(&self, map: &MmapRecord) -> Option<&Arc<Deferred>> {
        let (range, below) = self.ranges.last_up_to(map.start.checked_sub(1)?)?;
        let is_adjacent = range.end >= map.start;
        let is_telling = if map.file.is_file() {
            below.region.file == map.file && map.offset > 0
        } else {
            let is_guard = below.region.protection == Protection::NONE && map.start - range.start <= GUARD_BYTES;
            is_adjacent && (is_guard || below.region.file.is_file())
        };
        (is_telling && below.record.depth() < MAX_NEIGHBOUR_DEPTH).then_some(&below.record)
    }

    /// The mapping that held `address` at `time`, even if another has covered it since the last [`Self::forget_covered`].
    pub fn at(&self, address: u64, time: Nanos) -> Option<Hit<'_>> {
        let (range, mapped) = self.ranges.get(address)?;
        if mapped.time <= time {
            return Some(Hit { mapped, addresses: range.clone(), times: mapped.time..Nanos::MAX });
        }
        let later = &self.covered[self.covered.partition_point(|covered| covered.until <= time)..];
        let Covered { until, range, mapped } = later.iter().find(|covered| covered.range.contains(&address))?;
        (mapped.time <= time).then(|| Hit { mapped, addresses: range.clone(), times: mapped.time..*until })
    }

    pub fn forget_covered(&mut self, before: Nanos) {
        self.covered.retain(|covered| covered.until >= before);
    }
}
