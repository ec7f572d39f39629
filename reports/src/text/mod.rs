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

use std::borrow::Cow;

use memlat_analysis::model::quantity;
use memlat_analysis::query::table::{Unit, Value};
pub use page::Page;
pub use page::shortened;

/// Whether a terminal would act on a character instead of showing it.
pub(crate) fn is_hidden(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_text || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// The text with its control characters spelled out, so that a name cannot drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A word as a shell reads it back.
///
/// `shell_words::quote` would quote every `NAME=VALUE`, and leave braces and control characters bare.
pub fn shell_quoted(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-+=:,./@%".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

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
