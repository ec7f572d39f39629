//! Tables of whole numbers as short strings, which script/data.js unpacks.
//!
//! A number is written in base 32, lowest digit first. Each digit is one of 64 characters: the first 32 end a number,
//! and the others say that more digits follow. That takes half the room of JSON's own numbers.

use std::collections::BTreeMap;

use serde::Serialize;

const ALPHABET: &[u8; 64] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
const BASE: u128 = 32;

#[derive(Debug, PartialEq, Serialize)]
struct PackedColumn {
    /// What divides every value, such as the timer's period. If it is 0 there are no digits.
    unit: u128,
    digits: String,
}

impl PackedColumn {
    fn new(values: &[u128]) -> Self {
        let mut unit = 0;
        for &value in values {
            unit = greatest_common_divisor(value, unit);
            if unit == 1 {
                break;
            }
        }
        let mut digits = String::new();
        for &value in values.iter().filter(|_| unit > 0) {
            let mut rest = if unit == 1 { value } else { value / unit };
            while rest >= BASE {
                digits.push(ALPHABET[(BASE + rest % BASE) as usize].into());
                rest /= BASE;
            }
            digits.push(ALPHABET[rest as usize].into());
        }
        Self { unit, digits }
    }
}

fn greatest_common_divisor(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[derive(Serialize)]
pub struct PackedTable {
    rows: usize,
    /// Each value plus 1, and 0 for none.
    keys: BTreeMap<&'static str, PackedColumn>,
    sums: BTreeMap<&'static str, PackedColumn>,
}

/// Columns by name. Every row has the same ones, in the same order.
type Columns = Vec<(&'static str, Vec<u128>)>;

#[derive(Default)]
pub struct TableBuilder {
    rows: usize,
    keys: Columns,
    sums: Columns,
}

impl TableBuilder {
    pub fn push(
        &mut self,
        keys: impl IntoIterator<Item = (&'static str, Option<usize>)>,
        sums: impl IntoIterator<Item = (&'static str, u128)>,
    ) {
        self.rows += 1;
        append(&mut self.keys, keys.into_iter().map(|(name, key)| (name, key.map_or(0, |key| key as u128 + 1))));
        append(&mut self.sums, sums.into_iter());
    }

    pub fn finish(self) -> PackedTable {
        let pack = |columns: Columns| columns.iter().map(|(name, values)| (*name, PackedColumn::new(values))).collect();
        PackedTable { rows: self.rows, keys: pack(self.keys), sums: pack(self.sums) }
    }
}

fn append(columns: &mut Columns, values: impl Iterator<Item = (&'static str, u128)>) {
    for (at, (name, value)) in values.enumerate() {
        if at == columns.len() {
            columns.push((name, Vec::new()));
        }
        columns[at].1.push(value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_written_in_multiples_of_its_unit() {
        let packed = |unit, digits: &str| PackedColumn { unit, digits: digits.to_owned() };
        assert_eq!(PackedColumn::new(&[0, 31, 32, 33 + 1024]), packed(1, "0VW1XX1"));
        assert_eq!(PackedColumn::new(&[500, 0, 750]), packed(250, "203"));
        assert_eq!(PackedColumn::new(&[0, 0]), packed(0, ""));
    }
}
