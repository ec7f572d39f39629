//! Shares as horizontal bars, each under its name, which can be long.

use memlat_analysis::analyses::chart_data::Bars;
use memlat_analysis::model::quantity::percent;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Scale};
use super::canvas::{self, Area, Font, MARGIN};
use super::lines::{FOOT, Frame, Legend};
use super::palette::Stroke;

const LEFT: i32 = 2 * MARGIN;
const WIDTH: i32 = 660;
const NAME_HEIGHT: i32 = 24;
const BAR_HEIGHT: i32 = 16;
/// Room for the figure after the longest bar.
const FIGURE_ROOM: i32 = 60;

pub fn bars(data: &Bars) -> String {
    if data.rows.is_empty() {
        return canvas::empty_document(&data.labels);
    }
    let row_height = NAME_HEIGHT + BAR_HEIGHT * data.legend.len().max(1) as i32;
    let plot = Area { left: LEFT, top: 0, width: WIDTH, height: row_height * data.rows.len() as i32 + 10 };
    let shares = Axis::around(Scale::Share, data.rows.iter().flat_map(|row| row.1.iter().copied()));
    let legend = Legend::of(data.legend.iter().map(String::as_str));
    let legend_left = plot.right() + FIGURE_ROOM;
    canvas::document(&data.labels, (legend_left + legend.width(), plot.bottom() + FOOT), |canvas| {
        canvas
            .line(vec![(plot.left, plot.top), (plot.left, plot.bottom()), (plot.right(), plot.bottom())], Stroke::AXIS);
        Frame::new((&shares, &shares), plot, Font::TICK).label_x(canvas, plot, plot.width);
        canvas.text(&data.labels.x, (plot.centre().0, plot.bottom() + FOOT - 20), Font::LABEL, HPos::Center);
        for (row, (name, values)) in (0..).zip(&data.rows) {
            let top = plot.top + row_height * row + NAME_HEIGHT;
            canvas.text(&Font::TICK.fit(name, WIDTH), (plot.left + 6, top - 9), Font::TICK, HPos::Left);
            for (index, &share) in values.iter().enumerate() {
                let (top, width) = (top + BAR_HEIGHT * index as i32, shares.offset(share, WIDTH));
                let bar = Area { left: plot.left, top, width, height: BAR_HEIGHT - 2 };
                canvas.fill(bar, Stroke::of_series(index).colour);
                canvas.text(&percent(share), (bar.right() + 6, bar.centre().1), Font::TICK, HPos::Left);
            }
        }
        legend.draw(canvas, (legend_left, plot.top + 14));
    })
}
