//! A binary's symbol table.

use std::cmp::Reverse;
use std::ops::Range;

use object::read::elf::{ElfFile64, SectionHeader, Sym};
use object::{Endianness, Object, ObjectSection, ReadRef, elf};

use crate::format::bytes::c_string;

pub(super) struct Symbol {
    pub addresses: Range<u64>,
    /// An offset into the string table.
    name: usize,
}

/// Symbols that have a size, by address.
#[derive(Default)]
pub(super) struct SymbolTable {
    strings: Vec<u8>,
    pub functions: Vec<Symbol>,
    pub variables: Vec<Symbol>,
}

impl SymbolTable {
    /// The full table, or else the exported symbols and those that Fedora keeps in `.gnu_debugdata`.
    pub fn new<'a, R: ReadRef<'a>>(object: &ElfFile64<'a, Endianness, R>) -> Self {
        let mut table = Self::default();
        table.add(object);
        if object.elf_symbol_table().is_empty()
            && let Some(bytes) = mini_debug_info(object)
            && let Ok(inner) = ElfFile64::<Endianness, _>::parse(&*bytes)
        {
            table.add(&inner);
        }
        // Of several names for one address the last is used: `read` rather than `__GI___libc_read`.
        let underscores = |name: usize| table.strings.iter().skip(name).take_while(|&&byte| byte == b'_').count();
        for symbols in [&mut table.functions, &mut table.variables] {
            symbols.sort_by_cached_key(|symbol| (symbol.addresses.start, Reverse(underscores(symbol.name))));
        }
        table
    }

    fn add<'a, R: ReadRef<'a>>(&mut self, object: &ElfFile64<'a, Endianness, R>) {
        let endian = object.endian();
        let table = match object.elf_symbol_table() {
            full if !full.is_empty() => full,
            _ => object.elf_dynamic_symbol_table(),
        };
        let section = object.elf_section_table().section(table.string_section());
        let first_name = self.strings.len();
        self.strings.extend(section.and_then(|section| section.data(endian, object.data())).unwrap_or_default());
        for symbol in table.iter().filter(|symbol| !symbol.is_undefined(endian) && symbol.st_size(endian) > 0) {
            let symbols = match symbol.st_type() {
                elf::STT_FUNC => &mut self.functions,
                elf::STT_OBJECT => &mut self.variables,
                _ => continue,
            };
            let start = symbol.st_value(endian);
            let addresses = start..start.saturating_add(symbol.st_size(endian));
            symbols.push(Symbol { addresses, name: first_name + symbol.st_name(endian) as usize });
        }
    }

    /// As the linker has it, without its version.
    pub fn name(&self, symbol: &Symbol) -> String {
        let name = c_string(self.strings.get(symbol.name..).unwrap_or_default());
        name.split('@').next().unwrap_or_default().to_owned()
    }

    /// Whether any symbol's name, even an undefined one's, contains this.
    pub fn mentions(&self, part: &str) -> bool {
        memchr::memmem::find(&self.strings, part.as_bytes()).is_some()
    }

    /// The functions that start at or below an address, nearest first.
    pub fn functions_below(&self, address: u64) -> impl Iterator<Item = &Symbol> {
        self.functions[..self.functions.partition_point(|symbol| symbol.addresses.start <= address)].iter().rev()
    }

    /// In a stripped binary the nearest symbol is usually another function, so it must span the address.
    pub fn function_at(&self, address: u64) -> Option<&Symbol> {
        self.functions_below(address).next().filter(|symbol| symbol.addresses.contains(&address))
    }
}

/// An ELF file with only the function symbols that are not exported, which the section holds under xz.
fn mini_debug_info<'a, R: ReadRef<'a>>(object: &ElfFile64<'a, Endianness, R>) -> Option<Vec<u8>> {
    let mut packed = object.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut bytes = Vec::new();
    lzma_rs::xz_decompress(&mut packed, &mut bytes).ok()?;
    Some(bytes)
}
