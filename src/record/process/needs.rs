//! Writes the deferred records that samples need: those of their threads, and of the mappings of their code and data.

use std::ops::Range;
use std::sync::atomic::Ordering;

use itertools::izip;
use memlat_analysis::model::ids::{Nanos, Pid, Tid, VirtAddr};
use memlat_analysis::model::sample::{Batch, Column, to_id};
use memlat_analysis::model::sideband::{Protection, Sideband, Touch};

use super::address_spaces::{AddressSpaces, Presence};
use super::homes::SampledAddress;
use super::space::{Hit, LiveSpace};

/// One unexplained address speaks for this many bytes on each side.
const NEIGHBOURHOOD: u64 = 64 << 10;
/// realloc moves only blocks of at least this size with mremap, so only such a hole can be filled unnoticed.
const LARGE_FILE: u64 = 128 << 10;
/// A process with samples in this many rounds gets all its binaries written, from which a report knows its runtime.
const ESTABLISHED_ROUNDS: u32 = 5;
/// Two are enough to show that a stack is handed from thread to thread.
const MAX_STACKS_OF_A_MAPPING: u8 = 2;

/// What samples have asked for.
#[derive(Default)]
pub struct Needs {
    pub records: Vec<Sideband>,
    /// Addresses that no known mapping holds.
    pub unexplained: Vec<SampledAddress>,
    /// Addresses in large mappings of data files, which may have been unmapped without a record.
    pub in_files: Vec<SampledAddress>,
}

/// The samples that need nothing more. `pid` is as the column has it.
#[derive(Clone, Default)]
struct Settled {
    pid: u64,
    addresses: Range<u64>,
    times: Range<Nanos>,
}

/// Most samples fall where one of the last few did.
#[derive(Default)]
struct Recent([Settled; 4]);

impl Recent {
    #[inline]
    fn settle(&mut self, pid: u64, address: u64, time: Nanos, spaces: &AddressSpaces, needs: &mut Needs) {
        let holds = |it: &Settled| it.pid == pid && it.addresses.contains(&address) && it.times.contains(&time);
        if address == 0 || VirtAddr(address).is_kernel() || self.0.iter().any(holds) {
            return;
        }
        if let Some(process) = to_id(pid).filter(|&process| process != 0) {
            let (addresses, times) = needs.address(spaces, process, address, time);
            self.0.rotate_right(1);
            self.0[0] = Settled { pid, addresses, times };
        }
    }
}

impl Needs {
    pub fn append(&mut self, mut other: Self) {
        self.records.append(&mut other.records);
        self.unexplained.append(&mut other.unexplained);
        self.in_files.append(&mut other.in_files);
    }

    /// Looks at the samples of `batch` that were taken within `times`.
    pub fn samples(&mut self, spaces: &AddressSpaces, batch: &Batch, times: Range<Nanos>) {
        let (mut code, mut data, mut callers) = (Recent::default(), Recent::default(), Recent::default());
        let mut named = (0, 0, 0..0);
        let mut frames = &batch.frames[..];
        let [pids, tids, taken, ips, addresses, depths] =
            [Column::Pid, Column::Tid, Column::Time, Column::Ip, Column::Address, Column::StackDepth]
                .map(|column| &batch[column]);
        for (&pid, &tid, &time, &ip, &address, &depth) in izip!(pids, tids, taken, ips, addresses, depths) {
            let own_frames = frames.split_off(..depth as usize).unwrap_or_default();
            if !times.contains(&time) {
                continue;
            }
            if (pid, tid) != (named.0, named.1) || !named.2.contains(&time) {
                let ids = to_id(pid).zip(to_id(tid));
                named = (pid, tid, ids.map_or(0..Nanos::MAX, |(pid, tid)| self.thread(spaces, pid, tid, time)));
            }
            code.settle(pid, ip, time, spaces, self);
            data.settle(pid, address, time, spaces, self);
            for &frame in own_frames {
                callers.settle(pid, frame, time, spaces, self);
            }
        }
    }

    /// Adds one of the recorder's own records, with what it refers to.
    pub fn record(&mut self, spaces: &AddressSpaces, record: Sideband) {
        match record {
            Sideband::Touch(Touch { time, pid, tid, address, ref frames, .. }) => {
                self.thread(spaces, pid, tid, time);
                self.address(spaces, pid, address, time);
                if let Some(space) = spaces.space(pid, time) {
                    // Even a record that adds no memory matters here: it says that some was replaced.
                    let remapped = space.at(address, time).map(|hit| &hit.mapped.record);
                    for deferred in remapped.into_iter().chain(&space.last_fork) {
                        spaces.write_naming(deferred, &mut self.records);
                    }
                }
                self.frames(spaces, pid, frames, time);
            }
            Sideband::Allocate { time, pid, ref frames, .. } => self.frames(spaces, pid, frames, time),
            Sideband::SmallBlocks(ref used) => {
                for stack in &used.stacks {
                    self.frames(spaces, used.pid, &stack.frames, used.time);
                }
            }
            Sideband::Stack { time, pid, pointer, .. } => {
                let Some(space) = spaces.space(pid, time) else { return };
                let Some(hit) = space.at(pointer, time) else { return };
                let another = |count| (count < MAX_STACKS_OF_A_MAPPING).then_some(count + 1);
                if hit.mapped.stacks.fetch_update(Ordering::Relaxed, Ordering::Relaxed, another).is_err() {
                    return;
                }
                self.mapping(spaces, space, &hit);
            }
            _ => {}
        }
        self.records.push(record);
    }

    fn frames(&mut self, spaces: &AddressSpaces, pid: Pid, frames: &[u64], time: Nanos) {
        let Some(space) = spaces.space(pid, time) else { return };
        for hit in frames.iter().filter_map(|&frame| space.at(frame, time)) {
            self.mapping(spaces, space, &hit);
        }
    }

    /// Returns the times for which this thread needs nothing more.
    fn thread(&mut self, spaces: &AddressSpaces, pid: Pid, tid: Tid, time: Nanos) -> Range<Nanos> {
        let Some(process) = spaces.processes.get(&pid) else { return 0..Nanos::MAX };
        let is_reused = || spaces.named_threads.lock().is_ok_and(|named| named.contains(&tid));
        let own = process.threads.get(tid).filter(|thread| !thread.has_leaders_name || is_reused());
        let threads = || own.into_iter().chain(process.threads.get(pid));
        let origin = spaces.space(pid, time).and_then(|space| space.origin.as_ref());
        for deferred in threads().filter_map(|thread| thread.name_at(time)).chain(origin) {
            spaces.write_naming(deferred, &mut self.records);
        }
        let changed = threads().map(|thread| thread.renamed()).fold(spaces.current_since(pid), Nanos::max);
        if time >= changed { changed..Nanos::MAX } else { time..time + 1 }
    }

    /// Returns the addresses and times for which this process needs nothing more.
    fn address(&mut self, spaces: &AddressSpaces, pid: Pid, address: u64, time: Nanos) -> (Range<u64>, Range<Nanos>) {
        let Some((space, hit)) = spaces.space(pid, time).and_then(|space| Some((space, space.at(address, time)?)))
        else {
            if let Presence::Unexplained = spaces.presence(pid, address, time) {
                self.unexplained.push((pid, address, time));
                return (address.saturating_sub(NEIGHBOURHOOD)..address + NEIGHBOURHOOD, time..Nanos::MAX);
            }
            return (0..0, 0..0);
        };
        let mut addresses = hit.addresses.clone();
        let region = &hit.mapped.region;
        if region.file.inode != 0 && !region.protection.is_executable() && addresses.end - addresses.start >= LARGE_FILE
        {
            self.in_files.push((pid, address, time));
        }
        match hit.mapped.explained_around(address) {
            Some(explained) => addresses = addresses.start.max(explained.start)..addresses.end.min(explained.end),
            None => self.mapping(spaces, space, &hit),
        }
        let later_spaces = spaces.processes[&pid].spaces.iter().map(|later| later.since).filter(|&since| since > time);
        (addresses, hit.times.start.max(space.since)..later_spaces.fold(hit.times.end, Nanos::min))
    }

    fn mapping(&mut self, spaces: &AddressSpaces, space: &LiveSpace, hit: &Hit) {
        if hit.mapped.is_sampled.swap(true, Ordering::Relaxed) {
            return;
        }
        let before = self.records.len();
        hit.mapped.write(&mut self.records);
        // A JVM puts the guard below a thread's stack after the stack is mapped.
        let below = hit.addresses.start.checked_sub(1).and_then(|address| space.ranges.get(address));
        if let Some((_, guard)) = below.filter(|(_, below)| below.region.protection == Protection::NONE) {
            guard.record.write(&mut self.records);
        }
        spaces.remember_named(&self.records[before..]);
        self.records.extend(spaces.files.mark_sampled(&hit.mapped.region.file));
    }
}

impl AddressSpaces {
    /// Counts a round in which the process had samples.
    pub fn count_sampled_round(&mut self, pid: Pid, out: &mut Vec<Sideband>) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.sampled_rounds += 1;
        // Again at each doubling, for libraries that were loaded since.
        if !process.sampled_rounds.is_multiple_of(ESTABLISHED_ROUNDS)
            || !(process.sampled_rounds / ESTABLISHED_ROUNDS).is_power_of_two()
        {
            return;
        }
        for (_, mapped) in self.processes[&pid].spaces.last().into_iter().flat_map(|space| space.ranges.iter()) {
            if mapped.region.protection.is_executable() && mapped.region.file.is_file() {
                self.write_naming(&mapped.record, out);
            }
        }
    }
}
