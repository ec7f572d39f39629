//! Names for code and variables. Each is resolved once, from the recording if it has it and else from a binary that is
//! known to be the right one.

mod binaries;
mod elf;
mod list;
mod runtime;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use binaries::{Binaries, Binary, ByBuildId};
pub use elf::{Elf, build_id_of};
use foldhash::HashMap;
use indexmap::IndexSet;
use itertools::Itertools;
pub use list::SymbolList;
pub use runtime::is_runtime_library;

use crate::model::name::{Name, Names};
use crate::model::sideband::{FileId, Global, ModuleNames, NamedCode, Sideband};

/// An index into a recording's modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ModuleId(pub u32);

impl ModuleId {
    pub const KERNEL: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A mapped file, the kernel, or one process's generated code.
#[derive(Clone, Debug)]
pub struct Module {
    /// Which file it was.
    pub file: FileId,
    /// In hexadecimal, if the recording has it.
    pub build_id: Option<String>,
    /// For the kernel in a perf.data file: where its code started.
    pub kernel_text: Option<u64>,
    pub(crate) name: Name,
}

impl Module {
    pub(crate) fn new(file: FileId, build_id: Option<String>, names: &Names) -> Self {
        Self { name: names.intern(file.base_name()), file, build_id, kernel_text: None }
    }
}

/// An instruction within a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Location {
    pub module: ModuleId,
    pub offset: u64,
}

/// A function, inlined or not, and the position within it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Frame {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

/// What reports call an instruction.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Site {
    /// The innermost function that is the program's own, since an inlined `operator[]` tells nothing.
    pub function: Option<Name>,
    /// The position within that function.
    pub line: Option<Name>,
    /// Every function here, outermost first and joined by `;`.
    pub inlined: Option<Name>,
    /// All of them belong to an allocator or a standard library.
    pub is_runtime: bool,
}

impl Site {
    fn new(frames: &[Frame], names: &Names) -> Self {
        let own = frames.iter().find(|frame| !runtime::is_runtime_frame(frame));
        let Some(frame) = own.or(frames.last()) else { return Self::default() };
        let inlined =
            frames.iter().rev().filter_map(|frame| Some(frame.function.as_ref()?.replace(';', ":"))).join(";");
        Self {
            function: frame.function.as_deref().map(|function| names.intern(function)),
            line: frame.file.as_ref().zip(frame.line).map(|(file, line)| names.intern(&format!("{file}:{line}"))),
            inlined: (!inlined.is_empty()).then(|| names.intern(&inlined)),
            is_runtime: own.is_none(),
        }
    }

    fn names(&self) -> [Option<Name>; 3] {
        [self.function, self.line, self.inlined]
    }

    fn load(stored: &ModuleNames, names: &Names) -> impl Iterator<Item = (u64, Self)> {
        let strings = stored.strings.iter().map(|text| names.intern(text)).collect_vec();
        stored.code.iter().map(move |&NamedCode { offset, function, line, inlined, is_runtime }| {
            let name = |index: Option<u32>| strings.get(index? as usize).copied();
            (offset, Self { function: name(function), line: name(line), inlined: name(inlined), is_runtime })
        })
    }

    fn store(file: &FileId, sites: &[(u64, Self)], names: &Names) -> ModuleNames {
        let mut strings = IndexSet::new();
        let mut index = |name: Option<Name>| name.map(|name| strings.insert_full(name).0 as u32);
        let named = |&(offset, Self { function, line, inlined, is_runtime }): &(u64, Self)| NamedCode {
            offset,
            function: index(function),
            line: index(line),
            inlined: index(inlined),
            is_runtime,
        };
        let code = sites.iter().map(named).collect();
        let strings = strings.iter().map(|&name| names.text(name).to_string()).collect();
        ModuleNames { file: file.clone(), strings, code, ..ModuleNames::default() }
    }
}

struct ModuleSymbols {
    module: Module,
    is_library: bool,
    code: Mutex<Code>,
    stored_globals: Option<Vec<Global>>,
    /// By start, each with whether a sample fell in it.
    globals: OnceLock<Vec<(Global, AtomicBool)>>,
}

#[derive(Default)]
struct Code {
    sites: HashMap<u64, Site>,
    binary: OnceLock<Option<Binary>>,
}

pub(crate) struct Symbols {
    pub names: Names,
    modules: Vec<ModuleSymbols>,
    binaries: Arc<dyn Binaries>,
}

impl ModuleSymbols {
    fn code(&self) -> MutexGuard<'_, Code> {
        self.code.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Symbols {
    pub fn new(modules: &[Module], notes: &[Sideband], binaries: Arc<dyn Binaries>, names: &Names) -> Self {
        let mut stored: HashMap<&FileId, Vec<&ModuleNames>> = HashMap::default();
        for note in notes {
            if let Sideband::Names(names) = note {
                stored.entry(&names.file).or_default().push(names);
            }
        }
        let load = |module: &Module| {
            let stored = stored.get(&module.file);
            let sites = stored.into_iter().flatten().flat_map(|part| Site::load(part, names)).collect();
            ModuleSymbols {
                module: module.clone(),
                is_library: &*module.file.path == FileId::KERNEL || is_runtime_library(&module.file),
                code: Mutex::new(Code { sites, ..Code::default() }),
                stored_globals: stored.map(|parts| parts.iter().flat_map(|names| names.globals.clone()).collect()),
                globals: OnceLock::new(),
            }
        };
        Self { names: names.clone(), modules: modules.iter().map(load).collect(), binaries }
    }

    pub fn site(&self, location: Location) -> Site {
        let symbols = &self.modules[location.module.index()];
        let Code { sites, binary } = &mut *symbols.code();
        *sites.entry(location.offset).or_insert_with(|| {
            let binary = binary.get_or_init(|| self.binaries.open(&symbols.module));
            binary.as_ref().map(|binary| Site::new(&binary.frames(location.offset), &self.names)).unwrap_or_default()
        })
    }

    /// What `read` makes of a module's binary, if that is an ELF file and can be found.
    pub fn with_elf<T>(&self, module: ModuleId, read: impl FnOnce(&Elf) -> T) -> Option<T> {
        let symbols = &self.modules[module.index()];
        match symbols.code().binary.get_or_init(|| self.binaries.open(&symbols.module)) {
            Some(Binary::Elf(elf)) => Some(read(elf)),
            Some(Binary::List(_)) | None => None,
        }
    }

    /// The names of an instruction, unless it belongs to an allocator, a standard library or the kernel.
    pub fn own_site(&self, location: Location) -> Option<Site> {
        if self.modules[location.module.index()].is_library {
            return None;
        }
        Some(self.site(location)).filter(|site| !site.is_runtime)
    }

    #[inline]
    fn globals(&self, module: ModuleId) -> &[(Global, AtomicBool)] {
        let symbols = &self.modules[module.index()];
        symbols.globals.get_or_init(|| {
            let mut globals = symbols.stored_globals.clone().unwrap_or_else(|| {
                let code = symbols.code();
                code.binary
                    .get_or_init(|| self.binaries.open(&symbols.module))
                    .as_ref()
                    .map(Binary::globals)
                    .unwrap_or_default()
            });
            globals.sort_by_key(|global| global.start);
            globals.into_iter().map(|global| (global, AtomicBool::new(false))).collect()
        })
    }

    /// The index of the variable at this distance from the start of a module's image, and the distances that have
    /// the same answer.
    pub fn global_at(&self, module: ModuleId, offset: u64) -> (Option<u32>, Range<u64>) {
        let globals = self.globals(module);
        let begun = globals.partition_point(|(global, _)| global.start <= offset);
        let next = globals.get(begun).map_or(u64::MAX, |(global, _)| global.start);
        let Some((global, is_used)) = globals[..begun].last() else { return (None, 0..next) };
        let end = global.start.saturating_add(global.size);
        if offset >= end {
            return (None, end..next);
        }
        // Reading first keeps the threads from fighting over the flag's line.
        if !is_used.load(Ordering::Relaxed) {
            is_used.store(true, Ordering::Relaxed);
        }
        (Some(begun as u32 - 1), global.start..end.min(next))
    }

    /// A variable's name and size.
    pub fn global(&self, module: ModuleId, index: u32) -> Option<(String, u64)> {
        self.modules.get(module.index())?;
        let (global, _) = self.globals(module).get(index as usize)?;
        Some((elf::demangle(&global.name), global.size))
    }

    /// Every name found so far, as notes small enough for a block.
    pub fn resolved(&self) -> Vec<Sideband> {
        const PER_NOTE: usize = 1024;
        let mut notes = Vec::new();
        for symbols in &self.modules {
            let file = &symbols.module.file;
            // An address without a name is left out, so that `--symbols` can still supply it.
            let mut named = symbols
                .code()
                .sites
                .iter()
                .filter(|(_, site)| site.names() != [None; 3])
                .map(|(&at, &site)| (at, site))
                .collect_vec();
            named.sort_unstable_by_key(|&(at, _)| at);
            notes.extend(named.chunks(PER_NOTE).map(|sites| Sideband::Names(Site::store(file, sites, &self.names))));
            let used =
                symbols.globals.get().into_iter().flatten().filter(|(_, is_used)| is_used.load(Ordering::Relaxed));
            let used = used.map(|(global, _)| global.clone()).collect_vec();
            notes.extend(used.chunks(PER_NOTE).map(|globals| {
                Sideband::Names(ModuleNames { globals: globals.to_vec(), ..Site::store(file, &[], &self.names) })
            }));
        }
        notes
    }
}
