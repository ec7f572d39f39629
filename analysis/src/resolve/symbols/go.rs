//! Go's own table of functions and lines, `.gopclntab`. The runtime needs it, so stripping leaves it in.
//!
//! This reads the layouts of Go 1.16 and later. A header gives the offsets of five tables: function names, each compilation
//! unit's files, file names, the tables from address to value, and the functions by address.

use object::{Object, ObjectSection};

use super::frame::Frame;
use crate::format::bytes::c_string;

const MAGIC_1_16: u64 = 0xffff_fffa;
const MAGIC_1_18: u64 = 0xffff_fff0;
const MAGIC_1_20: u64 = 0xffff_fff1;
/// Where a function's record has each field, counted from the end of its address.
const NAME: usize = 0;
const FILE_TABLE: usize = 16;
const LINE_TABLE: usize = 20;
const UNIT: usize = 28;

pub(super) struct GoTable {
    bytes: Vec<u8>,
    /// The size of an address or offset in the list of functions. From 1.18 on addresses count from `text_start`.
    width: usize,
    text_start: u64,
    function_count: usize,
    function_names: usize,
    unit_files: usize,
    file_names: usize,
    value_tables: usize,
    functions: usize,
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let digits = bytes.get(at..)?.get(..width)?;
    Some(digits.iter().rev().fold(0, |number, &digit| number << 8 | u64::from(digit)))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, digit| number << 7 | u64::from(digit & 0x7f)))
}

impl GoTable {
    pub fn new<'a>(object: &impl Object<'a>) -> Option<Self> {
        let section = [".gopclntab", ".data.rel.ro.gopclntab"].iter().find_map(|name| object.section_by_name(name))?;
        Self::parse(section.data().ok()?, object.section_by_name(".text")?.address())
    }

    fn parse(bytes: &[u8], text_section: u64) -> Option<Self> {
        let word = |index: usize| number(bytes, 8 + 8 * index, 8);
        let (width, text_start, first_table) = match number(bytes, 0, 4)? {
            MAGIC_1_16 => (8, 0, 2),
            // It is 0 where the loader would fill it in.
            MAGIC_1_18 | MAGIC_1_20 => (4, word(2).filter(|&start| start != 0).unwrap_or(text_section), 3),
            _ => return None,
        };
        // With every offset within the section, no sum of one and a 32-bit number overflows.
        let offset = |index: usize| word(index).map(|offset| offset as usize).filter(|&offset| offset <= bytes.len());
        Some(Self {
            width,
            text_start,
            function_count: offset(0)?,
            function_names: offset(first_table)?,
            unit_files: offset(first_table + 1)?,
            file_names: offset(first_table + 2)?,
            value_tables: offset(first_table + 3)?,
            functions: offset(first_table + 4)?,
            bytes: bytes.to_vec(),
        })
    }

    /// The function at an address. The line is that of any function that was inlined there.
    pub fn frame(&self, address: u64) -> Option<Frame> {
        let address = address.checked_sub(self.text_start)?;
        // The list has an address and an offset for each function, and then the address where the last one ends.
        let listed = |index: usize| number(&self.bytes, self.functions + index * self.width, self.width);
        let (mut low, mut high) = (0, self.function_count);
        if address < listed(0)? || address >= listed(2 * high)? {
            return None;
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            if listed(2 * middle)? <= address { low = middle } else { high = middle }
        }
        let record = self.functions + u32::try_from(listed(2 * low + 1)?).ok()? as usize + self.width;
        let field = |at: usize| number(&self.bytes, record + at, 4).map(|value| value as usize);
        let value = |table: usize| self.value(field(table)?, address.checked_sub(listed(2 * low)?)?);
        let file = value(FILE_TABLE).and_then(|index| {
            let name = number(&self.bytes, self.unit_files + 4 * (field(UNIT)? + index as usize), 4)?;
            self.text(self.file_names + name as usize)
        });
        Some(Frame { function: self.text(self.function_names + field(NAME)?), file, line: value(LINE_TABLE) })
    }

    fn text(&self, at: usize) -> Option<String> {
        self.bytes.get(at..).map(c_string).filter(|text| !text.is_empty())
    }

    /// A table is a list of pairs: a zig-zag change of the value, which starts at -1, and for how many bytes of code it holds.
    fn value(&self, table: usize, offset_in_function: u64) -> Option<u32> {
        let mut pairs = self.bytes.get(self.value_tables + table..).filter(|_| table != 0)?;
        let (mut value, mut end) = (-1_i64, 0_u64);
        while end <= offset_in_function {
            let change = varint(&mut pairs).filter(|&change| change != 0 || end == 0)? as i64;
            value = value.wrapping_add(-(change & 1) ^ (change >> 1));
            end = end.saturating_add(varint(&mut pairs)?);
        }
        value.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One function of 16 bytes at 0x1000, whose second half is at the next line.
    fn table() -> Vec<u8> {
        let words = [0x0801_0000_ffff_fff1, 1, 1, 0x1000, 72, 80, 84, 89, 99_u64];
        let value_tables = [0, 2, 16, 0, 22, 8, 2, 8, 0, 0];
        let functions = [0, 12, 16, 0, 0, 0, 0, 0, 1, 4, 0, 0_u32];
        let mut bytes = words.map(u64::to_le_bytes).concat();
        bytes.extend(b"main.f\0\0\0\0\0\0a.go\0".iter().chain(&value_tables));
        bytes.extend(functions.map(u32::to_le_bytes).concat());
        bytes
    }

    #[test]
    fn an_address_has_its_function_and_line() {
        let table = GoTable::parse(&table(), 0).unwrap();
        let frame = |line| Some(Frame { function: Some("main.f".into()), file: Some("a.go".into()), line: Some(line) });
        assert_eq!([0xfff, 0x1007, 0x1008, 0x1010].map(|at| table.frame(at)), [None, frame(10), frame(11), None]);
    }

    #[test]
    fn a_damaged_table_names_no_other_function() {
        for (at, byte) in itertools::iproduct!(8..table().len(), [0x7f, 0xff]) {
            let mut bytes = table();
            bytes[at] = byte;
            let function = GoTable::parse(&bytes, 0).and_then(|table| table.frame(0x1008)?.function);
            assert!(
                function.is_none_or(|name| name == "main.f")
                    || [32, 72, 73, 74, 75, 76, 77, 78, 103, 115].contains(&at)
            );
        }
    }
}
