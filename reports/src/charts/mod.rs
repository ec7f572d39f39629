//! Charts as SVG. Each file has one chart: its figures, how a recording gives them, and its layout.

mod axis;
mod bars;
mod bins;
mod canvas;
mod cdf;
mod diff;
mod flamegraph;
mod heatmap;
mod histogram;
mod hotness;
mod lines;
mod matrix;
mod palette;
mod probe;
mod series;
mod timeline;
mod working_set;

pub use bars::Bars;
pub use cdf::Cdf;
pub use flamegraph::Flamegraph;
pub use heatmap::{HeatedObject, Heatmap, Paint};
pub use histogram::Histogram;
pub use lines::Curve;
pub use matrix::{Cell, Matrix, MatrixColour};
use memlat_analysis::analyses::diff::Diff;
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::query::{Key, Scan, TooManySteps};
pub use series::Series;
use series::SeriesSplit;
pub use timeline::{Panel, Timeline};

pub use crate::wording::captions::Labels;

/// The finished figures of any chart. Drawing it only places them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Chart {
    Histogram(Histogram),
    Cdf(Cdf),
    Bars(Bars),
    Matrix(Matrix),
    Timeline(Timeline),
    Heatmap(Heatmap),
    Flamegraph(Flamegraph),
    /// Shares over sizes in bytes.
    Hotness(Curve),
    /// Latencies over sizes in bytes.
    WorkingSet(Curve),
}

impl Chart {
    /// Latency per bin, with a series for each value of `keys`, or by default for each pair of nodes.
    pub fn histogram(scan: &Scan, keys: &[Key]) -> Self {
        Self::distribution(scan, keys, |split| Self::Histogram(Histogram::of(scan, split)))
    }

    /// The share of each series's loads at or below a latency. The series are those of [`Self::histogram`].
    pub fn cdf(scan: &Scan, keys: &[Key]) -> Self {
        Self::distribution(scan, keys, |split| Self::Cdf(Cdf::of(scan, split)))
    }

    fn distribution(scan: &Scan, keys: &[Key], of_latency: impl FnOnce(&SeriesSplit) -> Self) -> Self {
        let split = SeriesSplit::new(scan, keys);
        if split.breakdown.total.has_latency() { of_latency(&split) } else { Self::Bars(Bars::of(scan, &split)) }
    }

    /// The share and latency of the loads from each node to each node.
    pub fn matrix(scan: &Scan, colour: MatrixColour) -> Self {
        Self::Matrix(Matrix::of(scan, colour))
    }

    /// The run in steps of `interval`, or of a round length that suits it.
    pub fn timeline(scan: &Scan, interval: Option<Nanos>) -> Result<Self, TooManySteps> {
        Timeline::of(scan, interval).map(Self::Timeline)
    }

    /// Address by time, coloured by cost or by the value of `key` that has the most of a cell's cost.
    pub fn heatmap(scan: &Scan, key: Option<Key>, interval: Option<Nanos>) -> Result<Self, TooManySteps> {
        Heatmap::of(scan, key, interval).map(Self::Heatmap)
    }

    /// The share of the cost against the size of the hottest memory.
    pub fn hotness(scan: &Scan) -> Self {
        Self::Hotness(hotness::curve(scan))
    }

    /// The latency histograms of both runs, or where there is no latency, the shares of node pairs or objects.
    pub fn diff(diff: &Diff) -> Self {
        diff::histogram(diff).map_or_else(|| Self::Bars(diff::bars(diff)), Self::Histogram)
    }

    /// The cost of each call stack.
    pub fn flamegraph(scan: &Scan) -> Self {
        Self::Flamegraph(Flamegraph::of(scan))
    }

    /// The words around it. An empty title or caption takes no room.
    pub fn labels_mut(&mut self) -> &mut Labels {
        match self {
            Self::Histogram(Histogram { labels, .. })
            | Self::Cdf(Cdf { labels, .. })
            | Self::Bars(Bars { labels, .. })
            | Self::Matrix(Matrix { labels, .. })
            | Self::Timeline(Timeline { labels, .. })
            | Self::Heatmap(Heatmap { labels, .. })
            | Self::Flamegraph(Flamegraph { labels, .. })
            | Self::Hotness(Curve { labels, .. })
            | Self::WorkingSet(Curve { labels, .. }) => labels,
        }
    }

    /// The SVG document.
    pub fn draw(&self) -> String {
        match self {
            Self::Histogram(data) => histogram::draw(data),
            Self::Cdf(data) => cdf::draw(data),
            Self::Bars(data) => bars::draw(data),
            Self::Matrix(data) => matrix::draw(data),
            Self::Timeline(data) => timeline::draw(data),
            Self::Heatmap(data) => heatmap::draw(data),
            Self::Flamegraph(data) => flamegraph::draw(data),
            Self::Hotness(data) => hotness::draw(data),
            Self::WorkingSet(data) => working_set::draw(data),
        }
    }
}
