//! Names data. An address belongs to the first of these that knows it: a heap block, a variable, a stack, shared
//! memory or a file, the code that first touched it, and its mapping.

mod first_touch;
mod heap;

pub(crate) use first_touch::{Placed, commonest_caller};
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::model::ids::Nanos;
use crate::model::name::{Name, Names};
use crate::model::sideband::{FileId, Sideband};
use crate::recording::Recording;
use crate::resolve::spaces::{Mapping, MappingId, SpaceId, Spans, Timeline, Window};
use crate::resolve::symbols::{Location, ModuleId, Site, Symbols};

const SMALL_BYTES: u64 = 1 << 20;

/// What kind of data an object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectKind {
    /// The heap blocks of one call site.
    Heap,
    /// A variable.
    Global,
    /// A thread's stack.
    Stack,
    /// Memory or a file that processes share.
    Shared,
    /// A privately mapped file.
    File,
    /// The part of a mapping that one function touched first.
    FirstTouch,
    /// Memory that has only its mapping's name.
    Mapping,
    /// The kernel's memory.
    Kernel,
}

/// A piece of data that a report can name. Several can have one name.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    /// What reports call it.
    pub name: Name,
    /// What it is.
    pub kind: ObjectKind,
    /// Its size. For a heap site, the most that was allocated at once.
    pub bytes: Option<u64>,
    /// Where its mapping starts. A buffer that is mapped again and again is many objects at one place.
    pub(crate) place: Option<(SpaceId, u64)>,
}

impl Object {
    /// The same object with another size.
    pub(crate) fn with_bytes(self, bytes: Option<u64>) -> Self {
        Self { bytes, ..self }
    }
}

/// The value of [`Column::Object`](crate::model::sample::Column::Object): 1 + an index into the list, or for a variable, which
/// is looked up only when a sample needs it, its module in the high half and its index in the low half.
pub(crate) type ObjectId = u64;

#[derive(Default)]
struct List(Vec<Object>);

impl List {
    fn add(&mut self, name: Name, kind: ObjectKind, bytes: Option<u64>) -> ObjectId {
        self.0.push(Object { name, kind, bytes, place: None });
        self.0.len() as ObjectId
    }

    /// Adds an object that is all or part of a mapping.
    fn add_in(&mut self, mapping: &Mapping, name: Name, kind: ObjectKind, bytes: u64) -> ObjectId {
        self.0.push(Object { name, kind, bytes: Some(bytes), place: Some((mapping.space, mapping.range.start)) });
        self.0.len() as ObjectId
    }

    fn grow_to(&mut self, id: ObjectId, bytes: u64) {
        let known = &mut self.0[id as usize - 1].bytes;
        *known = Some(bytes).max(*known);
    }
}

pub(crate) struct Objects {
    list: List,
    kernel: ObjectId,
    /// By mapping: the object of whatever nothing else claims.
    whole: Vec<ObjectId>,
    /// What is named by its first touch.
    regions: HashMap<(SpaceId, MappingId), Spans<ObjectId>>,
    /// By space. Empty without `--heap`.
    heaps: Vec<Spans<Option<ObjectId>>>,
    /// The sampled faults that placed a page.
    pub placed: Vec<Placed>,
}

/// The program's own code that touched or allocated something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Caller {
    location: Location,
    pub function: Option<Name>,
    line: Option<Name>,
}

impl Caller {
    fn find(recording: &Recording, space: SpaceId, time: Nanos, frames: impl Iterator<Item = u64>) -> Option<Self> {
        let locations = frames.map(|ip| recording.timeline().location_at(space, ip, time));
        let (location, Site { function, line, .. }) = recording.symbols().first_own(locations)?;
        Some(Self { location, function, line })
    }

    /// `init (grid.c:12)`, or `solver+0x1a2b` in a stripped binary.
    pub fn describe(&self, timeline: &Timeline) -> String {
        let in_module = || {
            format!(
                "{}+{:#x}",
                timeline.names.text(timeline.modules[self.location.module.index()].name),
                self.location.offset
            )
        };
        self.function.map_or_else(in_module, |function| timeline.names.code_place(function, self.line))
    }
}

impl Objects {
    pub fn new(recording: &Recording) -> Self {
        let timeline = recording.timeline();
        let mut list = List::default();
        let kernel = list.add(timeline.names.intern("[kernel]"), ObjectKind::Kernel, None);
        let later_parts =
            timeline.mappings.iter().filter(|mapping| mapping.offset > 0 && mapping.protection.is_writable());
        let loaded =
            later_parts.filter_map(|mapping| mapping.image.filter(|image| Some(image.module) == mapping.module));
        let mut common =
            CommonObjects { loaded: loaded.map(|image| image.module).collect(), ..CommonObjects::default() };
        let mut whole: Vec<ObjectId> =
            timeline.mappings.iter().map(|mapping| common.whole(mapping, &mut list, &timeline.names)).collect();
        name_stacks(recording, &mut list, &mut whole);
        let is_stack = |mapping: MappingId| list.0[whole[mapping.index()] as usize - 1].kind == ObjectKind::Stack;
        let (claims, placed) = first_touch::sift(recording, is_stack);
        let regions = first_touch::regions(timeline, claims, &mut list);
        Self { kernel, whole, regions, heaps: heap::blocks(recording, &mut list), placed, list }
    }

    /// The object at an address, given its space and the mapping that holds it. Narrows `window` to where that holds.
    #[inline]
    pub fn within(
        &self,
        (timeline, symbols): (&Timeline, &Symbols),
        (space, mapping): (SpaceId, Option<MappingId>),
        address: u64,
        time: Nanos,
        window: &mut Window,
    ) -> Option<ObjectId> {
        if window.is_kernel(address) {
            return Some(self.kernel);
        }
        if let Some(&Some(block)) = self.heaps.get(space.index()).and_then(|heap| heap.within(address, time, window)) {
            return Some(block);
        }
        if let Some(image) = timeline.mapping(mapping?).image {
            let offset = address.wrapping_sub(image.start);
            let (found, extent) = symbols.global_at(image.module, offset);
            window.keep_offsets(extent, offset, address);
            if let Some(index) = found {
                return Some(u64::from(image.module.0) << 32 | u64::from(index));
            }
        }
        let region =
            timeline.tasks.inherited(space, address, time, window, |space| self.regions.get(&(space, mapping?)));
        Some(*region.unwrap_or(&self.whole[mapping?.index()]))
    }

    pub fn get(&self, symbols: &Symbols, id: ObjectId) -> Option<Object> {
        // Module 0 is the kernel, whose variables are not named.
        match id >> 32 {
            0 => self.list.0.get(id.checked_sub(1)? as usize).copied(),
            module => {
                let (name, bytes) = symbols.global(ModuleId(module as u32), id as u32);
                Some(Object {
                    name: symbols.names.intern(&name),
                    kind: ObjectKind::Global,
                    bytes: Some(bytes),
                    place: None,
                })
            }
        }
    }
}

impl Recording {
    /// The object at an address of a space.
    pub(crate) fn object_at(&self, space: SpaceId, address: u64, time: Nanos) -> Option<ObjectId> {
        let place = (space, self.timeline().mapping_at(space, address, time));
        self.objects().within((self.timeline(), self.symbols()), place, address, time, &mut Window::default())
    }

    /// The object that a value of [`Column::Object`](crate::model::sample::Column::Object) stands for.
    pub fn object(&self, id: u64) -> Option<Object> {
        self.objects().get(self.symbols(), id)
    }
}

/// The objects that several mappings have in common.
#[derive(Default)]
struct CommonObjects {
    /// Binaries whose first mapping only reserves room for the rest, zeroed variables included.
    loaded: HashSet<ModuleId>,
    of_file: HashMap<(Option<u32>, Option<ModuleId>), ObjectId>,
    /// A process's small anonymous mappings are one object: there can be millions, and none matters alone.
    small: HashMap<(SpaceId, Name), ObjectId>,
    small_places: HashSet<(SpaceId, u64)>,
}

impl CommonObjects {
    /// The object of whatever nothing else claims in a mapping.
    fn whole(&mut self, mapping: &Mapping, list: &mut List, names: &Names) -> ObjectId {
        if mapping.is_anonymous() {
            let kind = if &*mapping.file.path == "[stack]" { ObjectKind::Stack } else { ObjectKind::Mapping };
            if mapping.bytes() >= SMALL_BYTES {
                return list.add_in(mapping, mapping.name, kind, mapping.bytes());
            }
            let id =
                *self.small.entry((mapping.space, mapping.name)).or_insert_with(|| list.add(mapping.name, kind, None));
            if self.small_places.insert((mapping.space, mapping.range.start)) {
                list.grow_to(id, list.0[id as usize - 1].bytes.unwrap_or(0) + mapping.bytes());
            }
            return id;
        }
        let file = (mapping.shared, mapping.module.filter(|_| mapping.shared.is_none()));
        let id = *self.of_file.entry(file).or_insert_with(|| match mapping.shared {
            None => list.add(mapping.name, ObjectKind::File, None),
            Some(_) => list.add(names.intern(&shared_name(&mapping.file)), ObjectKind::Shared, None),
        });
        if mapping.offset > 0 || !file.1.is_some_and(|module| self.loaded.contains(&module)) {
            list.grow_to(id, mapping.offset.saturating_add(mapping.bytes()));
        }
        id
    }
}

fn shared_name(file: &FileId) -> String {
    let FileId { path, inode, .. } = file.before_deletion();
    match path.strip_prefix("/memfd:") {
        // Many can have one name.
        Some(name) => format!("[memfd {name} {inode}]"),
        None if file.is_file() => path.to_string(),
        // This inode is the id that `ipcs` shows.
        None if path.starts_with("/SYSV") => format!("[SysV shared memory {inode}]"),
        None => format!("[shared memory {inode}]"),
    }
}

fn name_stacks(recording: &Recording, list: &mut List, whole: &mut [ObjectId]) {
    let timeline = recording.timeline();
    let mut owners = HashMap::default();
    for note in recording.notes() {
        let &Sideband::Stack { time, pid, tid, pointer } = note else { continue };
        let Some(id) = timeline.mapping_at(timeline.tasks.space(pid, time), pointer, time) else { continue };
        // Without a guard it may be a coroutine's stack inside a heap.
        let mapping = timeline.mapping(id);
        if mapping.is_guarded && mapping.is_anonymous() {
            // The C library hands a finished thread's stack to the next one.
            let is_reused = *owners.entry(id).or_insert(tid) != tid;
            let name = if is_reused { "[thread stack]".to_owned() } else { format!("[stack of thread {tid}]") };
            whole[id.index()] = list.add(timeline.names.intern(&name), ObjectKind::Stack, Some(mapping.bytes()));
        }
    }
}

#[cfg(test)]
mod tests;
