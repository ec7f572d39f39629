//! The node matrix as a table whose cells can be chosen.

use itertools::Itertools;
use maud::{Markup, html};
use memlat_analysis::analyses::summary::{Choice, Summary};
use memlat_analysis::model::ids::NodeId;
use memlat_analysis::model::quantity::{count, counted, percent};
use memlat_analysis::query::{Spread, Sums};

use super::tables::{Views, choice_name};
use crate::text::summary::node;

/// The nodes that are drawn; `report --by cpu-node,mem-node` has all.
pub const MAX_NODES: usize = 33;
/// With more columns than this, a cell has room only for its share.
const DETAILED_COLUMNS: usize = 9;
/// How dark the largest share is, in percent, so that its text stays readable.
const DARKEST: f64 = 62.0;

pub fn matrix(summary: &Summary, views: &Views) -> Markup {
    let matrix = &summary.matrix;
    if !summary.has_homes && !summary.levels.is_empty() {
        return levels_by_node(summary);
    }
    let what = matrix.counted().loads_of(summary.about.source);
    if matrix.cells.is_empty() {
        return html! { p.note { "The matrix counts only " (what) ", and this recording has none." } };
    }
    let (rows, columns) = (&matrix.cpu_nodes, &matrix.mem_nodes);
    let cell = |from, home| {
        let choice = Choice::Nodes(from, home);
        Some(Cell { group: matrix.cells.get(&(from, home))?, name: choice_name(&choice), view: views.id(&choice) })
    };
    let cells = rows
        .iter()
        .take(MAX_NODES)
        .map(|&from| (from, columns.iter().take(MAX_NODES).map(|&home| cell(from, home)).collect()));
    html! {
        p.note {
            "Each cell has its share of the " (what) ". Click one to narrow the tables below to it."
            @if rows.len().max(columns.len()) > MAX_NODES { " Only the first " (MAX_NODES) " nodes are shown." }
        }
        (grid("CPU \\ memory", columns.iter().take(MAX_NODES).copied().map(node).collect(), cells.collect(), &matrix.total))
    }
}

/// Stands in for the matrix where no page's home is known.
fn levels_by_node(summary: &Summary) -> Markup {
    let nodes = summary.levels.iter().flat_map(|row| row.by_cpu_node.keys().copied()).sorted().dedup().take(MAX_NODES);
    let names = summary.levels.iter().map(|row| row.level.map_or("unknown", <&str>::from).to_owned()).collect_vec();
    let cells = nodes.map(|from| {
        let cells = summary.levels.iter().zip(&names).map(|(row, level)| {
            Some(Cell { group: row.by_cpu_node.get(&from)?, name: format!("{level} from {}", node(from)), view: None })
        });
        (from, cells.collect())
    });
    html! {
        p.note {
            "No page's node is known, so this shows all loads by the CPU's node and by level. With perf, a node matrix needs "
            code { "--phys-data" } "."
        }
        (grid("CPU \\ level", names.clone(), cells.collect(), &summary.loads))
    }
}

struct Cell<'a> {
    group: &'a (Sums, Spread),
    name: String,
    view: Option<usize>,
}

fn grid(corner: &str, columns: Vec<String>, rows: Vec<(Option<NodeId>, Vec<Option<Cell>>)>, total: &Sums) -> Markup {
    let groups = || rows.iter().flat_map(|(_, cells)| cells).flatten().map(|cell| &cell.group.0);
    let largest = groups().filter_map(|sums| sums.share(total)).fold(f64::MIN_POSITIVE, f64::max);
    let is_detailed = columns.len() <= DETAILED_COLUMNS;
    html! {
        .scroll { table.matrix.dense[!is_detailed] {
            tr { th { (corner) } @for column in &columns { th scope="col" { (column) } } }
            @for (from, cells) in &rows {
                tr {
                    th scope="row" { (node(*from)) }
                    @for cell in cells {
                        @match cell {
                            Some(cell) => (cell.draw(total, largest, is_detailed)),
                            None => td.empty {},
                        }
                    }
                }
            }
        } }
        p.note {
            @if is_detailed && total.has_latency() { "Under each share: the median and the 99th percentile, in core cycles. " }
            @if groups().any(Sums::is_thin) { "* marks few samples." }
        }
    }
}

impl Cell<'_> {
    fn draw(&self, total: &Sums, largest: f64, is_detailed: bool) -> Markup {
        let (sums, spread) = self.group;
        let share = sums.share(total).unwrap_or(0.0);
        let figures = html! {
            b { (percent(share)) @if sums.is_thin() { "*" } }
            @if let ([Some(p50), Some(p99)], true) = (spread.percentiles([50, 99]), is_detailed) {
                small { (count(p50.0.into())) " / " (count(p99.0.into())) }
            }
        };
        html! {
            td style=(format!("--heat:{:.0}%", DARKEST * (share / largest).sqrt())) title=(tip(&self.name, self.group, total)) {
                @match self.view {
                    Some(view) => button type="button" data-choose=(view) { (figures) },
                    None => (figures),
                }
            }
        }
    }
}

/// What hovering over some loads shows.
pub fn tip(name: &str, (sums, spread): &(Sums, Spread), total: &Sums) -> String {
    let share = sums.share(total).map(percent).unwrap_or_default();
    let latencies = match spread.percentiles([50, 90, 99]) {
        [Some(p50), Some(p90), Some(p99)] => format!("\np50 {p50}, p90 {p90}, p99 {p99} cycles"),
        _ => String::new(),
    };
    format!("{name}\n{share}, {}{latencies}", counted(sums.samples, "sample"))
}
