//! The live blocks of each process. A block goes into the recording only when a sample falls in it, so the file grows
//! with the samples and not with the allocations.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::Sideband;

/// Return addresses, innermost first.
pub type Frames = Arc<[u64]>;

#[derive(Clone)]
struct Block {
    end: u64,
    since: Nanos,
    /// Until they are unwound, the turn of their slot in the channel. Most blocks are gone before that is needed.
    frames: Result<Frames, u64>,
    /// The start of the process in whose name the recording has it. A forked child needs its own note.
    noted_for: Option<Nanos>,
}

#[derive(Clone, Default)]
struct Live {
    by_address: BTreeMap<u64, Block>,
    /// How much each call stack has allocated now.
    held: HashMap<Frames, u64>,
}

/// One process's blocks.
pub struct Blocks {
    pid: Pid,
    started: Nanos,
    /// Shared with the parent until either changes.
    live: Arc<Live>,
}

impl Blocks {
    pub fn new(pid: Pid, started: Nanos) -> Self {
        Self { pid, started, live: Arc::default() }
    }

    pub fn started(&self) -> Nanos {
        self.started
    }

    /// All its blocks must have been settled.
    pub fn fork(&self, pid: Pid, started: Nanos) -> Self {
        Self { pid, started, live: self.live.clone() }
    }

    /// `turn` says where in the channel the block's stack is.
    pub fn allocate(&mut self, time: Nanos, address: u64, size: u64, turn: u64, notes: &mut Vec<Sideband>) {
        let end = address.saturating_add(size);
        // These were freed in a way that the library does not see.
        while let Some((&start, _)) = self.live.by_address.range(..end).next_back().filter(|(_, old)| old.end > address)
        {
            self.free(time, start, notes);
        }
        Arc::make_mut(&mut self.live)
            .by_address
            .insert(address, Block { end, since: time, frames: Err(turn), noted_for: None });
    }

    pub fn free(&mut self, time: Nanos, address: u64, notes: &mut Vec<Sideband>) {
        let live = Arc::make_mut(&mut self.live);
        let Some(block) = live.by_address.remove(&address) else { return };
        notes.extend((block.noted_for == Some(self.started)).then_some(Sideband::Free {
            time,
            pid: self.pid,
            address,
        }));
        if let Ok(frames) = block.frames
            && let Some(held) = live.held.get_mut(&frames)
        {
            *held = held.wrapping_sub(block.end - address);
            if *held == 0 {
                live.held.remove(&frames);
            }
        }
    }

    pub fn free_all(&mut self, time: Nanos, notes: &mut Vec<Sideband>) {
        while let Some((&address, _)) = self.live.by_address.first_key_value() {
            self.free(time, address, notes);
        }
    }

    /// Unwinds the stack of the block that starts here, unless that is done or the block is gone.
    pub fn settle(&mut self, address: u64, unwind: impl FnOnce(u64) -> Frames) {
        let Some(&Block { frames: Err(turn), end, .. }) = self.live.by_address.get(&address) else { return };
        let live = Arc::make_mut(&mut self.live);
        let entry = live.held.entry(unwind(turn));
        let frames = entry.key().clone();
        let held = entry.or_default();
        *held = held.wrapping_add(end - address);
        live.by_address.entry(address).and_modify(|block| block.frames = Ok(frames));
    }

    /// The note for the block that a sample fell in, if it is that block's first.
    pub fn sample(&mut self, address: u64, unwind: impl FnOnce(u64) -> Frames) -> Option<Sideband> {
        let is_news = |(_, block): &(_, &Block)| address < block.end && block.noted_for != Some(self.started);
        let (&address, _) = self.live.by_address.range(..=address).next_back().filter(is_news)?;
        self.settle(address, unwind);
        let live = Arc::make_mut(&mut self.live);
        let block = live.by_address.get_mut(&address)?;
        block.noted_for = Some(self.started);
        let frames = block.frames.as_ref().ok()?;
        Some(Sideband::Allocate {
            time: block.since.max(self.started),
            pid: self.pid,
            address,
            size: block.end - address,
            frames: frames.to_vec(),
            held: *live.held.get(frames)?,
        })
    }
}
