//! The table of `report --by`, and the lines that head every report.

use itertools::Itertools;
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::quantity::count;
use memlat_analysis::query::table::{Table, Unit, Value};
use memlat_analysis::query::{Breakdown, FIGURES, figures};

use super::{Page, cell};
use crate::wording;
use crate::wording::shares;

/// Says what was recorded and what is missing from it.
pub fn about(page: &mut Page, about: &About) {
    about_lines(about, 2 * page.prose_width() - 40).for_each(|(label, text)| page.labelled(label, &text));
}

/// Each line of [`about`] with its label.
pub(crate) fn about_lines(about: &About, longest_command: usize) -> impl Iterator<Item = (&'static str, String)> {
    let target = about.target.as_ref().map(|target| super::page::shortened(target, longest_command));
    let files = (about.recordings > 1).then(|| format!("{} recordings", about.recordings));
    let lines = [
        ("Recorded:", Some(files.into_iter().chain(target).join(", the first of ")).filter(|text| !text.is_empty())),
        ("Machine: ", wording::about::machine(about)),
        ("Source:  ", Some(wording::about::sampling(about))),
        ("Latency: ", wording::latency::line(about)),
        ("Where:   ", (!about.terms.is_empty()).then(|| about.terms.join(" and "))),
    ];
    let notes = wording::about::remarks(about).into_iter().map(|remark| ("Note:    ", Some(remark)));
    let defects = about.defects.iter().map(|defect| ("Incomplete:", Some(defect.clone())));
    lines.into_iter().chain(notes).chain(defects).filter_map(|(label, text)| Some((label, text?)))
}

pub fn write(page: &mut Page, breakdown: &Breakdown, recorded: &About) {
    about(page, recorded);
    page.blank();
    if breakdown.total.samples == 0 {
        return page.paragraph(if recorded.terms.is_empty() {
            "There are no sampled loads."
        } else {
            "No sampled load meets the terms."
        });
    }
    let Table { fields, rows } = breakdown.table();
    let keys = breakdown.key_fields().count();
    let rest = breakdown.rest().map(|(groups, sums, spread)| {
        let labels =
            (0..keys).map(|key| if key == 0 { format!("({} more)", count(groups as u64)) } else { String::new() });
        let mut row = labels.map(Value::from).chain(figures(&sums, &spread, &breakdown.total)).collect_vec();
        row.resize(fields.len(), "".into());
        row
    });
    figure_table(page, Table::new(fields, rows.chain(rest)), breakdown.total.has_latency());
    page.blank();
    let latency = if breakdown.total.has_latency() { ", and latency share is of their latency, in cycles" } else { "" };
    let whole =
        if breakdown.is_of_loads { wording::about::share_of(recorded) } else { shares::operations(recorded.source) };
    let narrowed = if recorded.terms.is_empty() { "" } else { " that --where leaves" };
    page.paragraph(&format!("Share is of the {whole}{narrowed}{latency}."));
    page.explain_thin_mark();
}

/// Lays out a table that has [`FIGURES`], with short heads.
pub(super) fn figure_table(page: &mut Page, table: Table, has_latency: bool) {
    let thin_name = &FIGURES[FIGURES.len() - 1].name;
    let position = |name: &str| table.fields.iter().position(|field| field.name == name);
    let (thin, samples) = (position(thin_name), position("samples"));
    let is_shown =
        |name: &str| name != thin_name && name != "latency_sum" && (has_latency || !name.starts_with("latency"));
    let shown = table.fields.iter().enumerate().filter(|(_, field)| is_shown(&field.name)).collect_vec();
    let head = |name: &str| {
        let name = if name == "instruction_latency_mean" { "instruction_mean" } else { name };
        name.strip_prefix("latency_").filter(|figure| *figure != "share").unwrap_or(name).replace('_', " ")
    };
    let mut lines = vec![shown.iter().map(|(_, field)| head(&field.name)).collect_vec()];
    for row in table.rows {
        let is_thin = thin.is_some_and(|thin| row[thin] == Value::Bool(true));
        lines.push(
            shown
                .iter()
                .map(|&(at, field)| page.marked(cell(&row[at], field.unit), is_thin && Some(at) == samples))
                .collect(),
        );
    }
    page.grid(&lines, |column| shown[column].1.unit == Unit::Label);
}
