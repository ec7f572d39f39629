//! Functions, source lines and variables of one ELF binary and its separate debug file.

use std::cell::RefCell;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use addr2line::Loader;
use foldhash::HashMap;
use itertools::Itertools;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSection, ReadCache, elf};

use super::demangle::demangle;
use super::frame::Frame;
use super::go::GoTable;
use super::table::{Symbol, SymbolTable};
use super::{fortran, openmp};
use crate::format::bytes::{c_string, hex};
use crate::model::ids::PAGE_BYTES;
use crate::model::sideband::{Global, Segment};
use crate::resolve::code::Text;

/// The file's build id in hexadecimal.
pub fn build_id_of(file: &File) -> Option<String> {
    ElfFile64::<Endianness, _>::parse(&ReadCache::new(file)).ok()?.build_id().ok()?.map(hex)
}

/// An opened 64-bit ELF file.
pub struct Elf {
    pub(super) file: File,
    pub(super) build_id: Option<String>,
    /// The name and checksum of its separate debug file.
    pub(super) debug_link: Option<(String, u32)>,
    /// The path and build id of the debug information that dwz moved out of it, to be shared with other binaries.
    pub(super) supplement_link: Option<(String, String)>,
    pub(super) supplement: Option<File>,
    /// It holds its code, so it is the binary and not a debug file.
    pub(super) has_code: bool,
    pub(super) has_dwarf: bool,
    pub(super) segments: Vec<Segment>,
    symbols: SymbolTable,
    go: Option<GoTable>,
    has_fortran: bool,
    dwarf: OnceLock<Option<Loader>>,
    /// By symbol. Demangling would otherwise be most of the work of naming an instruction.
    source_names: RefCell<HashMap<String, String>>,
    /// The binary itself, where `file` is its debug file.
    stripped: Option<File>,
    text: OnceLock<Option<Text>>,
}

impl Elf {
    /// Reads the segments and the symbol table. Debug information is read when it is first needed.
    pub fn new(file: File) -> Option<Self> {
        let cache = ReadCache::new(file.try_clone().ok()?);
        let object = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
        let endian = object.endian();
        let loaded = object.elf_program_headers().iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
        let segments = loaded.map(|segment| {
            let (offset, size) = segment.file_range(endian);
            Segment { offset, size, address: segment.p_vaddr(endian) }
        });
        let symbols = SymbolTable::new(&object);
        let has_section = |name| object.section_by_name(name).and_then(|section| section.file_range()).is_some();
        Some(Self {
            build_id: object.build_id().ok().flatten().map(hex),
            debug_link: object.gnu_debuglink().ok().flatten().map(|(name, checksum)| (c_string(name), checksum)),
            supplement_link: object.gnu_debugaltlink().ok().flatten().map(|(path, id)| (c_string(path), hex(id))),
            supplement: None,
            has_code: has_section(".text"),
            has_dwarf: has_section(".debug_info"),
            segments: segments.collect(),
            go: object.elf_symbol_table().is_empty().then(|| GoTable::new(&object)).flatten(),
            has_fortran: fortran::RUNTIME_MARKS.iter().any(|mark| symbols.mentions(mark)),
            symbols,
            dwarf: OnceLock::new(),
            source_names: RefCell::default(),
            stripped: None,
            text: OnceLock::new(),
            file,
        })
    }

    /// This binary with the symbols and debug information of its debug file.
    pub(super) fn with_debug_file(self, debug: Self) -> Self {
        // A debug file's segments no longer say where the code lay in the binary.
        Self { segments: self.segments, stripped: Some(self.file), ..debug }
    }

    /// Its machine code, if that is x86-64.
    pub fn text(&self) -> Option<&Text> {
        let binary = self.stripped.as_ref().or(self.has_code.then_some(&self.file))?;
        self.text.get_or_init(|| Text::new(binary.try_clone().ok()?)).as_ref()
    }

    /// The file with its DWARF, and the supplement that dwz made that share with others.
    pub fn dwarf_files(&self) -> Option<(&File, Option<&File>)> {
        self.has_dwarf.then_some((&self.file, self.supplement.as_ref()))
    }

    pub(super) fn globals(&self) -> Vec<Global> {
        let image_start = self.segments.first().map_or(0, |segment| segment.address & !(PAGE_BYTES - 1));
        let mut globals = Vec::new();
        let mut add = |start: u64, end: u64, name: String| {
            if image_start <= start && start < end {
                globals.push(Global { start: start - image_start, size: end - start, name });
            }
        };
        let mut common_blocks = None;
        for symbol in &self.symbols.variables {
            let (name, start, end) = (self.symbols.name(symbol), symbol.addresses.start, symbol.addresses.end);
            if !self.has_fortran || !fortran::is_common_block(&name) || demangle(&name) != name {
                add(start, end, name);
                continue;
            }
            let blocks = common_blocks.get_or_insert_with(|| fortran::common_blocks(&self.file).unwrap_or_default());
            let Some(members) = blocks.get(&start) else {
                add(start, end, fortran::external_name(&name).unwrap_or(&name).to_owned());
                continue;
            };
            let member_ends = members.keys().skip(1).chain([&end]);
            for ((&member_start, member), &member_end) in members.iter().zip(member_ends) {
                add(member_start, member_end.min(end), fortran::member_name(&name, member));
            }
        }
        globals
    }

    /// The functions at a file offset, innermost first.
    pub(super) fn frames(&self, offset: u64) -> Vec<Frame> {
        let Some(address) = self.segments.iter().find_map(|segment| segment.address_of(offset)) else {
            return Vec::new();
        };
        let mut frames = self.dwarf_frames(address).unwrap_or_default();
        let Some(symbol) = self.symbols.function_at(address) else {
            return if frames.is_empty() {
                self.go.iter().filter_map(|go| go.frame(address)).collect()
            } else {
                frames
            };
        };
        // clang inlines a region's body into a wrapper, which says nothing.
        let is_region = |frame: &Frame| frame.function.as_deref().and_then(openmp::parent_of).is_some();
        if let Some(body) = frames.iter().position(is_region) {
            frames.truncate(body + 1);
        }
        // The symbol has the full name even where the debug information has only a short one.
        let outermost = frames.pop().unwrap_or_default();
        frames.push(Frame { function: Some(self.function_name(symbol)), ..outermost });
        frames
    }

    fn function_name(&self, symbol: &Symbol) -> String {
        let name = self.symbols.name(symbol);
        let entry = || self.dwarf_frames(symbol.addresses.start)?.pop();
        let Some(parent) = openmp::parent_of(&name) else {
            let program = (name == fortran::MAIN_PROGRAM).then(entry).flatten().and_then(|entry| entry.function);
            return program.unwrap_or_else(|| self.source_name(&name));
        };
        let entry = entry().unwrap_or_default();
        let parent = match parent {
            "" => self.function_that_forks(symbol, &entry).map(|parent| self.function_name(parent)),
            fortran::MAIN_PROGRAM => {
                let program = self.symbols.functions.iter().find(|symbol| self.symbols.name(symbol) == parent);
                Some(program.map_or_else(|| "main".to_owned(), |program| self.function_name(program)))
            }
            _ => Some(self.source_name(parent)),
        };
        let file_name = entry.file.as_deref().and_then(|path| path.rsplit('/').next());
        parent.as_deref().or(file_name).map_or(name.clone(), |place| openmp::region_name(place, entry.line))
    }

    /// Old clang puts a region right after the function that it came from, which has code at the region's line.
    fn function_that_forks(&self, region: &Symbol, entry: &Frame) -> Option<&Symbol> {
        let mut before = self.symbols.functions_below(region.addresses.start);
        let candidate = before.find(|symbol| !self.symbols.name(symbol).starts_with(".omp"))?;
        let mut rows = self.loader()?.find_location_range(candidate.addresses.start, candidate.addresses.end).ok()?;
        let has_line =
            rows.any(|(.., at)| at.line.is_some() && (at.file, at.line) == (entry.file.as_deref(), entry.line));
        has_line.then_some(candidate)
    }

    fn source_name(&self, symbol: &str) -> String {
        let mut known = self.source_names.borrow_mut();
        match known.get(symbol) {
            Some(name) => name.clone(),
            None => known.entry(symbol.to_owned()).or_insert(self.demangled(symbol)).clone(),
        }
    }

    fn demangled(&self, symbol: &str) -> String {
        let name = demangle(symbol);
        if !self.has_fortran {
            return name;
        }
        // gfortran numbers a contained procedure, as `inner.0`.
        let unnumbered = name.split('.').collect_tuple().filter(|(_, number)| number.parse::<u32>().is_ok());
        unnumbered.map(|(stem, _)| stem).or(fortran::external_name(&name)).unwrap_or(&name).to_owned()
    }

    fn loader(&self) -> Option<&Loader> {
        let load = || Loader::new_with_sup(path_of(&self.file), self.supplement.as_ref().map(path_of)).ok();
        self.dwarf.get_or_init(|| self.has_dwarf.then(load).flatten()).as_ref()
    }

    fn dwarf_frames(&self, address: u64) -> Option<Vec<Frame>> {
        let mut found = self.loader()?.find_frames(address).ok()?;
        // Some of the frames would pair a function with another's line.
        let found: Vec<_> = std::iter::from_fn(|| found.next().transpose()).collect::<Result<_, _>>().ok()?;
        let frames = found.into_iter().map(|frame| Frame {
            function: frame.function.and_then(|name| name.raw_name().ok().map(|name| self.source_name(&name))),
            file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: frame.location.and_then(|location| location.line),
        });
        Some(frames.collect())
    }
}

/// A path to this very file. Its own is better while it still holds, since a .dwp file is looked for beside it.
pub(super) fn path_of(file: &File) -> PathBuf {
    let held = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    let identity = |path: &PathBuf| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    fs::read_link(&held).ok().filter(|own| identity(own) == identity(&held)).unwrap_or(held)
}
