//! The contended lines, then a look inside the worst.

use memlat_analysis::analyses::sharing::{Sharing, Verdict};
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::header::Source;
use memlat_analysis::model::quantity::{count, counted};

use super::{Page, breakdown};

/// How many lines are shown offset by offset.
const DETAILED: usize = 5;

pub fn write(page: &mut Page, sharing: &Sharing, about: &About, limit: usize) {
    breakdown::about(page, about);
    page.blank();
    match about.source {
        Source::Faults => return page.paragraph("Faults cannot show contention. Record with another source."),
        Source::Timer => page.paragraph(
            "The timer cannot see a line move between cores. It shows only atomic instructions at a line that another CPU was at too.",
        ),
        Source::Ibs if sharing.lines.is_empty() => page.paragraph("Many Zen 3 processors do not report whether a line was modified. There, see: memlat report --by line --where level=remote-cache"),
        Source::Pebs | Source::Ibs => {}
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
            Verdict::Unclear if line.stores == 0 && !line.contended.is_thin() => {
                "unclear: no writer was sampled, so record with --stores"
            }
            Verdict::Unclear => "unclear: the samples are too few to tell",
        };
        page.heading(&format!("Line {}, {meaning}", line.address));
        let offsets = sharing.offset_table(std::slice::from_ref(line));
        page.table(offsets.select(|field| is_shown(&field.name) && !matches!(&*field.name, "line" | "process")));
    }
}
