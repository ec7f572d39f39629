//! What changed between two recordings.

use itertools::Itertools;
use memlat_analysis::analyses::diff::{Change, Diff, Figure, Subject};
use memlat_analysis::model::quantity::counted;
use memlat_analysis::query::table::Unit;

use super::{Page, cell, printable};
use crate::wording::captions;

/// A part with a smaller share in both runs is worth a line only if it changed clearly.
const MIN_SHOWN_SHARE: f64 = 0.02;
const CLEAR: &str = "*";

/// The verdict, then a table for each kind of subject, with at most `limit` subjects.
pub fn write(page: &mut Page, diff: &Diff, limit: usize) {
    page.heading(&match diff.clear_changes() {
        0 if diff.changes.iter().all(|change| change.interval.is_none()) => "Too few samples to compare".to_owned(),
        0 => "Result: no clear change".to_owned(),
        count => format!("Result: {}, marked {CLEAR}", counted(count as u64, "clear change")),
    });
    for (label, side) in ["before:", "after: "].iter().zip(&diff.sides) {
        let length = side.seconds.map(|seconds| format!("{seconds:.2} s, ")).unwrap_or_default();
        page.labelled(label, &(length + &captions::provenance(&side.provenance)));
    }
    for kind in diff.changes.chunk_by(|a, b| a.subject.kind() == b.subject.kind()) {
        let subjects = kind.chunk_by(|a, b| a.subject == b.subject).collect_vec();
        let shown = subjects.iter().filter(|changes| changes.iter().any(Change::is_clear) || is_large(&changes[0]));
        let shown = shown.take(limit.max(1)).collect_vec();
        page.heading(&title(diff, &kind[0]));
        let mut lines = vec![["", "", "before", "after", "change", "interval", ""].map(str::to_owned).to_vec()];
        lines.extend(shown.iter().flat_map(|changes| changes.iter().enumerate().map(line)));
        if kind[0].subject == Subject::Overall {
            lines.iter_mut().for_each(|line| drop(line.remove(0)));
        }
        let names = lines[0].len() - 5;
        page.grid(&lines, |column| column < names);
        if shown.len() < subjects.len() {
            page.line(&format!("and {} more", subjects.len() - shown.len()));
        }
    }
    page.blank();
    page.paragraph("Shares change in percentage points. A change is clear when its interval leaves out 0; the interval allows for how \
         identical runs differ.");
}

fn is_large(change: &Change) -> bool {
    let mut shares = [change.before, change.after].into_iter().flatten();
    change.subject == Subject::Overall || shares.any(|share| share >= MIN_SHOWN_SHARE)
}

fn title(diff: &Diff, first: &Change) -> String {
    let share_of = if first.figure == Figure::LatencyShare { "load latency" } else { diff.sides[0].source.share_of() };
    match first.subject {
        Subject::Overall if diff.sides[0].source.is_hardware() => "Overall (latency in core cycles)".to_owned(),
        Subject::Overall => "Overall".to_owned(),
        Subject::Nodes(..) => format!("By pair of nodes (share of {})", diff.counted_loads),
        _ => format!("By {} (share of {share_of})", first.subject.kind()),
    }
}

fn line((index, change): (usize, &Change)) -> Vec<String> {
    let unit = change.figure.unit();
    vec![
        if index == 0 { printable(&change.subject.name()).into_owned() } else { String::new() },
        change.figure.to_string(),
        cell(&change.before.into(), unit),
        cell(&change.after.into(), unit),
        change.difference().map_or("-".to_owned(), |difference| signed(difference, unit)),
        change
            .interval
            .map_or("-".to_owned(), |(low, high)| format!("{} to {}", signed(low, unit), signed(high, unit))),
        if change.is_clear() { CLEAR } else { "" }.to_owned(),
    ]
}

/// A difference, in points for a share.
fn signed(difference: f64, unit: Unit) -> String {
    let text = if unit == Unit::Share { format!("{:+.1}", difference * 100.0) } else { format!("{difference:+.0}") };
    if text.parse() == Ok(0.0) { text[1..].to_owned() } else { text }
}

/// `remote_share went from 1.0% to 50.0%`.
pub fn sentence(change: &Change) -> String {
    let [before, after] = [change.before, change.after].map(|value| cell(&value.into(), change.figure.unit()));
    format!("{} went from {before} to {after}", change.figure)
}
