//! What changed between two sides.

use itertools::Itertools;
use memlat_analysis::analyses::diff::{Basis, Change, Diff, Figure, FoundOn, SubjectKind};
use memlat_analysis::model::quantity::counted;
use memlat_analysis::query::table::{Unit, Value};

use super::{Page, cell};
use crate::escape::printable;
use crate::wording::shares;
use crate::wording::{self, captions, diff as words};

/// A part that is a smaller share of its table on both sides is worth a line only if it changed clearly.
const MIN_SHOWN_SHARE: f64 = 0.02;
const CLEAR: &str = "*";

/// The verdict, the findings, then a table for each kind of subject with at most `limit` subjects.
pub fn write(page: &mut Page, diff: &Diff, limit: usize) {
    page.heading(&words::result(diff, CLEAR));
    for (label, side) in ["before:", "after: "].iter().zip(&diff.sides) {
        let runs = if side.runs > 1 { format!("{} of ", counted(side.runs as u64, "run")) } else { String::new() };
        let length = side.seconds.map(|seconds| format!("{runs}{seconds:.2} s, ")).unwrap_or_default();
        page.labelled(label, &(length + &captions::provenance(&side.provenance)));
    }
    if let Some(basis) = words::basis(diff.basis) {
        page.paragraph(&basis);
    }
    for changes in diff.changes.chunk_by(|a, b| a.subject.kind() == b.subject.kind()) {
        if changes[0].subject.kind() == SubjectKind::Overall {
            overall(page, diff, changes);
            findings(page, diff);
        } else {
            parts(page, diff, changes, limit.max(1));
        }
    }
    page.blank();
    page.paragraph(words::method(diff));
}

fn overall(page: &mut Page, diff: &Diff, changes: &[Change]) {
    let has_latency = diff.sides[0].provenance.source.tells_latency();
    page.heading(if has_latency { "Overall (latency in core cycles)" } else { "Overall" });
    let mut lines = vec![heads()];
    for change in changes.iter().filter(|change| change.before.is_some() || change.after.is_some()) {
        lines.push(cells(change.figure.to_string(), change, change.before.filter(|_| change.figure.is_amount())));
    }
    page.grid(&lines, |column| column == 0);
}

fn findings(page: &mut Page, diff: &Diff) {
    if diff.findings.is_empty() {
        return;
    }
    page.heading("Findings");
    for change in &diff.findings {
        let label = match change.status {
            FoundOn::Gone => "gone:   ",
            FoundOn::New => "new:    ",
            FoundOn::Remains => "remains:",
        };
        page.labelled(label, &wording::findings::headline(&change.finding));
    }
    if diff.clear_changes() == 0 && diff.findings.iter().any(|change| change.status != FoundOn::Remains) {
        page.paragraph("No figure changed clearly, so a finding that came or went may only be near its threshold.");
    }
}

/// One line for each subject. The leading figure has its interval, and the others only their two values.
fn parts(page: &mut Page, diff: &Diff, changes: &[Change], limit: usize) {
    let mut figures = changes.iter().map(|change| change.figure).sorted().dedup().collect_vec();
    if diff.basis == Basis::Unknown && figures.len() > 1 {
        figures.retain(|figure| !figure.is_amount());
    }
    figures.sort_by_key(|figure| *figure == Figure::LatencyMean);
    let (lead, others) = (figures[0], &figures[1..]);
    let size = |change: &Change| change.before.unwrap_or(0.0).max(change.after.unwrap_or(0.0));
    let total = |side: fn(&Change) -> Option<f64>| -> f64 {
        changes.iter().filter(|change| change.figure == lead).filter_map(side).sum()
    };
    let whole = total(|change| change.before).max(total(|change| change.after));

    let mut lines = vec![heads()];
    lines[0].extend(
        others.iter().map(|figure| figure.to_string().replace('_', " ").replace("latency mean", "mean latency")),
    );
    let mut left_out = 0;
    for subject in changes.chunk_by(|a, b| a.subject == b.subject) {
        let of = |figure: Figure| subject.iter().find(|change| change.figure == figure);
        let matters =
            |leading: &&Change| subject.iter().any(Change::is_clear) || size(leading) >= MIN_SHOWN_SHARE * whole;
        let Some(leading) = of(lead).filter(matters).filter(|_| lines.len() <= limit) else {
            left_out += 1;
            continue;
        };
        let mut line = cells(printable(&words::subject(&leading.subject)).into_owned(), leading, None);
        line.extend(others.iter().map(|&figure| of(figure).map(briefly).unwrap_or_default()));
        lines.push(line);
    }
    page.heading(&title(diff, changes[0].subject.kind(), lead));
    page.grid(&lines, |column| column == 0);
    if left_out > 0 {
        page.line(&format!("and {left_out} more"));
    }
}

fn title(diff: &Diff, kind: SubjectKind, lead: Figure) -> String {
    let source = diff.sides[0].provenance.source;
    let measure = match (lead, diff.counted) {
        (Figure::CpuSeconds, _) => "CPU seconds".to_owned(),
        (Figure::LatencyCycles, _) => "cycles of load latency".to_owned(),
        (Figure::Faults, _) => "minor faults".to_owned(),
        (Figure::LatencyShare, _) => "share of load latency".to_owned(),
        (_, Some(counted)) if kind == SubjectKind::Nodes => format!("share of {}", shares::counted(counted, source)),
        _ => format!("share of {}", shares::loads(source)),
    };
    let subject = match kind {
        SubjectKind::Class => "class of time",
        SubjectKind::Nodes => "pair of nodes",
        _ => kind.into(),
    };
    format!("By {subject} ({measure})")
}

fn heads() -> Vec<String> {
    ["", "before", "after", "change", "interval", ""].map(String::from).into()
}

/// With a `base`, the change is in percent of that.
fn cells(name: String, change: &Change, base: Option<f64>) -> Vec<String> {
    let signed = |difference: f64| match base.filter(|&base| base > 0.0) {
        Some(base) => format!("{}%", without_signed_zero(format!("{:+.1}", difference / base * 100.0))),
        None => signed(difference, change.figure),
    };
    vec![
        name,
        value(change.figure, change.before),
        value(change.figure, change.after),
        change.difference().map_or("-".to_owned(), signed),
        change.interval.map_or("-".to_owned(), |(low, high)| format!("{} to {}", signed(low), signed(high))),
        if change.is_clear() { CLEAR } else { "" }.to_owned(),
    ]
}

/// `80.0% → 12.5% *`.
fn briefly(change: &Change) -> String {
    let [before, after] = [change.before, change.after].map(|number| value(change.figure, number));
    format!("{before} → {after} {}", if change.is_clear() { CLEAR } else { " " })
}

/// A figure's value for people.
fn value(figure: Figure, value: Option<f64>) -> String {
    match (figure, value) {
        (Figure::LatencyCycles, Some(cycles)) => format!("{cycles:.2e}"),
        (Figure::Faults, Some(faults)) => cell(&Value::Int(faults.round() as u64), Unit::Number),
        _ => cell(&value.into(), figure.unit()),
    }
}

/// `remote_share went from 1.0% to 50.0%`.
pub fn sentence(change: &Change) -> String {
    let [before, after] = [change.before, change.after].map(|figure| value(change.figure, figure));
    format!("{} went from {before} to {after}", change.figure)
}

/// A difference, in points for a share.
fn signed(difference: f64, figure: Figure) -> String {
    without_signed_zero(match figure.unit() {
        Unit::Share => format!("{:+.1}", difference * 100.0),
        Unit::Seconds => format!("{difference:+.3}"),
        _ if figure == Figure::LatencyCycles => format!("{difference:+.1e}"),
        _ => format!("{difference:+.0}"),
    })
}

fn without_signed_zero(number: String) -> String {
    if number.parse() == Ok(0.0) { number[1..].to_owned() } else { number }
}
