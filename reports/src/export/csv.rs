//! One line of CSV for each sample.
//!
//! A batch is formatted column by column, each distinct name once, and the lines are then joined from those fields.

use std::io::{self, Write};

use foldhash::HashMap;
use itertools::Itertools;
use memlat_analysis::model::name::Names;
use memlat_analysis::model::sample::Batch;
use memlat_analysis::query::table::Value;
use memlat_analysis::query::{Key, Part, Scan, Shape, ValueKind};

/// So few rows keep their fields in the first two levels of cache.
const ROWS_AT_ONCE: usize = 256;
/// A field up to this length is copied as one block of it, which needs no call and no loop.
const BLOCK: usize = 32;
/// Values below this find their field in a table and not by hash: ids, levels, and most names.
const SMALL_VALUES: usize = 4096;
/// Up to here, the digits of a time are the shortest that read back as the same `f64`.
const MAX_EXACT_NANOS: u64 = 1_000_000_000_000_000;

/// Every selected sample, of every operation.
pub fn csv(out: &mut dyn Write, scan: &Scan) -> io::Result<()> {
    let (parts, columns) = Key::parts_of_samples();
    writeln!(out, "{}", parts.iter().map(|part| part.name).join(","))?;
    scan.in_order(
        columns,
        || Lines::new(&parts, scan.names),
        |lines, batch, rows| rows.chunks(ROWS_AT_ONCE).for_each(|rows| lines.add(batch, rows)),
        |lines| lines.finished,
        |pieces| pieces.iter().try_for_each(|piece| out.write_all(piece)),
    )
}

/// Where a field and its comma lie in [`Lines::text`].
#[derive(Clone, Copy, Default)]
struct CsvCell {
    start: u32,
    length: u32,
}

/// The fields that one column has had.
#[derive(Clone, Default)]
struct KnownCells {
    /// By value. A length of 0 is not yet known.
    small: Vec<CsvCell>,
    large: HashMap<u64, CsvCell>,
}

/// Lines being written by one thread.
struct Lines<'a> {
    parts: &'a [Part],
    names: &'a Names,
    /// The fields that are remembered, and after them those of the rows at hand.
    text: Vec<u8>,
    /// By part.
    known: Vec<KnownCells>,
    /// Of the rows at hand, one row after another.
    fields: Vec<CsvCell>,
    finished: Vec<Vec<u8>>,
}

/// Names, words and ids repeat. Addresses, times and latencies are quicker to write than to look up.
fn repeats(part: &Part) -> bool {
    part.kind() == ValueKind::Text || matches!(part.shape, Shape::Id | Shape::HighId)
}

impl<'a> Lines<'a> {
    fn new(parts: &'a [Part], names: &'a Names) -> Self {
        let known = vec![KnownCells::default(); parts.len()];
        Self { parts, names, text: Vec::new(), known, fields: Vec::new(), finished: Vec::new() }
    }

    fn add(&mut self, batch: &Batch, rows: &[u32]) {
        self.fields.resize(rows.len() * self.parts.len(), CsvCell::default());
        for (at, part) in self.parts.iter().enumerate().filter(|(_, part)| repeats(part)) {
            let mut known = std::mem::take(&mut self.known[at]);
            self.fill(at, batch, rows, |text, raw, names| known.field(raw, || push_field(text, part, raw, names)));
            self.known[at] = known;
        }
        let remembered = self.text.len();
        for (at, part) in self.parts.iter().enumerate().filter(|(_, part)| !repeats(part)) {
            self.fill(at, batch, rows, |text, raw, names| push_field(text, part, raw, names));
        }
        self.join();
        self.text.truncate(remembered);
    }

    /// Sets one column of [`Self::fields`]. A value that the row before had too takes its field.
    #[inline]
    fn fill(
        &mut self,
        at: usize,
        batch: &Batch,
        rows: &[u32],
        mut field_of: impl FnMut(&mut Vec<u8>, u64, &Names) -> CsvCell,
    ) {
        let column = &batch[self.parts[at].column];
        let mut last = None;
        for (fields, &row) in self.fields.chunks_exact_mut(self.parts.len()).zip(rows) {
            let raw = column[row as usize];
            fields[at] = match last {
                Some((last_raw, field)) if last_raw == raw => field,
                _ => last.insert((raw, field_of(&mut self.text, raw, self.names))).1,
            };
        }
    }

    fn join(&mut self) {
        let bytes: usize = self.fields.iter().map(|field| field.length as usize).sum();
        // A block may reach past the end of either.
        let mut lines = vec![0; bytes + BLOCK];
        self.text.extend([0; BLOCK]);
        let mut end = 0;
        for fields in self.fields.chunks_exact(self.parts.len()) {
            for field in fields {
                let (start, length) = (field.start as usize, field.length as usize);
                lines[end..end + BLOCK].copy_from_slice(&self.text[start..start + BLOCK]);
                if length > BLOCK {
                    lines[end..end + length].copy_from_slice(&self.text[start..start + length]);
                }
                end += length;
            }
            lines[end - 1] = b'\n';
        }
        lines.truncate(bytes);
        self.finished.push(lines);
    }
}

impl KnownCells {
    #[inline]
    fn field(&mut self, raw: u64, make: impl FnOnce() -> CsvCell) -> CsvCell {
        if raw >= SMALL_VALUES as u64 {
            return *self.large.entry(raw).or_insert_with(make);
        }
        if self.small.len() <= raw as usize {
            self.small.resize(raw as usize + 1, CsvCell::default());
        }
        let field = &mut self.small[raw as usize];
        if field.length == 0 {
            *field = make();
        }
        *field
    }
}

/// Writes what [`Value`] displays, without the formatting machinery that would take most of an export's time.
#[inline]
fn push_field(text: &mut Vec<u8>, part: &Part, raw: u64, names: &Names) -> CsvCell {
    let start = text.len();
    match part.value(raw, names) {
        Value::Null => {}
        Value::Int(number) => text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Value::Hex(number) => push_hex(text, number),
        Value::Float(_) if matches!(part.shape, Shape::Seconds) && raw <= MAX_EXACT_NANOS => {
            push_seconds(text, raw - 1)
        }
        value => text.extend(crate::csv::field(&value)),
    }
    text.push(b',');
    CsvCell { start: start as u32, length: (text.len() - start) as u32 }
}

#[inline]
fn push_hex(text: &mut Vec<u8>, number: u64) {
    let digits = (number | 1).ilog2() as usize / 4 + 1;
    let leading = number << (64 - 4 * digits);
    let all: [u8; 16] = std::array::from_fn(|at| b"0123456789abcdef"[(leading >> (60 - 4 * at)) as usize & 15]);
    let end = text.len() + 2 + digits;
    text.extend_from_slice(b"0x");
    text.extend_from_slice(&all);
    text.truncate(end);
}

fn push_seconds(text: &mut Vec<u8>, nanos: u64) {
    const SECOND: u64 = 1_000_000_000;
    text.extend_from_slice(itoa::Buffer::new().format(nanos / SECOND).as_bytes());
    if !nanos.is_multiple_of(SECOND) {
        text.push(b'.');
        // The added second keeps the leading zeros.
        let mut buffer = itoa::Buffer::new();
        text.extend_from_slice(buffer.format(SECOND + nanos % SECOND)[1..].trim_end_matches('0').as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use memlat_analysis::Recording;
    use memlat_analysis::model::header::Header;
    use memlat_analysis::model::sample::Column;
    use memlat_analysis::query::table::Table;

    use super::*;

    #[test]
    fn lines_read_as_in_any_other_table() {
        let mut batch = Batch::default();
        let numbers = [0, 1, 15, 16, 4095, 4096, 4096, 1_000_000_000, 1_020_000_300, MAX_EXACT_NANOS - 1, u64::MAX];
        for number in numbers.into_iter().cycle().take(600) {
            let (time, address) = ((Column::Time, number), (Column::Address, number));
            batch.push(&[time, address, (Column::Ip, !number), (Column::Tid, number & 0xffff_ffff)]);
        }
        let host = Some("a host, whose \"name\" is longer than one block".to_owned());
        let recording =
            Recording::in_memory(Header { start: Some(0), host, ..Header::default() }, Vec::new(), [&batch]);
        let scan = Scan::of(&recording);
        let (parts, columns) = Key::parts_of_samples();
        let rows = scan.fold(columns, Vec::new, |table, batch, rows| {
            let values = |&row: &u32| {
                parts.iter().map(|part| part.value(batch[part.column][row as usize], scan.names)).collect()
            };
            table.extend(rows.iter().map(values));
        });
        let (mut quick, mut plain) = (Vec::new(), Vec::new());
        csv(&mut quick, &scan).unwrap();
        crate::csv::write(&mut plain, Table::new(parts.iter().map(Part::field).collect_vec(), rows.concat())).unwrap();
        assert_eq!(String::from_utf8(quick), String::from_utf8(plain));
    }
}
