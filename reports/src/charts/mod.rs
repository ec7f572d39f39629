//! Charts as SVG. Each function takes finished figures and returns the document.

mod axis;
mod bars;
mod canvas;
mod cdf;
mod heatmap;
mod histogram;
mod hotness;
mod lines;
mod matrix;
mod palette;
mod timeline;
mod working_set;

pub use cdf::cdf;
pub use histogram::histogram;
pub use matrix::matrix;
use memlat_analysis::analyses::chart_data::Chart;
pub use working_set::working_set;

/// Any chart of a recording.
pub fn draw(chart: &Chart) -> String {
    match chart {
        Chart::Histogram(data) => histogram(data),
        Chart::Cdf(data) => cdf(data),
        Chart::Bars(data) => bars::bars(data),
        Chart::Matrix(data) => matrix(data),
        Chart::Timeline(data) => timeline::timeline(data),
        Chart::Heatmap(data) => heatmap::heatmap(data),
        Chart::Hotness(data) => hotness::hotness(data),
    }
}
