//! Names heap blocks by the code that allocated them.
//!
//! A call site's blocks are one object. But a wrapper, such as numpy's allocator or an `Allocate<T>`, is one site for all
//! the arrays of a program. So large blocks are told apart: by the next call further out that differs, and then, among
//! those that are live at one time, by a number.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use itertools::Itertools;

use super::caller::{Caller, Evidence};
use super::label::{Base, CodeSite, Creator, Label};
use super::list::{ObjectId, ObjectList};
use super::occupancy::Occupancy;
use crate::model::ids::Nanos;
use crate::model::sideband::Sideband;
use crate::resolve::spaces::{SpaceId, Span, Spans, Window};

const LARGE_BYTES: u64 = 1 << 20;
/// A large block has a number of its own only if it is at least one part in this many of all that its calls held. Smaller
/// ones are the chunks of a pool.
const MAX_PARTS: u64 = 16;

/// A block that has a name.
#[derive(Clone, Copy, Debug)]
pub(super) struct NamedBlock {
    pub object: ObjectId,
    pub start: u64,
}

pub(super) struct Heaps {
    /// By space, and empty without `--heap`. `None` marks freed memory.
    blocks: Vec<Spans<Option<NamedBlock>>>,
}

/// A block that a sample fell in.
struct SampledBlock {
    space: SpaceId,
    addresses: Range<u64>,
    /// The program's own calls, innermost first. There is at least one.
    calls: Rc<[CodeSite]>,
    /// How much its call stack held, in sampled blocks and others.
    held_by_stack: u64,
    via: Option<CodeSite>,
    ordinal: u32,
}

#[derive(Clone, Copy)]
enum HeapChange {
    Allocated,
    Freed,
}

/// A time, a change, and the index of its block.
type History = Vec<(Nanos, HeapChange, usize)>;

impl SampledBlock {
    fn bytes(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    /// What it has in common with the blocks among which it is numbered.
    fn family(&self) -> (SpaceId, CodeSite, Option<CodeSite>) {
        (self.space, self.calls[0], self.via)
    }

    fn label(&self) -> Label {
        let creator = Creator::Allocation { site: self.calls[0], via: self.via, ordinal: self.ordinal };
        Label { base: Base::Heap, creator: Some(creator) }
    }
}

impl Heaps {
    /// A forked child has records of its own for the blocks that it inherits.
    pub fn new(evidence: Evidence, occupancy: &Occupancy, list: &mut ObjectList) -> Self {
        let (mut blocks, history) = read(evidence);
        if blocks.is_empty() {
            return Self { blocks: Vec::new() };
        }
        look_through_wrappers(&mut blocks);
        let numbered = number(&mut blocks, &history);

        let mut spans: HashMap<SpaceId, Vec<Span<Option<NamedBlock>>>> = HashMap::default();
        // Each object, and how much its sampled blocks hold now.
        let mut objects: HashMap<(SpaceId, Label), (ObjectId, u64)> = HashMap::default();
        for (since, change, index) in history {
            let block = &blocks[index];
            let (object, held) =
                objects.entry((block.space, block.label())).or_insert_with(|| (list.add(block.label(), None), 0));
            let value = match change {
                HeapChange::Allocated => {
                    *held = held.saturating_add(block.bytes());
                    let bytes = match numbered[index] {
                        true => occupancy.bytes(block.space, &block.addresses, since),
                        false => block.held_by_stack.max(*held),
                    };
                    list.grow_to(*object, bytes);
                    Some(NamedBlock { object: *object, start: block.addresses.start })
                }
                HeapChange::Freed => {
                    *held = held.saturating_sub(block.bytes());
                    None
                }
            };
            spans.entry(block.space).or_default().push(Span { range: block.addresses.clone(), since, value });
        }
        let spaces = evidence.spaces.tasks.space_ids();
        Self { blocks: spaces.map(|space| Spans::new(spans.remove(&space).unwrap_or_default())).collect() }
    }

    #[inline]
    pub fn block_at(&self, space: SpaceId, address: u64, time: Nanos, window: &mut Window) -> Option<NamedBlock> {
        *self.blocks.get(space.index())?.within(address, time, window)?
    }
}

fn read(evidence: Evidence) -> (Vec<SampledBlock>, History) {
    let (mut blocks, mut history) = (Vec::new(), History::new());
    let mut stacks: HashMap<(SpaceId, &[u64]), Rc<[CodeSite]>> = HashMap::default();
    let mut live: HashMap<(SpaceId, u64), usize> = HashMap::default();
    for record in evidence.sideband {
        let (Sideband::Allocate { time, pid, address, .. } | Sideband::Free { time, pid, address }) = *record else {
            continue;
        };
        let space = evidence.spaces.tasks.space(pid, time);
        if let Some(index) = live.remove(&(space, address)) {
            history.push((time, HeapChange::Freed, index));
        }
        let Sideband::Allocate { size, ref frames, held, .. } = *record else { continue };
        let calls =
            stacks.entry((space, frames)).or_insert_with(|| Caller::own_calls(evidence, space, time, frames).collect());
        if calls.is_empty() {
            continue;
        }
        live.insert((space, address), blocks.len());
        history.push((time, HeapChange::Allocated, blocks.len()));
        let addresses = address..address.saturating_add(size);
        blocks.push(SampledBlock {
            space,
            addresses,
            calls: calls.clone(),
            held_by_stack: held,
            via: None,
            ordinal: 0,
        });
    }
    (blocks, history)
}

/// Gives the large blocks of each site the first call at which their stacks differ.
fn look_through_wrappers(blocks: &mut [SampledBlock]) {
    let large = blocks.iter_mut().filter(|block| block.bytes() >= LARGE_BYTES);
    for same_site in large.into_group_map_by(|block| (block.space, block.calls[0])).into_values() {
        let deepest = same_site.iter().map(|block| block.calls.len()).max().unwrap_or(0);
        let differ = |&depth: &usize| !same_site.iter().filter_map(|block| block.calls.get(depth)).all_equal();
        let Some(depth) = (1..deepest).find(differ) else { continue };
        for block in same_site {
            // An offset in a stripped interpreter or library says less than a number does.
            block.via = block.calls.get(depth).copied().filter(|call| matches!(call, CodeSite::Named { .. }));
        }
    }
}

/// Gives each large block the lowest number that no live block of its family has. Returns which blocks got one.
fn number(blocks: &mut [SampledBlock], history: &History) -> Vec<bool> {
    // Each family's bytes now, and at most.
    let mut held: HashMap<_, (u64, u64)> = HashMap::default();
    for &(_, change, index) in history {
        let block = &blocks[index];
        let (now, most) = held.entry(block.family()).or_default();
        *now = match change {
            HeapChange::Allocated => now.saturating_add(block.bytes()),
            HeapChange::Freed => now.saturating_sub(block.bytes()),
        };
        *most = block.held_by_stack.max(*now).max(*most);
    }
    let stands_alone = |block: &SampledBlock| block.bytes() >= LARGE_BYTES.max(held[&block.family()].1 / MAX_PARTS);
    let numbered = blocks.iter().map(stands_alone).collect_vec();

    // A family's smaller blocks share number 0.
    let mut taken: HashMap<_, BTreeSet<u32>> = HashMap::default();
    for (block, _) in blocks.iter().zip(&numbered).filter(|(_, is_numbered)| !**is_numbered) {
        taken.entry(block.family()).or_default().insert(0);
    }
    for &(_, change, index) in history.iter().filter(|&&(.., index)| numbered[index]) {
        let block = &mut blocks[index];
        let taken = taken.entry(block.family()).or_default();
        match change {
            HeapChange::Allocated => block.ordinal = (0..).find(|&ordinal| taken.insert(ordinal)).unwrap_or(0),
            HeapChange::Freed => _ = taken.remove(&block.ordinal),
        }
    }
    numbered
}
