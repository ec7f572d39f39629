//! Shares as horizontal bars, each under its name, which can be long.

use itertools::Itertools;
use memlat_analysis::model::quantity::{counted, percent};
use memlat_analysis::query::Scan;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, AxisScale};
use super::canvas::{self, Area, Font, MARGIN};
use super::lines::{FOOT, Legend, SharedTicks};
use super::palette::{self, Stroke};
use super::series::{MAX_SERIES, SeriesSplit};
use crate::wording::captions::{self, Labels};

/// Past the first few bars, a smaller share than this counts among the rest.
pub const MIN_BAR: f64 = 0.002;
const MIN_BARS: usize = 4;
const LEFT: i32 = 2 * MARGIN;
const WIDTH: i32 = 660;
const NAME_HEIGHT: i32 = 24;
const BAR_HEIGHT: i32 = 16;
/// Room for the figure after the longest bar.
const FIGURE_ROOM: i32 = 60;

/// Shares as horizontal bars.
#[derive(Clone, Debug, PartialEq)]
pub struct Bars {
    pub labels: Labels,
    /// What the bars of one row stand for. Empty if each row has one bar.
    pub legend: Vec<String>,
    /// From the top, each with its shares from 0 to 1.
    pub rows: Vec<(String, Vec<f64>)>,
}

impl Bars {
    pub(super) fn of(scan: &Scan, split: &SeriesSplit) -> Self {
        let total = &split.breakdown.total;
        let mut rows = split.breakdown.rows().map(|(values, sums, _)| (split.name(&values), *sums)).collect_vec();
        let (mut others, mut rest, _) = split.breakdown.rest().unwrap_or_default();
        let visible = rows.iter().rposition(|(_, sums)| sums.cost_share(total) >= MIN_BAR).map_or(0, |last| last + 1);
        for (_, sums) in rows.drain(visible.clamp(MIN_BARS, MAX_SERIES).min(rows.len())..) {
            others += 1;
            rest += &sums;
        }
        if others > 0 {
            rows.push((counted(others as u64, "other"), rest));
        }
        Self {
            labels: captions::bars(scan, total, &split.subject(), split.remark),
            legend: Vec::new(),
            rows: rows.into_iter().map(|(name, sums)| (name, vec![sums.cost_share(total)])).collect(),
        }
    }
}

pub fn draw(data: &Bars) -> String {
    if data.rows.is_empty() {
        return canvas::empty_document(&data.labels);
    }
    let row_height = NAME_HEIGHT + BAR_HEIGHT * data.legend.len().max(1) as i32;
    let plot = Area { left: LEFT, top: 0, width: WIDTH, height: row_height * data.rows.len() as i32 + 10 };
    let shares = Axis::around(AxisScale::Share, data.rows.iter().flat_map(|row| row.1.iter().copied()));
    let legend = Legend::of(data.legend.iter().map(String::as_str));
    let colour = |index| palette::category(index, data.legend.len().max(1));
    let legend_left = plot.right() + FIGURE_ROOM;
    canvas::document(&data.labels, (legend_left + legend.width(), plot.bottom() + FOOT), |canvas| {
        canvas
            .line(vec![(plot.left, plot.top), (plot.left, plot.bottom()), (plot.right(), plot.bottom())], Stroke::AXIS);
        SharedTicks::new((&shares, &shares), plot, Font::TICK).label_x(canvas, plot, plot.width);
        canvas.text(&data.labels.x, (plot.centre().0, plot.bottom() + FOOT - 20), Font::LABEL, HPos::Center);
        for (row, (name, values)) in (0..).zip(&data.rows) {
            let top = plot.top + row_height * row + NAME_HEIGHT;
            canvas.text(&Font::TICK.fit(name, WIDTH), (plot.left + 6, top - 9), Font::TICK, HPos::Left);
            for (index, &share) in values.iter().enumerate() {
                let (top, width) = (top + BAR_HEIGHT * index as i32, shares.offset(share, WIDTH));
                let bar = Area { left: plot.left, top, width, height: BAR_HEIGHT - 2 };
                canvas.fill(bar, colour(index));
                canvas.text(&percent(share), (bar.right() + 6, bar.centre().1), Font::TICK, HPos::Left);
            }
        }
        legend.draw_with(canvas, (legend_left, plot.top + 14), |index, key| canvas.fill(key, colour(index)));
    })
}
