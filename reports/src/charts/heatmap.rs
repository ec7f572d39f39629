//! Address by time, one panel for each object.

use itertools::Itertools;
use memlat_analysis::analyses::chart_data::{HeatedObject, Heatmap, Paint};
use memlat_analysis::model::quantity;
use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Scale};
use super::canvas::{self, Area, Canvas, Font, MARGIN};
use super::lines::{FOOT, Frame, LEGEND_ROW};
use super::matrix::{BAR_ROOM, BAR_WIDTH, draw_colour_bar};
use super::palette::{self, MUTED, UNKNOWN};

const LEFT: i32 = 108;
const WIDTH: i32 = 600;
const TITLE_HEIGHT: i32 = 32;
const WIDEST_CATEGORY: i32 = 220;
/// Few enough that neighbours often match and are drawn as one.
const SHADES: f64 = 32.0;
const UNKNOWN_NAME: &str = "unknown or other";

pub fn heatmap(data: &Heatmap) -> String {
    let Some(last) = data.objects.len().checked_sub(1) else { return canvas::empty_document(&data.labels) };
    let height = if last == 0 { 288 } else { 128 };
    let panel =
        |index: usize| Area { left: LEFT, top: (TITLE_HEIGHT + height) * index as i32 + 24, width: WIDTH, height };
    let paints = || data.objects.iter().flat_map(|object| &object.bands).flatten().flatten();
    let amounts = paints().filter_map(|paint| if let Paint::Amount(amount) = paint { Some(*amount) } else { None });
    let amounts = Axis::around(Scale::Log, amounts);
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
        Frame::new((&time, &time), whole, Font::TICK).label_x(canvas, whole, WIDTH);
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
