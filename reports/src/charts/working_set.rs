//! Latency by the size of the data, in which each cache level is a plateau.

use super::axis::AxisScale;
use super::lines::{Curve, LineChart};

/// Each series over a size in bytes. Both axes are logarithmic.
pub fn draw(data: &Curve) -> String {
    LineChart::new(&data.labels, (AxisScale::Bytes, AxisScale::Log), &data.series, <[_]>::to_vec).with_dots().render()
}
