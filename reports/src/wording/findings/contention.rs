//! False and true sharing.

use itertools::Itertools;
use memlat_analysis::analyses::findings::{Contention, Finding};
use memlat_analysis::analyses::sharing::{TypedField, Verdict};
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::ids::LINE_BYTES;
use memlat_analysis::model::quantity::counted;

use super::words::{Words, measure};
use crate::wording::names;

/// A summary names at most this many fields.
const NAMED_FIELDS: usize = 4;

pub fn words(finding: &Finding, contention: &Contention, about: &About) -> Words {
    let bytes = match contention.verdict {
        Verdict::True => "the same bytes",
        Verdict::Mixed => "partly different bytes",
        Verdict::False | Verdict::Unclear => "different bytes",
    };
    let data = finding.data.as_ref().map(|data| format!(" of {}", names::data(Some(data)))).unwrap_or_default();
    let written = match contention.written.as_slice() {
        [] => String::new(),
        offsets => format!(" (written at offset {})", offsets.iter().join(", ")),
    };
    let more = match contention.more_lines {
        0 => String::new(),
        lines => format!(" The same goes for {}.", counted(lines, "more line")),
    };
    let evidence = match about.source.tells_snoop() {
        true => format!("Of all sampled loads, {} waited for another core's copy.", measure(&finding.measure)),
        false => format!(
            "Of the time at loads and stores, {} was at that line while another CPU was too, and one of them wrote.",
            measure(&finding.measure)
        ),
    };
    let (threads, code) = (counted(contention.threads, "thread"), names::in_code(finding.code.as_ref()));
    Words {
        summary: format!(
            "{threads} use {bytes} of the cache line {}{data}{written}{code}{}.{more}",
            contention.line,
            fields(&contention.fields)
        ),
        evidence,
        change: format!("{} For each offset: memlat sharing", change(contention)),
    }
}

/// `` : `Queue.head` and `Queue.tail` ``, or nothing where the data has no fields.
fn fields(fields: &[TypedField]) -> String {
    let named = |field: &TypedField| Some(format!("`{}.{}`", names::short(&field.type_name), field.field.as_ref()?));
    match fields.iter().filter_map(named).collect_vec().as_slice() {
        [] => String::new(),
        [only] => format!(": {only}"),
        all if all.len() > NAMED_FIELDS => {
            format!(": {} and {} more", all[..NAMED_FIELDS].join(", "), all.len() - NAMED_FIELDS)
        }
        [others @ .., last] => format!(": {} and {last}", others.join(", ")),
    }
}

fn change(contention: &Contention) -> String {
    // Offsets further apart than the type is long are in neighbouring elements.
    let reach = contention.written.last().zip(contention.written.first()).map_or(0, |(last, first)| last - first);
    let is_element = |field: &&TypedField| {
        field.field.is_some()
            && field.type_size.is_some_and(|size| u64::from(size) <= reach && u64::from(size) < LINE_BYTES)
    };
    match (contention.verdict, contention.fields.iter().find(is_element)) {
        (Verdict::True, _) => {
            "Let each thread update a copy of its own and combine them rarely, or split the lock or counter.".to_owned()
        }
        (Verdict::Mixed, _) => {
            "Move the other fields away from those that several threads share and write, with alignas(64).".to_owned()
        }
        (Verdict::False | Verdict::Unclear, Some(element)) => format!(
            "Each `{}` is {} bytes, so neighbours share a line. Declare the type alignas(64), or pad it to 64 bytes.",
            names::short(&element.type_name),
            element.type_size.unwrap_or_default()
        ),
        (Verdict::False | Verdict::Unclear, None) => {
            "Give each thread's data a line of its own: alignas(64), or padding to 64 bytes.".to_owned()
        }
    }
}
