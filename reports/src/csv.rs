//! CSV with a header line. Unknown is an empty field.

use std::fmt::Write as _;
use std::io::{self, Write};

use memlat_analysis::query::table::{Table, Value};

use crate::escape::printable;

/// Writes the table.
pub fn write(out: &mut dyn Write, table: Table) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(table.fields.iter().map(|field| field.name.as_bytes())).map_err(io_error)?;
    let mut cell = String::new();
    for row in table.rows {
        for value in &row {
            cell.clear();
            push_cell(&mut cell, value);
            csv.write_field(&cell).map_err(io_error)?;
        }
        csv.write_record(None::<&[u8]>).map_err(io_error)?;
    }
    csv.flush()
}

fn push_cell(cell: &mut String, value: &Value) {
    match value {
        Value::Null => {}
        Value::Text(text) => {
            // A spreadsheet would run a name that starts like a formula.
            if text.trim_start().starts_with(['=', '+', '-', '@']) {
                cell.push('\'');
            }
            cell.push_str(&printable(text));
        }
        _ => write!(cell, "{value}").expect("writing into memory cannot fail"),
    }
}

/// A value as it stands between two commas.
pub(crate) fn field(value: &Value) -> Vec<u8> {
    let mut cell = String::new();
    push_cell(&mut cell, value);
    if cell.is_empty() {
        return Vec::new();
    }
    let mut csv = csv::WriterBuilder::new().buffer_capacity(cell.len() + 8).from_writer(Vec::new());
    let mut line = csv.write_record([cell]).ok().and(csv.into_inner().ok()).expect("writing into memory cannot fail");
    line.pop();
    line
}

/// The crate's own conversion hides the kind, and a closed pipe must stay recognisable.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

#[cfg(test)]
mod tests {
    use memlat_analysis::query::table::{Field, Unit};

    use super::*;

    #[test]
    fn names_stay_text_and_unknown_stays_empty() {
        let fields = [Field::new("function", Unit::Label), Field::new("latency_p50", Unit::Cycles)];
        let rows = [vec!["=cmd()".into(), Value::Null], vec!["a,\x1b[2J".into(), 7_u64.into()]];
        let mut out = Vec::new();
        write(&mut out, Table::new(fields, rows)).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "function,latency_p50\n'=cmd(),\n\"a,\\u{1b}[2J\",7\n");
    }
}
