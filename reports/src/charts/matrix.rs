//! CPU node by memory node, or by level where no page's node is known: a grid of coloured cells with a colour bar.

use itertools::Itertools;
use memlat_analysis::analyses::node_grid::NodeGrid;
use memlat_analysis::analyses::summary::{LevelRow, NodeMatrix};
use memlat_analysis::model::ids::NodeId;
use memlat_analysis::model::quantity::{count, counted, percent};
use memlat_analysis::query::table::Value;
use memlat_analysis::query::{Scan, Spread, Sums};
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, AxisScale};
use super::canvas::{self, Area, Canvas, Font, MARGIN};
use super::palette::{self, FAINT, INK, Stroke};
use crate::wording::captions::{self, Labels, MatrixView};

const WIDEST_NAME: i32 = 200;
const NARROWEST_CHART: i32 = 500;
pub const BAR_WIDTH: i32 = 14;
/// Room for the bar, its ticks and its name.
pub const BAR_ROOM: i32 = 110;
const BAR_HEIGHTS: (i32, i32) = (170, 320);

/// A grid of coloured cells.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// `x` names the columns and `y` the rows.
    pub labels: Labels,
    /// From the top.
    pub rows: Vec<String>,
    /// From the left.
    pub columns: Vec<String>,
    /// By row, then by column.
    pub cells: Vec<Vec<Cell>>,
    /// What colour stands for, with its unit.
    pub colour_label: String,
    /// Whether the colour values are shares from 0 to 1, to be shown as percentages.
    pub colour_is_share: bool,
}

/// One cell of a [`Matrix`]. The default is an empty one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell {
    /// What colours it.
    pub value: Option<f64>,
    /// Up to three, the most important first: a large matrix has room for one of about five characters.
    pub lines: Vec<String>,
    /// The memory is the CPU's own, which a frame marks.
    pub is_local: bool,
}

/// What colours the node matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixColour {
    /// A cell's share of the loads.
    Share,
    /// A cell's median latency.
    Latency,
}

impl Matrix {
    pub(super) fn of(scan: &Scan, colour: MatrixColour) -> Self {
        let loads = NodeGrid::new(scan);
        let is_by_level = loads.lacks_homes && !loads.levels.is_empty();
        let grid = if is_by_level { Grid::of_levels(&loads.levels) } else { Grid::of_nodes(&loads.matrix) };
        let sums = || grid.groups.iter().flatten().flatten().map(|(sums, _)| sums);
        let total: Sums = if is_by_level { sums().sum() } else { loads.matrix.total };
        let row = |(&from, groups): (&Option<NodeId>, &GridRow)| {
            let cells = groups.iter().zip(&grid.columns).map(|(group, column)| Cell {
                is_local: from.is_some() && *column == Value::from(from),
                ..group.map(|group| Cell::of(group, &total, colour)).unwrap_or_default()
            });
            cells.collect()
        };
        Self {
            labels: captions::matrix(
                scan,
                &loads,
                &total,
                MatrixView {
                    is_by_level,
                    leads_with_latency: colour == MatrixColour::Latency,
                    has_thin_cells: sums().any(Sums::is_thin),
                },
            ),
            rows: grid.rows.iter().map(|&node| Value::from(node).to_string()).collect(),
            columns: grid.columns.iter().map(Value::to_string).collect(),
            cells: grid.rows.iter().zip(&grid.groups).map(row).collect(),
            colour_label: if colour == MatrixColour::Share { "Share" } else { "Median (core cycles)" }.to_owned(),
            colour_is_share: colour == MatrixColour::Share,
        }
    }
}

impl Cell {
    fn of((sums, spread): &(Sums, Spread), total: &Sums, colour: MatrixColour) -> Self {
        let share = sums.share(total);
        let mut lines = vec![percent(share.unwrap_or(0.0)) + if sums.is_thin() { "*" } else { "" }];
        let [median, tail] = spread.percentiles([50, 99]);
        match [median, tail] {
            [Some(p50), Some(p99)] => {
                lines.extend([format!("p50 {}", count(p50.0.into())), format!("p99 {}", count(p99.0.into()))])
            }
            _ => lines.push(counted(sums.samples, "sample")),
        }
        let value = match colour {
            MatrixColour::Share => share,
            MatrixColour::Latency => median.map(|cycles| cycles.0.into()),
        };
        if let (MatrixColour::Latency, Some(median)) = (colour, median) {
            // A large matrix has room only for the figure that colours it.
            lines.swap(0, 1);
            lines[0] = count(median.0.into());
        }
        Self { value, lines, is_local: false }
    }
}

type GridRow<'a> = Vec<Option<&'a (Sums, Spread)>>;

/// Groups of samples by row and column.
struct Grid<'a> {
    rows: Vec<Option<NodeId>>,
    columns: Vec<Value>,
    groups: Vec<GridRow<'a>>,
}

impl<'a> Grid<'a> {
    fn of_nodes(matrix: &'a NodeMatrix) -> Self {
        let [cpu_nodes, mem_nodes] = matrix.shown();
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

struct CellStyle {
    /// The most rows or columns that it serves.
    up_to: usize,
    width: i32,
    height: i32,
    lines: usize,
    font_size: i32,
}

const CELL_STYLES: [CellStyle; 6] = [
    CellStyle { up_to: 1, width: 220, height: 170, lines: 3, font_size: 15 },
    CellStyle { up_to: 2, width: 160, height: 110, lines: 3, font_size: 13 },
    CellStyle { up_to: 4, width: 128, height: 84, lines: 3, font_size: 12 },
    CellStyle { up_to: 8, width: 88, height: 52, lines: 2, font_size: 11 },
    CellStyle { up_to: 16, width: 46, height: 34, lines: 1, font_size: 11 },
    CellStyle { up_to: usize::MAX, width: 18, height: 16, lines: 0, font_size: 11 },
];

/// The matrix, with as many lines of each cell's text as its size leaves room for.
pub fn draw(data: &Matrix) -> String {
    let extent = data.rows.len().max(data.columns.len());
    let style = CELL_STYLES.iter().find(|style| extent <= style.up_to);
    let Some(style) = style.filter(|_| !data.rows.is_empty() && !data.columns.is_empty()) else {
        return canvas::empty_document(&data.labels);
    };
    let widest =
        |names: &[String]| names.iter().map(|name| Font::TICK.width_of(name)).max().unwrap_or(0).min(WIDEST_NAME);
    let are_columns_upright = widest(&data.columns) > style.width - 2;
    let grid = Area {
        left: MARGIN + 28 + widest(&data.rows),
        top: 32 + if are_columns_upright { widest(&data.columns) } else { Font::TICK.size },
        width: style.width * data.columns.len() as i32,
        height: style.height * data.rows.len() as i32,
    };
    let bar_height = grid.height.clamp(BAR_HEIGHTS.0, BAR_HEIGHTS.1);
    let bar = Area { left: grid.right() + 20, top: grid.top, width: BAR_WIDTH, height: bar_height };
    let values = || data.cells.iter().flatten().filter_map(|cell| cell.value);
    let colours = Axis::around(if data.colour_is_share { AxisScale::Share } else { AxisScale::Linear }, values());
    let place = |row: usize, column: usize| Area {
        left: grid.left + style.width * column as i32 + 1,
        top: grid.top + style.height * row as i32 + 1,
        width: style.width - 2,
        height: style.height - 2,
    };
    let size = ((grid.right() + BAR_ROOM).max(NARROWEST_CHART), grid.bottom().max(bar.bottom()) + MARGIN);
    canvas::document(&data.labels, size, |canvas| {
        canvas.text(&data.labels.x, (grid.centre().0, 10), Font::LABEL, HPos::Center);
        canvas.upright_text(&data.labels.y, (MARGIN + 6, grid.centre().1), Font::LABEL, HPos::Center);
        for (column, name) in data.columns.iter().enumerate() {
            let (name, x) = (Font::TICK.fit(name, WIDEST_NAME), place(0, column).centre().0);
            if are_columns_upright {
                canvas.upright_text(&name, (x, grid.top - 6), Font::TICK, HPos::Left);
            } else {
                canvas.text(&name, (x, grid.top - 10), Font::TICK, HPos::Center);
            }
        }
        for (row, (name, cells)) in data.rows.iter().zip(&data.cells).enumerate() {
            let at = (grid.left - 8, place(row, 0).centre().1);
            canvas.text(&Font::TICK.fit(name, WIDEST_NAME), at, Font::TICK, HPos::Right);
            for (column, cell) in cells.iter().enumerate().take(data.columns.len()) {
                draw_cell(canvas, place(row, column), cell, style, &colours);
            }
        }
        if values().next().is_some() {
            draw_colour_bar(canvas, bar, &colours, &data.colour_label);
        }
    })
}

fn draw_cell(canvas: &Canvas, area: Area, cell: &Cell, style: &CellStyle, colours: &Axis) {
    let position = cell.value.filter(|value| value.is_finite()).map(|value| colours.position(value));
    match position {
        Some(position) => canvas.fill(area, palette::shade(position)),
        None => canvas.outline(area, FAINT),
    }
    if cell.is_local {
        canvas.frame(area);
    }
    let font = Font { size: style.font_size, colour: position.map_or(INK, palette::ink_on_shade), is_bold: false };
    // A figure with its middle cut out would mislead, so what does not fit is left out.
    let lines = cell.lines.iter().take(style.lines).take_while(|line| font.width_of(line) <= area.width);
    let (count, spacing, (x, y)) = (lines.clone().count() as i32, style.font_size + 5, area.centre());
    for (index, line) in (0..).zip(lines) {
        let at = (x, y + spacing * (2 * index + 1 - count) / 2);
        canvas.text(line, at, Font { is_bold: index == 0 && count > 1, ..font }, HPos::Center);
    }
}

pub fn draw_colour_bar(canvas: &Canvas, bar: Area, colours: &Axis, name: &str) {
    // Each band reaches to the bottom and is covered by the next, so that no seam shows when the chart is scaled.
    for depth in (0..bar.height).step_by(3) {
        let band = Area { top: bar.top + depth, height: bar.height - depth, ..bar };
        canvas.fill(band, palette::shade(f64::from(band.height) / f64::from(bar.height)));
    }
    for tick in colours.ticks(bar.height, |_| 2 * Font::TICK.size) {
        let y = bar.bottom() - tick.offset;
        canvas.line(vec![(bar.right(), y), (bar.right() + 4, y)], Stroke::AXIS);
        canvas.text(&tick.label, (bar.right() + 7, y), Font::TICK, HPos::Left);
    }
    let name = Font::TICK.fit(name, bar.height + 2 * MARGIN);
    canvas.upright_text(&name, (bar.right() + 54, bar.centre().1), Font::TICK, HPos::Center);
}
