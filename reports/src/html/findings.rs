//! What the page says about the whole run, which needs no script: what was recorded, and what to change.

use maud::{Markup, html};
use memlat_analysis::analyses::summary::Summary;

use super::report::{LONGEST_TEXT, plain};
use crate::escape::printable;
use crate::text::breakdown::about_lines;
use crate::text::shortened;
use crate::wording;

const MAX_FINDINGS: usize = 20;
/// A job can have a remark from each of its ranks.
const MAX_FACTS: usize = 16;
const LONGEST_SENTENCE: usize = 2000;

pub fn facts(summary: &Summary) -> Markup {
    let lines: Vec<_> = about_lines(&summary.about, LONGEST_TEXT).collect();
    html! {
        dl.facts {
            @for (label, text) in lines.iter().take(MAX_FACTS) {
                dt { (label.trim_end_matches([':', ' '])) }
                dd { (plain(text)) }
            }
        }
        @if lines.len() > MAX_FACTS { p.note { (lines.len() - MAX_FACTS) " more remarks are in the text report." } }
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
                h3 { (sentence(&words.summary)) }
                dl.facts {
                    dt { "Evidence" } dd { (sentence(&words.evidence)) }
                    dt { "Change" } dd { (sentence(&words.change)) }
                    @if let Some(command) = wording::findings::command(finding, summary) {
                        dt { "Measure" } dd { code { (plain(&command)) } }
                    }
                }
            }
        }
        @if findings.list.len() > MAX_FINDINGS {
            p.note { (findings.list.len() - MAX_FINDINGS) " smaller findings are in the text report." }
        }
        @for conclusion in &wording::conclusions::all(summary) { p.conclusion { (sentence(conclusion)) } }
    }
}

/// Sets what a sentence has between backticks as code.
pub fn sentence(text: &str) -> Markup {
    let text = shortened(&printable(text), LONGEST_SENTENCE);
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}
