//! Finds the cache lines that cores fight over, and says whether they need to.
//!
//! A line is identified within its [owner](Column::Owner), so equal addresses of two processes stay apart and one line of
//! shared memory is one line wherever it is mapped.

mod offsets;
mod verdict;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
pub use offsets::Offset;
use verdict::Use;
pub use verdict::Verdict;

use crate::model::header::Source;
use crate::model::ids::{Nanos, Pid, VirtAddr};
use crate::model::name::{Name, Names};
use crate::model::sample::{Access, Column, Level, Op, Snoop, to_id};
use crate::query::table::{Field, Table, Unit, Value};
use crate::query::{Condition, Groups, Query, Scan, Sums};

/// Timer samples of two CPUs this close in time show that both were at the line.
const SLICE: Nanos = 10_000_000;

/// A recording, an owner and a line within it.
type LineId = [u64; 3];
const LINE_ID: [Column; 3] = [Column::Recording, Column::Owner, Column::OwnedLine];

fn line_id(key: &[u64]) -> LineId {
    [key[0], key[1], key[2]]
}

/// A contended cache line.
#[derive(Clone, Debug)]
pub struct Line {
    id: LineId,
    /// Its address. For shared memory, the lowest that a process had it at.
    pub address: VirtAddr,
    /// The process with that address.
    pub process: Option<Pid>,
    /// Its name.
    pub process_name: Option<Arc<str>>,
    /// The objects that the contended loads were in.
    pub objects: BTreeSet<Arc<str>>,
    /// The loads that got it from another core. Timer: the atomic instructions at it while another CPU was too.
    pub contended: Sums,
    /// Those that found it modified in a cache of this node, and of another.
    pub hitm: [u64; 2],
    /// All its sampled loads.
    pub loads: u64,
    /// All its sampled stores.
    pub stores: u64,
    /// How many threads were sampled at it.
    pub threads: u64,
    /// Whether the threads want the same bytes.
    pub verdict: Verdict,
    /// What happened where in it. Only the first lines have this.
    pub offsets: Vec<Offset>,
}

/// The contended lines of some recordings, worst first.
pub struct Sharing {
    /// The lines.
    pub lines: Vec<Line>,
    /// The contended samples of all of them.
    pub contended: Sums,
    /// Whether the source can see a line come from another core. The timer sees only atomic instructions.
    pub sees_snoops: bool,
}

/// The samples that can show contention.
pub(crate) fn contended(source: Source, query: Query) -> Query {
    let query = query.only(match source {
        Source::Timer => Condition::one_of(Column::Op, [Op::Atomic as u64]),
        _ => Condition::known(Column::Snoop),
    });
    query
        .only(Condition::one_of(Column::Op, [Op::Load as u64, Op::Atomic as u64]))
        .only(Condition::known(Column::Address))
}

impl Sharing {
    /// Finds every contended line, and looks inside the first `detailed`.
    pub fn new(scan: &Scan, detailed: usize) -> Self {
        Self::among(scan, None, detailed)
    }

    /// The same, for only the lines that meet a condition.
    pub(crate) fn among(scan: &Scan, only: Option<Condition>, detailed: usize) -> Self {
        let scan = Scan { interval: SLICE, ..scan.clone() };
        let source = scan.source();
        let by_line = |more: &[Column]| Query::by(&[&LINE_ID, more].concat());
        let candidates =
            contended(source, by_line(&[Column::Line, Column::Process, Column::ObjectName, Column::Access]));
        let [candidates] = scan.run([only.into_iter().fold(candidates, Query::only)]);
        let mut lines = Line::all(&candidates, scan.names);
        rank(&mut lines);

        let at = |lines: &[Line]| Condition::one_of(Column::OwnedLine, lines.iter().map(|line| line.id[2]));
        let sees_snoops = source != Source::Timer;
        let when: &[Column] = if sees_snoops { &[] } else { &[Column::Interval, Column::Cpu] };
        // The timer's ranking is only known after the second pass.
        let detailed = if sees_snoops { detailed.min(lines.len()) } else { lines.len() };
        if !lines.is_empty() {
            let uses = by_line(&[&Use::COLUMNS, when].concat()).only(at(&lines));
            let [uses, details] = scan.run([uses, by_line(&Offset::COLUMNS).only(at(&lines[..detailed]))]);
            let mut uses =
                uses.iter().map(|(key, sums)| (line_id(key), Use::new(&key[LINE_ID.len()..], sums))).into_group_map();
            lines.iter_mut().for_each(|line| line.judge(uses.remove(&line.id).unwrap_or_default(), sees_snoops));
            let mut details =
                details.iter().map(|(key, sums)| (line_id(key), (&key[LINE_ID.len()..], sums))).into_group_map();
            lines[..detailed]
                .iter_mut()
                .for_each(|line| line.offsets = Offset::all(details.remove(&line.id).unwrap_or_default(), scan.names));
        }
        lines.retain(|line| line.contended.samples > 0);
        rank(&mut lines);
        Self { contended: lines.iter().map(|line| &line.contended).sum(), lines, sees_snoops }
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

fn rank(lines: &mut [Line]) {
    lines.sort_unstable_by_key(|line| {
        (Reverse((line.contended.samples, line.contended.latency)), line.address, line.process, line.id)
    });
}

impl Line {
    fn all(candidates: &Groups, names: &Names) -> Vec<Self> {
        let mut lines: HashMap<LineId, Self> = HashMap::default();
        for (key, sums) in candidates.iter() {
            let (address, process, access) = (VirtAddr(key[3].wrapping_sub(1)), to_id(key[4] >> 32), Access(key[6]));
            let line = lines.entry(line_id(key)).or_insert_with(|| Self {
                id: line_id(key),
                address,
                process,
                process_name: names.text_of(Name::from_column(key[4])),
                objects: BTreeSet::new(),
                contended: Sums::default(),
                hitm: [0; 2],
                loads: 0,
                stores: 0,
                threads: 0,
                verdict: Verdict::Unclear,
                offsets: Vec::new(),
            });
            if (address, process) < (line.address, line.process) {
                (line.address, line.process, line.process_name) =
                    (address, process, names.text_of(Name::from_column(key[4])));
            }
            line.objects.extend(names.text_of(Name::from_column(key[5])));
            line.contended += sums;
            if access.snoop() == Some(Snoop::Hitm) {
                line.hitm[usize::from(matches!(access.level(), Some(Level::RemoteCache | Level::RemoteDram)))] +=
                    sums.samples;
            }
        }
        lines.into_values().collect()
    }

    fn judge(&mut self, mut uses: Vec<Use>, sees_snoops: bool) {
        if !sees_snoops {
            verdict::mark_concurrent(&mut uses);
            self.contended = uses.iter().filter(|used| used.is_contended).map(|used| &used.sums).sum();
        }
        let samples = |keep: fn(&&Use) -> bool| uses.iter().filter(keep).map(|used| used.sums.samples).sum();
        (self.loads, self.stores) =
            (samples(|used| used.access.is_load()), samples(|used| used.access.op() == Some(Op::Store)));
        self.threads = uses.iter().map(|used| used.thread).unique().count() as u64;
        self.verdict = verdict::judge(&uses);
    }

    /// The objects' names as one text.
    pub fn object_names(&self) -> Option<String> {
        (!self.objects.is_empty()).then(|| self.objects.iter().join(", "))
    }
}
