//! One pass over a unit that notes where its functions, variables, records and namespaces are.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{AttributeValue, DebuggingInformationEntry, Operation, UnitOffset, UnitRef};

use super::sections::Reader;

/// A namespace, record or function: something that names are nested in.
struct NameScope {
    entries: Range<usize>,
    parent: Option<usize>,
}

#[derive(Default)]
pub struct UnitIndex<'a> {
    /// In the order of their entries.
    scopes: Vec<NameScope>,
    /// The code of each function, by address. One with a cold part has two ranges.
    pub functions: Vec<(Range<u64>, UnitOffset)>,
    /// The variables that have a fixed address.
    pub globals: Vec<(u64, UnitOffset)>,
    /// The records that are defined and not only declared, by their unqualified names.
    pub records: HashMap<&'a [u8], Vec<UnitOffset>>,
}

impl<'a> UnitIndex<'a> {
    /// A damaged unit gives what comes before the damage.
    pub fn new(unit: UnitRef<Reader<'a>>) -> Self {
        let mut index = Self::default();
        let _ = index.read(unit);
        index.functions.sort_by_key(|(range, _)| range.start);
        index
    }

    fn read(&mut self, unit: UnitRef<Reader<'a>>) -> gimli::Result<()> {
        let mut entries = unit.entries_raw(None)?;
        let mut attributes = Vec::new();
        // The depth and index of each scope that has begun and not yet ended.
        let mut open: Vec<(isize, usize)> = Vec::new();
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            while let Some((_, ended)) = open.pop_if(|(open_depth, _)| *open_depth >= depth) {
                self.scopes[ended].entries.end = offset.0;
            }
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let (tag, specifications) = (abbreviation.tag(), abbreviation.attributes());
            let has = |name| specifications.iter().any(|specification| specification.name() == name);
            let is_record =
                matches!(tag, gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type);
            if abbreviation.has_children() && (is_record || tag == gimli::DW_TAG_namespace) {
                self.scopes
                    .push(NameScope { entries: offset.0..usize::MAX, parent: open.last().map(|&(_, scope)| scope) });
                open.push((depth, self.scopes.len() - 1));
            }
            let is_wanted = match tag {
                gimli::DW_TAG_subprogram => has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges),
                gimli::DW_TAG_variable => has(gimli::DW_AT_location),
                _ => is_record && !has(gimli::DW_AT_declaration),
            };
            if !is_wanted {
                entries.skip_attributes(specifications)?;
                continue;
            }
            entries.read_attributes(specifications, &mut attributes)?;
            let entry = DebuggingInformationEntry::new(tag, false, attributes, offset);
            self.add(unit, &entry)?;
            attributes = entry.attrs;
        }
        Ok(())
    }

    fn add(&mut self, unit: UnitRef<Reader<'a>>, entry: &DebuggingInformationEntry<Reader<'a>>) -> gimli::Result<()> {
        match entry.tag() {
            gimli::DW_TAG_subprogram => {
                // The linker moves the code that it discards to address 0.
                let ranges = unit.die_ranges(entry)?.map_while(Result::ok).filter(|range| range.begin != 0);
                self.functions.extend(ranges.map(|range| (range.begin..range.end, entry.offset())));
            }
            gimli::DW_TAG_variable => self.globals.extend(fixed_address(unit, entry).zip(Some(entry.offset()))),
            _ => {
                if let Some(name) = entry.attr_value(gimli::DW_AT_name) {
                    self.records.entry(unit.attr_string(name)?.slice()).or_default().push(entry.offset());
                }
            }
        }
        Ok(())
    }

    /// The innermost namespace or record that holds an entry.
    pub fn scope_of(&self, entry: UnitOffset) -> Option<UnitOffset> {
        let last_begun = self.scopes.partition_point(|scope| scope.entries.start < entry.0).checked_sub(1);
        let outwards = std::iter::successors(last_begun, |&scope| self.scopes[scope].parent);
        let holder = outwards.map(|scope| &self.scopes[scope]).find(|scope| scope.entries.contains(&entry.0))?;
        Some(UnitOffset(holder.entries.start))
    }
}

fn fixed_address<'a>(unit: UnitRef<Reader<'a>>, variable: &DebuggingInformationEntry<Reader<'a>>) -> Option<u64> {
    let AttributeValue::Exprloc(expression) = variable.attr_value(gimli::DW_AT_location)? else { return None };
    let mut operations = expression.operations(unit.encoding());
    let mut address = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.address(index).ok()?,
        _ => return None,
    };
    while let Some(operation) = operations.next().ok()? {
        let Operation::PlusConstant { value } = operation else { return None };
        address = address.wrapping_add(value);
    }
    (address != 0).then_some(address)
}
