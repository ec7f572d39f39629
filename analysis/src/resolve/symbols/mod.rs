//! Names for code and variables. Each is resolved once, from the recording if it has it and else from a binary that is
//! known to be the right one.

mod binaries;
mod debuginfod;
mod demangle;
mod elf;
mod fortran;
mod frame;
mod go;
mod list;
mod module;
mod openmp;
mod runtime;
mod site;
mod table;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use binaries::{Binaries, Binary, ByBuildId};
pub use elf::{Elf, build_id_of};
use foldhash::HashMap;
use frame::Frame;
use itertools::Itertools;
pub use list::SymbolList;
pub use module::Module;
pub(crate) use module::{Location, ModuleId};
pub use openmp::stable_function_name;
pub use runtime::is_runtime_library;
pub(crate) use site::Site;

use crate::model::name::Names;
use crate::model::sideband::{FileId, Global, ModuleNames, Sideband};

struct ModuleSymbols {
    module: Module,
    is_library: bool,
    code: Mutex<NamedSites>,
    stored_globals: Option<Vec<Global>>,
    /// The recording has no lines for it, and the user has pointed to files that may.
    may_gain_lines: bool,
    /// By start, each with whether a sample fell in it.
    globals: OnceLock<Vec<(Global, AtomicBool)>>,
}

#[derive(Default)]
struct NamedSites {
    sites: HashMap<u64, Site>,
    /// Stored names that hold only if the binary has no better ones.
    fallbacks: HashMap<u64, Site>,
    binary: OnceLock<Option<Binary>>,
    /// What the binary said last. The next instruction is often on the same line.
    last: (Vec<Frame>, Site),
}

pub(crate) struct Symbols {
    pub names: Names,
    modules: Vec<ModuleSymbols>,
    binaries: Arc<dyn Binaries>,
}

impl ModuleSymbols {
    fn code(&self) -> MutexGuard<'_, NamedSites> {
        self.code.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Symbols {
    fn drop(&mut self) {
        for symbols in &self.modules {
            if let Some(binary) = symbols.code().binary.take().flatten() {
                self.binaries.close(&symbols.module, binary);
            }
        }
    }
}

impl Symbols {
    pub fn new(modules: &[Module], records: &[Sideband], binaries: Arc<dyn Binaries>, names: &Names) -> Self {
        let mut stored: HashMap<&FileId, Vec<&ModuleNames>> = HashMap::default();
        for record in records {
            if let Sideband::Names(names) = record {
                stored.entry(&names.file).or_default().push(names);
            }
        }
        let load = |module: &Module| {
            let parts = stored.get(&module.file).map_or(&[][..], Vec::as_slice);
            let sites: HashMap<_, _> = parts.iter().flat_map(|part| Site::load(part, names)).collect();
            let globals = parts.iter().flat_map(|part| part.globals.clone()).collect_vec();
            let is_library = &*module.file.path == FileId::KERNEL || is_runtime_library(&module.file);
            let may_gain_lines =
                binaries.may_know_more() && !is_library && sites.values().all(|site| site.line.is_none());
            ModuleSymbols {
                module: Module {
                    segments: parts.iter().flat_map(|part| part.segments.clone()).collect(),
                    ..module.clone()
                },
                is_library,
                stored_globals: (!sites.is_empty() || !globals.is_empty()).then_some(globals),
                may_gain_lines,
                code: Mutex::new(match may_gain_lines {
                    true => NamedSites { fallbacks: sites, ..NamedSites::default() },
                    false => NamedSites { sites, ..NamedSites::default() },
                }),
                globals: OnceLock::new(),
            }
        };
        Self { names: names.clone(), modules: modules.iter().map(load).collect(), binaries }
    }

    pub fn site(&self, location: Location) -> Site {
        let symbols = &self.modules[location.module.index()];
        let NamedSites { sites, fallbacks, binary, last } = &mut *symbols.code();
        *sites.entry(location.offset).or_insert_with(|| {
            let binary = binary.get_or_init(|| self.binaries.open(&symbols.module));
            let found = binary.as_ref().map(|binary| {
                let frames = binary.frames(location.offset);
                if frames != last.0 {
                    (last.1, last.0) = (Site::new(&frames, &self.names), frames);
                }
                last.1
            });
            found
                .filter(|site| site.line.is_some())
                .or(fallbacks.remove(&location.offset))
                .or(found)
                .unwrap_or_default()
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
            let read = || self.with_elf(module, Elf::globals).unwrap_or_default();
            let mut globals = match symbols.stored_globals.clone() {
                // A stripped binary gives only the variables that it exports.
                Some(stored) if symbols.may_gain_lines => std::cmp::max_by_key(stored, read(), Vec::len),
                Some(stored) => stored,
                None => read(),
            };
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
        Some((demangle::demangle(&global.name), global.size))
    }

    /// Every name found so far, as records small enough for a block.
    pub fn resolved(&self) -> Vec<Sideband> {
        const PER_RECORD: usize = 1024;
        let mut records = Vec::new();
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
            records
                .extend(named.chunks(PER_RECORD).map(|sites| Sideband::Names(Site::store(file, sites, &self.names))));
            if let Some(Some(Binary::Elf(elf))) = symbols.code().binary.get()
                && !elf.has_dwarf
                && symbols.module.segments.is_empty()
            {
                let segments = elf.segments.clone();
                records.push(Sideband::Names(ModuleNames { file: file.clone(), segments, ..ModuleNames::default() }));
            }
            let used =
                symbols.globals.get().into_iter().flatten().filter(|(_, is_used)| is_used.load(Ordering::Relaxed));
            let used = used.map(|(global, _)| global.clone()).collect_vec();
            records.extend(used.chunks(PER_RECORD).map(|globals| {
                Sideband::Names(ModuleNames { globals: globals.to_vec(), ..Site::store(file, &[], &self.names) })
            }));
        }
        records
    }
}
