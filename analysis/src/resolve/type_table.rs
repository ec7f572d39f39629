//! The type and field of each sampled instruction, from the recording if it has them and else from the binaries.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::code::types::{self, DebugFiles, SampledAddresses};
use super::symbols::{Location, Module, ModuleId, Symbols, is_runtime_library};
use crate::model::layout::{Layout, ModuleTypes, TypedAccess};
use crate::model::name::{Name, Names};
use crate::model::sample::from_id;
use crate::model::sideband::{FileId, Sideband};

/// A side-band record holds at most about this many fields and instructions, so that it fits a block.
const ITEMS_PER_RECORD: usize = 4096;

/// The values of the type columns for one instruction. All are 0 where it has no type.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Typed {
    pub ty: u64,
    pub field: u64,
    pub field_size: u64,
}

pub(crate) struct TypeTable {
    parts: Vec<ModuleTypes>,
    instructions: HashMap<Location, Typed>,
}

impl TypeTable {
    /// `sampled` reads the samples. It is called only if the recording lacks types that a binary can give.
    pub fn new<'a>(
        modules: &[Module],
        sideband: &[Sideband],
        symbols: &Symbols,
        sampled: impl FnOnce() -> &'a [(Location, SampledAddresses)],
    ) -> Self {
        let stored =
            sideband.iter().filter_map(|record| if let Sideband::Types(part) = record { Some(part) } else { None });
        let mut parts = stored.cloned().collect_vec();
        let ids: HashMap<_, _> = modules.iter().zip(0..).map(|(module, id)| (&module.file, ModuleId(id))).collect();
        let can_be_improved = |part: &ModuleTypes| {
            let has_debug_info_now = |&id| with_debug_files(symbols, id, |_| Some(())).is_some();
            !part.has_debug_info
                && !is_runtime_library(&part.file)
                && ids.get(&part.file).is_some_and(has_debug_info_now)
        };
        let stored = parts.len();
        parts.retain(|part| !can_be_improved(part));
        if stored == 0 || parts.len() < stored {
            let known: HashSet<_> = parts.iter().filter_map(|part| ids.get(&part.file).copied()).collect();
            let mut by_module: BTreeMap<u32, BTreeMap<u64, SampledAddresses>> = BTreeMap::new();
            let is_binary = |id: ModuleId| id != ModuleId::KERNEL && &*modules[id.index()].file.path != FileId::JIT;
            let accesses = sampled().iter().filter(|(at, addresses)| addresses.samples > 0 && is_binary(at.module));
            for &(location, addresses) in accesses.filter(|(at, _)| !known.contains(&at.module)) {
                by_module.entry(location.module.0).or_default().insert(location.offset, addresses);
            }
            for (id, instructions) in by_module {
                let file = modules[id as usize].file.clone();
                parts.extend(split(ModuleTypes { file, ..infer(symbols, ModuleId(id), &instructions) }));
            }
        }
        let mut instructions = HashMap::default();
        for (part, &module) in parts.iter().filter_map(|part| Some((part, ids.get(&part.file)?))) {
            let located = |access: &TypedAccess| {
                Some((Location { module, offset: access.instruction }, typed(part, access, &symbols.names)?))
            };
            instructions.extend(part.accesses.iter().filter_map(located));
        }
        Self { parts, instructions }
    }

    pub fn at(&self, location: Location) -> Typed {
        self.instructions.get(&location).copied().unwrap_or_default()
    }

    /// Every type that an instruction accesses. One can come more than once.
    pub fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.parts.iter().flat_map(|part| &part.layouts)
    }

    /// All of it, to be stored.
    pub fn records(&self) -> impl Iterator<Item = Sideband> {
        self.parts.iter().cloned().map(Sideband::Types)
    }
}

fn infer(symbols: &Symbols, module: ModuleId, instructions: &BTreeMap<u64, SampledAddresses>) -> ModuleTypes {
    let mut found = with_debug_files(symbols, module, |files| types::infer(files, instructions)).unwrap_or_default();
    let typed: HashSet<u64> = found.accesses.iter().map(|access| access.instruction).collect();
    let is_in_tree_function = |&offset: &u64| {
        let function = symbols.names.text_of(symbols.site(Location { module, offset }).function);
        function.is_some_and(|name| types::is_tree_function(&name))
    };
    let in_trees =
        instructions.keys().copied().filter(|offset| !typed.contains(offset)).filter(is_in_tree_function).collect_vec();
    if !in_trees.is_empty() {
        symbols.with_elf(module, |elf| elf.text().map(|text| types::add_tree_links(&mut found, text, &in_trees)));
    }
    found
}

fn with_debug_files<T>(symbols: &Symbols, module: ModuleId, read: impl FnOnce(&DebugFiles) -> Option<T>) -> Option<T> {
    symbols.with_elf(module, |elf| {
        let (debug, supplement) = elf.dwarf_files()?;
        read(&DebugFiles { text: elf.text()?, debug, supplement })
    })?
}

fn typed(part: &ModuleTypes, access: &TypedAccess, names: &Names) -> Option<Typed> {
    let with_number = |name: &str, number: u64| {
        let number = u32::try_from(number).ok().filter(|&number| number < u32::MAX);
        from_id(number) << 32 | Name::to_column(Some(names.intern(name)))
    };
    let layout = part.layouts.get(access.layout)?;
    let field = access.field.and_then(|field| layout.fields.get(field));
    Some(Typed {
        ty: with_number(&layout.name, layout.size),
        field: field.map_or(0, |field| with_number(&field.path, field.offset)),
        field_size: field.and_then(|field| field.size).unwrap_or(0),
    })
}

/// The same types in parts that each fit a block. There is at least one.
fn split(whole: ModuleTypes) -> Vec<ModuleTypes> {
    let empty = ModuleTypes { file: whole.file, has_debug_info: whole.has_debug_info, ..ModuleTypes::default() };
    let (mut parts, mut part, mut items) = (Vec::new(), empty.clone(), 0);
    let mut accesses = whole.accesses.into_iter().into_group_map_by(|access| access.layout);
    for (index, layout) in whole.layouts.into_iter().enumerate() {
        for accesses in accesses.remove(&index).unwrap_or_default().chunks(ITEMS_PER_RECORD) {
            if items > ITEMS_PER_RECORD {
                parts.push(std::mem::replace(&mut part, empty.clone()));
                items = 0;
            }
            items += layout.fields.len() + accesses.len();
            part.accesses.extend(accesses.iter().map(|&access| TypedAccess { layout: part.layouts.len(), ..access }));
            part.layouts.push(layout.clone());
        }
    }
    parts.push(part);
    parts
}
