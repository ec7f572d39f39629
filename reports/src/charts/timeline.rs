//! Panels above each other that share an axis of time.

use itertools::Itertools;
use memlat_analysis::analyses::chart_data::{Panel, Reading, Timeline};
use memlat_analysis::query::table::Unit;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Scale};
use super::canvas::{self, Area, Canvas, Font, MARGIN};
use super::lines::{FOOT, Frame, LEGEND_ROW, Legend, PLOT};
use super::palette::Stroke;
use crate::text::cell;

const TITLE_HEIGHT: i32 = 32;
const FIRST_HEIGHT: i32 = 190;
const OTHER_HEIGHT: i32 = 120;

pub fn timeline(data: &Timeline) -> String {
    let mut bottom = -8;
    let areas = data.panels.iter().enumerate().map(|(index, panel)| {
        let legend_height = LEGEND_ROW * panel.series.len().min(Stroke::DISTINCT + 1) as i32;
        let height = legend_height.max(if index == 0 { FIRST_HEIGHT } else { OTHER_HEIGHT });
        bottom += TITLE_HEIGHT + height;
        Area { top: bottom - height, height, ..PLOT }
    });
    let areas = areas.collect_vec();
    let Some(&last) = areas.last() else { return canvas::empty_document(&data.labels) };
    let legends = data.panels.iter().map(|panel| Legend::of(panel.series.iter().map(|one| &*one.name))).collect_vec();
    let (time, legend_left) = (Axis::between(data.span), PLOT.right() + 2 * MARGIN);
    let size = (legend_left + legends.iter().map(Legend::width).max().unwrap_or(0), last.bottom() + FOOT);
    canvas::document(&data.labels, size, |canvas| {
        for (panel, &area, legend) in itertools::izip!(&data.panels, &areas, &legends) {
            draw_panel(canvas, area, &time, panel);
            legend.draw(canvas, (legend_left, area.top + 6));
        }
        Frame::new((&time, &time), last, Font::TICK).label_x(canvas, last, last.width);
        canvas.text(&data.labels.x, (last.centre().0, last.bottom() + FOOT - 20), Font::LABEL, HPos::Center);
    })
}

fn draw_panel(canvas: &Canvas, area: Area, time: &Axis, panel: &Panel) {
    let scale = match panel.unit {
        Unit::Cycles => Scale::Log,
        Unit::Share => Scale::Share,
        _ => Scale::Linear,
    };
    let shown = &panel.series[..panel.series.len().min(Stroke::DISTINCT)];
    let values = Axis::around(scale, shown.iter().flat_map(|one| &one.points).filter_map(|point| point.1));
    let frame = Frame::new((time, &values), area, Font::TICK);
    frame.grid(canvas, area);
    frame.label_y(canvas, area);
    canvas.text(&Font::LABEL.fit(&panel.title, area.width), (area.left, area.top - 12), Font::LABEL, HPos::Left);
    let place = |&(seconds, value): &Reading| {
        Some((area.left + time.offset(seconds, area.width), area.bottom() - values.offset(value?, area.height)))
    };
    let times = shown.first().map(|first| first.points.iter().map(|point| point.0).collect_vec()).unwrap_or_default();
    let half_step = times.get(1).map_or(0.0, |second| (second - times[0]) / 2.0);
    for (index, &seconds) in times.iter().enumerate() {
        let readings = shown.iter().filter_map(|one| {
            let (_, value) = one.points.get(index).filter(|point| point.0 == seconds)?;
            Some(format!("{} {}", one.name, cell(&(*value).into(), panel.unit)))
        });
        let strip = time.strip((seconds - half_step, seconds + half_step), area);
        canvas.tip(strip, [format!("at {seconds:.3} s")].into_iter().chain(readings));
    }
    for (index, series) in shown.iter().enumerate().rev() {
        let stroke = Stroke::of_series(index);
        for run in series.points.split(|point| point.1.is_none()) {
            match run.iter().filter_map(place).collect_vec() {
                points if points.len() > 1 => canvas.line(points, stroke),
                points => points.into_iter().for_each(|point| canvas.dot(point, stroke.colour)),
            }
        }
    }
}
