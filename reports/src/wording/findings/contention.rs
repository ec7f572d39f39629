//! False and true sharing.

use itertools::Itertools;
use memlat_analysis::analyses::findings::{Contention, Finding};
use memlat_analysis::analyses::sharing::Verdict;
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::quantity::counted;

use super::words::{Words, measure};
use crate::wording::names;

pub fn words(finding: &Finding, contention: &Contention, about: &About) -> Words {
    let (bytes, change) = match contention.verdict {
        Verdict::True => (
            "the same bytes",
            "Let each thread update a copy of its own and combine them rarely, or split the lock or counter.",
        ),
        Verdict::Mixed => (
            "partly different bytes",
            "Move the fields that only one thread uses away from the shared ones, with alignas(64).",
        ),
        Verdict::False | Verdict::Unclear => {
            ("different bytes", "Give each thread's data a line of its own: alignas(64), or padding to 64 bytes.")
        }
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
    let seen = if about.source.tells_snoop() {
        "waited for another core's copy"
    } else {
        "were atomic instructions while another CPU was at the line"
    };
    let (threads, code) = (counted(contention.threads, "thread"), names::in_code(finding.code.as_ref()));
    Words {
        summary: format!("{threads} use {bytes} of the cache line {}{data}{written}{code}.{more}", contention.line),
        evidence: format!("Of all sampled loads, {} {seen}.", measure(&finding.measure)),
        change: format!("{change} For each offset: memlat sharing"),
    }
}
