//! One table of the live view: the window's samples by one key.

use std::collections::BTreeMap;

use itertools::Itertools;
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::model::quantity::percent;
use memlat_analysis::model::sample::{Column, Op, Wait};
use memlat_analysis::model::topology::Locality;
use memlat_analysis::query::table::{Unit, Value};
use memlat_analysis::query::{Breakdown, Condition, FromColumn, Groups, Key, Query, Scan, Spread, Sums};
use memlat_reports::escape::printable;
use memlat_reports::text::cell;
use memlat_reports::wording::names;

use super::navigation::RowId;

/// More rows than this are never shown.
const MAX_ROWS: usize = 500;

/// A column of figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopFigure {
    /// The time that surely waits for memory, as a share of one CPU.
    Waiting,
    /// All the time, as a share of one CPU.
    Cpu,
    LatencyShare,
    Share,
    Mean,
    P99,
    Remote,
    Samples,
}

impl TopFigure {
    pub fn head(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Cpu => "CPU",
            Self::LatencyShare => "latency",
            Self::Share => "share",
            Self::Mean => "mean",
            Self::P99 => "p99",
            Self::Remote => "remote",
            Self::Samples => "samples",
        }
    }

    /// The columns that a source can fill. The first is the usual order.
    fn all(summary: &Summary) -> Vec<Self> {
        let mut figures = match summary.about.source {
            source if source.measures_cpu_time() => vec![Self::Waiting, Self::Cpu],
            source if source.tells_latency() => vec![Self::LatencyShare, Self::Share, Self::Mean, Self::P99],
            _ => vec![Self::Share],
        };
        if summary.about.nodes.len() > 1 {
            figures.push(Self::Remote);
        }
        figures.push(Self::Samples);
        figures
    }

    fn show(self, value: Option<f64>) -> String {
        match (self, value) {
            (_, None) => "-".to_owned(),
            (Self::Mean | Self::P99 | Self::Samples, Some(number)) => {
                cell(&Value::Int(number.round() as u64), Unit::Number)
            }
            (Self::Waiting | Self::Cpu | Self::LatencyShare | Self::Share | Self::Remote, Some(share)) => {
                percent(share)
            }
        }
    }
}

pub struct TopTable {
    pub key: Key,
    pub figures: Vec<TopFigure>,
    /// The index of the figure that orders the rows.
    pub sorted_by: usize,
    pub rows: Vec<RowId>,
    /// The figures of each row, as text.
    pub cells: Vec<Vec<String>>,
}

/// The samples of one row.
#[derive(Default)]
struct RowSums {
    all: Sums,
    spread: Spread,
    waiting: Sums,
    placed: Sums,
    remote: Sums,
}

impl RowSums {
    fn figure(&self, figure: TopFigure, total: &Sums, window_nanos: f64) -> Option<f64> {
        match figure {
            TopFigure::Waiting => Some(self.waiting.weight as f64 / window_nanos),
            TopFigure::Cpu => Some(self.all.weight as f64 / window_nanos),
            TopFigure::LatencyShare => self.all.latency_share(total),
            TopFigure::Share => self.all.share(total),
            TopFigure::Mean => self.all.mean(),
            TopFigure::P99 => self.spread.percentiles([99])[0].map(|cycles| cycles.0.into()),
            TopFigure::Remote => self.remote.share(&self.placed).filter(|_| !self.placed.is_thin()),
            TopFigure::Samples => Some(self.all.samples as f64),
        }
    }
}

impl TopTable {
    /// `sort` counts columns, round and round.
    pub fn new(scan: &Scan, summary: &Summary, key: Key, sort: usize) -> Self {
        let (tallies, total) = tallies(scan, summary, key);
        let figures = TopFigure::all(summary);
        let sorted_by = sort % figures.len();
        let window_nanos = (summary.about.seconds.unwrap_or(0.0) * 1e9).max(1.0);
        let figure = |tally: &RowSums, figure| tally.figure(figure, &total, window_nanos);
        let ranked = tallies.into_values().k_smallest_by(MAX_ROWS, |(a_row, a), (b_row, b)| {
            let [a_value, b_value] = [a, b].map(|tally| figure(tally, figures[sorted_by]).unwrap_or(-1.0));
            b_value.total_cmp(&a_value).then(b.all.weight.cmp(&a.all.weight)).then(a_row.label.cmp(&b_row.label))
        });
        let shown = |(row, tally): (RowId, RowSums)| {
            (row, figures.iter().map(|&each| each.show(figure(&tally, each))).collect())
        };
        let (rows, cells) = ranked.map(shown).unzip();
        Self { key, figures, sorted_by, rows, cells }
    }
}

/// Each row with its samples, and the samples of all.
fn tallies(scan: &Scan, summary: &Summary, key: Key) -> (BTreeMap<String, (RowId, RowSums)>, Sums) {
    let columns = key.parts().iter().map(|part| part.column).collect_vec();
    let every = Query::by(&[]).and_by(&columns).with_spread();
    let all = match key {
        _ if !scan.source().measures_cpu_time() => scan.loads(every.clone()),
        // Only the time at an access belongs to some data.
        Key::Object | Key::Field | Key::Pattern => {
            every.clone().only(Condition::one_of(Column::Op, [Op::Load, Op::Store, Op::Atomic].map(|op| op as u64)))
        }
        _ => every.clone(),
    };
    let far = scan.loads(every).only(summary.matrix.counted().condition());
    let is_remote = |raw| Option::<Locality>::from_column(raw).is_some_and(Locality::is_remote);
    let [all, waiting, placed, remote] = scan.run([
        all.clone(),
        all.only(Condition::one_of(Column::Wait, [Wait::Yes as u64])),
        far.clone().only(Condition::known(Column::Locality)),
        far.only(Condition::satisfying(Column::Locality, is_remote)),
    ]);

    let total = all.total();
    let mut tallies: BTreeMap<String, (RowId, RowSums)> = BTreeMap::new();
    let mut add = |groups: Groups, add_to: fn(&mut RowSums, &Sums, &Spread)| {
        for (values, sums, spread) in Breakdown::from_groups(scan, &[key], groups, None).rows() {
            let row = || (RowId { key, label: label(key, &values), values: values.clone() }, RowSums::default());
            add_to(&mut tallies.entry(values.iter().join("\0")).or_insert_with(row).1, sums, spread);
        }
    };
    add(all, |tally, sums, spread| {
        tally.all += sums;
        tally.spread.merge(spread);
    });
    add(waiting, |tally, sums, _| tally.waiting += sums);
    add(placed, |tally, sums, _| tally.placed += sums);
    add(remote, |tally, sums, _| tally.remote += sums);
    (tallies, total)
}

fn label(key: Key, values: &[Value]) -> String {
    let label = match (key, values) {
        (Key::Process | Key::Thread, [id, Value::Text(name)]) => format!("{name} ({id})"),
        (Key::Field, [Value::Text(field), Value::Text(type_name), ..]) => {
            format!("{}.{field}", names::short(type_name))
        }
        (Key::Field, [Value::Null, Value::Text(type_name), ..]) => names::short(type_name),
        (Key::Pattern, [pattern, Value::Int(stride)]) => format!("{pattern}, by {stride} bytes"),
        (Key::Function, [Value::Text(name)]) => names::short(name),
        (Key::SourceLine, [Value::Text(line)]) => names::short_line(line).to_owned(),
        _ => values[0].to_string(),
    };
    printable(&label).into_owned()
}
