//! JSON: one object with `schema`, `rows` and whatever the command adds.

use std::io::{self, Write};

use memlat_analysis::query::table::{Field, Table, Value};
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use crate::escape::is_hidden;

const SCHEMA: u32 = 1;

/// Members of the object beside `schema` and `rows`.
pub type Extras = Vec<(&'static str, serde_json::Value)>;

struct JsonRow<'a>(&'a [Field], &'a [Value]);

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|field| &field.name).zip(self.1))
    }
}

/// Also escapes what JSON allows in a string but a terminal would act on.
struct Printable;

impl Formatter for Printable {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.chars()
            .try_for_each(|c| if is_hidden(c) { write!(out, "\\u{:04x}", u32::from(c)) } else { write!(out, "{c}") })
    }
}

/// Writes one row per line, so that millions of rows need no memory and stay greppable.
pub fn write(out: &mut dyn Write, table: Table, extras: &Extras) -> io::Result<()> {
    write!(out, "{{\"schema\":{SCHEMA},")?;
    for (name, value) in extras {
        write!(out, "\n\"{name}\":")?;
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, Printable))?;
        write!(out, ",")?;
    }
    write!(out, "\n\"rows\":[")?;
    let mut line = Vec::new();
    for (index, row) in table.rows.enumerate() {
        line.clear();
        line.extend_from_slice(if index == 0 { b"\n" } else { b",\n" });
        JsonRow(&table.fields, &row).serialize(&mut serde_json::Serializer::with_formatter(&mut line, Printable))?;
        out.write_all(&line)?;
    }
    writeln!(out, "\n]}}")
}

/// A small table as an array of objects, for use among the extras.
pub fn rows(table: Table) -> serde_json::Value {
    table.rows.map(|row| serde_json::json!(JsonRow(&table.fields, &row))).collect()
}

#[cfg(test)]
mod tests {
    use memlat_analysis::query::table::Unit;

    use super::*;

    #[test]
    fn a_name_keeps_its_value_and_cannot_drive_the_terminal() {
        let (name, mut out) = ("é\u{9b}2J\x7f", Vec::new());
        let table = Table::new([Field::new("command", Unit::Label)], [vec![name.into()]]);
        write(&mut out, table, &vec![("target", name.into())]).unwrap();
        assert!(!String::from_utf8_lossy(&out).contains(['\u{9b}', '\x7f']));
        let read: serde_json::Value = serde_json::from_slice(&out).unwrap();
        assert_eq!([&read["rows"][0]["command"], &read["target"]], [name; 2]);
    }
}
