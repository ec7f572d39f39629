//! Which thread, address space and mapping an id or address meant at each moment.

mod mappings;
mod ranges;
pub mod replay;
mod spans;
mod tasks;
mod window;

use foldhash::HashMap;
use mappings::{Mapper, OwnMappings, SpaceLayout};
pub(crate) use mappings::{Mapping, MappingId};
pub use ranges::Ranges;
use replay::{TaskChange, change_of};
pub(crate) use spans::{Span, Spans};
pub(crate) use tasks::{SpaceId, Tasks};
pub(crate) use window::{Questions, Window};

use crate::model::ids::{Nanos, VirtAddr};
use crate::model::name::Names;
use crate::model::sideband::{FileId, MmapRecord, Sideband};
use crate::resolve::symbols::{Location, Module, ModuleId};

pub(crate) struct Spaces {
    pub names: Names,
    pub tasks: Tasks,
    /// By [`MappingId`].
    pub mappings: Vec<Mapping>,
    /// By [`ModuleId`].
    pub modules: Vec<Module>,
    /// By [`SpaceId`]. Many forked processes map nothing.
    own: Vec<Option<Box<OwnMappings>>>,
    kernel: Spans<MappingId>,
}

impl Spaces {
    /// From side-band records that are sorted by time.
    pub fn new(sideband: &[Sideband], names: &Names) -> Self {
        let mut tasks = Tasks::default();
        let mut mapper = Mapper::new(sideband, names);
        let mut kernel = SpaceLayout::default();
        let mut layouts: HashMap<SpaceId, SpaceLayout> = HashMap::default();
        for (time, task, change) in sideband.iter().filter_map(change_of) {
            if matches!(change, TaskChange::Executed(_) | TaskChange::Exited) && task.pid == task.tid {
                end_copy(&mut layouts, tasks.space(task.pid, time));
            }
            match change {
                TaskChange::Mapped(map) if map.pid == MmapRecord::KERNEL => {
                    mapper.add(map, SpaceId::UNKNOWN, &mut kernel)
                }
                TaskChange::Mapped(map) => {
                    let space = tasks.current_space(map.pid);
                    mapper.add(map, space, layouts.entry(space).or_default());
                }
                TaskChange::Renamed(name) => tasks.rename(time, task, names.intern(name)),
                TaskChange::Executed(name) => {
                    tasks.rename(time, task, names.intern(name));
                    tasks.exec(time, task.pid);
                }
                TaskChange::ThreadStarted { parent } => {
                    tasks.start_thread(time, task.tid, parent);
                }
                TaskChange::Forked { parent } => {
                    let (child, parent) = tasks.fork(time, task, parent);
                    layouts.insert(child, layouts.get(&parent).map(SpaceLayout::inherited).unwrap_or_default());
                }
                TaskChange::Exited => {}
            }
        }
        let finish = |space| Some(Box::new(layouts.remove(&space).filter(SpaceLayout::has_mapped)?.finish()));
        let own = tasks.space_ids().map(finish).collect();
        let (mappings, modules) = mapper.finish();
        Self { names: names.clone(), tasks, mappings, modules, own, kernel: kernel.finish().mappings }
    }

    #[inline]
    fn own(&self, space: SpaceId) -> Option<&OwnMappings> {
        self.own[space.index()].as_deref()
    }

    #[inline]
    pub fn mapping(&self, id: MappingId) -> &Mapping {
        &self.mappings[id.index()]
    }

    pub fn mapping_at(&self, space: SpaceId, address: u64, time: Nanos) -> Option<MappingId> {
        self.mapping_within(space, address, time, &mut Window::default())
    }

    #[inline]
    pub fn mapping_within(&self, space: SpaceId, address: u64, time: Nanos, window: &mut Window) -> Option<MappingId> {
        if window.is_kernel(address) {
            return self.kernel.within(address, time, window).copied();
        }
        self.tasks.inherited(space, address, time, window, |space| Some(&self.own(space)?.mappings)).copied()
    }

    /// When the kernel last reported `address` as part of a merged mapping. Its memory may have been replaced then.
    pub fn last_reported(&self, space: SpaceId, address: u64, time: Nanos) -> Option<Nanos> {
        self.own(space)?.reports.at(address, time).copied()
    }

    /// The binary that holds an instruction, and where in it.
    #[inline]
    pub fn location(&self, mapping: Option<MappingId>, ip: u64) -> Option<Location> {
        if VirtAddr(ip).is_kernel() {
            return Some(Location { module: ModuleId::KERNEL, offset: ip });
        }
        let mapping = self.mapping(mapping?);
        let module = mapping.module?;
        let is_generated = &*self.modules[module.index()].file.path == FileId::JIT;
        let offset = if is_generated { ip } else { ip.wrapping_sub(mapping.range.start).wrapping_add(mapping.offset) };
        Some(Location { module, offset })
    }

    /// [`Self::location`] for an address in a process.
    pub fn location_at(&self, space: SpaceId, ip: u64, time: Nanos) -> Option<Location> {
        self.location(self.mapping_at(space, ip, time), ip)
    }
}

/// Frees a forked space's copy of its parent's layout, once its first thread has exited or run another program.
fn end_copy(layouts: &mut HashMap<SpaceId, SpaceLayout>, space: SpaceId) {
    match layouts.get_mut(&space).filter(|layout| layout.is_inherited) {
        Some(layout) if layout.has_mapped() => layout.end(),
        Some(_) => drop(layouts.remove(&space)),
        None => {}
    }
}

#[cfg(test)]
pub(crate) mod tests;
