//! Finds the callers in a copy of the top of a stack, by the binaries' `.eh_frame`. It needs no frame pointers, and it
//! stops where the tables do rather than guess.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use memlat_analysis::model::ids::{Nanos, Pid};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment, ReadCache};

use super::process::address_spaces::AddressSpaces;
use super::process::mapped_files::MappedFile;

/// Unoptimised C++ and Rust reach the allocator through about a dozen library functions.
const MAX_FRAMES: usize = 24;
const MAX_CACHED_STEPS: usize = 1 << 18;

/// A thread at one moment.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub pid: Pid,
    pub time: Nanos,
    pub instruction: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// From the stack pointer up.
    pub stack: &'a [u8],
}

impl Snapshot<'_> {
    /// Whether it has the same callers, as the turns of a loop do.
    pub fn is_like(&self, other: &Self) -> bool {
        let state = |it: &Self| (it.pid, it.instruction, it.stack_pointer, it.frame_pointer, it.stack);
        state(self) == state(other)
    }

    fn word(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.stack_pointer)? as usize;
        self.stack.get(offset..)?.first_chunk().map(|word| u64::from_le_bytes(*word))
    }
}

/// How to get from an instruction to its caller.
#[derive(Clone, Copy)]
struct Step {
    /// The caller's stack pointer is this far above the frame pointer, or else the stack pointer.
    distance: i64,
    from_frame_pointer: bool,
    /// Where these were saved, relative to the caller's stack pointer.
    return_address: i64,
    frame_pointer: Option<i64>,
}

/// One binary's unwinding tables.
#[derive(Debug)]
pub struct Tables {
    /// Each loaded segment's file offsets, and its address.
    segments: Vec<(Range<u64>, u64)>,
    eh_frame: Vec<u8>,
    bases: BaseAddresses,
    /// Each function's first address, and its entry's offset in `eh_frame`. Ascending.
    functions: Vec<(u64, usize)>,
}

impl Tables {
    pub fn read(file: &File) -> Option<Self> {
        let cache = ReadCache::new(file);
        let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
        let section =
            |name| elf.section_by_name(name).and_then(|section| Some((section.address(), section.data().ok()?)));
        let (address, eh_frame) = section(".eh_frame")?;
        let bases = BaseAddresses::default().set_eh_frame(address);
        let listed = section(".eh_frame_hdr").and_then(|(own_address, bytes)| {
            let bases = bases.clone().set_eh_frame_hdr(own_address);
            let header = EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?;
            let table = header.table()?;
            let mut entries = table.iter(&bases);
            let entries = std::iter::from_fn(|| entries.next().ok().flatten());
            Some(entries.map(|(start, at)| (start.pointer(), at.pointer().wrapping_sub(address) as usize)).collect())
        });
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        Some(Self {
            segments: segments.collect(),
            functions: listed.unwrap_or_else(|| list_functions(eh_frame, &bases)),
            eh_frame: eh_frame.to_vec(),
            bases,
        })
    }

    fn step(&self, offset: u64) -> Option<Step> {
        let (offsets, start) = self.segments.iter().find(|(offsets, _)| offsets.contains(&offset))?;
        let address = start.wrapping_add(offset - offsets.start);
        let &(_, at) = self.functions[..self.functions.partition_point(|&(start, _)| start <= address)].last()?;
        let section = EhFrame::new(&self.eh_frame, LittleEndian);
        let entry = section.fde_from_offset(&self.bases, EhFrameOffset(at), EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &self.bases, &mut context, address).ok()?;
        let &CfaRule::RegisterAndOffset { register: register @ (X86_64::RSP | X86_64::RBP), offset } = row.cfa() else {
            return None;
        };
        let Some(RegisterRule::Offset(return_address)) = row.register(X86_64::RA) else { return None };
        let frame_pointer = match row.register(X86_64::RBP) {
            Some(RegisterRule::Offset(saved)) => Some(saved),
            None | Some(RegisterRule::SameValue) => None,
            Some(_) => return None,
        };
        Some(Step { distance: offset, from_frame_pointer: register == X86_64::RBP, return_address, frame_pointer })
    }
}

/// Static binaries have no sorted list.
fn list_functions(eh_frame: &[u8], bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let section = EhFrame::new(eh_frame, LittleEndian);
    let mut entries = section.entries(bases);
    let functions = std::iter::from_fn(|| entries.next().ok().flatten()).filter_map(|entry| match entry {
        CieOrFde::Fde(function) => function.parse(EhFrame::cie_from_offset).ok(),
        CieOrFde::Cie(_) => None,
    });
    let mut functions: Vec<_> = functions.map(|function| (function.initial_address(), function.offset())).collect();
    functions.sort_unstable();
    functions
}

#[derive(Default)]
pub struct Unwinder {
    /// By a file's address in memlat and an offset into it. Holding the file keeps that address its own.
    steps: HashMap<(usize, u64), Option<Step>>,
    tables: HashMap<usize, (Option<Tables>, Arc<MappedFile>)>,
}

impl Unwinder {
    /// The snapshot's instruction, then as many return addresses as are certain.
    pub fn frames(&mut self, snapshot: Snapshot, spaces: &AddressSpaces) -> Vec<u64> {
        let (mut stack_pointer, mut frame_pointer) = (snapshot.stack_pointer, Some(snapshot.frame_pointer));
        let mut instruction = snapshot.instruction;
        let callers = std::iter::from_fn(|| {
            let step = self.step(instruction, &snapshot, spaces)?;
            let base = if step.from_frame_pointer { frame_pointer? } else { stack_pointer };
            stack_pointer = base.checked_add_signed(step.distance).filter(|&above| above > stack_pointer)?;
            let saved = |offset| snapshot.word(stack_pointer.wrapping_add_signed(offset));
            frame_pointer = step.frame_pointer.map_or(frame_pointer, saved);
            let return_address = saved(step.return_address)?;
            // A call that never returns can be its function's last instruction.
            instruction = return_address.checked_sub(1)?;
            Some(return_address)
        });
        std::iter::once(snapshot.instruction).chain(callers).take(MAX_FRAMES).collect()
    }

    fn step(&mut self, instruction: u64, snapshot: &Snapshot, spaces: &AddressSpaces) -> Option<Step> {
        let (_, region) = spaces.region(snapshot.pid, instruction, snapshot.time)?;
        let (file, offset) = (region.code.as_ref()?, instruction.wrapping_sub(region.file_start));
        if self.steps.len() >= MAX_CACHED_STEPS {
            self.steps.clear();
        }
        let key = Arc::as_ptr(file).addr();
        *self.steps.entry((key, offset)).or_insert_with(|| {
            let (tables, _) = self.tables.entry(key).or_insert_with(|| (Tables::read(&file.file), file.clone()));
            tables.as_ref()?.step(offset)
        })
    }
}
