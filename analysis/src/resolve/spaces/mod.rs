//! Which thread, address space and mapping an id or address meant at each moment.

mod mappings;
mod spans;
mod tasks;
mod window;

use foldhash::HashMap;
use mappings::{Layout, Mapper};
pub use mappings::{Mapping, MappingId};
pub use spans::{Span, Spans};
pub use tasks::{SpaceId, Tasks};
pub use window::{Questions, Window};

use crate::model::ids::{Nanos, VirtAddr};
use crate::model::name::Names;
use crate::model::sideband::{FileId, MmapRecord, Sideband};
use crate::resolve::symbols::{Location, Module, ModuleId};

pub struct Timeline {
    pub names: Names,
    pub tasks: Tasks,
    /// By [`MappingId`].
    pub mappings: Vec<Mapping>,
    /// By [`ModuleId`].
    pub modules: Vec<Module>,
    /// By [`SpaceId`].
    layouts: Vec<Spans<MappingId>>,
    /// By [`SpaceId`]: when the kernel last reported a range as part of a merged mapping.
    reports: Vec<Spans<Nanos>>,
    kernel: Spans<MappingId>,
}

impl Timeline {
    /// From notes that are sorted by time.
    pub fn new(notes: &[Sideband], names: &Names) -> Self {
        let mut tasks = Tasks::default();
        let mut mapper = Mapper::new(notes, names);
        let mut kernel = Layout::default();
        let mut layouts: HashMap<SpaceId, Layout> = HashMap::default();
        for note in notes {
            match note {
                Sideband::Mmap(map) if map.pid == MmapRecord::KERNEL => mapper.add(map, SpaceId::UNKNOWN, &mut kernel),
                Sideband::Mmap(map) => {
                    let space = tasks.current_space(map.pid);
                    mapper.add(map, space, layouts.entry(space).or_default());
                }
                _ => {
                    if let Sideband::Comm { time, pid, tid, exec: true, .. } | Sideband::Exit { time, pid, tid } = *note
                        && pid == tid
                        && let Some(layout) =
                            layouts.get_mut(&tasks.space(pid, time)).filter(|layout| layout.is_inherited)
                    {
                        mapper.end(layout);
                    }
                    if let Some((child, parent)) = tasks.apply(note, names) {
                        layouts.insert(child, layouts.get(&parent).map(Layout::inherited).unwrap_or_default());
                    }
                }
            }
        }
        let (layouts, reports) =
            tasks.spaces().map(|space| layouts.remove(&space).unwrap_or_default().finish()).unzip();
        let (mappings, modules) = mapper.finish();
        Self { names: names.clone(), tasks, mappings, modules, layouts, reports, kernel: kernel.finish().0 }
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
        self.tasks.inherited(space, address, time, window, |space| Some(&self.layouts[space.index()])).copied()
    }

    /// When the kernel last reported `address` as part of a merged mapping. Its memory may have been replaced then.
    pub fn last_reported(&self, space: SpaceId, address: u64, time: Nanos) -> Option<Nanos> {
        self.reports[space.index()].at(address, time).copied()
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

#[cfg(test)]
pub(crate) mod tests;
