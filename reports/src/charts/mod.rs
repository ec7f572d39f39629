//! Charts as SVG. Each function takes finished figures and returns the document.

mod axis;
mod canvas;
mod cdf;
mod histogram;
mod lines;
mod matrix;
mod palette;
mod working_set;

pub use cdf::cdf;
pub use histogram::histogram;
pub use matrix::matrix;
pub use working_set::working_set;
