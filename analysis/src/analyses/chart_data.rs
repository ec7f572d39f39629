//! What the general charts draw. Every figure is final: a renderer only places it.

use serde::Serialize;

use crate::query::table::Unit;

/// More pairs than this get a panel each.
pub const MAX_OVERLAID_PAIRS: usize = 6;

/// Any chart of a recording.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Chart {
    Histogram(Histogram),
    Cdf(Cdf),
    Bars(Bars),
    Matrix(Matrix),
    Timeline(Timeline),
    Heatmap(Heatmap),
    /// Shares over sizes in bytes.
    Hotness(Curve),
}

/// The words around a chart.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Labels {
    /// What the chart shows.
    pub title: String,
    /// What was measured, and how.
    pub caption: String,
    /// The horizontal axis, with its unit.
    pub x: String,
    /// The vertical axis, with its unit.
    pub y: String,
}

/// One group's figures.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Series<T> {
    /// It may come from the profiled program.
    pub name: String,
    /// From left to right.
    pub points: Vec<T>,
    /// For a pair such as two nodes, its row and column: many such series are drawn as a grid of panels.
    pub pair: Option<(String, String)>,
}

/// Distributions over shared bins.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Histogram {
    /// The words around it.
    pub labels: Labels,
    /// Positive, ascending and log-spaced. There is one more edge than there are bins.
    pub edges: Vec<f64>,
    /// A share from 0 to 1 for each bin. The most important series comes first.
    pub series: Vec<Series<f64>>,
}

/// Cumulative distributions.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cdf {
    /// The words around it.
    pub labels: Labels,
    /// Positive ascending values, each with the share at or below it. The most important series comes first.
    pub series: Vec<Series<(f64, f64)>>,
}

/// Measurements joined by lines.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Curve {
    /// The words around it.
    pub labels: Labels,
    /// Points by ascending x. A lone series with an empty name gets no legend.
    pub series: Vec<Series<(f64, f64)>>,
}

/// A grid of coloured cells.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Matrix {
    /// The words around it: `x` names the columns and `y` the rows.
    pub labels: Labels,
    /// From the top.
    pub rows: Vec<String>,
    /// From the left.
    pub columns: Vec<String>,
    /// By row, then by column.
    pub cells: Vec<Vec<Cell>>,
    /// What colour stands for, with its unit.
    pub colour_label: String,
    /// Whether the colour values are shares from 0 to 1, to be shown as percentages.
    pub colour_is_share: bool,
}

/// One cell of a [`Matrix`]. The default is an empty one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Cell {
    /// What colours it.
    pub value: Option<f64>,
    /// Up to three, the most important first: a large matrix has room for one of about five characters.
    pub lines: Vec<String>,
}

/// Shares as horizontal bars.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bars {
    /// The words around it.
    pub labels: Labels,
    /// What the bars of one row stand for. Empty if each row has one bar.
    pub legend: Vec<String>,
    /// From the top, each with its shares from 0 to 1.
    pub rows: Vec<(String, Vec<f64>)>,
}

/// Panels over one axis of time.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Timeline {
    /// The words around it. Each panel names its own vertical axis.
    pub labels: Labels,
    /// The first and the last second.
    pub span: (f64, f64),
    /// From the top.
    pub panels: Vec<Panel>,
}

/// One panel of a [`Timeline`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Panel {
    /// What it shows, with its unit.
    pub title: String,
    /// What kind of figure that is.
    pub unit: Unit,
    /// Its lines.
    pub series: Vec<Series<Reading>>,
}

/// Seconds, and the figure then. A line breaks where there is none.
pub type Reading = (f64, Option<f64>);

/// Addresses by time, for some objects.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Heatmap {
    /// The words around it.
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
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeatedObject {
    /// It may come from the profiled program.
    pub name: String,
    /// The size that its bands cover together.
    pub bytes: u64,
    /// From the lowest address, each with a cell for every step of time. A cell without samples is `None`.
    pub bands: Vec<Vec<Option<Paint>>>,
}

/// What colours a cell of a [`Heatmap`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Paint {
    /// A positive figure.
    Amount(f64),
    /// An index into [`Heatmap::categories`].
    Category(usize),
    /// The cell has samples, but their category is unknown.
    Unknown,
}

impl<T> Series<T> {
    /// A series that is not one of a pair.
    pub fn new(name: impl Into<String>, points: Vec<T>) -> Self {
        Self { name: name.into(), points, pair: None }
    }
}

/// Log-spaced edges, `per_decade` bins to a factor of ten, whose bins hold both `least` and `most`.
pub fn log_edges(least: f64, most: f64, per_decade: u32) -> Vec<f64> {
    let step = |value: f64| (value.log10() * f64::from(per_decade)).floor() as i32;
    (step(least)..=step(most) + 1).map(|step| 10_f64.powf(f64::from(step) / f64::from(per_decade))).collect()
}

/// The bin that holds a value. One outside the edges counts in the nearest bin.
pub fn bin_of(edges: &[f64], value: f64) -> usize {
    edges.partition_point(|&edge| edge <= value).min(edges.len().saturating_sub(1)).saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_has_a_bin() {
        let edges = log_edges(3.0, 100.0, 1);
        assert_eq!(edges, [1.0, 10.0, 100.0, 1000.0]);
        assert_eq!([0.5, 3.0, 10.0, 100.0, 5000.0].map(|value| bin_of(&edges, value)), [0, 0, 1, 2, 2]);
    }
}
