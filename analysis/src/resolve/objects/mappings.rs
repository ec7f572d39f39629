//! Names whole mappings: the object of whatever no block, variable or first touch claims.

use foldhash::{HashMap, HashSet};
use rangemap::RangeSet;

use super::caller::Evidence;
use super::label::Base;
use super::list::{ObjectId, ObjectList};
use super::managed::ManagedHeaps;
use super::occupancy::Occupancy;
use crate::model::name::{Name, Names};
use crate::model::sideband::{FileId, Sideband};
use crate::resolve::spaces::{Mapping, SpaceId, Spaces};
use crate::resolve::symbols::ModuleId;

const SMALL_BYTES: u64 = 1 << 20;

/// Each mapping's object, by its id.
pub(super) fn objects(evidence: Evidence, list: &mut ObjectList) -> Vec<ObjectId> {
    let spaces = evidence.spaces;
    let later_parts = spaces.mappings.iter().filter(|mapping| mapping.offset > 0 && mapping.protection.is_writable());
    let loaded = later_parts.filter_map(|mapping| mapping.image.filter(|image| Some(image.module) == mapping.module));
    let mut common = CommonObjects { loaded: loaded.map(|image| image.module).collect(), ..CommonObjects::default() };
    let managed = ManagedHeaps::new(&spaces.mappings);
    let object = |mapping: &Mapping| match managed.runtime_of(mapping) {
        Some(runtime) => *common.managed.entry(mapping.space).or_insert_with(|| list.add(Base::Managed(runtime), None)),
        None if mapping.is_anonymous() => common.of_anonymous(mapping, list),
        None => common.of_file(mapping, list, &spaces.names),
    };
    let mut whole: Vec<ObjectId> = spaces.mappings.iter().map(object).collect();
    name_stacks(evidence, list, &mut whole);
    whole
}

/// Sets the sizes of large anonymous mappings and of managed heaps to what they occupy.
pub(super) fn measure(spaces: &Spaces, whole: &[ObjectId], occupancy: &Occupancy, list: &mut ObjectList) {
    // A runtime gives parts of its heap back and maps them again, so its mappings overlap.
    let mut managed: HashMap<(SpaceId, ObjectId), RangeSet<u64>> = HashMap::default();
    for (mapping, &id) in spaces.mappings.iter().zip(whole) {
        if list.get(id).is_some_and(|object| matches!(object.label.base, Base::Managed(_))) {
            // ZGC maps its file three times over.
            let start = if mapping.is_anonymous() { mapping.range.start } else { mapping.offset };
            if start < start.saturating_add(mapping.bytes()) {
                managed.entry((mapping.space, id)).or_default().insert(start..start.saturating_add(mapping.bytes()));
            }
        } else if mapping.is_anonymous() && mapping.bytes() >= SMALL_BYTES {
            list.set_bytes(id, occupancy.bytes(mapping.space, &mapping.range, mapping.since));
        }
    }
    for ((space, id), ranges) in managed {
        list.set_bytes(id, ranges.iter().map(|range| occupancy.bytes(space, range, 0)).sum());
    }
}

/// The objects that several mappings have in common.
#[derive(Default)]
struct CommonObjects {
    /// Binaries whose first mapping only reserves room for the rest, zeroed variables included.
    loaded: HashSet<ModuleId>,
    of_file: HashMap<(Option<u32>, Option<ModuleId>), ObjectId>,
    managed: HashMap<SpaceId, ObjectId>,
    /// A process's small anonymous mappings are one object: there can be millions, and none matters alone.
    small: HashMap<(SpaceId, Name), ObjectId>,
    small_places: HashSet<(SpaceId, u64)>,
}

impl CommonObjects {
    fn of_anonymous(&mut self, mapping: &Mapping, list: &mut ObjectList) -> ObjectId {
        let base = if &*mapping.file.path == "[stack]" { Base::MainStack } else { Base::Anonymous(mapping.name) };
        if mapping.bytes() >= SMALL_BYTES {
            return list.add_in(mapping, base, Some(mapping.bytes()));
        }
        let id = *self.small.entry((mapping.space, mapping.name)).or_insert_with(|| list.add(base, None));
        if self.small_places.insert((mapping.space, mapping.range.start)) {
            list.grow_by(id, mapping.bytes());
        }
        id
    }

    fn of_file(&mut self, mapping: &Mapping, list: &mut ObjectList, names: &Names) -> ObjectId {
        let private_module = mapping.module.filter(|_| mapping.shared.is_none());
        let id = *self.of_file.entry((mapping.shared, private_module)).or_insert_with(|| match mapping.shared {
            None => list.add(Base::File(mapping.name), None),
            Some(_) => list.add(shared_base(&mapping.file, names), None),
        });
        if mapping.offset > 0 || !private_module.is_some_and(|module| self.loaded.contains(&module)) {
            list.grow_to(id, mapping.offset.saturating_add(mapping.bytes()));
        }
        id
    }
}

fn shared_base(file: &FileId, names: &Names) -> Base {
    let FileId { path, inode, .. } = file.before_deletion();
    match path.strip_prefix("/memfd:") {
        Some(name) => Base::Memfd { name: names.intern(name), inode },
        None if file.is_file() => Base::SharedFile(names.intern(&path)),
        None if path.starts_with("/SYSV") => Base::SysV(inode),
        None => Base::SharedAnonymous(inode),
    }
}

fn name_stacks(evidence: Evidence, list: &mut ObjectList, whole: &mut [ObjectId]) {
    let spaces = evidence.spaces;
    let mut owners = HashMap::default();
    for record in evidence.sideband {
        let &Sideband::Stack { time, pid, tid, pointer } = record else { continue };
        let Some(id) = spaces.mapping_at(spaces.tasks.space(pid, time), pointer, time) else { continue };
        // Without a guard it may be a coroutine's stack inside a heap.
        let mapping = spaces.mapping(id);
        if mapping.is_guarded && mapping.is_anonymous() {
            // The C library hands a finished thread's stack to the next one.
            let is_first_owner = *owners.entry(id).or_insert(tid) == tid;
            whole[id.index()] = list.add(Base::ThreadStack(is_first_owner.then_some(tid)), Some(mapping.bytes()));
        }
    }
}
