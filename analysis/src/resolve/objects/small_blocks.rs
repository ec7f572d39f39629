//! Names small heap blocks through the instructions that use them.
//!
//! Only a few small blocks are followed, so most samples fall in one that is unknown. But an instruction tends to use one
//! kind of block. If all the known blocks that it was sampled in came from one site, its other samples in the heap are put
//! down to that site too.

use foldhash::HashMap;
use itertools::Itertools;

use super::caller::{Caller, Evidence};
use super::label::{Base, CodeSite, Creator, Label};
use super::list::{ObjectId, ObjectList};
use crate::model::sideband::{Sideband, SmallBlocks};
use crate::resolve::spaces::SpaceId;

/// If half of an instruction's blocks come from other sites, this many in a row miss them once in 64 times.
const MIN_BLOCKS: u64 = 6;
/// The known blocks must account for at least one in this many of the instruction's samples. Otherwise it mostly uses
/// other memory.
const MAX_SHORTFALL: u64 = 3;

type BytesByStack<'a> = HashMap<&'a [u64], u64>;

/// The object of the small blocks that an instruction uses, by its space and address.
pub(super) fn by_instruction(evidence: Evidence, list: &mut ObjectList) -> HashMap<(SpaceId, u64), ObjectId> {
    let mut by_instruction = HashMap::default();
    // Each site's object, and what each of its call stacks held.
    let mut sites: HashMap<(SpaceId, CodeSite), (ObjectId, BytesByStack)> = HashMap::default();
    for record in evidence.sideband {
        let Sideband::SmallBlocks(used) = record else { continue };
        let space = evidence.spaces.tasks.space(used.pid, used.time);
        let Some(site) = only_site(evidence, space, used) else { continue };
        let label = Label { base: Base::Heap, creator: Some(Creator::Allocation { site, via: None, ordinal: 0 }) };
        let (object, held) = sites.entry((space, site)).or_insert_with(|| (list.add(label, None), HashMap::default()));
        for stack in &used.stacks {
            let bytes = held.entry(&stack.frames).or_default();
            list.grow_by(*object, stack.estimated_bytes.saturating_sub(*bytes));
            *bytes = stack.estimated_bytes.max(*bytes);
        }
        by_instruction.insert((space, used.instruction), *object);
    }
    by_instruction
}

fn only_site(evidence: Evidence, space: SpaceId, used: &SmallBlocks) -> Option<CodeSite> {
    let sites = used.stacks.iter().map(|stack| Caller::own_calls(evidence, space, used.time, &stack.frames).next());
    // Resolving them before judging the counts also stores their names with the recording.
    let sites: Vec<CodeSite> = sites.collect::<Option<_>>()?;
    let blocks = used.stacks.iter().fold(0, |sum, stack| stack.blocks.saturating_add(sum));
    let explained = used.stacks.iter().fold(0, |sum, stack| stack.estimated_samples.saturating_add(sum));
    if blocks < MIN_BLOCKS || explained < used.samples / MAX_SHORTFALL {
        return None;
    }
    let same_line = sites.iter().copied().all_equal_value().ok();
    same_line.or_else(|| sites.iter().map(|site| site.without_line()).all_equal_value().ok())
}
