//! The top of the page: the main figures, what was recorded, and what to change.

use maud::{Markup, html};
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::model::header::Source;
use memlat_analysis::model::quantity::{count, percent};

use super::plain;
use crate::text::breakdown::about_lines;
use crate::wording;

const MAX_FINDINGS: usize = 20;
/// A job can have a remark from each of its ranks.
const MAX_FACTS: usize = 16;

pub fn overview(summary: &Summary) -> Markup {
    let (about, matrix) = (&summary.about, &summary.matrix);
    let [p50, p99] = summary.spread.percentiles([50, 99]).map(|cycles| cycles.map(|cycles| count(cycles.0.into())));
    let far = matrix.total.share(&summary.loads).filter(|_| matrix.is_beyond_caches && about.source.is_hardware());
    let remote = match about.source {
        Source::Faults => "of faults are remote",
        _ if matrix.is_beyond_caches => "of those are remote",
        _ => "of loads are remote",
    };
    let tiles = [
        (Some(count(about.samples)), "samples"),
        (about.seconds.map(|seconds| format!("{seconds:.2} s")), "recorded"),
        (p50, "cycles, median"),
        (p99, "cycles, 99th percentile"),
        (far.map(percent), "of loads left the caches"),
        (summary.cpu_time.map(|time| percent(time.memory_loads)), "of CPU time is at loads past the caches"),
        (matrix.remote_share().filter(|_| about.nodes.len() > 1).map(percent), remote),
    ];
    html! {
        ul.tiles { @for (value, label) in tiles { @if let Some(value) = value { li { b { (value) } (label) } } } }
        dl.facts {
            @for (label, text) in about_lines(about, super::LONGEST_TEXT).take(MAX_FACTS) {
                dt { (label.trim_end_matches([':', ' '])) }
                dd { (plain(&text)) }
            }
        }
    }
}

pub fn findings(summary: &Summary) -> Markup {
    let findings = &summary.findings;
    html! {
        @for finding in findings.list.iter().take(MAX_FINDINGS) {
            @let words = wording::findings::words(finding, summary);
            article.finding {
                p.kind {
                    b { (finding.kind.to_string().replace('-', " ")) }
                    span { "could save " (wording::findings::saving(finding, summary)) }
                }
                h3 { (with_code(&words.summary)) }
                dl.facts {
                    dt { "Evidence" } dd { (plain(&words.evidence)) }
                    dt { "Change" } dd { (with_code(&words.change)) }
                }
            }
        }
        @if findings.list.len() > MAX_FINDINGS {
            p.note { (findings.list.len() - MAX_FINDINGS) " smaller findings are in the text report." }
        }
        @for conclusion in &wording::conclusions::all(summary) { p.conclusion { (plain(conclusion)) } }
    }
}

/// Sets what a sentence has between backticks as code.
fn with_code(sentence: &str) -> Markup {
    html! { @for (index, part) in plain(sentence).split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}
