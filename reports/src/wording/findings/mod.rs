//! The findings, one file a family.

mod contention;
mod pages;
mod placement;
mod walks;
mod words;

use itertools::Itertools;
use memlat_analysis::analyses::findings::{Cost, Details, Finding, Kind};
use memlat_analysis::analyses::runtime::Platform;
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::model::quantity::percent;
pub use words::Words;

use super::names;
use crate::escape::shell_quoted;

/// What is wrong, how that is known, and what to change.
pub fn words(finding: &Finding, summary: &Summary) -> Words {
    let about = &summary.about;
    let selected = if about.terms.is_empty() { "" } else { " that --where keeps" };
    let whole = format!("{}{selected}", saving_of(summary.findings.saving_of));
    match &finding.details {
        Details::Placement(placement) => placement::words(finding, placement, about),
        Details::Contention(contention) => contention::words(finding, contention, about),
        Details::TlbMisses(misses) => pages::tlb_misses(finding, misses, about),
        Details::Walk(walk) => walks::words(finding, walk, &whole),
        Details::SmallPages(small) => pages::small_pages(finding, small, about, &whole),
        Details::Churn(churn) => pages::churn(finding, churn, about),
        Details::BufferPoolMisses => pages::buffer_pool_misses(finding, &whole),
    }
}

/// The command that measures a change which needs no rebuild, where there is such a change.
pub fn command(finding: &Finding, summary: &Summary) -> Option<String> {
    let about = &summary.about;
    let can_try = match finding.kind {
        Kind::SmallPages | Kind::TlbMisses => pages::can_try_huge_pages(finding, about),
        Kind::PageFaultChurn => pages::can_try_keeping_memory(finding, about),
        // What it tries for these is another allocator, or huge pages.
        Kind::PointerChasing | Kind::RandomAccess => {
            !matches!(finding.runtime.platform, Platform::Go | Platform::Postgres)
        }
        kind => kind.can_be_tried(),
    };
    let command = match about.command.as_deref() {
        _ if !can_try => return None,
        // `try` needs a command that ends, which a server that was attached to is not.
        Some([]) => return None,
        Some(words) if about.recordings == 1 => words.iter().map(|word| shell_quoted(word)).join(" "),
        _ => "COMMAND".to_owned(),
    };
    Some(format!("memlat try -- {command}"))
}

/// The kind, the code and the data, in one line.
pub fn headline(finding: &Finding) -> String {
    let data = finding.data.as_ref().map(|data| format!(" on {}", names::data(Some(data)))).unwrap_or_default();
    format!("{}{}{data}", finding.kind, names::in_code(finding.code.as_ref()))
}

/// What savings are shares of.
pub fn saving_of(cost: Cost) -> &'static str {
    match cost {
        Cost::CpuTime => "CPU time",
        Cost::Latency => "sampled load latency",
        Cost::Loads => "sampled loads",
    }
}

/// `at most 20.8% of the CPU time`.
pub fn saving(finding: &Finding, summary: &Summary) -> String {
    let whole = if summary.about.terms.is_empty() { "the" } else { "the whole run's" };
    format!("at most {} of {whole} {}", percent(finding.saving), saving_of(summary.findings.cost_of(finding)))
}
