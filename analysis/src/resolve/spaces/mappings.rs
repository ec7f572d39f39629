//! Recovers the program's mappings from the kernel's reports.

use std::ops::Range;

use foldhash::HashMap;

use super::ranges::Ranges;
use super::replay::{self, Earlier, GUARD_BYTES, RangeSplit, STANDALONE_BYTES};
use super::spans::{Span, Spans};
use super::tasks::SpaceId;
use crate::model::ids::Nanos;
use crate::model::name::{Name, Names};
use crate::model::sideband::{FileId, MmapRecord, Protection, Sideband};
use crate::resolve::symbols::{Module, ModuleId};

/// What perf calls the kernel. Its mapping has `_text` appended, and that symbol's address as its offset.
const PERF_KERNEL: &str = "[kernel.kallsyms]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MappingId(pub u32);

impl MappingId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A binary as one process loaded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub module: ModuleId,
    pub start: u64,
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub range: Range<u64>,
    pub offset: u64,
    pub file: FileId,
    pub name: Name,
    pub space: SpaceId,
    pub since: Nanos,
    pub protection: Protection,
    /// Set for files and for generated code.
    pub module: Option<ModuleId>,
    /// The binary whose variables may lie here.
    pub image: Option<Image>,
    /// Set for shared memory: the same number in every process that maps it.
    pub shared: Option<u32>,
    /// It grew in steps, so it holds many allocations.
    pub is_arena: bool,
    /// It lies above a guard, as a thread's stack does.
    pub is_guarded: bool,
}

impl Mapping {
    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Whether it is the process's own memory, with no file behind it.
    pub fn is_anonymous(&self) -> bool {
        !self.file.is_file() && self.shared.is_none()
    }
}

/// The mappings at the two ends of a range that the kernel reported as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ends {
    low: MappingId,
    high: MappingId,
}

/// One address space while the records are replayed.
#[derive(Default)]
pub struct SpaceLayout {
    current: Ranges<Ends>,
    spans: Vec<Span<MappingId>>,
    reports: Vec<Span<Nanos>>,
    program_code: Option<Range<u64>>,
    pub is_inherited: bool,
}

/// What one address space mapped itself.
pub struct OwnMappings {
    pub mappings: Spans<MappingId>,
    /// When the kernel last reported a range as part of a merged mapping.
    pub reports: Spans<Nanos>,
}

impl SpaceLayout {
    pub fn inherited(&self) -> Self {
        Self {
            current: self.current.clone(),
            program_code: self.program_code.clone(),
            is_inherited: true,
            ..Self::default()
        }
    }

    /// Drops what only further mappings in this space would need.
    pub fn end(&mut self) {
        self.current = Ranges::default();
    }

    pub fn has_mapped(&self) -> bool {
        !self.spans.is_empty() || !self.reports.is_empty()
    }

    pub fn finish(self) -> OwnMappings {
        OwnMappings { mappings: Spans::new(self.spans), reports: Spans::new(self.reports) }
    }

    fn below(&self, address: u64) -> Option<(&Range<u64>, MappingId)> {
        self.current.get(address.checked_sub(1)?).map(|(range, ends)| (range, ends.high))
    }
}

pub struct Mapper {
    names: Names,
    mappings: Vec<Mapping>,
    modules: Vec<Module>,
    module_ids: HashMap<FileId, ModuleId>,
    shared_ids: HashMap<FileId, u32>,
    build_ids: HashMap<FileId, String>,
    image_starts: HashMap<(SpaceId, ModuleId), u64>,
}

impl Mapper {
    pub fn new(sideband: &[Sideband], names: &Names) -> Self {
        let build_ids: HashMap<_, _> = sideband
            .iter()
            .filter_map(|record| {
                if let Sideband::BuildId { file, build_id } = record {
                    Some((file.clone(), build_id.clone()))
                } else {
                    None
                }
            })
            .collect();
        let kernel =
            Module::new(FileId::named(FileId::KERNEL), build_ids.get(&FileId::named(PERF_KERNEL)).cloned(), names);
        Self {
            names: names.clone(),
            mappings: Vec::new(),
            modules: vec![kernel],
            module_ids: HashMap::default(),
            shared_ids: HashMap::default(),
            build_ids,
            image_starts: HashMap::default(),
        }
    }

    pub fn finish(self) -> (Vec<Mapping>, Vec<Module>) {
        (self.mappings, self.modules)
    }

    pub fn add(&mut self, map: &MmapRecord, space: SpaceId, layout: &mut SpaceLayout) {
        let whole = map.start..map.end;
        match &layout.program_code {
            Some(code) if replay::moves_code(map, code) => return,
            None if replay::is_binary_code(map) => layout.program_code = Some(whole.clone()),
            _ => {}
        }
        self.note_late_guard(map, layout);
        let RangeSplit { below, new, above } = replay::split(map, &layout.current, |ends| {
            let earlier = &self.mappings[ends.low.index()];
            Earlier {
                is_alike: earlier.is_anonymous() && earlier.file == map.file && earlier.protection == map.protection,
                is_merged: ends.low != ends.high,
            }
        });
        let (below, above) = (below.copied(), above.copied());
        let mut ends = [below, None, above];
        if !new.is_empty() {
            let neighbours = below.map(|ends| ends.high).into_iter().chain(above.map(|ends| ends.low));
            let mapping = self.describe(map, new.clone(), space, layout);
            let id = self.store(mapping, neighbours);
            layout.spans.push(Span { range: new, since: map.time, value: id });
            ends[1] = Some(Ends { low: id, high: id });
        }
        if below.or(above).is_some() {
            layout.reports.push(Span { range: whole.clone(), since: map.time, value: map.time });
        }
        if let Some(ends) = ends.into_iter().flatten().reduce(|low, high| Ends { low: low.low, high: high.high }) {
            layout.current.insert(whole, ends, |_, _| {});
        }
    }

    /// A JVM makes the lowest pages of a thread's stack its guard after the thread has started.
    fn note_late_guard(&mut self, map: &MmapRecord, layout: &SpaceLayout) {
        let is_guard = map.protection == Protection::NONE && map.end - map.start <= GUARD_BYTES;
        if let Some((_, ends)) = layout.current.get(map.end).filter(|_| is_guard) {
            let above = &mut self.mappings[ends.low.index()];
            above.is_guarded |= above.range.start == map.start && above.protection.is_writable();
        }
    }

    /// Adds the mapping, or lets a neighbour grow by it.
    fn store(&mut self, new: Mapping, mut neighbours: impl Iterator<Item = MappingId>) -> MappingId {
        let is_small =
            |mapping: &Mapping| mapping.bytes() < STANDALONE_BYTES && mapping.image.is_none() && !mapping.is_guarded;
        let grows = |id: &MappingId| {
            let old = &self.mappings[id.index()];
            let is_arena = new.is_arena || is_small(&new) && (old.is_arena || is_small(old));
            is_arena && old.space == new.space && (old.range.end == new.range.start || old.range.start == new.range.end)
        };
        let Some(id) = neighbours.find(grows) else {
            self.mappings.push(new);
            return MappingId(self.mappings.len() as u32 - 1);
        };
        let old = &mut self.mappings[id.index()];
        old.range = old.range.start.min(new.range.start)..old.range.end.max(new.range.end);
        old.is_arena = true;
        id
    }

    fn describe(&mut self, map: &MmapRecord, range: Range<u64>, space: SpaceId, layout: &SpaceLayout) -> Mapping {
        let name = match &*map.file.path {
            "" | FileId::ANONYMOUS => "[anon]",
            path if path.starts_with(PERF_KERNEL) => {
                self.modules[ModuleId::KERNEL.index()].kernel_text = Some(map.offset);
                FileId::KERNEL
            }
            path => path,
        };
        let module = self.module(map);
        let below = layout.below(range.start).map(|(range, id)| (range, &self.mappings[id.index()]));
        let is_guarded = below.is_some_and(|(guard, below)| {
            below.protection == Protection::NONE && range.start - guard.start <= GUARD_BYTES
        });
        let image_below = below.filter(|(_, below)| below.file.is_file()).and_then(|(_, below)| below.image);
        let image = match module.filter(|_| map.file.is_file()) {
            // Zeroed variables follow a binary's last segment as anonymous memory.
            None => image_below,
            Some(module) => image_below.filter(|image| image.module == module).or_else(|| {
                if map.offset == 0 {
                    self.image_starts.insert((space, module), map.start);
                }
                self.image_starts.get(&(space, module)).map(|&start| Image { module, start })
            }),
        };
        let next_shared = self.shared_ids.len() as u32;
        let is_identified = map.file.inode != 0 || map.file.device != (0, 0) || map.file.is_file();
        Mapping {
            range,
            offset: map.offset,
            file: map.file.clone(),
            name: self.names.intern(name),
            space,
            since: map.time,
            protection: map.protection,
            module,
            image,
            shared: (map.shared && is_identified)
                .then(|| *self.shared_ids.entry(map.file.before_deletion()).or_insert(next_shared)),
            is_arena: matches!(name, "[heap]" | "[stack]"),
            is_guarded,
        }
    }

    fn module(&mut self, map: &MmapRecord) -> Option<ModuleId> {
        let is_code = map.protection.is_executable() && map.pid != MmapRecord::KERNEL;
        let file = match &*map.file.path {
            "[vdso]" | "[vsyscall]" => map.file.clone(),
            _ if is_code && map.holds_generated_code() => FileId::jit(map.pid),
            _ if map.file.is_file() => map.file.clone(),
            _ => return None,
        };
        let id = *self.module_ids.entry(file).or_insert_with_key(|file| {
            let build_id = self.build_ids.get(file).or_else(|| self.build_ids.get(&FileId::named(&file.path)));
            self.modules.push(Module::new(file.clone(), build_id.cloned(), &self.names));
            ModuleId(self.modules.len() as u32 - 1)
        });
        let known = &mut self.modules[id.index()].build_id;
        *known = known.take().or_else(|| map.build_id.clone());
        Some(id)
    }
}
