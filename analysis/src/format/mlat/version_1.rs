//! What format version 1 wrote differently.

use serde::Deserialize;
use serde_json::{Value, json};

use super::FRAMES_ID;
use crate::model::sideband::Sideband;

/// Its blocks hold these columns, in this order and without ids.
pub const COLUMN_IDS: [u32; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, FRAMES_ID];

/// Reads one line of a side-band block. Most records have kept their form.
pub fn sideband(line: &str) -> Option<Sideband> {
    serde_json::from_str(line).ok().or_else(|| {
        let mut record: Value = serde_json::from_str(line).ok()?;
        if let Some(code) = record.pointer_mut("/names/code") {
            *code = named_code(code)?;
        }
        Sideband::deserialize(record).ok()
    })
}

/// An instruction was a tuple, whose strings counted from 1, with 0 for none.
fn named_code(tuples: &Value) -> Option<Value> {
    let tuples = Vec::<(u64, [u32; 3], bool)>::deserialize(tuples).ok()?;
    let structs = tuples.into_iter().map(|(offset, numbers, is_runtime)| {
        let [function, line, inlined] = numbers.map(|number| number.checked_sub(1));
        json!({ "offset": offset, "function": function, "line": line, "inlined": inlined, "is_runtime": is_runtime })
    });
    Some(structs.collect())
}
