//! The bytes of a binary's debug sections.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;

use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// A file with DWARF. It is mapped, because only a small part of it is read.
pub struct DebugFile(Mmap);

impl DebugFile {
    #[allow(unsafe_code)]
    pub fn map(file: &File) -> Option<Self> {
        // SAFETY: the bytes are only parsed, with bounds checks. The crate's documentation says what a file
        // that shrinks does.
        unsafe { Mmap::map(file) }.ok().map(Self)
    }

    /// The addresses of the variables that the program can change.
    pub fn writable_data(&self) -> Vec<Range<u64>> {
        let Ok(object) = ElfFile64::<Endianness>::parse(&*self.0) else { return Vec::new() };
        let is_data = |name: &str| [".data", ".bss", ".ldata", ".lbss"].contains(&name);
        let data = object.sections().filter(|section| section.name().is_ok_and(is_data));
        data.map(|section| section.address()..section.address().saturating_add(section.size())).collect()
    }

    fn sections(&self) -> Option<DwarfSections<Cow<'_, [u8]>>> {
        let object = ElfFile64::<Endianness>::parse(&*self.0).ok()?;
        DwarfSections::load(|id| {
            // A compressed section is unpacked whole, so those that say nothing about types are left alone.
            let is_needed = !matches!(id, SectionId::DebugMacinfo | SectionId::DebugMacro | SectionId::DebugNames);
            let section = object.section_by_name(id.name()).filter(|_| is_needed);
            section.map_or(Ok(Cow::Borrowed(&[][..])), |section| section.uncompressed_data())
        })
        .ok()
    }
}

/// The sections of a debug file, and of the supplement that dwz made it share with others.
pub struct Sections<'a> {
    main: DwarfSections<Cow<'a, [u8]>>,
    supplement: Option<DwarfSections<Cow<'a, [u8]>>>,
}

impl<'a> Sections<'a> {
    pub fn new(main: &'a DebugFile, supplement: Option<&'a DebugFile>) -> Option<Self> {
        Some(Self { main: main.sections()?, supplement: supplement.and_then(DebugFile::sections) })
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        self.main.borrow_with_sup(self.supplement.as_ref(), |bytes| EndianSlice::new(bytes, LittleEndian))
    }
}
