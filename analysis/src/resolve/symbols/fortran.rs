//! Fortran's names where the symbol alone does not tell: external procedures, and the members of common blocks.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;

use gimli::{AttributeValue, DwarfSections, EndianSlice, LittleEndian, Operation, SectionId, UnitRef};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ReadCache};

/// What gfortran and Intel's compilers call the main program.
pub(super) const MAIN_PROGRAM: &str = "MAIN__";
/// Part of a name that a binary with Fortran in it imports from the runtime of gfortran, flang or Intel.
pub(super) const RUNTIME_MARKS: [&str; 3] = ["_gfortran_", "_FortranA", "for_rtl_init"];
const BLANK_COMMON: [&str; 2] = ["__BLNK__", "_BLNK__"];

pub(super) fn is_source(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_lowercase();
    matches!(&*extension, "f" | "for" | "ftn" | "f77" | "f90" | "f95" | "f03" | "f08")
}

/// The name of an external procedure or a common block, which the compiler ends with an underscore.
pub(super) fn external_name(symbol: &str) -> Option<&str> {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    symbol.strip_suffix('_').filter(|name| !name.starts_with('_') && !name.is_empty() && name.chars().all(is_plain))
}

pub(super) fn is_common_block(symbol: &str) -> bool {
    BLANK_COMMON.contains(&symbol) || external_name(symbol).is_some()
}

/// `block::member`, or only the member in the blank common block.
pub(super) fn member_name(block_symbol: &str, member: &str) -> String {
    external_name(block_symbol).map_or_else(|| member.to_owned(), |block| format!("{block}::{member}"))
}

/// A common block's members by address.
pub(super) type Members = BTreeMap<u64, String>;

/// The common blocks by address. Each procedure declares a block anew, and one that is laid out in two ways is left out.
pub(super) fn common_blocks(file: &File) -> Option<BTreeMap<u64, Members>> {
    let cache = ReadCache::new(file);
    let object = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
    let load = |id: SectionId| {
        let is_needed = !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists);
        let section = object.section_by_name(id.name()).filter(|_| is_needed);
        section.map_or(Ok(Cow::default()), |section| section.uncompressed_data())
    };
    let sections = DwarfSections::load(load).ok()?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let mut blocks: BTreeMap<u64, Option<Members>> = BTreeMap::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let unit = unit.unit_ref(&dwarf);
        if !unit.name.is_some_and(|name| is_source(&name.to_string_lossy())) {
            continue;
        }
        for members in declarations(unit).ok()? {
            let Some(&start) = members.keys().next() else { continue };
            let known = blocks.entry(start).or_insert_with(|| Some(members.clone()));
            known.take_if(|known| !known.keys().eq(members.keys()));
        }
    }
    Some(blocks.into_iter().filter_map(|(start, members)| Some((start, members?))).collect())
}

fn declarations(unit: UnitRef<EndianSlice<LittleEndian>>) -> gimli::Result<Vec<Members>> {
    let mut declarations: Vec<Members> = Vec::new();
    let mut block_depth = None;
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        block_depth.take_if(|depth| entry.depth() <= *depth);
        if entry.tag() == gimli::DW_TAG_common_block {
            block_depth = Some(entry.depth());
            declarations.push(Members::new());
        } else if let Some(members) = declarations.last_mut().filter(|_| block_depth.is_some())
            && let Some(name) = entry.attr_value(gimli::DW_AT_name)
            && let Some(AttributeValue::Exprloc(location)) = entry.attr_value(gimli::DW_AT_location)
        {
            let mut operations = location.operations(unit.encoding());
            let block = match operations.next()? {
                Some(Operation::Address { address }) => address,
                Some(Operation::AddressIndex { index }) => unit.address(index)?,
                _ => continue,
            };
            let offset = if let Some(Operation::PlusConstant { value }) = operations.next()? { value } else { 0 };
            members.insert(block.wrapping_add(offset), unit.attr_string(name)?.to_string_lossy().into_owned());
        }
    }
    Ok(declarations)
}
