//! The one-screen report.

use std::collections::BTreeMap;

use itertools::Itertools;
use memlat_analysis::analyses::summary::{CpuTime, Summary};
use memlat_analysis::model::header::Source;
use memlat_analysis::model::ids::NodeId;
use memlat_analysis::model::quantity::{count, percent, size};
use memlat_analysis::query::table::{Field, Table, Unit, Value};
use memlat_analysis::query::{FIGURES, Spread, Sums, figures};

use super::breakdown::{self, figure_table};
use super::{Page, printable};
use crate::wording;

const TOP: usize = 5;
/// With more columns than this, a cell has room only for its share.
const DETAILED_COLUMNS: usize = 4;

pub fn write(page: &mut Page, summary: &Summary) {
    breakdown::about(page, &summary.about);
    if let Some(time) = &summary.cpu_time {
        cpu_time(page, time);
    }
    if summary.loads.samples > 0 {
        if summary.has_homes || summary.levels.is_empty() {
            matrix(page, summary)
        } else {
            levels_by_node(page, summary)
        }
        let residency = wording::about::residency(&summary.residencies).filter(|_| summary.about.nodes.len() > 1);
        residency.iter().for_each(|sentence| page.paragraph(sentence));
        levels(page, summary);
        histogram(page, summary);
        objects(page, summary);
        code(page, summary);
        page.explain_thin_mark();
    }
    findings(page, summary);
}

pub(crate) fn node(node: Option<NodeId>) -> String {
    node.map_or("unknown".to_owned(), |node| format!("node {node}"))
}

fn name(name: Option<&str>) -> String {
    printable(name.unwrap_or("unknown")).into_owned()
}

fn cpu_time(page: &mut Page, time: &CpuTime) {
    let whole = wording::cpu_time::whole(time);
    page.heading(&format!("Where the {:.2} s of {whole} went", time.nanos as f64 / 1e9));
    let lines = wording::cpu_time::classes(time)
        .into_iter()
        .map(|(class, share)| vec![percent(share), class.to_owned()])
        .collect_vec();
    page.grid(&lines, |column| column == 1);
    if let Some([exact, inferred, none]) = time.addresses.map(|shares| shares.map(percent)) {
        page.paragraph(&format!(
            "Of the time at loads, {exact} has an exact address, {inferred} an inferred one and {none} none."
        ));
    }
}

/// A cell's share, marked if thin, and with its percentiles if there is room.
fn matrix_cell(page: &Page, cell: Option<&(Sums, Spread)>, total: &Sums, is_detailed: bool) -> String {
    let Some((sums, spread)) = cell else { return "-".to_owned() };
    let share = page.marked(sums.share(total).map(percent).unwrap_or_default(), sums.is_thin());
    match spread.percentiles([50, 99]) {
        [Some(p50), Some(p99)] if is_detailed => format!("{share} {p50:>5} {p99:>5}", p50 = p50.0, p99 = p99.0),
        _ => share,
    }
}

fn cells_heading(subject: &str, has_percentiles: bool) -> String {
    format!("{subject}{}", if has_percentiles { ": share, p50 and p99 in cycles" } else { "" })
}

fn matrix(page: &mut Page, summary: &Summary) {
    let matrix = &summary.matrix;
    let part = matrix.total.share(&summary.loads).map(percent).unwrap_or_default();
    let subject = match summary.about.source {
        Source::Faults => "Minor faults".to_owned(),
        Source::Timer if matrix.is_beyond_caches => {
            format!("Time at data larger than the caches ({part} of the time at loads)")
        }
        _ if matrix.is_beyond_caches => format!("Loads that left the local caches ({part} of all)"),
        _ => "All loads".to_owned(),
    };
    if matrix.cells.is_empty() {
        return page.heading(&format!("{subject}: none, so there is no node matrix"));
    }
    let ([cpu_nodes, mem_nodes], omission) = matrix.shown();
    let is_detailed = mem_nodes.len() <= DETAILED_COLUMNS;
    page.heading(&cells_heading(&format!("{subject}, by node"), is_detailed && matrix.total.has_latency()));
    let column = |&home: &Option<NodeId>| if is_detailed { node(home) } else { Value::from(home).to_string() };
    let mut lines = vec![["CPU \\ memory".to_owned()].into_iter().chain(mem_nodes.iter().map(column)).collect_vec()];
    for &from in cpu_nodes {
        let cells = mem_nodes
            .iter()
            .map(|&home| matrix_cell(page, matrix.cells.get(&(from, home)), &matrix.total, is_detailed));
        lines.push([node(from)].into_iter().chain(cells).collect());
    }
    page.grid(&lines, |column| column == 0);
    omission.inspect(|remark| page.paragraph(remark));
    if !is_detailed {
        page.blank();
        let rows = matrix.localities.iter().map(|(locality, sums, spread)| (locality.map(<&str>::from), sums, spread));
        labelled_figures(page, "locality", rows, &matrix.total);
    }
}

fn labelled_figures<'a>(
    page: &mut Page,
    key: &'static str,
    rows: impl Iterator<Item = (Option<&'a str>, &'a Sums, &'a Spread)>,
    total: &Sums,
) {
    let fields = [Field::new(key, Unit::Label)].into_iter().chain(FIGURES).collect_vec();
    let rows =
        rows.map(|(label, sums, spread)| [label.into()].into_iter().chain(figures(sums, spread, total)).collect());
    figure_table(page, Table::new(fields, rows), total.has_latency());
}

/// Stands in for the matrix where no page's home is known.
fn levels_by_node(page: &mut Page, summary: &Summary) {
    let nodes = summary.levels.iter().flat_map(|row| row.by_cpu_node.keys().copied()).sorted().dedup().collect_vec();
    let is_detailed = nodes.len() <= DETAILED_COLUMNS;
    page.heading(&cells_heading("Loads by level and CPU node", is_detailed && summary.loads.has_latency()));
    let mut lines = vec![["level \\ CPU".to_owned()].into_iter().chain(nodes.iter().copied().map(node)).collect_vec()];
    for row in &summary.levels {
        let cells = nodes.iter().map(|node| matrix_cell(page, row.by_cpu_node.get(node), &summary.loads, is_detailed));
        lines.push([name(row.level.map(<&str>::from))].into_iter().chain(cells).collect());
    }
    page.grid(&lines, |column| column == 0);
    page.paragraph("No page's node is known, so there is no node matrix. With perf, that needs --phys-data.");
}

fn levels(page: &mut Page, summary: &Summary) {
    if !summary.levels.is_empty() {
        page.heading("All loads, by who served them (latency in cycles)");
        let rows = summary.levels.iter().map(|row| (row.level.map(<&str>::from), &row.sums, &row.spread));
        labelled_figures(page, "level", rows, &summary.loads);
    }
}

fn histogram(page: &mut Page, summary: &Summary) {
    let bins = summary.histogram();
    let Some(tallest) = bins.iter().map(|bin| bin.share).reduce(f64::max) else { return };
    page.heading("Latency in cycles, and its share of the loads");
    let room = (page.prose_width() - 30).min(50) as f64;
    let lines = bins.iter().map(|bin| {
        let bar = "█".repeat((bin.share / tallest * room).round() as usize);
        vec![format!("{}-{}", count(bin.from.0.into()), count(bin.to.0.into())), percent(bin.share), bar]
    });
    page.grid(&lines.collect_vec(), |column| column == 2);
}

/// `0` or `0:70% 1:30%`. More than three nodes get no shares.
pub(crate) fn node_shares(nodes: &BTreeMap<NodeId, Sums>) -> String {
    let total: Sums = nodes.values().sum();
    let shares =
        nodes.iter().filter_map(|(node, sums)| Some((node, sums.share(&total)?))).filter(|(_, share)| *share >= 0.005);
    match shares.collect_vec().as_slice() {
        [] => "-".to_owned(),
        [(node, _)] => node.to_string(),
        shares @ ([_, _] | [_, _, _]) => {
            shares.iter().map(|(node, share)| format!("{node}:{:.0}%", share * 100.0)).join(" ")
        }
        shares => shares.iter().map(|&(&node, _)| node).collect::<Value>().to_string(),
    }
}

/// The head of the column that ranks objects and code.
fn cost_head(summary: &Summary) -> String {
    if summary.loads.has_latency() { "latency share" } else { "share" }.to_owned()
}

fn cost(page: &Page, sums: &Sums, summary: &Summary) -> String {
    page.marked(percent(sums.cost_share(&summary.loads)), sums.is_thin())
}

fn top_heading(page: &mut Page, subject: &str, summary: &Summary) {
    let measure = if summary.loads.has_latency() { "latency" } else { wording::about::share_of(&summary.about) };
    page.heading(&format!("{subject}, by {measure}"));
}

fn objects(page: &mut Page, summary: &Summary) {
    top_heading(page, "Top objects", summary);
    let mut lines = vec![
        [cost_head(summary)]
            .into_iter()
            .chain(["size", "object", "homes", "read from"].map(str::to_owned))
            .collect_vec(),
    ];
    lines.extend(summary.objects.iter().take(TOP).map(|(object, used)| {
        let bytes = used.bytes.map_or("-".to_owned(), size);
        vec![
            cost(page, &used.sums, summary),
            bytes,
            name(object.as_deref()),
            node_shares(&used.homes),
            node_shares(&used.readers),
        ]
    }));
    if summary.about.nodes.len() <= 1 {
        lines.iter_mut().for_each(|line| line.truncate(3));
    }
    page.grid(&lines, |column| column >= 2);
}

fn code(page: &mut Page, summary: &Summary) {
    top_heading(page, "Top code", summary);
    let mut lines = vec![vec![cost_head(summary), "function".to_owned(), "module".to_owned()]];
    let rows = summary.code.iter().take(TOP);
    lines.extend(
        rows.map(|row| {
            vec![cost(page, &row.sums, summary), name(row.function.as_deref()), name(row.module.as_deref())]
        }),
    );
    page.grid(&lines, |column| column >= 1);
    summary.unnamed.iter().for_each(|unnamed| page.paragraph(&wording::names::hint(unnamed, &summary.about)));
}

fn findings(page: &mut Page, summary: &Summary) {
    page.heading("Findings");
    for (number, finding) in (1..).zip(&summary.findings.list) {
        let words = wording::findings::words(finding, summary);
        page.labelled(&format!("{number}."), &format!("{}: {}", finding.kind, words.summary));
        page.labelled("   Evidence:", &words.evidence);
        page.labelled("   Saves:   ", &format!("{}.", wording::findings::saving(finding, summary)));
        page.labelled("   Change:  ", &words.change);
    }
    wording::conclusions::all(summary).iter().for_each(|conclusion| page.paragraph(conclusion));
}
