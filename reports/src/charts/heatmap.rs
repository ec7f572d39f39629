//! Address by time, one panel for each object.

use std::cmp::Reverse;

use itertools::Itertools;
use memlat_analysis::analyses::heat::{Heat, HeatCell};
use memlat_analysis::analyses::strips::Strip;
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::model::quantity;
use memlat_analysis::query::{Key, Part, Scan, Steps, TooManySteps};
use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, AxisScale};
use super::canvas::{self, Area, Canvas, Font, MARGIN};
use super::lines::{FOOT, LEGEND_ROW, SharedTicks};
use super::matrix::{BAR_ROOM, BAR_WIDTH, draw_colour_bar};
use super::palette::{self, MUTED, UNKNOWN};
use crate::wording::captions::{self, Labels};

const MAX_STEPS: u64 = 100;
const SAMPLES_PER_STEP: u64 = 100;
const MAX_CATEGORIES: usize = 16;
const LEFT: i32 = 108;
const WIDTH: i32 = 600;
const TITLE_HEIGHT: i32 = 32;
const WIDEST_CATEGORY: i32 = 220;
/// Few enough that neighbours often match and are drawn as one.
const SHADES: f64 = 32.0;
const UNKNOWN_NAME: &str = "unknown or other";

/// Addresses by time, for some objects.
#[derive(Clone, Debug, PartialEq)]
pub struct Heatmap {
    pub labels: Labels,
    /// The first and the last second.
    pub span: (f64, f64),
    /// What colour stands for, with its unit.
    pub colour_label: String,
    /// The names of each [`Paint::Category`]. Empty if the cells hold amounts.
    pub categories: Vec<String>,
    /// From the top.
    pub objects: Vec<HeatedObject>,
}

/// One object of a [`Heatmap`].
#[derive(Clone, Debug, PartialEq)]
pub struct HeatedObject {
    /// It may come from the profiled program.
    pub name: String,
    /// The size that its bands cover together.
    pub bytes: u64,
    /// From the lowest address, each with a cell for every step of time. A cell without samples is `None`.
    pub bands: Vec<Vec<Option<Paint>>>,
}

/// What colours a cell of a [`Heatmap`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Paint {
    /// A positive figure.
    Amount(f64),
    /// An index into [`Heatmap::categories`].
    Category(usize),
    /// The cell has samples, but their category is unknown.
    Unknown,
}

impl Heatmap {
    pub(super) fn of(scan: &Scan, key: Option<Key>, interval: Option<Nanos>) -> Result<Self, TooManySteps> {
        let steps = Steps::new(scan, interval, MAX_STEPS, SAMPLES_PER_STEP)?;
        let part = key.map(|key| key.parts()[0]);
        let heat = Heat::new(scan, &steps, part.map(|part| part.column));
        let categories = part.map(|part| categories(scan, &heat, part)).unwrap_or_default();
        let blank = |strip: &Strip| HeatedObject {
            name: strip_name(scan, &heat, strip),
            bytes: strip.bytes,
            bands: vec![vec![None; steps.count()]; strip.bands],
        };
        let mut objects = if heat.cells.is_empty() { Vec::new() } else { heat.strips.iter().map(blank).collect() };
        let category = |cell: &HeatCell| categories.iter().position(|&known| known == cell.value);
        // The costliest value of a cell is painted last. Those without a colour of their own go first among equals.
        for (cell, sums) in heat.cells.iter().sorted_by_key(|(cell, sums)| (sums.cost(&heat.total), category(cell))) {
            objects[cell.strip].bands[cell.band][cell.step] = match part {
                Some(_) => Some(category(cell).map_or(Paint::Unknown, Paint::Category)),
                None => Some(100.0 * sums.cost_share(&heat.total)).filter(|&share| share > 0.0).map(Paint::Amount),
            };
        }
        let name = |&raw: &u64| {
            part.map(|part| captions::series_name([part.field()].into_iter(), &[part.value(raw, scan.names)]))
        };
        Ok(Self {
            labels: captions::heatmap(scan, &steps, &heat.total, key),
            span: steps.span(),
            colour_label: format!("% of {}", captions::cost_name(scan, &heat.total)),
            categories: categories.iter().filter_map(name).collect(),
            objects,
        })
    }
}

/// The costliest known values of a key, in the key's own order.
fn categories(scan: &Scan, heat: &Heat, part: Part) -> Vec<u64> {
    let costs = heat.cells.iter().map(|(cell, sums)| (cell.value, sums.cost(&heat.total))).into_grouping_map().sum();
    let by_value = |a: &u64, b: &u64| part.value(*a, scan.names).order(&part.value(*b, scan.names));
    let known = costs.keys().copied().filter(|&raw| raw != 0).sorted_by(by_value);
    known.sorted_by_key(|raw| Reverse(costs[raw])).take(MAX_CATEGORIES).sorted_by(by_value).collect()
}

fn strip_name(scan: &Scan, heat: &Heat, strip: &Strip) -> String {
    let name = scan.names.text_of(strip.of.object);
    let owner = captions::owner_of_strip(scan, &heat.strips, strip);
    let share = quantity::percent(strip.sums.cost_share(&heat.total));
    format!("{}{owner}: {share}", name.as_deref().unwrap_or("unknown"))
}

pub fn draw(data: &Heatmap) -> String {
    let Some(last) = data.objects.len().checked_sub(1) else { return canvas::empty_document(&data.labels) };
    let height = if last == 0 { 288 } else { 128 };
    let panel =
        |index: usize| Area { left: LEFT, top: (TITLE_HEIGHT + height) * index as i32 + 24, width: WIDTH, height };
    let paints = || data.objects.iter().flat_map(|object| &object.bands).flatten().flatten();
    let amounts = paints().filter_map(|paint| if let Paint::Amount(amount) = paint { Some(*amount) } else { None });
    let amounts = Axis::around(AxisScale::Log, amounts);
    let colour = |paint: Paint| match paint {
        Paint::Amount(amount) => palette::shade((amounts.position(amount) * SHADES).round() / SHADES),
        Paint::Category(index) => palette::category(index, data.categories.len()),
        Paint::Unknown => UNKNOWN,
    };
    let named = data.categories.iter().enumerate().map(|(index, name)| (&**name, Paint::Category(index)));
    let keys = named.chain(paints().contains(&Paint::Unknown).then_some((UNKNOWN_NAME, Paint::Unknown))).collect_vec();
    let widest_key = keys.iter().map(|key| Font::TICK.width_of(key.0).min(WIDEST_CATEGORY)).max();
    let (key_left, whole) = (LEFT + WIDTH + 20, Area { height: panel(last).bottom() - panel(0).top, ..panel(0) });
    let size = (key_left + widest_key.map_or(BAR_ROOM, |width| width + 2 * MARGIN), whole.bottom() + FOOT);
    canvas::document(&data.labels, size, |canvas| {
        for (index, object) in data.objects.iter().enumerate() {
            draw_object(canvas, panel(index), object, colour);
        }
        let time = Axis::between(data.span);
        SharedTicks::new((&time, &time), whole, Font::TICK).label_x(canvas, whole, WIDTH);
        canvas.text(&data.labels.x, (whole.centre().0, whole.bottom() + FOOT - 20), Font::LABEL, HPos::Center);
        canvas.upright_text(&data.labels.y, (MARGIN + 6, whole.centre().1), Font::LABEL, HPos::Center);
        for (row, &(name, paint)) in (0..).zip(&keys) {
            let key = Area { left: key_left, top: whole.top + LEGEND_ROW * row, width: BAR_WIDTH, height: BAR_WIDTH };
            canvas.fill(key, colour(paint));
            canvas.text(
                &Font::TICK.fit(name, WIDEST_CATEGORY),
                (key.right() + 6, key.centre().1),
                Font::TICK,
                HPos::Left,
            );
        }
        if keys.is_empty() {
            let bar = Area { left: key_left, top: whole.top, width: BAR_WIDTH, height: 288 };
            draw_colour_bar(canvas, bar, &amounts, &data.colour_label);
        }
    })
}

fn draw_object(canvas: &Canvas, area: Area, object: &HeatedObject, colour: impl Fn(Paint) -> RGBColor) {
    let edge = |index: usize, count: usize, length: i32| (index as i64 * i64::from(length) / count as i64) as i32;
    for (band, cells) in object.bands.iter().enumerate() {
        let [bottom, top] = [band, band + 1].map(|band| area.bottom() - edge(band, object.bands.len(), area.height));
        let mut step = 0;
        for (count, colour) in cells.iter().map(|cell| cell.map(&colour)).dedup_with_count() {
            let [left, right] = [step, step + count].map(|step| area.left + edge(step, cells.len(), area.width));
            step += count;
            if let Some(colour) = colour {
                canvas.fill(Area { left, top, width: (right - left).max(1), height: bottom - top }, colour);
            }
        }
    }
    canvas.outline(area, MUTED);
    canvas.text(&Font::LABEL.fit(&object.name, area.width), (area.left, area.top - 12), Font::LABEL, HPos::Left);
    for (bytes, y) in [(0, area.bottom() - 4), (object.bytes / 2, area.centre().1), (object.bytes, area.top + 4)] {
        canvas.text(&quantity::size(bytes), (area.left - 6, y), Font::TICK, HPos::Right);
    }
}
