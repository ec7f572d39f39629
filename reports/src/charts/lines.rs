//! Lays out lines over two axes: together beside a legend, or one panel each when they are many pairs.

use itertools::Itertools;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, AxisScale, Tick};
use super::canvas::{self, Area, Canvas, Font, MARGIN, Point};
use super::palette::{FAINT, MUTED, Stroke};
use super::series::{MAX_OVERLAID_PAIRS, Series};
use crate::wording::captions::Labels;

pub const PLOT: Area = Area { left: 76, top: 10, width: 600, height: 320 };
/// Room for the tick labels and the name of the horizontal axis.
pub const FOOT: i32 = 56;
const WIDEST_NAME: i32 = 260;
pub const LEGEND_ROW: i32 = 20;
/// Long enough to show a dash pattern twice.
const LEGEND_KEY: i32 = 38;
const MAX_PANELS_ACROSS: usize = 32;
const PANEL_GAP: i32 = 10;

/// Measurements joined by lines.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    pub labels: Labels,
    /// Points by ascending x. A lone series with an empty name gets no legend.
    pub series: Vec<Series<(f64, f64)>>,
}

pub type Line = Series<(f64, f64)>;

/// A range of x, and the lines that hovering over it shows.
pub type Tip = ((f64, f64), Vec<String>);

pub struct LineChart<'a> {
    labels: &'a Labels,
    lines: Vec<Line>,
    x: Axis,
    y: Axis,
    has_dots: bool,
    tips: Vec<Tip>,
}

impl<'a> LineChart<'a> {
    /// A chart of each series's `outline`, on axes that hold them all.
    pub fn new<T>(
        labels: &'a Labels,
        (x, y): (AxisScale, AxisScale),
        series: &[Series<T>],
        outline: impl Fn(&[T]) -> Vec<(f64, f64)>,
    ) -> Self {
        let line =
            |one: &Series<T>| Line { name: one.name.clone(), pair: one.pair.clone(), points: outline(&one.points) };
        let lines = series.iter().map(line).filter(|line| !line.points.is_empty()).collect_vec();
        let drawn = panel_names(&lines).map_or(Stroke::DISTINCT, |_| lines.len());
        let points = || lines.iter().take(drawn).flat_map(|line| &line.points);
        let (x, y) = (Axis::around(x, points().map(|point| point.0)), Axis::around(y, points().map(|point| point.1)));
        Self { labels, lines, x, y, has_dots: false, tips: Vec::new() }
    }

    /// Marks each point, for lines that only join separate measurements.
    pub fn with_dots(self) -> Self {
        Self { has_dots: true, ..self }
    }

    /// For lines that share one panel.
    pub fn with_tips(self, tips: impl Iterator<Item = Tip>) -> Self {
        Self { tips: tips.collect(), ..self }
    }

    pub fn render(&self) -> String {
        match panel_names(&self.lines) {
            _ if self.lines.is_empty() => canvas::empty_document(self.labels),
            Some((rows, columns)) => self.in_panels(&rows, &columns),
            None => self.overlaid(),
        }
    }

    fn overlaid(&self) -> String {
        let shown = &self.lines[..self.lines.len().min(Stroke::DISTINCT)];
        let legend = Legend::of(self.lines.iter().map(|line| &*line.name));
        let legend_left = PLOT.right() + 2 * MARGIN;
        canvas::document(self.labels, (legend_left + legend.width(), PLOT.bottom() + FOOT), |canvas| {
            let frame = SharedTicks::new((&self.x, &self.y), PLOT, Font::TICK);
            frame.grid(canvas, PLOT);
            frame.label_x(canvas, PLOT, PLOT.width);
            frame.label_y(canvas, PLOT);
            self.name_axes(canvas, PLOT);
            for (index, line) in shown.iter().enumerate() {
                self.trace(canvas, PLOT, line, Stroke::of_series(index));
            }
            self.tips.iter().for_each(|(range, lines)| canvas.tip(self.x.strip(*range, PLOT), lines.iter().cloned()));
            legend.draw(canvas, (legend_left, PLOT.top + 6));
        })
    }

    fn in_panels(&self, rows: &[&str], columns: &[&str]) -> String {
        let (across, down) = (columns.len() as i32, rows.len() as i32);
        let (step_x, step_y) = ((720 / across).max(68), (420 / down).clamp(46, 160));
        let whole = Area { left: PLOT.left, top: 22, width: step_x * across, height: step_y * down - PANEL_GAP };
        let panel = |row: usize, column: usize| Area {
            left: whole.left + step_x * column as i32,
            top: whole.top + step_y * row as i32,
            width: step_x - PANEL_GAP,
            height: step_y - PANEL_GAP,
        };
        let font = if across.max(down) > 6 { Font::SMALL } else { Font::TICK };
        let name_width = rows.iter().map(|name| font.width_of(name)).max().unwrap_or(0).min(WIDEST_NAME);
        canvas::document(self.labels, (whole.right() + name_width + MARGIN, whole.bottom() + FOOT), |canvas| {
            let frame = SharedTicks::new((&self.x, &self.y), panel(0, 0), font);
            for (row, column) in (0..rows.len()).cartesian_product(0..columns.len()) {
                let is_here = |pair: &(String, String)| pair.0 == rows[row] && pair.1 == columns[column];
                let area = panel(row, column);
                match self.lines.iter().find(|line| line.pair.as_ref().is_some_and(is_here)) {
                    Some(line) => {
                        frame.grid(canvas, area);
                        self.trace(canvas, area, line, Stroke::of_series(0));
                    }
                    None => canvas.outline(area, FAINT),
                }
            }
            for (row, name) in rows.iter().enumerate() {
                let area = panel(row, 0);
                frame.label_y(canvas, area);
                canvas.text(&font.fit(name, name_width), (whole.right(), area.centre().1), font, HPos::Left);
            }
            for (column, name) in columns.iter().enumerate() {
                let area = panel(rows.len() - 1, column);
                frame.label_x(canvas, area, step_x);
                canvas.text(&font.fit(name, step_x), (area.centre().0, whole.top - 12), font, HPos::Center);
            }
            self.name_axes(canvas, whole);
        })
    }

    fn trace(&self, canvas: &Canvas, area: Area, line: &Line, stroke: Stroke) {
        let place = |&(x, y): &(f64, f64)| -> Point {
            (area.left + self.x.offset(x, area.width), area.bottom() - self.y.offset(y, area.height))
        };
        canvas.line(line.points.iter().map(place).collect(), stroke);
        for point in line.points.iter().filter(|_| self.has_dots) {
            canvas.dot(place(point), stroke.colour);
        }
    }

    fn name_axes(&self, canvas: &Canvas, area: Area) {
        let (x, y) = area.centre();
        canvas.text(&self.labels.x, (x, area.bottom() + FOOT - 20), Font::LABEL, HPos::Center);
        canvas.upright_text(&self.labels.y, (MARGIN + 6, y), Font::LABEL, HPos::Center);
    }
}

/// The rows and columns of panels, if these lines are to get one each.
fn panel_names(lines: &[Line]) -> Option<(Vec<&str>, Vec<&str>)> {
    let pairs = lines.iter().map(|line| line.pair.as_ref().map(|(row, column)| (&**row, &**column)));
    let (mut rows, mut columns): (Vec<_>, Vec<_>) = pairs.collect::<Option<_>>()?;
    for names in [&mut rows, &mut columns] {
        // Shorter first puts node 2 before node 10.
        names.sort_unstable_by_key(|name| (name.len(), *name));
        names.dedup();
    }
    let fits = rows.len().max(columns.len()) <= MAX_PANELS_ACROSS;
    (lines.len() > MAX_OVERLAID_PAIRS && fits).then_some((rows, columns))
}

/// The names of series, each beside its stroke.
pub struct Legend<'a>(Vec<&'a str>);

impl<'a> Legend<'a> {
    pub fn of(names: impl Iterator<Item = &'a str>) -> Self {
        Self(names.collect())
    }

    /// 0 if no series has a name.
    pub fn width(&self) -> i32 {
        match self.0.iter().take(Stroke::DISTINCT).map(|name| Font::TICK.width_of(name)).max() {
            None | Some(0) => 0,
            Some(widest) => LEGEND_KEY + widest.clamp(64, WIDEST_NAME) + MARGIN,
        }
    }

    pub fn draw(&self, canvas: &Canvas, at: Point) {
        self.draw_with(canvas, at, |index, key| {
            let y = key.centre().1;
            canvas.line(vec![(key.left, y), (key.right(), y)], Stroke::of_series(index));
        });
    }

    /// With another key than a stroke before each name.
    pub fn draw_with(&self, canvas: &Canvas, (left, top): Point, draw_key: impl Fn(usize, Area)) {
        let row = |index: usize| top + LEGEND_ROW * index as i32;
        for (index, name) in self.0.iter().take(Stroke::DISTINCT).enumerate().filter(|_| self.width() > 0) {
            let y = row(index);
            draw_key(index, Area { left: left - 6, top: y - 6, width: LEGEND_KEY, height: 12 });
            canvas.text(&Font::TICK.fit(name, WIDEST_NAME), (left + LEGEND_KEY, y), Font::TICK, HPos::Left);
        }
        if self.0.len() > Stroke::DISTINCT {
            let omitted = format!("{} not shown", self.0.len() - Stroke::DISTINCT);
            canvas.text(&omitted, (left, row(Stroke::DISTINCT)), Font { colour: MUTED, ..Font::TICK }, HPos::Left);
        }
    }
}

/// The ticks that all panels of one size share.
pub struct SharedTicks {
    x: Vec<Tick>,
    y: Vec<Tick>,
    font: Font,
}

impl SharedTicks {
    pub fn new((x, y): (&Axis, &Axis), area: Area, font: Font) -> Self {
        let x = x.ticks(area.width, |label| font.width_of(label) + font.size);
        Self { x, y: y.ticks(area.height, |_| font.size * 2), font }
    }

    pub fn grid(&self, canvas: &Canvas, area: Area) {
        for x in self.x.iter().map(|tick| area.left + tick.offset) {
            canvas.line(vec![(x, area.top), (x, area.bottom())], Stroke::GRID);
        }
        for y in self.y.iter().map(|tick| area.bottom() - tick.offset) {
            canvas.line(vec![(area.left, y), (area.right(), y)], Stroke::GRID);
        }
        canvas
            .line(vec![(area.left, area.top), (area.left, area.bottom()), (area.right(), area.bottom())], Stroke::AXIS);
    }

    /// `step` is the distance to the next panel, whose first label the last one here must not touch.
    pub fn label_x(&self, canvas: &Canvas, area: Area, step: i32) {
        let half = |tick: &Tick| self.font.width_of(&tick.label) / 2 + 2;
        let limit = self.x.first().filter(|_| step > area.width).map(|first| step + first.offset - half(first));
        for tick in self.x.iter().filter(|tick| limit.is_none_or(|limit| tick.offset + half(tick) <= limit)) {
            let x = area.left + tick.offset;
            canvas.line(vec![(x, area.bottom()), (x, area.bottom() + 4)], Stroke::AXIS);
            canvas.text(&tick.label, (x, area.bottom() + 14), self.font, HPos::Center);
        }
    }

    pub fn label_y(&self, canvas: &Canvas, area: Area) {
        for tick in &self.y {
            canvas.text(&tick.label, (area.left - 6, area.bottom() - tick.offset), self.font, HPos::Right);
        }
    }
}
