//! Both runs of a comparison in one chart.

use itertools::Itertools;
use memlat_analysis::analyses::diff::{Basis, Change, Diff, Figure, SubjectKind};

use super::bars::{Bars, MIN_BAR};
use super::bins::binned;
use super::histogram::Histogram;
use super::series::Series;
use crate::wording;
use crate::wording::captions::{self, Labels};
use crate::wording::shares;

const NAMES: [&str; 2] = ["before", "after"];
const MAX_BARS: usize = 10;

fn caption(diff: &Diff) -> String {
    let [before, after] = diff.sides.each_ref().map(|side| captions::provenance(&side.provenance));
    format!("Before: {before} After: {after}")
}

/// The latencies overlaid, if both runs have them.
pub fn histogram(diff: &Diff) -> Option<Histogram> {
    if !diff.sides.iter().all(|side| side.loads.has_latency()) {
        return None;
    }
    let (edges, shares) = binned(&diff.sides.each_ref().map(|side| (&side.loads, &side.spread)));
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

/// The shares of node pairs if there are several. Otherwise the cost of each function if that can be compared, and else
/// the shares of objects.
pub fn bars(diff: &Diff) -> Bars {
    let source = diff.sides[0].provenance.source;
    let pairs = rows(diff, SubjectKind::Nodes, Figure::Share, 1.0);
    let seconds = diff.overall(Figure::CpuSeconds).and_then(|all| all.before);
    let seconds =
        seconds.filter(|&seconds| seconds > 0.0 && source.measures_cpu_time() && diff.basis != Basis::Unknown);
    let (title, x, rows) = match (diff.counted.filter(|_| pairs.len() > 1), seconds) {
        (Some(counted), _) => {
            ("Shares before and after", format!("Share of {}", shares::counted(counted, source)), pairs)
        }
        (None, Some(seconds)) => (
            "CPU time before and after",
            format!("CPU time, as a share of the {seconds:.2} s before"),
            rows(diff, SubjectKind::Function, Figure::CpuSeconds, seconds),
        ),
        (None, None) => (
            "Shares before and after",
            format!("Share of {}", shares::loads(source)),
            rows(diff, SubjectKind::Object, Figure::Share, 1.0),
        ),
    };
    Bars {
        labels: Labels { title: title.to_owned(), caption: caption(diff), x, y: String::new() },
        legend: NAMES.map(str::to_owned).into(),
        rows,
    }
}

/// A pair of bars for each leading subject of one kind, as shares of `whole`.
fn rows(diff: &Diff, kind: SubjectKind, figure: Figure, whole: f64) -> Vec<(String, Vec<f64>)> {
    let bars = |change: &Change| {
        Some((wording::diff::subject(&change.subject), vec![change.before? / whole, change.after? / whole]))
    };
    let rows = diff.changes.iter().filter(|change| change.subject.kind() == kind && change.figure == figure);
    rows.filter_map(bars)
        .filter(|(_, shares)| shares.iter().any(|&share| share >= MIN_BAR))
        .take(MAX_BARS)
        .collect_vec()
}
