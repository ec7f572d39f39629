//! Replays allocations, frees and samples in the order of their times, to learn which block each sample fell in.
//!
//! A program can allocate millions of blocks a second, and nearly all are never sampled. So a large block goes into the
//! recording only at its first sample, dated back to its allocation, and its free follows only then:
//!
//! ```text
//! steps:     allocate A   allocate B   sample in B   free A   sample in B   free B
//! recorded:                            Allocate B                           Free B
//! ```
//!
//! Small blocks are not recorded at all. When a process ends, there is a summary for each instruction that used some.
//!
//! A name must not outlive its block, so where a free may have gone unseen the block is dropped: when another block takes its
//! place, in a child that does not report, when reports were lost, and when code that bypasses the library uses it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use memlat_analysis::model::ids::{Nanos, PAGE_BYTES, Pid};
use memlat_analysis::model::sideband::Sideband;

use super::blocks::{Blocks, Frames, LiveBlock, StackSlot};
use super::small::{Thinning, Uses};

/// Something that a process did.
pub enum HeapEvent {
    Allocate {
        addresses: Range<u64>,
        weight: u32,
        slot: StackSlot,
    },
    Free {
        address: u64,
    },
    Sample {
        address: u64,
        instruction: u64,
    },
    Exec {
        program: String,
    },
    Fork {
        parent: Pid,
    },
    ThreadStart,
    ThreadEnd,
    Map {
        addresses: Range<u64>,
        is_code: bool,
    },
    LibraryLoaded,
    /// A forked child has shown that it reports.
    ChildReports,
    /// It is about to load code whose calls of the allocator go unreported.
    Bypassed,
    /// It reports nothing more.
    Left,
}

/// Gives the return addresses of the allocation in a slot.
pub type Unwind<'a> = &'a mut dyn FnMut(StackSlot) -> Frames;

#[derive(Default)]
struct ProcessHeap {
    pid: Pid,
    started: Nanos,
    threads: usize,
    /// Shared with the parent until either changes.
    large: Arc<Blocks>,
    /// The parent's large blocks at the fork, until the child reports.
    inheritance: Option<Arc<Blocks>>,
    /// A child inherits none: they are many, and copying them for each would be slow.
    small: Blocks,
    uses: Uses,
    /// After [`HeapEvent::Bypassed`]: the code that has been mapped since.
    bypassing_code: Option<Vec<Range<u64>>>,
    /// The program's name, until it has loaded the library.
    lacks_library: Option<String>,
}

/// What the replay has found.
#[derive(Default)]
pub struct Replayed {
    /// What is not yet in the recording.
    pub sideband: Vec<Sideband>,
    pub thinning: Thinning,
    /// Large blocks of processes that the recorder does not know by that id.
    pub strays: u64,
    pub programs_without_library: BTreeSet<String>,
    pub processes_that_left: u64,
}

#[derive(Default)]
pub struct Replay {
    processes: HashMap<Pid, ProcessHeap>,
    /// The blocks whose stacks may still be in the channel.
    unsettled: Vec<(Pid, u64)>,
    pub outcome: Replayed,
}

impl Replay {
    pub fn apply(&mut self, time: Nanos, pid: Pid, step: HeapEvent, unwind: Unwind) {
        let new = || ProcessHeap { pid, started: time, threads: 1, ..ProcessHeap::default() };
        // A report from before the start is by a clock that is not the recorder's.
        let process = self.processes.get_mut(&pid).filter(|process| process.started <= time);
        match (step, process) {
            (HeapEvent::Exec { program }, _) => {
                self.end(pid);
                self.processes.insert(pid, ProcessHeap { lacks_library: Some(program), ..new() });
            }
            (HeapEvent::Fork { parent }, _) => {
                self.end(pid);
                self.settle(unwind);
                if let Some(parent) = self.processes.get(&parent) {
                    let child = ProcessHeap {
                        inheritance: Some(parent.large.clone()),
                        bypassing_code: parent.bypassing_code.clone(),
                        ..new()
                    };
                    self.processes.insert(pid, child);
                }
            }
            (HeapEvent::Allocate { slot: StackSlot::Large(_), .. }, None) => self.outcome.strays += 1,
            (_, None) => {}
            (HeapEvent::Allocate { addresses, weight, slot }, Some(process)) => {
                self.unsettled.push((pid, addresses.start));
                process.drop_blocks(time, addresses.clone(), &mut self.outcome);
                let block = LiveBlock::new(addresses, time, weight, slot);
                if let StackSlot::Large(_) = slot {
                    Arc::make_mut(&mut process.large).insert(block);
                } else {
                    self.outcome.thinning.allocated(&block);
                    process.small.insert(block);
                }
            }
            (HeapEvent::Free { address }, Some(process)) => process.free(time, address, &mut self.outcome),
            (HeapEvent::Sample { address, instruction }, Some(process)) => {
                process.sample(time, address, instruction, unwind, &mut self.outcome)
            }
            (HeapEvent::Map { addresses, is_code }, Some(process)) => {
                process.map(time, addresses, is_code, &mut self.outcome)
            }
            (HeapEvent::LibraryLoaded, Some(process)) => process.lacks_library = None,
            (HeapEvent::ChildReports, Some(process)) => process.large = process.inheritance.take().unwrap_or_default(),
            (HeapEvent::Bypassed, Some(process)) => _ = process.bypassing_code.get_or_insert_default(),
            (HeapEvent::Left, Some(process)) => {
                self.outcome.processes_that_left += 1;
                process.drop_blocks(time, 0..u64::MAX, &mut self.outcome);
            }
            (HeapEvent::ThreadStart, Some(process)) => process.threads += 1,
            (HeapEvent::ThreadEnd, Some(ProcessHeap { threads: 1, .. })) => self.end(pid),
            (HeapEvent::ThreadEnd, Some(process)) => process.threads -= 1,
        }
    }

    /// Unwinds the stacks of the blocks that are still live. It must come before their slots are given back.
    pub fn settle(&mut self, unwind: Unwind) {
        for (pid, start) in self.unsettled.drain(..) {
            let Some(process) = self.processes.get_mut(&pid) else { continue };
            if process.small.settle(start, &mut *unwind).is_none() && process.large.get(start).is_some() {
                Arc::make_mut(&mut process.large).settle(start, &mut *unwind);
            }
        }
    }

    /// A free was lost. It might be any block's, so all lose their names.
    pub fn drop_all_blocks(&mut self, time: Nanos) {
        for process in self.processes.values_mut() {
            process.inheritance = None;
            process.drop_blocks(time, 0..u64::MAX, &mut self.outcome);
        }
    }

    /// Ends every process. One that started after `loaded_by` may not have got to the library yet.
    pub fn finish(mut self, loaded_by: Nanos) -> Replayed {
        for process in self.processes.values_mut().filter(|process| process.started > loaded_by) {
            process.lacks_library = None;
        }
        for pid in Vec::from_iter(self.processes.keys().copied()) {
            self.end(pid);
        }
        self.outcome
    }

    fn end(&mut self, pid: Pid) {
        let Some(process) = self.processes.remove(&pid) else { return };
        for block in process.small.iter() {
            self.outcome.thinning.forgotten(block);
        }
        self.outcome.sideband.extend(process.uses.into_sideband(pid));
        self.outcome.programs_without_library.extend(process.lacks_library);
    }
}

impl ProcessHeap {
    fn free(&mut self, time: Nanos, address: u64, outcome: &mut Replayed) {
        if let Some(block) = self.small.remove(address) {
            outcome.thinning.freed(&block);
        } else if let Some(block) = self.large.get(address) {
            if block.recorded_for == Some(self.started) {
                outcome.sideband.push(Sideband::Free { time, pid: self.pid, address });
            }
            Arc::make_mut(&mut self.large).remove(address);
        }
    }

    /// Frees the blocks that overlap the addresses.
    fn drop_blocks(&mut self, time: Nanos, addresses: Range<u64>, outcome: &mut Replayed) {
        while let Some(block) = self.large.overlapping(addresses.clone()).or(self.small.overlapping(addresses.clone()))
        {
            self.free(time, block.addresses.start, outcome);
        }
    }

    fn map(&mut self, time: Nanos, addresses: Range<u64>, is_code: bool, outcome: &mut Replayed) {
        match &mut self.bypassing_code {
            None => {}
            Some(code) if is_code => code.push(addresses),
            // The allocator gives a very large block a mapping of its own, so a new one there is another block's. Only the
            // first page tells, since the kernel reports a mapping together with any neighbours that it merges with.
            Some(_) => self.drop_blocks(time, addresses.start..addresses.start.saturating_add(PAGE_BYTES), outcome),
        }
    }

    fn sample(&mut self, time: Nanos, address: u64, instruction: u64, unwind: Unwind, outcome: &mut Replayed) {
        let at = address..address.saturating_add(1);
        if self.bypassing_code.iter().flatten().any(|code| code.contains(&instruction)) {
            // That code may have freed the block and allocated its own in the same place.
            return self.drop_blocks(time, at, outcome);
        }
        match self.large.overlapping(at.clone()) {
            Some(block) if block.recorded_for == Some(self.started) => {}
            Some(block) => outcome.sideband.extend(self.record(block.addresses.start, unwind)),
            None => {
                let start = self.small.overlapping(at).map(|block| block.addresses.start);
                let found = start.and_then(|start| self.small.settle(start, unwind));
                self.uses.add(time, instruction, found.map(|(block, frames, held)| (&*block, frames, held)));
            }
        }
    }

    fn record(&mut self, address: u64, unwind: Unwind) -> Option<Sideband> {
        let (block, frames, held) = Arc::make_mut(&mut self.large).settle(address, unwind)?;
        block.recorded_for = Some(self.started);
        let time = block.since.max(self.started);
        Some(Sideband::Allocate { time, pid: self.pid, address, size: block.bytes(), frames: frames.to_vec(), held })
    }
}

#[cfg(test)]
mod tests;
