//! Reads from a binary's `.eh_frame` how to get from an instruction to its caller.

use std::fs::File;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice, LittleEndian, Operation,
    Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, X86_64,
};
use memlat_analysis::model::sideband::Segment;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment, ReadCache};

/// An entry of the procedure linkage table has this many bytes, and has pushed a word from [`PLT_PUSHED`] on.
const PLT_ENTRY_BYTES: u64 = 16;
const PLT_PUSHED: u64 = 11;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameBase {
    StackPointer,
    FramePointer,
    /// The canonical frame address, which is the caller's stack pointer.
    Cfa,
}

#[derive(Clone, Copy)]
pub struct SavedAt {
    pub base: FrameBase,
    pub offset: i64,
}

/// How to get from an instruction to its caller.
#[derive(Clone, Copy)]
pub struct UnwindRule {
    pub cfa: SavedAt,
    /// `cfa` is where its value was saved, as in a signal frame or a function that aligns its stack for vectors.
    pub is_cfa_in_memory: bool,
    /// The outermost frame has none.
    pub return_address: Option<SavedAt>,
    /// Where the caller's was saved, if the function changes it.
    pub frame_pointer: Option<SavedAt>,
    pub is_signal_frame: bool,
}

impl SavedAt {
    fn new(register: Register, offset: i64) -> Option<Self> {
        match register {
            X86_64::RSP => Some(Self { base: FrameBase::StackPointer, offset }),
            X86_64::RBP => Some(Self { base: FrameBase::FramePointer, offset }),
            _ => None,
        }
    }
}

/// One binary's unwinding tables.
#[derive(Debug)]
pub struct UnwindTables {
    segments: Vec<Segment>,
    eh_frame: Vec<u8>,
    bases: BaseAddresses,
    /// Each function's first address, and its entry's offset in `eh_frame`. Ascending.
    functions: Vec<(u64, usize)>,
}

impl UnwindTables {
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
            Segment { offset, size, address: segment.address() }
        });
        Some(Self {
            segments: segments.collect(),
            functions: listed.unwrap_or_else(|| list_functions(eh_frame, &bases)),
            eh_frame: eh_frame.to_vec(),
            bases,
        })
    }

    /// For an offset in the file. Of DWARF's expressions it knows the few that compilers, linkers and the C library write.
    pub fn step(&self, offset: u64) -> Option<UnwindRule> {
        let address = self.segments.iter().find_map(|segment| segment.address_of(offset))?;
        let &(_, at) = self.functions[..self.functions.partition_point(|&(start, _)| start <= address)].last()?;
        let section = EhFrame::new(&self.eh_frame, LittleEndian);
        let entry = section.fde_from_offset(&self.bases, EhFrameOffset(at), EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &self.bases, &mut context, address).ok()?;
        // A register plus an offset, and the operation after that.
        let parse = |expression: UnwindExpression<usize>| {
            let mut operations = expression.get(&section).ok()?.operations(entry.cie().encoding());
            let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else { return None };
            let next: Option<Operation<EndianSlice<_>>> = operations.next().ok()?;
            let is_last = matches!(operations.next(), Ok(None));
            Some((SavedAt::new(register, offset)?, next, is_last))
        };
        let (cfa, is_cfa_in_memory) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => (SavedAt::new(register, offset)?, false),
            CfaRule::Expression(expression) => match parse(expression)? {
                (location, Some(Operation::Deref { .. }), true) => (location, true),
                (SavedAt { base, offset }, Some(Operation::RegisterOffset { register: X86_64::RA, .. }), _) => {
                    let pushed = if address % PLT_ENTRY_BYTES >= PLT_PUSHED { 8 } else { 0 };
                    (SavedAt { base, offset: offset.wrapping_add(pushed) }, false)
                }
                _ => return None,
            },
        };
        let saved = |register| match row.register(register) {
            None | Some(RegisterRule::Undefined | RegisterRule::SameValue) => Some(None),
            Some(RegisterRule::Offset(offset)) => Some(Some(SavedAt { base: FrameBase::Cfa, offset })),
            Some(RegisterRule::Expression(expression)) => {
                let (location, None, _) = parse(expression)? else { return None };
                Some(Some(location))
            }
            Some(_) => None,
        };
        Some(UnwindRule {
            cfa,
            is_cfa_in_memory,
            return_address: saved(X86_64::RA)?,
            frame_pointer: saved(X86_64::RBP)?,
            is_signal_frame: entry.is_signal_trampoline(),
        })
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
