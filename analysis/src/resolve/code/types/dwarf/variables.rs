//! The variables of a function, with those of everything inlined into it, and the variables with a fixed address.

use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, Expression, RawLocListEntry};
use itertools::Itertools;

use super::entries::Die;
use super::location::{Operation, Piece, pieces};
use super::sections::Reader;
use super::type_reader::DebugInfo;
use super::types::Type;

/// Where a variable is while some code runs.
pub struct Variable {
    pub ty: Rc<Type>,
    /// An empty range means just before the instruction at its start, which is how gcc places many inlined parameters.
    pub code: Range<u64>,
    pub pieces: Vec<Piece>,
}

impl<'a> DebugInfo<'a> {
    /// The variables of the function that holds `start`. With identical functions merged there are those of each.
    pub fn variables(&self, start: u64) -> Vec<Variable> {
        self.entries.functions_at(start).iter().flat_map(|function| self.variables_of(function, start)).collect()
    }

    fn variables_of(&self, function: &Die<'a>, start: u64) -> Vec<Variable> {
        let frame_base = match function.value(gimli::DW_AT_frame_base) {
            Some(AttributeValue::Exprloc(base)) => {
                pieces(function.unit(), base, &[]).pop().map(|piece| piece.operations)
            }
            _ => None,
        };
        let frame_base = frame_base.unwrap_or_default();
        // The code that the compiler moved to a cold part starts with other registers than the function did.
        let is_at_entry = function.ranges().first().is_some_and(|range| range.start == start);
        let is_usable = |piece: &Piece| {
            is_at_entry || !piece.operations.iter().any(|operation| matches!(operation, Operation::EntryRegister(_)))
        };
        // The code of the enclosing scope at each depth. `None` within a nested function, which has its own code.
        let mut scopes = vec![Some(function.ranges())];
        let mut variables = Vec::new();
        for (depth, entry) in function.descendants() {
            scopes.truncate(depth as usize);
            let Some(Some(scope)) = scopes.last() else {
                scopes.push(None);
                continue;
            };
            let is_variable = matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter);
            if is_variable
                && entry.has(gimli::DW_AT_location)
                && let Some(ty) = self.type_of(&entry)
            {
                for (code, expression) in locations(&entry, scope) {
                    let pieces =
                        pieces(entry.unit(), expression, &frame_base).into_iter().filter(is_usable).collect_vec();
                    variables.extend((!pieces.is_empty()).then(|| Variable { ty: ty.clone(), code, pieces }));
                }
            }
            let inner = match entry.tag() {
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => Some(entry.ranges()),
                _ => None,
            };
            scopes.push(inner);
        }
        variables
    }

    /// What the function that starts at an address returns.
    pub fn return_type(&self, start: u64) -> Option<Rc<Type>> {
        let function = self.entries.functions_at(start).into_iter().exactly_one().ok()?;
        self.type_of(&function)
    }

    /// The start and type of the variable that holds an address.
    pub fn global_at(&self, address: u64) -> Option<(u64, Rc<Type>)> {
        let find = || {
            let (start, variable) = self.entries.global_before(address)?;
            let ty = self.type_of(&variable)?;
            (address - start < ty.size?).then_some((start, ty))
        };
        if !self.writable.iter().any(|segment| segment.contains(&address)) {
            // Compilers put many constants without a name among the read-only data, so it is not searched further.
            return find();
        }
        find().or_else(|| self.entries.search_further().then(find)?)
    }

    /// Whether there is debug information for the code at an address.
    pub fn describes(&self, address: u64) -> bool {
        !self.entries.functions_at(address).is_empty()
    }
}

/// Reads the list itself, because gimli's iterator drops the empty ranges.
fn locations<'a>(variable: &Die<'a>, scope: &[Range<u64>]) -> Vec<(Range<u64>, Expression<Reader<'a>>)> {
    let unit = variable.unit();
    let Some(location) = variable.value(gimli::DW_AT_location) else { return Vec::new() };
    if let AttributeValue::Exprloc(expression) = location {
        return scope.iter().map(|code| (code.clone(), expression)).collect();
    }
    let mut found = Vec::new();
    let mut read = || -> gimli::Result<()> {
        let Some(offset) = unit.attr_locations_offset(location)? else { return Ok(()) };
        let (mut entries, mut base) = (unit.raw_locations(offset)?, unit.low_pc);
        while let Some(entry) = entries.next()? {
            match entry {
                RawLocListEntry::BaseAddress { addr } => base = addr,
                RawLocListEntry::BaseAddressx { addr } => base = unit.address(addr)?,
                RawLocListEntry::AddressOrOffsetPair { begin, end, data }
                | RawLocListEntry::OffsetPair { begin, end, data } => {
                    found.push((base.wrapping_add(begin)..base.wrapping_add(end), data));
                }
                RawLocListEntry::StartEnd { begin, end, data } => found.push((begin..end, data)),
                RawLocListEntry::StartLength { begin, length, data } => {
                    found.push((begin..begin.wrapping_add(length), data))
                }
                RawLocListEntry::StartxEndx { begin, end, data } => {
                    found.push((unit.address(begin)?..unit.address(end)?, data))
                }
                RawLocListEntry::StartxLength { begin, length, data } => {
                    let begin = unit.address(begin)?;
                    found.push((begin..begin.wrapping_add(length), data));
                }
                RawLocListEntry::DefaultLocation { .. } => {}
            }
        }
        Ok(())
    };
    // A damaged list keeps the ranges that come before the damage.
    let _ = read();
    found
}
