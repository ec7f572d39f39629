//! Contended cache lines, and what a source can tell about them.

use memlat_analysis::analyses::sharing::{Line, Sharing, Verdict};
use memlat_analysis::analyses::summary::About;

pub const NO_LINES: &str = "No sample shows a contended cache line.";

/// What the source cannot see, if anything.
pub fn limits(sharing: &Sharing, about: &About) -> Option<&'static str> {
    if !about.source.tells_use() {
        Some("Faults cannot show contention. Record with another source.")
    } else if !sharing.sees_snoops {
        Some(
            "The timer cannot see a line move between cores. It counts the samples at a line that a thread on another CPU \
             was at within the same 10 ms, where one of the two wrote.",
        )
    } else if !sharing.can_be_seen {
        Some(
            "This processor does not report whether a line was modified. Record with --source timer, or see: memlat \
             report --by line --where level=l3",
        )
    } else {
        None
    }
}

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::False => "false sharing",
        Verdict::True => "true sharing",
        Verdict::Mixed => "true and false sharing",
        Verdict::Unclear => "unclear",
    }
}

/// A line's verdict, its reason and what to do.
pub fn meaning(line: &Line, sharing: &Sharing) -> &'static str {
    match line.verdict {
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
    }
}
