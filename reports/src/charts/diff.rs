//! Both runs of a comparison in one chart.

use itertools::Itertools;
use memlat_analysis::analyses::diff::{Change, Diff, Subject};

use super::bars::{Bars, MIN_BAR};
use super::bins::binned;
use super::histogram::Histogram;
use super::series::Series;
use crate::wording::captions::{self, Labels};

const NAMES: [&str; 2] = ["before", "after"];
const MAX_BARS: usize = 10;

fn caption(diff: &Diff) -> String {
    let [before, after] = diff.sides.each_ref().map(|side| captions::provenance(&side.provenance));
    format!("Before: {before} After: {after}")
}

/// The latencies overlaid, if both runs have them.
pub fn histogram(diff: &Diff) -> Option<Histogram> {
    let runs = diff.distributions();
    if !runs.iter().all(|(sums, _)| sums.has_latency()) {
        return None;
    }
    let (edges, shares) = binned(&runs.each_ref().map(|(sums, spread)| (sums, spread)));
    Some(Histogram {
        labels: Labels {
            title: "Load latency before and after".to_owned(),
            caption: caption(diff),
            x: captions::LATENCY_AXIS.to_owned(),
            y: "Share of the run's loads, per bin".to_owned(),
        },
        edges,
        series: NAMES.into_iter().zip(shares).map(|(name, shares)| Series::new(name, shares)).collect(),
    })
}

/// The shares of node pairs, or of objects if there are not several pairs.
pub fn bars(diff: &Diff) -> Bars {
    let shares = |change: &Change| Some((change.subject.name(), vec![change.before?, change.after?]));
    let rows_of = |is_wanted: fn(&Subject) -> bool| {
        let rows = diff.changes.iter().filter(|change| is_wanted(&change.subject)).filter_map(shares);
        rows.filter(|(_, shares)| shares.iter().any(|&share| share >= MIN_BAR)).take(MAX_BARS).collect_vec()
    };
    let pairs = rows_of(|subject| matches!(subject, Subject::Nodes(..)));
    let (rows, share_of) = match pairs.len() {
        2.. => (pairs, diff.counted_loads),
        _ => (rows_of(|subject| matches!(subject, Subject::Object(_))), diff.sides[0].source.share_of()),
    };
    Bars {
        labels: Labels {
            title: "Shares before and after".to_owned(),
            caption: caption(diff),
            x: format!("Share of {share_of}"),
            y: String::new(),
        },
        legend: NAMES.map(str::to_owned).into(),
        rows,
    }
}
