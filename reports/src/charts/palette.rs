//! Colours that stay apart for colour-blind readers.

use plotters::style::{RGBColor, WHITE};

pub const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
pub const MUTED: RGBColor = RGBColor(0x5f, 0x5f, 0x5f);
pub const UNKNOWN: RGBColor = RGBColor(0xb0, 0xb0, 0xb0);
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
    pub is_dashed: bool,
}

impl Stroke {
    pub const GRID: Self = Self { colour: FAINT, width: 1, is_dashed: false };
    pub const AXIS: Self = Self { colour: MUTED, ..Self::GRID };
    /// How many series look different: each colour solid, then dashed.
    pub const DISTINCT: usize = 2 * OKABE_ITO.len();

    pub fn of_series(index: usize) -> Self {
        Self { colour: OKABE_ITO[index % OKABE_ITO.len()], width: 2, is_dashed: index >= OKABE_ITO.len() }
    }
}

/// The colour of one of `count` categories. Past the colours that stay apart, they are shades in order.
pub fn category(index: usize, count: usize) -> RGBColor {
    if count <= OKABE_ITO.len() { OKABE_ITO[index] } else { shade(index as f64 / (count - 1) as f64) }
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
