//! The contended lines, then a look inside the worst.

use memlat_analysis::analyses::sharing::{Sharing, Verdict};
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::quantity::{count, counted};

use super::{Page, breakdown};

/// How many lines are shown offset by offset.
const DETAILED: usize = 5;

pub fn write(page: &mut Page, sharing: &Sharing, about: &About, limit: usize) {
    breakdown::about(page, about);
    page.blank();
    if !about.source.tells_use() {
        return page.paragraph("Faults cannot show contention. Record with another source.");
    }
    if !sharing.sees_snoops {
        page.paragraph(
            "The timer cannot see a line move between cores. It counts the samples at a line that a thread on another CPU \
             was at within the same 10 ms, where one of the two wrote.",
        );
    } else if !sharing.can_be_seen {
        page.paragraph(
            "This processor does not report whether a line was modified. Record with --source timer, or see: memlat \
             report --by line --where level=l3",
        );
    }
    if sharing.lines.is_empty() {
        return page.paragraph("No sample shows a contended cache line.");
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
        let meaning = match line.verdict {
            Verdict::False => "false sharing: the threads use different bytes, so pad them apart",
            Verdict::True => "true sharing: the threads use the same bytes, so update them less often or per thread",
            Verdict::Mixed => "mixed: some bytes are shared and some only neighbours, so move the neighbours away",
            Verdict::Unclear if !line.is_written && !line.contended.is_thin() => {
                "unclear: no write was sampled, and this processor also marks lines that are only read, so record with --stores"
            }
            Verdict::Unclear if sharing.sees_snoops && line.stores == 0 && !line.contended.is_thin() => {
                "unclear: no writer was sampled, so record with --stores"
            }
            Verdict::Unclear => "unclear: the samples are too few to tell",
        };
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
