//! Names data. An address belongs to the first of these that knows it: a `heap` block, a variable, the code that touched
//! it first (`first_touch`, then `regions`), and its mapping (`mappings`), which may be a stack, shared memory or a file.

mod caller;
mod first_touch;
mod heap;
mod label;
mod list;
mod managed;
mod mappings;
mod occupancy;
mod regions;
mod small_blocks;
#[cfg(test)]
mod tests;

pub(crate) use caller::Evidence;
pub(crate) use first_touch::Placed;
use foldhash::{HashMap, HashSet};
use heap::Heaps;
pub use label::{Base, CodeSite, Creator, HeapRuntime, Identity, Label, ObjectKind};
pub use list::Object;
pub(crate) use list::ObjectId;
use list::ObjectList;
pub(crate) use managed::GO_HEAP_START;
pub use managed::{GO_HEAP, JVM_LIBRARY};
use occupancy::Occupancy;
pub(crate) use regions::commonest_caller;

use crate::model::ids::Nanos;
use crate::resolve::spaces::{MappingId, SpaceId, Spaces, Spans, Window};
use crate::resolve::symbols::{ModuleId, Symbols};

/// The object at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FoundObject {
    pub object: ObjectId,
    /// The address that offsets count from: the start of the heap block or the variable, of the file, or else of the
    /// mapping.
    pub origin: u64,
}

pub(crate) struct Objects {
    list: ObjectList,
    kernel: ObjectId,
    /// By mapping: the object of whatever nothing else claims.
    whole: Vec<ObjectId>,
    /// What is named by its first touch.
    regions: HashMap<(SpaceId, MappingId), Spans<ObjectId>>,
    heaps: Heaps,
    /// By space and instruction: the object of the small blocks that it uses.
    small_blocks: HashMap<(SpaceId, u64), ObjectId>,
    small_block_objects: HashSet<ObjectId>,
    /// The sampled faults that placed a page.
    pub placed: Vec<Placed>,
}

impl Objects {
    pub fn new(evidence: Evidence) -> Self {
        let mut list = ObjectList::new(&evidence.spaces.names);
        let kernel = list.add(Base::Kernel, None);
        let whole = mappings::objects(evidence, &mut list);
        let base_of = |mapping: MappingId| list.get(whole[mapping.index()]).map(|object| object.label.base);
        let is_stack = |mapping| matches!(base_of(mapping), Some(Base::MainStack | Base::ThreadStack(_)));
        let (mut fillings, placed) = first_touch::sift(evidence, is_stack);
        fillings.retain(|&(_, mapping), _| !matches!(base_of(mapping), Some(Base::Managed(_))));
        let occupancy = Occupancy::new(evidence, &placed);
        mappings::measure(evidence.spaces, &whole, &occupancy, &mut list);
        let regions = regions::name(evidence.spaces, fillings, &occupancy, &mut list);
        let heaps = Heaps::new(evidence, &occupancy, &mut list);
        let small_blocks = small_blocks::by_instruction(evidence, &mut list);
        let small_block_objects = small_blocks.values().copied().collect();
        Self { list, kernel, whole, regions, heaps, small_blocks, small_block_objects, placed }
    }

    /// Whether [`FoundObject::origin`] is the start of this object. That of a small block is unknown.
    pub fn has_origin(&self, object: ObjectId) -> bool {
        object != 0 && object != self.kernel && !self.small_block_objects.contains(&object)
    }

    /// Whether [`Self::used_by`] changes any object.
    pub fn depend_on_instruction(&self) -> bool {
        !self.small_blocks.is_empty()
    }

    /// The object at an address, given the one that the address alone tells and the instruction that used it.
    pub fn used_by(&self, space: SpaceId, instruction: u64, by_address: ObjectId) -> ObjectId {
        let may_hold_blocks = self.list.get(by_address).is_some_and(|it| matches!(it.label.base, Base::Anonymous(_)));
        self.small_blocks.get(&(space, instruction)).copied().filter(|_| may_hold_blocks).unwrap_or(by_address)
    }

    /// The object at an address, given its space and the mapping that holds it. Narrows `window` to where that holds.
    #[inline]
    pub fn find(
        &self,
        (spaces, symbols): (&Spaces, &Symbols),
        (space, mapping): (SpaceId, Option<MappingId>),
        address: u64,
        time: Nanos,
        window: &mut Window,
    ) -> Option<FoundObject> {
        if window.is_kernel(address) {
            return Some(FoundObject { object: self.kernel, origin: 0 });
        }
        if let Some(block) = self.heaps.block_at(space, address, time, window) {
            return Some(FoundObject { object: block.object, origin: block.start });
        }
        let id = mapping?;
        let mapping = spaces.mapping(id);
        if let Some(image) = mapping.image {
            let offset = address.wrapping_sub(image.start);
            let (found, extent) = symbols.global_at(image.module, offset);
            let origin = image.start.wrapping_add(extent.start);
            window.keep_offsets(extent, offset, address);
            if let Some(index) = found {
                return Some(FoundObject { object: u64::from(image.module.0) << 32 | u64::from(index), origin });
            }
        }
        let region = spaces.tasks.inherited(space, address, time, window, |space| self.regions.get(&(space, id)));
        let file_offset = if mapping.is_anonymous() { 0 } else { mapping.offset };
        Some(FoundObject {
            object: *region.unwrap_or(&self.whole[id.index()]),
            origin: mapping.range.start.wrapping_sub(file_offset),
        })
    }

    /// The object of [`Self::find`].
    #[inline]
    pub fn within(
        &self,
        resolvers: (&Spaces, &Symbols),
        place: (SpaceId, Option<MappingId>),
        address: u64,
        time: Nanos,
        window: &mut Window,
    ) -> Option<ObjectId> {
        self.find(resolvers, place, address, time, window).map(|found| found.object)
    }

    pub fn get(&self, symbols: &Symbols, id: ObjectId) -> Option<Object> {
        // Module 0 is the kernel, whose variables are not named.
        match id >> 32 {
            0 => self.list.get(id).copied(),
            module => {
                let (name, bytes) = symbols.global(ModuleId(module as u32), id as u32)?;
                Some(Object::new(Base::Variable(symbols.names.intern(&name)).into(), Some(bytes), &symbols.names))
            }
        }
    }
}
