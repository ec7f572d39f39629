//! The figures of each chart of a recording, ready for a renderer.

mod caption;
mod distribution;
mod heatmap;
mod hotness;
mod matrix;
mod series;
mod steps;
mod timeline;

pub use distribution::{cdf, histogram};
pub use heatmap::heatmap;
pub use hotness::hotness;
pub use matrix::matrix;
pub use steps::TooManySteps;
pub use timeline::timeline;

pub(crate) use caption::{caption, counted_loads};
pub(crate) use distribution::{LATENCY_AXIS, binned};
pub(crate) use series::series_name;
pub(crate) use steps::Steps;
