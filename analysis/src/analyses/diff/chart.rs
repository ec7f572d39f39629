//! Both runs in one chart.

use itertools::Itertools;

use super::{Change, Diff, Subject};
use crate::analyses::chart_data::{Bars, Chart, Histogram, Labels, Series};
use crate::analyses::plots::{LATENCY_AXIS, binned};

const NAMES: [&str; 2] = ["before", "after"];
const MAX_BARS: usize = 10;
const MIN_BAR: f64 = 0.002;

impl Diff {
    /// The latency histograms overlaid, or where there is no latency, the shares of node pairs or objects.
    pub fn chart(&self) -> Chart {
        let caption = format!("Before: {} After: {}", self.sides[0].description, self.sides[1].description);
        if !self.runs.iter().all(|run| run.total.has_latency()) {
            return self.bars(caption);
        }
        let (edges, shares) = binned(&self.runs.each_ref().map(|run| run.distribution()).each_ref());
        Chart::Histogram(Histogram {
            labels: Labels {
                title: "Load latency before and after".to_owned(),
                caption,
                x: LATENCY_AXIS.to_owned(),
                y: "Share of the run's loads, per bin".to_owned(),
            },
            edges,
            series: NAMES.into_iter().zip(shares).map(|(name, shares)| Series::new(name, shares)).collect(),
        })
    }

    fn bars(&self, caption: String) -> Chart {
        let shares = |change: &Change| Some((change.subject.name(), vec![change.before?, change.after?]));
        let rows_of = |is_wanted: fn(&Subject) -> bool| {
            let rows = self.changes.iter().filter(|change| is_wanted(&change.subject)).filter_map(shares);
            rows.filter(|(_, shares)| shares.iter().any(|&share| share >= MIN_BAR)).take(MAX_BARS).collect_vec()
        };
        let pairs = rows_of(|subject| matches!(subject, Subject::Nodes(..)));
        let (rows, share_of) = match pairs.len() {
            2.. => (pairs, self.counted_loads),
            _ => (rows_of(|subject| matches!(subject, Subject::Object(_))), self.sides[0].source.share_of()),
        };
        Chart::Bars(Bars {
            labels: Labels {
                title: "Shares before and after".to_owned(),
                caption,
                x: format!("Share of {share_of}"),
                y: String::new(),
            },
            legend: NAMES.map(str::to_owned).into(),
            rows,
        })
    }
}
