//! The live blocks of one process.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use memlat_analysis::model::ids::Nanos;

/// Return addresses, innermost first.
pub type Frames = Arc<[u64]>;

/// Where in the channel an allocation's stack is: the turn of its slot in one of the queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackSlot {
    Large(u64),
    Small(u64),
}

#[derive(Clone)]
enum Stack {
    /// Most blocks are gone before their stack is needed.
    InChannel(StackSlot),
    Unwound(Frames),
}

#[derive(Clone)]
pub struct LiveBlock {
    pub addresses: Range<u64>,
    pub since: Nanos,
    /// How many blocks it stands for.
    pub weight: u32,
    stack: Stack,
    /// The start of the process in whose name the recording has it. A forked child needs a record of its own.
    pub recorded_for: Option<Nanos>,
}

impl LiveBlock {
    pub fn new(addresses: Range<u64>, since: Nanos, weight: u32, slot: StackSlot) -> Self {
        Self { addresses, since, weight, stack: Stack::InChannel(slot), recorded_for: None }
    }

    pub fn bytes(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    fn weighted_bytes(&self) -> u64 {
        self.bytes().wrapping_mul(self.weight.into())
    }
}

/// Blocks that do not overlap.
#[derive(Clone, Default)]
pub struct Blocks {
    by_address: BTreeMap<u64, LiveBlock>,
    /// How much each call stack has allocated now.
    held: HashMap<Frames, u64>,
}

impl Blocks {
    /// The highest block that overlaps the addresses.
    pub fn overlapping(&self, addresses: Range<u64>) -> Option<&LiveBlock> {
        let (_, block) = self.by_address.range(..addresses.end).next_back()?;
        (block.addresses.end > addresses.start).then_some(block)
    }

    pub fn get(&self, start: u64) -> Option<&LiveBlock> {
        self.by_address.get(&start)
    }

    pub fn iter(&self) -> impl Iterator<Item = &LiveBlock> {
        self.by_address.values()
    }

    pub fn insert(&mut self, block: LiveBlock) {
        self.by_address.insert(block.addresses.start, block);
    }

    pub fn remove(&mut self, start: u64) -> Option<LiveBlock> {
        let block = self.by_address.remove(&start)?;
        if let Stack::Unwound(frames) = &block.stack
            && let Some(held) = self.held.get_mut(frames)
        {
            *held = held.wrapping_sub(block.weighted_bytes());
            if *held == 0 {
                self.held.remove(frames);
            }
        }
        Some(block)
    }

    /// The block that starts here, its call stack, and how much that stack holds. It unwinds the stack if that is not done.
    pub fn settle(
        &mut self,
        start: u64,
        unwind: impl FnOnce(StackSlot) -> Frames,
    ) -> Option<(&mut LiveBlock, Frames, u64)> {
        let block = self.by_address.get_mut(&start)?;
        let (frames, added) = match &block.stack {
            Stack::InChannel(slot) => (unwind(*slot), block.weighted_bytes()),
            Stack::Unwound(frames) => (frames.clone(), 0),
        };
        // All the blocks of one stack share the first one's frames.
        let entry = self.held.entry(frames);
        let frames = entry.key().clone();
        let held = entry.or_default();
        *held = held.wrapping_add(added);
        block.stack = Stack::Unwound(frames.clone());
        Some((block, frames, *held))
    }
}
