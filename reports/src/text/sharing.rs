//! The contended lines, then a look inside the worst.

use memlat_analysis::analyses::sharing::Sharing;
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::quantity::{count, counted};

use super::{Page, breakdown};
use crate::wording::sharing as words;

/// How many lines are shown offset by offset.
const DETAILED: usize = 5;

pub fn write(page: &mut Page, sharing: &Sharing, about: &About, limit: usize) {
    breakdown::about(page, about);
    page.blank();
    if let Some(limits) = words::limits(sharing, about) {
        page.paragraph(limits);
    }
    if !about.source.tells_use() {
        return;
    }
    if sharing.lines.is_empty() {
        return page.paragraph(words::NO_LINES);
    }
    let (samples, lines) =
        (counted(sharing.contended.samples, "contended sample"), counted(sharing.lines.len() as u64, "cache line"));
    page.heading(&format!("{samples} on {lines}, worst first"));
    let hidden: &[&str] = if sharing.sees_snoops {
        &["local_hitm", "contended"]
    } else {
        &["hitm", "local_hitm", "remote_hitm", "latency_mean"]
    };
    let has_peers =
        sharing.sees_snoops && sharing.lines.iter().any(|line| line.contended.samples > line.hitm.iter().sum());
    let is_shown = |name: &str| !hidden.contains(&name) && name != "process_name" || name == "contended" && has_peers;
    page.table(sharing.table().limit(limit).select(|field| is_shown(&field.name)));
    if let Some(rest) = sharing.lines.len().checked_sub(limit).filter(|&rest| rest > 0) {
        page.line(&format!("({} more)", count(rest as u64)));
    }
    for line in sharing.lines.iter().take(limit.min(DETAILED)) {
        let meaning = words::meaning(line, sharing);
        page.heading(&format!("Line {}, {meaning}", line.address));
        let offsets = sharing.offset_table(std::slice::from_ref(line));
        let has_types = line.offsets.iter().any(|offset| offset.field().is_some());
        page.table(offsets.select(|field| match &*field.name {
            "line" | "process" => false,
            "type" | "field" => has_types,
            name => is_shown(name),
        }));
    }
}
