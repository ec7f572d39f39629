//! The page that every chart is drawn on: its heading, its type and its strokes, in pixels.

use std::cell::RefCell;

use itertools::Itertools;
use maud::{Markup, html};
use plotters::coord::Shift;
use plotters::element::{Drawable, PointCollection};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use textwrap::core::display_width;

use super::palette::{INK, MUTED, Stroke};
use crate::escape::printable;
use crate::text::shortened;
use crate::wording::captions::Labels;

pub const MARGIN: i32 = 16;
const TITLE_HEIGHT: i32 = 22;
const CAPTION_LINE_HEIGHT: i32 = 16;
const LONGEST_TIP_LINE: usize = 100;
/// No font is loaded, so text is measured by this generous width of a character, in ems.
const CHARACTER_WIDTH: f64 = 0.6;
/// plotters takes the height of a line, and divides it by this to get the font size.
const LINE_HEIGHT: f64 = 1.24;

/// From the left and from the top.
pub type Point = (i32, i32);

#[derive(Clone, Copy)]
pub struct Area {
    pub left: i32,
    pub top: i32,
    pub width: i32,
    pub height: i32,
}

impl Area {
    pub fn right(self) -> i32 {
        self.left + self.width
    }

    pub fn bottom(self) -> i32 {
        self.top + self.height
    }

    pub fn centre(self) -> Point {
        (self.left + self.width / 2, self.top + self.height / 2)
    }
}

#[derive(Clone, Copy)]
pub struct Font {
    pub size: i32,
    pub colour: RGBColor,
    pub is_bold: bool,
}

impl Font {
    const TITLE: Self = Self { size: 16, colour: INK, is_bold: true };
    const CAPTION: Self = Self { size: 12, colour: MUTED, is_bold: false };
    pub const LABEL: Self = Self { size: 13, colour: INK, is_bold: false };
    pub const TICK: Self = Self { size: 12, ..Self::LABEL };
    pub const SMALL: Self = Self { size: 10, ..Self::LABEL };

    pub fn width_of(self, text: &str) -> i32 {
        (display_width(&printable(text)) as f64 * f64::from(self.size) * CHARACTER_WIDTH).ceil() as i32
    }

    fn characters_in(self, width: i32) -> usize {
        ((f64::from(width) / (f64::from(self.size) * CHARACTER_WIDTH)) as usize).max(2)
    }

    /// The text, shortened until it fits.
    pub fn fit(self, text: &str, width: i32) -> String {
        let text = printable(text);
        let mut attempts = (2..=self.characters_in(width)).rev().map(|characters| shortened(&text, characters));
        attempts.find(|attempt| self.width_of(attempt) <= width).unwrap_or_else(|| shortened(&text, 2))
    }
}

pub struct Canvas<'a> {
    area: DrawingArea<SVGBackend<'a>, Shift>,
    /// What plotters cannot write: dash patterns, and texts that show on hover. It lies on top of the rest.
    overlay: RefCell<Vec<Markup>>,
}

/// A document with the title and caption, and under them a body of this size.
pub fn document(labels: &Labels, (width, height): (i32, i32), body: impl FnOnce(&Canvas)) -> String {
    let text_width = width - 2 * MARGIN;
    let caption = printable(&labels.caption);
    // Running prose is narrower than the figures and names that the character width allows for.
    let mut caption = textwrap::wrap(&caption, Font::CAPTION.characters_in(text_width) * 11 / 10);
    caption.retain(|line| !line.is_empty());
    let title_height = if labels.title.is_empty() { 0 } else { TITLE_HEIGHT };
    let line_top = |line: usize| MARGIN + title_height + CAPTION_LINE_HEIGHT * line as i32;
    let heading_height = if title_height == 0 && caption.is_empty() { 0 } else { line_top(caption.len()) } + MARGIN / 2;
    let mut svg = String::new();
    let overlay = {
        let page = SVGBackend::with_string(&mut svg, (width as u32, (heading_height + height) as u32));
        let page = Canvas { area: page.into_drawing_area(), overlay: RefCell::default() };
        page.fill(Area { left: 0, top: 0, width, height: heading_height + height }, WHITE);
        page.text(&Font::TITLE.fit(&labels.title, text_width), (MARGIN, MARGIN + 6), Font::TITLE, HPos::Left);
        for (index, line) in caption.iter().enumerate() {
            page.text(line, (MARGIN, line_top(index) + 6), Font::CAPTION, HPos::Left);
        }
        let below = Canvas { area: page.area.margin(heading_height, 0, 0, 0), overlay: RefCell::default() };
        body(&below);
        below.overlay.take()
    };
    let overlay = html! { g transform={ "translate(0 " (heading_height) ")" } { @for part in overlay { (part) } } };
    svg.insert_str(svg.rfind("</svg>").unwrap_or(svg.len()), &overlay.0);
    svg
}

/// A document that says that there is nothing to draw.
pub fn empty_document(labels: &Labels) -> String {
    document(labels, (640, 80), |canvas| canvas.text("No data", (320, 32), Font::LABEL, HPos::Center))
}

impl<'a> Canvas<'a> {
    /// Text that is centred on the point's height. plotters escapes it for XML.
    pub fn text(&self, text: &str, at: Point, font: Font, anchor: HPos) {
        self.turned_text(text, at, font, anchor, FontTransform::None);
    }

    /// Text that reads upwards.
    pub fn upright_text(&self, text: &str, at: Point, font: Font, anchor: HPos) {
        self.turned_text(text, at, font, anchor, FontTransform::Rotate270);
    }

    fn turned_text(&self, text: &str, at: Point, font: Font, anchor: HPos, turn: FontTransform) {
        let weight = if font.is_bold { FontStyle::Bold } else { FontStyle::Normal };
        let face = FontDesc::new("Helvetica, Arial, sans-serif".into(), f64::from(font.size) * LINE_HEIGHT, weight);
        let style = face.transform(turn).color(&font.colour).pos(Pos::new(anchor, VPos::Center));
        self.draw(&Text::new(printable(text).into_owned(), at, style));
    }

    pub fn line(&self, mut points: Vec<Point>, stroke: Stroke) {
        points.dedup();
        let Some(dashes) = stroke.dashes else {
            return self.draw(&PathElement::new(points, stroke.colour.stroke_width(stroke.width)));
        };
        let RGBColor(red, green, blue) = stroke.colour;
        let colour = format!("#{red:02X}{green:02X}{blue:02X}");
        let points = points.iter().map(|(x, y)| format!("{x},{y}")).join(" ");
        self.overlay.borrow_mut().push(html! {
            polyline fill="none" stroke=(colour) stroke-width=(stroke.width) stroke-dasharray=(dashes) points=(points) {}
        });
    }

    /// Lines that a browser shows while the pointer is in the area.
    pub fn tip(&self, area: Area, lines: impl IntoIterator<Item = String>) {
        let text = lines.into_iter().map(|line| shortened(&printable(&line), LONGEST_TIP_LINE)).join("\n");
        self.overlay.borrow_mut().push(html! {
            rect x=(area.left) y=(area.top) width=(area.width) height=(area.height) fill="none" pointer-events="all" {
                title { (text) }
            }
        });
    }

    pub fn dot(&self, at: Point, colour: RGBColor) {
        self.draw(&Circle::new(at, 3, colour.filled()));
    }

    pub fn fill(&self, area: Area, colour: RGBColor) {
        self.draw(&Rectangle::new([(area.left, area.top), (area.right(), area.bottom())], colour.filled()));
    }

    pub fn outline(&self, area: Area, colour: RGBColor) {
        self.draw(&Rectangle::new([(area.left, area.top), (area.right(), area.bottom())], colour));
    }

    /// A heavy outline that shows on any colour.
    pub fn frame(&self, area: Area) {
        self.draw(&Rectangle::new([(area.left, area.top), (area.right(), area.bottom())], INK.stroke_width(3)));
        let inside = [(area.left + 2, area.top + 2), (area.right() - 2, area.bottom() - 2)];
        self.draw(&Rectangle::new(inside, WHITE));
    }

    fn draw<E: Drawable<SVGBackend<'a>>>(&self, element: &E)
    where
        for<'e> &'e E: PointCollection<'e, Point>,
    {
        self.area.draw(element).expect("drawing into a string cannot fail");
    }
}
