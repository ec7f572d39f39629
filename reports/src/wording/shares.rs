//! What a share is a share of. Each phrase can follow "share of the".

use memlat_analysis::analyses::remote::Counted;
use memlat_analysis::model::header::Source;
use memlat_analysis::query::Scan;

/// A source's loads.
pub fn loads(source: Source) -> &'static str {
    match source {
        Source::Pebs | Source::Ibs => "sampled loads",
        Source::Timer => "time at loads",
        Source::Faults => "minor faults",
    }
}

/// The same where other operations than loads count.
pub fn operations(source: Source) -> &'static str {
    match source {
        Source::Pebs | Source::Ibs => "sampled operations",
        Source::Timer => "sampled CPU time",
        Source::Faults => loads(source),
    }
}

/// The samples that [`Scan::loads`] keeps.
pub fn selected(scan: &Scan) -> &'static str {
    if scan.load_condition().is_some() { loads(scan.source()) } else { operations(scan.source()) }
}

/// The samples that a figure about nodes counts.
pub fn counted(counted: Counted, source: Source) -> &'static str {
    match (source, counted) {
        (Source::Pebs | Source::Ibs, Counted::PastCaches) => "loads that left the local caches",
        (Source::Timer, Counted::PastCaches) => "time at loads of data larger than the caches",
        _ => loads(source),
    }
}
