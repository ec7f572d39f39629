//! The machine code of an ELF file, a function at a time.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, LittleEndian, UnwindSection};
use object::read::elf::ElfFile64;
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSegment, ReadCache};

use super::function::Function;
use super::listing::CodeBytes;

/// Where no function's bounds are known, this many bytes are decoded on each side of an address.
const WINDOW_BYTES: u64 = 2048;
/// Of a longer function, only a window is decoded.
const MAX_FUNCTION_BYTES: u64 = 256 << 10;

/// An x86-64 binary's code. Addresses are the file's own virtual addresses, as in its symbols and debug information.
#[derive(Debug)]
pub struct Text {
    file: File,
    /// Each loaded segment's file offsets, and its address.
    segments: Vec<(Range<u64>, u64)>,
    frames: Option<Frames>,
}

/// The `.eh_frame` section, which has the bounds of every function even in a stripped binary.
#[derive(Debug)]
struct Frames {
    section: Vec<u8>,
    bases: BaseAddresses,
    /// Each function's first address, and its entry's offset in the section. Ascending.
    entries: Vec<(u64, usize)>,
}

impl Text {
    /// Returns `None` unless the file is an x86-64 ELF file.
    pub fn new(file: File) -> Option<Self> {
        let cache = ReadCache::new(&file);
        let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
        if elf.architecture() != Architecture::X86_64 {
            return None;
        }
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        let section = |name| {
            let section = elf.section_by_name(name)?;
            Some((section.address(), section.data().ok()?))
        };
        let frames = section(".eh_frame").map(|frames| Frames::new(frames, section(".eh_frame_hdr")));
        let segments = segments.collect();
        Some(Self { file, segments, frames })
    }

    /// The address at which a file offset is loaded.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (offsets, start) = self.segments.iter().find(|(offsets, _)| offsets.contains(&offset))?;
        start.checked_add(offset - offsets.start)
    }

    /// The inverse of [`Self::address_of`].
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let (addresses, offset) = self.segment_at(address)?;
        Some(offset + (address - addresses.start))
    }

    /// The addresses of the function that holds an address, if the unwinding tables have it.
    pub fn bounds_at(&self, address: u64) -> Option<Range<u64>> {
        self.frames.as_ref()?.bounds_at(address)
    }

    /// The function that has an instruction at `address`, or else the code around that instruction.
    pub fn function_at(&self, address: u64) -> Option<Function> {
        let bounds = self.bounds_at(address).filter(|bounds| bounds.end - bounds.start <= MAX_FUNCTION_BYTES);
        let whole = bounds.and_then(|bounds| self.read(address, bounds));
        let whole = whole.map(|(start, bytes)| Function::decode(CodeBytes { start, bytes: &bytes }));
        // Data inside a function can put the decoder out of step.
        whole.filter(|function| function.index_of(address).is_some()).or_else(|| {
            let window = address.saturating_sub(WINDOW_BYTES)..address.saturating_add(WINDOW_BYTES);
            let (start, bytes) = self.read(address, window)?;
            Some(Function::around(CodeBytes { start, bytes: &bytes }, address, WINDOW_BYTES))
        })
    }

    /// The addresses and the file offset of the segment that holds an address.
    fn segment_at(&self, address: u64) -> Option<(Range<u64>, u64)> {
        self.segments.iter().find_map(|(offsets, start)| {
            let addresses = *start..start.checked_add(offsets.end - offsets.start)?;
            addresses.contains(&address).then_some((addresses, offsets.start))
        })
    }

    /// The part of `wanted` that lies in the same segment as `address`, with its first address.
    fn read(&self, address: u64, wanted: Range<u64>) -> Option<(u64, Vec<u8>)> {
        let (segment, _) = self.segment_at(address)?;
        let (start, end) = (wanted.start.max(segment.start), wanted.end.min(segment.end));
        let mut bytes = vec![0; end.checked_sub(start)? as usize];
        self.file.read_exact_at(&mut bytes, self.offset_of(start)?).ok()?;
        Some((start, bytes))
    }
}

impl Frames {
    /// Each section is its address and its bytes.
    fn new((address, section): (u64, &[u8]), header: Option<(u64, &[u8])>) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(address);
        let listed = header.and_then(|(header_address, bytes)| {
            let bases = bases.clone().set_eh_frame_hdr(header_address);
            let header = EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?;
            let table = header.table()?;
            let mut entries = table.iter(&bases);
            let entries = std::iter::from_fn(|| entries.next().ok().flatten());
            Some(entries.map(|(start, at)| (start.pointer(), at.pointer().wrapping_sub(address) as usize)).collect())
        });
        let entries = listed.unwrap_or_else(|| Self::list(section, &bases));
        Self { section: section.to_vec(), bases, entries }
    }

    /// A static binary has no sorted table, so its entries are read one by one.
    fn list(section: &[u8], bases: &BaseAddresses) -> Vec<(u64, usize)> {
        let section = EhFrame::new(section, LittleEndian);
        let (mut found, mut entries) = (Vec::new(), section.entries(bases));
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(EhFrame::cie_from_offset)
            {
                found.push((entry.initial_address(), entry.offset()));
            }
        }
        found.sort_unstable();
        found
    }

    fn bounds_at(&self, address: u64) -> Option<Range<u64>> {
        let &(_, offset) = self.entries[..self.entries.partition_point(|&(start, _)| start <= address)].last()?;
        let section = EhFrame::new(&self.section, LittleEndian);
        let entry = section.fde_from_offset(&self.bases, EhFrameOffset(offset), EhFrame::cie_from_offset).ok()?;
        Some(entry.initial_address()..entry.end_address()).filter(|bounds| bounds.contains(&address))
    }
}
