//! One line of CSV for each sample.

use std::io::{self, Write};

use foldhash::HashMap;
use itertools::Itertools;
use memlat_analysis::model::name::Names;
use memlat_analysis::model::sample::Batch;
use memlat_analysis::query::table::Value;
use memlat_analysis::query::{Key, Part, Scan, ValueKind};

/// Lines being written by one thread.
struct Lines {
    bytes: Vec<u8>,
    /// For each part, the finished fields of the names that it has seen.
    names: Vec<HashMap<u64, Vec<u8>>>,
}

/// Every selected sample, of every operation.
pub fn csv(out: &mut dyn Write, scan: &Scan) -> io::Result<()> {
    let (parts, columns) = Key::parts_of_samples();
    writeln!(out, "{}", parts.iter().map(|part| part.name).join(","))?;
    scan.in_order(
        columns,
        || Lines { bytes: Vec::new(), names: vec![HashMap::default(); parts.len()] },
        |lines, batch, rows| lines.add(&parts, scan.names, batch, rows),
        |lines| lines.bytes,
        |bytes| out.write_all(&bytes),
    )
}

impl Lines {
    fn add(&mut self, parts: &[Part], texts: &Names, batch: &Batch, rows: &[u32]) {
        let columns = parts.iter().map(|part| (part, part.kind(), &batch[part.column])).collect_vec();
        for &row in rows {
            for ((part, kind, column), names) in columns.iter().zip(&mut self.names) {
                let raw = column[row as usize];
                if *kind == ValueKind::Text {
                    self.bytes.extend_from_slice(
                        names.entry(raw).or_insert_with(|| crate::csv::field(&part.value(raw, texts))),
                    );
                } else {
                    push_number(&mut self.bytes, &part.value(raw, texts));
                }
                self.bytes.push(b',');
            }
            self.bytes.pop();
            self.bytes.push(b'\n');
        }
    }
}

/// What [`Value`] displays, without the formatting machinery that would take most of an export's time.
fn push_number(bytes: &mut Vec<u8>, value: &Value) {
    match *value {
        Value::Null => {}
        Value::Int(number) => bytes.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Value::Hex(number) => {
            let digits = (0..=(number | 1).ilog2() / 4).rev();
            bytes.extend_from_slice(b"0x");
            bytes.extend(digits.map(|digit| b"0123456789abcdef"[(number >> (4 * digit)) as usize & 15]));
        }
        _ => write!(bytes, "{value}").expect("writing into memory cannot fail"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_in_any_other_table() {
        for value in [0, 1, 15, 16, 0xdead_beef, u64::MAX].into_iter().flat_map(|n| [Value::Int(n), Value::Hex(n)]) {
            let mut bytes = Vec::new();
            push_number(&mut bytes, &value);
            assert_eq!(bytes, value.to_string().as_bytes());
        }
    }
}
