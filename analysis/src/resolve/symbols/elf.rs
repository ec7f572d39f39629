//! Functions, source lines and variables of one ELF binary and its separate debug file.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use addr2line::Loader;
use cpp_demangle::DemangleOptions;
use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, Object, ObjectSection, ReadCache, elf};

use super::Frame;
use crate::format::bytes::{c_string, hex};
use crate::model::ids::PAGE_BYTES;
use crate::model::sideband::Global;
use crate::resolve::code::Text;

/// The file's build id in hexadecimal.
pub fn build_id_of(file: &File) -> Option<String> {
    ElfFile64::<Endianness, _>::parse(&ReadCache::new(file)).ok()?.build_id().ok()?.map(hex)
}

struct Symbol {
    addresses: Range<u64>,
    /// An offset into the string table.
    name: u32,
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
    /// Each loaded segment's file offsets, and its address.
    segments: Vec<(Range<u64>, u64)>,
    strings: Vec<u8>,
    functions: Vec<Symbol>,
    variables: Vec<Symbol>,
    dwarf: OnceLock<Option<Loader>>,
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
            (offset..offset.saturating_add(size), segment.p_vaddr(endian))
        });
        let table = Some(object.elf_symbol_table())
            .filter(|table| !table.is_empty())
            .unwrap_or(object.elf_dynamic_symbol_table());
        let strings =
            object.elf_section_table().section(table.string_section()).and_then(|section| section.data(endian, &cache));
        let strings = strings.unwrap_or_default();
        let symbols = |kind| {
            let defined = table.iter().filter(|symbol| symbol.st_type() == kind && !symbol.is_undefined(endian));
            let sized = defined.map(|symbol| {
                let start = symbol.st_value(endian);
                Symbol { addresses: start..start.saturating_add(symbol.st_size(endian)), name: symbol.st_name(endian) }
            });
            let mut symbols: Vec<Symbol> = sized.filter(|symbol| !symbol.addresses.is_empty()).collect();
            // Of several names for one address the last is used: `read` rather than `__GI___libc_read`.
            let underscores =
                |symbol: &Symbol| strings.iter().skip(symbol.name as usize).take_while(|&&byte| byte == b'_').count();
            symbols.sort_by_cached_key(|symbol| (symbol.addresses.start, Reverse(underscores(symbol))));
            symbols
        };
        let has_section = |name| object.section_by_name(name).and_then(|section| section.file_range()).is_some();
        Some(Self {
            build_id: object.build_id().ok().flatten().map(hex),
            debug_link: object.gnu_debuglink().ok().flatten().map(|(name, checksum)| (c_string(name), checksum)),
            supplement_link: object.gnu_debugaltlink().ok().flatten().map(|(path, id)| (c_string(path), hex(id))),
            supplement: None,
            has_code: has_section(".text"),
            has_dwarf: has_section(".debug_info"),
            segments: segments.collect(),
            strings: strings.to_vec(),
            functions: symbols(elf::STT_FUNC),
            variables: symbols(elf::STT_OBJECT),
            dwarf: OnceLock::new(),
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
        self.text.get_or_init(|| Text::new(self.stripped.as_ref().unwrap_or(&self.file).try_clone().ok()?)).as_ref()
    }

    /// The file with its DWARF, and the supplement that dwz made that share with others.
    pub fn dwarf_files(&self) -> Option<(&File, Option<&File>)> {
        self.has_dwarf.then_some((&self.file, self.supplement.as_ref()))
    }

    fn name(&self, symbol: &Symbol) -> String {
        let name = c_string(self.strings.get(symbol.name as usize..).unwrap_or_default());
        name.split('@').next().unwrap_or_default().to_owned()
    }

    pub(super) fn globals(&self) -> Vec<Global> {
        let image_start = self.segments.first().map_or(0, |(_, address)| address & !(PAGE_BYTES - 1));
        let global = |symbol: &Symbol| {
            let Range { start, end } = symbol.addresses;
            Some(Global { start: start.checked_sub(image_start)?, size: end - start, name: self.name(symbol) })
        };
        self.variables.iter().filter_map(global).collect()
    }

    /// The functions at a file offset, innermost first.
    pub(super) fn frames(&self, offset: u64) -> Vec<Frame> {
        let Some((offsets, start)) = self.segments.iter().find(|(offsets, _)| offsets.contains(&offset)) else {
            return Vec::new();
        };
        let address = start.wrapping_add(offset - offsets.start);
        let mut frames = self.dwarf_frames(address).unwrap_or_default();
        let before = &self.functions[..self.functions.partition_point(|symbol| symbol.addresses.start <= address)];
        // In a stripped binary the nearest symbol is usually another function, so it must span the address.
        if let Some(symbol) = before.last().filter(|symbol| symbol.addresses.contains(&address)) {
            // The symbol has the full name even where the debug information has only a short one.
            let outermost = Frame { function: Some(demangle(&self.name(symbol))), ..frames.pop().unwrap_or_default() };
            frames.push(outermost);
        }
        frames
    }

    fn dwarf_frames(&self, address: u64) -> Option<Vec<Frame>> {
        let load = || Loader::new_with_sup(path_of(&self.file), self.supplement.as_ref().map(path_of)).ok();
        let mut found =
            self.dwarf.get_or_init(|| self.has_dwarf.then(load).flatten()).as_ref()?.find_frames(address).ok()?;
        // Some of the frames would pair a function with another's line.
        let found: Vec<_> = std::iter::from_fn(|| found.next().transpose()).collect::<Result<_, _>>().ok()?;
        let frames = found.into_iter().map(|frame| Frame {
            function: frame.function.and_then(|name| name.raw_name().ok().map(|name| demangle(&name))),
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

/// A Rust or C++ symbol as it was written, without hash, parameters or the compiler's clone suffix.
pub(super) fn demangle(symbol: &str) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let suffixes = [".constprop.", ".isra.", ".part.", ".cold", ".lto_priv.", ".llvm."];
    let symbol = &symbol[..suffixes.iter().filter_map(|suffix| symbol.find(suffix)).min().unwrap_or(symbol.len())];
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let options = DemangleOptions::new().no_params().no_return_type();
    cpp.and_then(|name| name.demangle_with_options(&options).ok())
        .or_else(|| leading_names(symbol))
        .unwrap_or_else(|| symbol.to_owned())
}

/// The demangler gives up on some template expressions. The names before the first template argument are still plain.
fn leading_names(symbol: &str) -> Option<String> {
    let rest = symbol.strip_prefix("_Z")?;
    let is_nested = rest.starts_with('N');
    let rest = rest.trim_start_matches(['N', 'K']);
    let (mut names, mut rest) = rest.strip_prefix("St").map_or((Vec::new(), rest), |rest| (vec!["std"], rest));
    while let Some(digits) = rest.find(|c: char| !c.is_ascii_digit()).filter(|&digits| digits > 0) {
        let (name, after) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        names.push(name);
        rest = if is_nested { after } else { "" };
    }
    (!names.is_empty()).then(|| names.join("::") + "<…>")
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_read_as_they_were_written() {
        assert_eq!(demangle("_ZN6solver4Grid4stepEiRKd"), "solver::Grid::step");
        assert_eq!(demangle("_ZN6solver4fill17h0123456789abcdefE"), "solver::fill");
        assert_eq!(demangle("walk.constprop.0"), "walk");
        assert_eq!(demangle("_Z3sumi.isra.0"), "sum");
        assert_eq!(demangle("TABLE.llvm.12345678901234567890"), "TABLE");
        assert_eq!(demangle("f"), "f");
        let hard = "_ZSt9__fill_a1IcEN9__gnu_cxx11__enable_ifIXsrSt9__is_byteIT_E7__valueEvE6__typeEPS3_S7_RKS3_";
        assert_eq!(demangle(hard), "std::__fill_a1<…>");
    }
}
