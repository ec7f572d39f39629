//! CPU node by memory node, or by level where no page's node is known.

use itertools::Itertools;

use super::caption::{self, caption, counted_loads};
use crate::analyses::chart_data::{Cell, Chart, Labels, Matrix};
use crate::analyses::remote::Counted;
use crate::analyses::summary::{LevelRow, NodeMatrix, nodes};
use crate::model::ids::NodeId;
use crate::model::quantity::{count, counted, percent};
use crate::query::table::Value;
use crate::query::{Scan, Spread, Sums};

/// Groups of samples by row and column.
struct Grid<'a> {
    rows: Vec<Option<NodeId>>,
    columns: Vec<Value>,
    groups: Vec<Vec<Option<&'a (Sums, Spread)>>>,
}

/// The share and latency of the loads from each node to each node.
pub fn matrix(scan: &Scan) -> Chart {
    let [groups] = scan.run([nodes::query(scan)]);
    let (by_node, levels) = (NodeMatrix::new(scan, &groups), nodes::levels(&groups));
    let lacks_homes = !groups.is_empty() && groups.iter().all(|(key, _)| key[1] == 0);
    let is_by_level = lacks_homes && !levels.is_empty();
    let (grid, across) =
        if is_by_level { (Grid::of_levels(&levels), "Level") } else { (Grid::of_nodes(&by_node), "Memory node") };
    let counted = if is_by_level { Counted::All } else { by_node.counted() };
    let sums = || grid.groups.iter().flatten().flatten().map(|(sums, _)| sums);
    let total: Sums = if is_by_level { sums().sum() } else { by_node.total };
    let omission = by_node.shown().1.filter(|_| !is_by_level);
    let remarks = [
        (true, &*format!("Each cell has its share of the {}.", counted_loads(scan, counted))),
        (lacks_homes, caption::without_homes(scan)),
        (counted == Counted::All && !is_by_level && total.samples > 0, "No sample says whether it left the caches."),
        (total.has_latency(), "Latencies are in core cycles."),
        (sums().any(Sums::is_thin), "* marks few samples."),
        (true, omission.as_deref().unwrap_or_default()),
    ];
    let cell = |group: &Option<&(Sums, Spread)>| group.map(|group| cell(group, &total)).unwrap_or_default();
    Chart::Matrix(Matrix {
        labels: Labels {
            title: format!("CPU node by {}", across.to_lowercase()),
            caption: caption(scan, &total, &remarks.map(|(applies, remark)| if applies { remark } else { "" })),
            x: across.to_owned(),
            y: "CPU node".to_owned(),
        },
        rows: grid.rows.iter().map(|&node| Value::from(node).to_string()).collect(),
        columns: grid.columns.iter().map(Value::to_string).collect(),
        cells: grid.groups.iter().map(|row| row.iter().map(cell).collect()).collect(),
        colour_label: "Share".to_owned(),
        colour_is_share: true,
    })
}

impl<'a> Grid<'a> {
    fn of_nodes(matrix: &'a NodeMatrix) -> Self {
        let [cpu_nodes, mem_nodes] = matrix.shown().0;
        let row = |&from| mem_nodes.iter().map(|&home| matrix.cells.get(&(from, home))).collect();
        Self {
            rows: cpu_nodes.to_vec(),
            columns: mem_nodes.iter().map(|&home| home.into()).collect(),
            groups: cpu_nodes.iter().map(row).collect(),
        }
    }

    fn of_levels(levels: &'a [LevelRow]) -> Self {
        let nodes = levels.iter().flat_map(|row| row.by_cpu_node.keys().copied());
        let rows = nodes.sorted_by_key(|&node| (node.is_none(), node)).dedup().collect_vec();
        Self {
            columns: levels.iter().map(|row| row.level.map(<&str>::from).into()).collect(),
            groups: rows.iter().map(|from| levels.iter().map(|row| row.by_cpu_node.get(from)).collect()).collect(),
            rows,
        }
    }
}

fn cell((sums, spread): &(Sums, Spread), total: &Sums) -> Cell {
    let share = sums.share(total);
    let mut lines = vec![percent(share.unwrap_or(0.0)) + if sums.is_thin() { "*" } else { "" }];
    match spread.percentiles([50, 99]) {
        [Some(p50), Some(p99)] => {
            lines.extend([format!("p50 {}", count(p50.0.into())), format!("p99 {}", count(p99.0.into()))])
        }
        _ => lines.push(counted(sums.samples, "sample")),
    }
    Cell { value: share, lines }
}
