//! Finds the cache lines that cores fight over, and says whether they need to.
//!
//! PEBS and IBS mark a load whose line came from another core. The timer cannot see that, so there an access counts as
//! contended if a thread on another CPU was at the same line at about the same time, and one of the two wrote.

mod candidates;
mod line;
mod offsets;
#[cfg(test)]
mod tests;
mod verdict;

use std::cmp::Reverse;

pub(crate) use candidates::may_be_contended;
use itertools::Itertools;
pub use line::Line;
pub(crate) use line::LineId;
use offsets::OffsetKey;
pub use offsets::{Offset, TypedField};
pub use verdict::Verdict;
use verdict::{Slice, Use, UseKey};

use crate::model::ids::Nanos;
use crate::model::sample::Column;
use crate::query::table::{Field, Table, Unit, Value};
use crate::query::{Condition, Query, Scan, Sums};

/// Timer samples of two CPUs this close in time show that both were at the line.
const SLICE: Nanos = 10_000_000;

/// The contended lines of some recordings, worst first.
#[non_exhaustive]
pub struct Sharing {
    /// The lines.
    pub lines: Vec<Line>,
    /// The contended samples of all of them.
    pub contended: Sums,
    /// Whether the source can see a line come from another core.
    pub sees_snoops: bool,
    /// Whether contention would show at all. It does not in faults, nor with IBS on Zen 3.
    pub can_be_seen: bool,
}

impl Sharing {
    /// Finds every contended line, and looks inside the first `detailed`.
    pub fn new(scan: &Scan, detailed: usize) -> Self {
        let only = (!scan.source().tells_snoop()).then(|| candidates::written_lines(scan));
        Self::among(scan, only, detailed)
    }

    /// The same, for only the lines that meet a condition.
    pub(crate) fn among(scan: &Scan, only: Option<Condition>, detailed: usize) -> Self {
        let scan = Scan { interval: SLICE, ..scan.clone() };
        let sees_snoops = scan.source().tells_snoop();
        let mut lines = candidates::find(&scan, only);
        if !lines.is_empty() {
            let uses =
                if sees_snoops { Query::of::<(LineId, UseKey)>() } else { Query::of::<((LineId, UseKey), Slice)>() };
            let [uses] = scan.run([at(&lines, uses)]);
            let uses = uses.typed::<((LineId, UseKey), Slice)>().map(|(((id, key), slice), sums)| {
                (id, Use::new(key, slice, sums, &scan.recordings[id.recording].header.processor))
            });
            let mut uses = uses.into_group_map();
            for line in &mut lines {
                line.judge(uses.remove(&line.id).unwrap_or_default(), sees_snoops);
            }
        }
        lines.retain(|line| line.contended.samples > 0);
        lines.sort_unstable_by_key(|line| {
            (Reverse((line.contended.samples, line.contended.latency)), line.address, line.process, line.id.order())
        });
        let detailed = detailed.min(lines.len());
        if detailed > 0 {
            let [details] = scan.run([at(&lines[..detailed], Query::of::<(LineId, OffsetKey)>())]);
            let mut details =
                details.typed::<(LineId, OffsetKey)>().map(|((id, key), sums)| (id, (key, sums))).into_group_map();
            for line in &mut lines[..detailed] {
                line.offsets = Offset::all(details.remove(&line.id).unwrap_or_default(), scan.names);
            }
        }
        let reports_hitm = scan.recordings.iter().all(|recording| recording.header.processor.reports_hitm());
        let can_be_seen = if sees_snoops { reports_hitm } else { scan.source().tells_use() };
        Self { contended: lines.iter().map(|line| &line.contended).sum(), lines, sees_snoops, can_be_seen }
    }

    /// One row for each line.
    pub fn table(&self) -> Table<'_> {
        let label = |name| Field::new(name, Unit::Label);
        let number = |name| Field::new(name, Unit::Number);
        let fields = [
            label("line"),
            number("hitm"),
            label("verdict"),
            Field::new("share", Unit::Share),
            number("contended"),
            number("local_hitm"),
            number("remote_hitm"),
            number("loads"),
            number("stores"),
            number("threads"),
            Field::new("latency_mean", Unit::Cycles),
            label("process"),
            label("process_name"),
            label("object"),
        ];
        let row = |line: &Line| {
            let (seen, [local, remote]) = (|hits: u64| Value::from(self.sees_snoops.then_some(hits)), line.hitm);
            vec![
                line.address.into(),
                seen(local + remote),
                line.verdict.to_string().into(),
                line.contended.share(&self.contended).into(),
                line.contended.samples.into(),
                seen(local),
                seen(remote),
                line.loads.into(),
                line.stores.into(),
                line.threads.into(),
                line.contended.mean().into(),
                line.process.into(),
                line.process_name.clone().into(),
                line.object_names().into(),
            ]
        };
        Table::new(fields, self.lines.iter().map(row))
    }

    /// One row for each offset of the lines that were looked into.
    pub fn offset_table<'a>(&self, lines: &'a [Line]) -> Table<'a> {
        let sees_snoops = self.sees_snoops;
        let fields = [Field::new("line", Unit::Label), Field::new("process", Unit::Label)]
            .into_iter()
            .chain(Offset::FIELDS)
            .collect_vec();
        let rows = lines.iter().flat_map(move |line| {
            line.offsets.iter().map(move |offset| {
                [line.address.into(), line.process.into()].into_iter().chain(offset.values(sees_snoops)).collect()
            })
        });
        Table::new(fields, rows)
    }
}

/// The query, for only the samples at these lines. Those of which only the array is known are at no line.
fn at(lines: &[Line], query: Query) -> Query {
    query
        .only(Condition::one_of(Column::OwnedLine, lines.iter().map(|line| line.id.line)))
        .only(Condition::known(Column::Line))
}
