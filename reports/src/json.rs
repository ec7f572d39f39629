//! JSON: one object with `schema`, `rows` and whatever the command adds.

use std::io::{self, Write};

use memlat_analysis::table::{Field, Table, Value};
use serde::{Serialize, Serializer};

const SCHEMA: u32 = 1;

/// Members of the object beside `schema` and `rows`.
pub type Extras = Vec<(&'static str, serde_json::Value)>;

struct Row<'a>(&'a [Field], &'a [Value]);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|field| &field.name).zip(self.1))
    }
}

/// Writes one row per line, so that millions of rows need no memory and stay greppable.
pub fn write(out: &mut dyn Write, table: Table, extras: &Extras) -> io::Result<()> {
    write!(out, "{{\"schema\":{SCHEMA},")?;
    for (name, value) in extras {
        write!(out, "\n\"{name}\":{value},")?;
    }
    write!(out, "\n\"rows\":[")?;
    let mut line = Vec::new();
    for (index, row) in table.rows.enumerate() {
        line.clear();
        line.extend_from_slice(if index == 0 { b"\n" } else { b",\n" });
        serde_json::to_writer(&mut line, &Row(&table.fields, &row))?;
        out.write_all(&line)?;
    }
    writeln!(out, "\n]}}")
}

/// A small table as an array of objects, for use among the extras.
pub fn rows(table: Table) -> serde_json::Value {
    table.rows.map(|row| serde_json::json!(Row(&table.fields, &row))).collect()
}
