//! Plain text for a terminal. It has no colour and no escape codes.

pub mod annotate;
pub mod breakdown;
pub mod diff;
mod page;
pub mod probe;
pub mod sharing;
pub mod stat;
pub mod summary;
pub mod trial;

use memlat_analysis::model::quantity;
use memlat_analysis::query::table::{Unit, Value};
pub use page::Page;
pub use page::shortened;

use crate::escape::printable;

/// A value as people read it.
pub fn cell(value: &Value, unit: Unit) -> String {
    match (value, unit) {
        (Value::Text(text), _) => printable(text).into_owned(),
        (Value::Bool(answer), _) => if *answer { "yes" } else { "no" }.to_owned(),
        (Value::Ids(ids), _) if ids.is_empty() => "none".to_owned(),
        (_, Unit::Label) => value.to_string(),
        (Value::Null, _) => "-".to_owned(),
        (Value::Int(bytes), Unit::Bytes) => quantity::size(*bytes),
        (Value::Int(number), _) => quantity::count(*number),
        (Value::Float(share), Unit::Share) => quantity::percent(*share),
        (Value::Float(seconds), Unit::Seconds) => format!("{seconds:.3}"),
        (Value::Float(number), _) if *number >= u64::MAX as f64 => format!("{number:.3e}"),
        (Value::Float(number), _) if unit == Unit::Cycles || *number >= 1000.0 => {
            quantity::count(number.round() as u64)
        }
        (Value::Float(number), _) if *number != 0.0 && number.abs() < 0.01 => format!("{number:.1e}"),
        (Value::Float(number), _) => format!("{number:.2}"),
        _ => value.to_string(),
    }
}
