//! Latency by the size of the data, in which each cache level is a plateau.

use memlat_analysis::analyses::chart_data::Curve;

use super::axis::Scale;
use super::lines::LineChart;

/// Each series over a size in bytes. Both axes are logarithmic.
pub fn working_set(data: &Curve) -> String {
    LineChart::new(&data.labels, (Scale::Bytes, Scale::Log), &data.series, <[_]>::to_vec).with_dots().render()
}
