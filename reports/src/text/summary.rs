//! The summary: the verdict, the findings, the evidence, and what was recorded.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use memlat_analysis::analyses::summary::{CodeRow, CpuTime, Summary};
use memlat_analysis::model::ids::NodeId;
use memlat_analysis::model::quantity::{count, percent, size};
use memlat_analysis::query::table::{Field, Table, Unit, Value};
use memlat_analysis::query::{FIGURES, ObjectUse, Spread, Sums, figures};

use super::Page;
use super::breakdown::{self, figure_table};
use crate::escape::printable;
use crate::wording;

const TOP: usize = 5;
/// With more columns than this, a cell has room only for its share.
const DETAILED_COLUMNS: usize = 4;

/// A row or a class of time below this share is left out, unless it is the first.
const NEGLIGIBLE: f64 = 0.01;
/// From this share of the CPU time on, the tables rank by waiting.
const NOTABLE_WAITING: f64 = 0.05;

pub fn write(page: &mut Page, summary: &Summary) {
    page.heading(&wording::verdict::sentence(summary));
    findings(page, summary);
    if let Some(time) = &summary.cpu_time {
        cpu_time(page, time);
    }
    if summary.loads.samples > 0 && summary.about.nodes.len() != 1 {
        nodes(page, summary);
    }
    levels(page, summary);
    histogram(page, summary);
    let ranking = Ranking::new(summary);
    code(page, &ranking);
    summary.unnamed.iter().for_each(|unnamed| page.paragraph(&wording::names::hint(unnamed, &summary.about)));
    objects(page, &ranking, summary);
    page.explain_thin_mark();
    page.blank();
    breakdown::about(page, &summary.about);
}

fn nodes(page: &mut Page, summary: &Summary) {
    if summary.has_homes || summary.levels.is_empty() {
        matrix(page, summary)
    } else {
        levels_by_node(page, summary)
    }
    let residency = wording::about::residency(&summary.residencies).filter(|_| summary.about.nodes.len() > 1);
    residency.iter().for_each(|sentence| page.paragraph(sentence));
}

pub(crate) fn node(node: Option<NodeId>) -> String {
    node.map_or("unknown".to_owned(), |node| format!("node {node}"))
}

fn name(name: Option<&str>) -> String {
    printable(name.unwrap_or("unknown")).into_owned()
}

fn cpu_time(page: &mut Page, time: &CpuTime) {
    page.heading(&format!("Where the {} went", wording::cpu_time::whole(time)));
    let classes = wording::cpu_time::classes(time).into_iter().filter(|(_, share)| *share >= NEGLIGIBLE);
    let largest_first = classes.sorted_by(|a, b| b.1.total_cmp(&a.1));
    let lines = largest_first.map(|(class, share)| vec![percent(share), class.to_owned()]).collect_vec();
    page.grid(&lines, |column| column == 1);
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
    let subject = wording::captions::matrix_subject(summary);
    if matrix.cells.is_empty() {
        return page.heading(&format!("{subject}: none, so there is no node matrix"));
    }
    let ([cpu_nodes, mem_nodes], omission) = (matrix.shown(), wording::captions::omitted_nodes(matrix));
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

/// What the tables of code and objects list, and by which share.
struct Ranking<'a> {
    code: &'a [CodeRow],
    objects: &'a [(Option<Arc<str>>, ObjectUse)],
    measure: String,
    /// The cost that is 100%.
    whole: u128,
    loads: &'a Sums,
}

impl<'a> Ranking<'a> {
    fn new(summary: &'a Summary) -> Self {
        let loads = &summary.loads;
        let time = summary.cpu_time.filter(|time| time.memory_bound_interval[0] >= NOTABLE_WAITING);
        match time.zip(summary.waiting.as_ref()) {
            Some((time, waiting)) => Self {
                code: &waiting.code,
                objects: &waiting.objects,
                measure: format!("{} that waits for memory", wording::cpu_time::whole(&time)),
                whole: time.nanos.into(),
                loads,
            },
            None => Self {
                code: &summary.code,
                objects: &summary.objects,
                measure: if loads.has_latency() { "latency" } else { wording::about::share_of(&summary.about) }
                    .to_owned(),
                whole: loads.cost(loads),
                loads,
            },
        }
    }

    fn head(&self) -> &'static str {
        if self.loads.has_latency() { "latency share" } else { "share" }
    }

    fn share(&self, sums: &Sums) -> f64 {
        sums.cost(self.loads) as f64 / self.whole.max(1) as f64
    }

    /// The first rows, each with its share in words.
    fn top<T>(&self, page: &Page, rows: &'a [T], sums: impl Fn(&T) -> &Sums) -> Vec<(String, &'a T)> {
        let shown =
            rows.iter().take(TOP).enumerate().filter(|(at, row)| *at == 0 || self.share(sums(row)) >= NEGLIGIBLE);
        shown.map(|(_, row)| (page.marked(percent(self.share(sums(row))), sums(row).is_thin()), row)).collect()
    }
}

fn short_name(text: Option<&str>) -> String {
    name(text.map(wording::names::short).as_deref())
}

/// Leaves out the columns in which no row has anything.
fn sparse_table<const N: usize>(page: &mut Page, heading: &str, heads: [&str; N], rows: Vec<[String; N]>) {
    let kept = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect_vec();
    if kept.is_empty() {
        return;
    }
    let is_figure = |column: usize| matches!(heads[kept[column]], "share" | "latency share" | "size");
    let lines = [heads.map(str::to_owned)].into_iter().chain(rows);
    page.heading(heading);
    page.grid(&lines.map(|line| kept.iter().map(|&column| line[column].clone()).collect()).collect_vec(), |at| {
        !is_figure(at)
    });
}

fn code(page: &mut Page, ranking: &Ranking) {
    let rows = ranking.top(page, ranking.code, |row| &row.sums).into_iter().map(|(share, row)| {
        let line = row.source_line.as_deref().map(wording::names::short_line).unwrap_or_default();
        let pattern = row.pattern.map(|pattern| pattern.to_string()).unwrap_or_default();
        [share, short_name(row.function.as_deref()), printable(line).into_owned(), pattern, name(row.module.as_deref())]
    });
    let heads = [ranking.head(), "function", "costliest line", "pattern", "module"];
    sparse_table(page, &format!("Top code, by {}", ranking.measure), heads, rows.collect());
}

fn objects(page: &mut Page, ranking: &Ranking, summary: &Summary) {
    let rows = ranking.top(page, ranking.objects, |(_, used)| &used.sums).into_iter().map(|(share, (object, used))| {
        let of_loads = summary.objects.iter().find(|(name, _)| name == object && summary.about.nodes.len() > 1);
        let [homes, readers] =
            of_loads.map(|(_, used)| [&used.homes, &used.readers].map(node_shares)).unwrap_or_default();
        [share, used.bytes.map_or("-".to_owned(), size), short_name(object.as_deref()), homes, readers]
    });
    let heads = [ranking.head(), "size", "object", "homes", "read from"];
    sparse_table(page, &format!("Top objects, by {}", ranking.measure), heads, rows.collect());
}

fn findings(page: &mut Page, summary: &Summary) {
    page.heading("Findings");
    for (number, finding) in (1..).zip(&summary.findings.list) {
        let words = wording::findings::words(finding, summary);
        page.labelled(&format!("{number}."), &format!("{}: {}", finding.kind, words.summary));
        page.labelled("   Evidence:", &words.evidence);
        page.labelled("   Saves:   ", &format!("{}.", wording::findings::saving(finding, summary)));
        page.labelled("   Change:  ", &words.change);
        if let Some(command) = wording::findings::command(finding, summary) {
            page.line(&format!("   Measure:  {command}"));
        }
    }
    wording::conclusions::all(summary).iter().for_each(|conclusion| page.paragraph(conclusion));
}
