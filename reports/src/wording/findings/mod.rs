//! The findings, one file a family.

mod contention;
mod pages;
mod placement;
mod words;

use memlat_analysis::analyses::findings::{Cost, Details, Finding};
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::model::quantity::percent;
pub use words::Words;

use super::names;

/// What is wrong, how that is known, and what to change.
pub fn words(finding: &Finding, summary: &Summary) -> Words {
    let about = &summary.about;
    match &finding.details {
        Details::Placement(placement) => placement::words(finding, placement, about),
        Details::Contention(contention) => contention::words(finding, contention, about),
        Details::TlbMisses => pages::tlb_misses(finding, about),
    }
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
    format!("at most {} of {whole} {}", percent(finding.saving), saving_of(summary.findings.saving_of))
}
