//! Colours that stay apart for colour-blind readers, and in greyscale.

use plotters::style::{RGBColor, WHITE};

pub const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
pub const MUTED: RGBColor = RGBColor(0x5f, 0x5f, 0x5f);
pub const UNKNOWN: RGBColor = RGBColor(0xd6, 0xd6, 0xd6);
pub const FAINT: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);

/// Okabe and Ito's palette, without the yellow that a thin line on white loses.
const OKABE_ITO: [RGBColor; 7] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x00, 0x00, 0x00),
];

/// One for each colour, since several of those are equally light.
const DASHES: [Option<&str>; OKABE_ITO.len()] =
    [None, Some("7 3"), Some("2 2"), Some("10 3 2 3"), Some("16 4"), Some("2 6"), Some("8 2 2 2 2 2")];

/// For areas, which have no dashes: each is clearly lighter or darker than the others, and than [`UNKNOWN`].
const FILLS: [RGBColor; 4] = [OKABE_ITO[0], OKABE_ITO[4], RGBColor(0x2b, 0x1b, 0x4d), OKABE_ITO[2]];

/// Light enough for dark text.
const FLAMES: [RGBColor; 5] = [
    RGBColor(0xfd, 0xc0, 0x86),
    RGBColor(0xf9, 0xa8, 0x70),
    RGBColor(0xfc, 0xd5, 0x7a),
    RGBColor(0xf5, 0x9a, 0x7e),
    RGBColor(0xf7, 0xbc, 0x5c),
];

/// Evenly spaced stops of viridis.
const VIRIDIS: [RGBColor; 9] = [
    RGBColor(68, 1, 84),
    RGBColor(71, 45, 123),
    RGBColor(59, 82, 139),
    RGBColor(44, 114, 142),
    RGBColor(33, 145, 140),
    RGBColor(40, 174, 128),
    RGBColor(94, 201, 98),
    RGBColor(173, 220, 48),
    RGBColor(253, 231, 37),
];

#[derive(Clone, Copy)]
pub struct Stroke {
    pub colour: RGBColor,
    pub width: u32,
    /// Lengths of ink and gap in turn, as SVG has them. `None` is solid.
    pub dashes: Option<&'static str>,
}

impl Stroke {
    pub const GRID: Self = Self { colour: FAINT, width: 1, dashes: None };
    pub const AXIS: Self = Self { colour: MUTED, ..Self::GRID };
    /// How many series look different: each colour with its dashes, thin and then thick.
    pub const DISTINCT: usize = 2 * OKABE_ITO.len();

    pub fn of_series(index: usize) -> Self {
        let (round, at) = (index / OKABE_ITO.len(), index % OKABE_ITO.len());
        Self { colour: OKABE_ITO[at], width: if round == 0 { 2 } else { 4 }, dashes: DASHES[at] }
    }
}

/// The colour of one of `count` categories. Past the colours that stay apart, they are shades in order.
pub fn category(index: usize, count: usize) -> RGBColor {
    if count <= FILLS.len() { FILLS[index] } else { shade(index as f64 / (count - 1) as f64) }
}

/// The colour of a function in a flame graph, the same wherever it is called. Code without a name is grey.
pub fn flame(function: &str) -> RGBColor {
    if function.starts_with('[') {
        UNKNOWN
    } else {
        FLAMES[function.bytes().map(usize::from).sum::<usize>() % FLAMES.len()]
    }
}

/// The colour of a position from 0 to 1.
pub fn shade(position: f64) -> RGBColor {
    let scaled = position.clamp(0.0, 1.0) * (VIRIDIS.len() - 1) as f64;
    let (from, to) = (VIRIDIS[scaled.floor() as usize], VIRIDIS[scaled.ceil() as usize]);
    let mix = |from: u8, to: u8| (f64::from(from) + (f64::from(to) - f64::from(from)) * scaled.fract()).round() as u8;
    RGBColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
}

/// The colour of text on the [`shade`] of a position.
pub fn ink_on_shade(position: f64) -> RGBColor {
    if position < 0.5 { WHITE } else { INK }
}
