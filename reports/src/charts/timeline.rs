//! Latency or the memory-bound share, remote share and recorded bandwidth, in panels that share an axis of time.

use itertools::Itertools;
use memlat_analysis::analyses::history::{self, History, Reading, StepLoads};
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::query::table::Unit;
use memlat_analysis::query::{Scan, Steps, TooManySteps};
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, AxisScale};
use super::canvas::{self, Area, Canvas, Font, MARGIN};
use super::lines::{FOOT, LEGEND_ROW, Legend, PLOT, SharedTicks};
use super::palette::Stroke;
use super::series::Series;
use crate::text::cell;
use crate::wording::captions::{self, Labels};
use crate::wording::shares;

const MAX_STEPS: u64 = 200;
/// Enough for a 99th percentile that is not just the maximum.
const SAMPLES_PER_PERCENTILE: u64 = 200;
const SAMPLES_PER_SHARE: u64 = 50;
const MIN_COVERAGE: f64 = 0.5;
const PERCENTS: [u8; 3] = [50, 90, 99];
const TITLE_HEIGHT: i32 = 32;
const FIRST_HEIGHT: i32 = 190;
const OTHER_HEIGHT: i32 = 120;

/// Panels over one axis of time.
#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    /// Each panel names its own vertical axis.
    pub labels: Labels,
    /// The first and the last second.
    pub span: (f64, f64),
    /// From the top.
    pub panels: Vec<Panel>,
}

/// One panel of a [`Timeline`].
#[derive(Clone, Debug, PartialEq)]
pub struct Panel {
    /// What it shows, with its unit.
    pub title: String,
    pub unit: Unit,
    /// A line breaks where a reading has no figure.
    pub series: Vec<Series<Reading>>,
}

impl Timeline {
    pub(super) fn of(scan: &Scan, interval: Option<Nanos>) -> Result<Self, TooManySteps> {
        let samples_each = if scan.source().tells_latency() { SAMPLES_PER_PERCENTILE } else { SAMPLES_PER_SHARE };
        let steps = Steps::new(scan, interval, MAX_STEPS, samples_each)?;
        let history = History::new(scan, &steps);
        let has_nodes = scan.recordings.iter().any(|recording| recording.header.topology.nodes.len() != 1);
        let line = |name: &str, figure: &dyn Fn(&StepLoads) -> Option<f64>| {
            let readings = history.steps.iter().enumerate().map(|(step, loads)| (steps.middle(step), figure(loads)));
            Series::new(name, readings.collect())
        };
        let mut panels = Vec::new();
        if history.has_memory_bound() {
            let title = captions::memory_bound_panel(scan);
            panels.push(Panel { title, unit: Unit::Share, series: vec![line("", &|loads| loads.memory_bound)] });
        }
        if history.total.has_latency() {
            let percentile = |percent| {
                line(&format!("p{percent}"), &|loads| loads.spread.percentiles([percent])[0].map(|it| it.0.into()))
            };
            let series = PERCENTS.map(percentile).into();
            panels.push(Panel { title: captions::LATENCY_AXIS.to_owned(), unit: Unit::Cycles, series });
        } else {
            let title = format!("Each step's part of the whole run's {}", shares::selected(scan));
            let mut shares = line("", &|loads| Some(loads.sums.cost_share(&history.total)));
            for (step, (_, share)) in shares.points.iter_mut().enumerate() {
                *share = share.and_then(|share| as_whole_step(share, &steps, step));
            }
            let series = vec![shares];
            panels.push(Panel { title, unit: Unit::Share, series });
        }
        if has_nodes && history.steps.iter().any(|loads| loads.traffic.remote_share().is_some()) {
            let title = format!("Remote share of {}", shares::counted(history.counted, scan.source()));
            panels.push(Panel { title, unit: Unit::Share, series: vec![line("", &|it| it.traffic.remote_share())] });
        }
        panels.extend(bandwidth(scan, &steps));
        if history.steps.is_empty() {
            panels.clear();
        }
        Ok(Self { labels: captions::timeline(scan, &steps, &history, has_nodes), span: steps.span(), panels })
    }
}

/// What an amount would come to if all of its step had been recorded. A sliver of a step says too little for that.
fn as_whole_step(amount: f64, steps: &Steps, step: usize) -> Option<f64> {
    match steps.coverage(step) {
        _ if steps.count() == 1 => Some(amount),
        ..MIN_COVERAGE => None,
        coverage => Some(amount / coverage),
    }
}

/// A panel for each unit of bytes a second that counters were recorded in.
fn bandwidth(scan: &Scan, steps: &Steps) -> Vec<Panel> {
    let counters = history::bandwidth(scan, steps, 2 * MAX_STEPS as usize);
    let by_unit = counters.into_iter().chunk_by(|(counter, _)| counter.unit.clone());
    let panels = by_unit.into_iter().map(|(unit, counters)| Panel {
        title: format!("Bandwidth ({unit})"),
        unit: Unit::Number,
        series: counters.map(|(counter, readings)| Series::new(captions::counter(&counter), readings)).collect(),
    });
    panels.collect()
}

pub fn draw(data: &Timeline) -> String {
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
        SharedTicks::new((&time, &time), last, Font::TICK).label_x(canvas, last, last.width);
        canvas.text(&data.labels.x, (last.centre().0, last.bottom() + FOOT - 20), Font::LABEL, HPos::Center);
    })
}

fn draw_panel(canvas: &Canvas, area: Area, time: &Axis, panel: &Panel) {
    let scale = match panel.unit {
        Unit::Cycles => AxisScale::Log,
        Unit::Share => AxisScale::Share,
        _ => AxisScale::Linear,
    };
    let shown = &panel.series[..panel.series.len().min(Stroke::DISTINCT)];
    let values = Axis::around(scale, shown.iter().flat_map(|one| &one.points).filter_map(|point| point.1));
    let frame = SharedTicks::new((time, &values), area, Font::TICK);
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
    for (index, series) in shown.iter().enumerate() {
        let stroke = Stroke::of_series(index);
        for run in series.points.split(|point| point.1.is_none()) {
            match run.iter().filter_map(place).collect_vec() {
                points if points.len() > 1 => canvas.line(points, stroke),
                points => points.into_iter().for_each(|point| canvas.dot(point, stroke.colour)),
            }
        }
    }
}
