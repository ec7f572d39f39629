//! A grid of coloured cells with a colour bar.

use memlat_analysis::analyses::chart_data::{Cell, Matrix};
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Scale};
use super::canvas::{self, Area, Canvas, Font, MARGIN};
use super::palette::{self, FAINT, INK, Stroke};

const WIDEST_NAME: i32 = 200;
const NARROWEST_CHART: i32 = 500;
pub const BAR_WIDTH: i32 = 14;
/// Room for the bar, its ticks and its name.
pub const BAR_ROOM: i32 = 110;
const BAR_HEIGHTS: (i32, i32) = (170, 320);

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
pub fn matrix(data: &Matrix) -> String {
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
    let colours = Axis::around(if data.colour_is_share { Scale::Share } else { Scale::Linear }, values());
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
