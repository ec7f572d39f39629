//! What changed between two recordings, and whether that is more than two runs of one program differ by.

mod estimate;
mod gate;
mod run;
mod stable_name;

use std::collections::BTreeMap;

use estimate::Estimate;
pub use gate::{BadGate, Gate, Verdict};
use itertools::Itertools;
use run::Run;
use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr};

use crate::analyses::provenance::Provenance;
use crate::analyses::remote::Counted;
use crate::model::header::Source;
use crate::model::sample::Level;
use crate::query::table::{Field, Table, Unit, Value};
use crate::query::{Scan, Spread, Sums};

/// The mean latency of a part is compared if the part has this much of the cost in either run.
const NOTABLE_SHARE: f64 = 0.01;

/// What is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum Figure {
    /// See [`Traffic::remote_share`](crate::analyses::remote::Traffic::remote_share).
    RemoteShare,
    /// The share of the loads that left the local caches.
    MemoryShare,
    LatencyMean,
    LatencyP50,
    LatencyP90,
    LatencyP99,
    /// A part's share of the loads.
    Share,
    /// A part's share of the latency.
    LatencyShare,
}

impl Figure {
    /// Those of a whole run.
    pub const OVERALL: [Self; 6] =
        [Self::RemoteShare, Self::MemoryShare, Self::LatencyMean, Self::LatencyP50, Self::LatencyP90, Self::LatencyP99];

    /// What its numbers mean.
    pub fn unit(self) -> Unit {
        match self {
            Self::RemoteShare | Self::MemoryShare | Self::Share | Self::LatencyShare => Unit::Share,
            _ => Unit::Cycles,
        }
    }

    fn exists_for(self, source: Source) -> bool {
        source.is_hardware() || self == Self::RemoteShare || (self == Self::MemoryShare && source == Source::Timer)
    }
}

/// Whose figure is compared. `None` is unknown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// All selected loads.
    Overall,
    /// A CPU node and a memory node.
    Nodes(Option<u32>, Option<u32>),
    /// A value of [`Column::Level`](crate::model::sample::Column::Level).
    Level(u64),
    /// The objects of one name, less what changes between runs.
    Object(Option<String>),
    /// A function, with the compiler's copies of it, or `[module]` for a binary's code without names.
    Function(Option<String>),
}

impl Subject {
    const FIELDS: [&str; 5] = ["cpu_node", "mem_node", "level", "object", "function"];

    /// What kind of subject it is, as the column `by` says.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Overall => "overall",
            Self::Nodes(..) => "nodes",
            Self::Level(_) => "level",
            Self::Object(_) => "object",
            Self::Function(_) => "function",
        }
    }

    /// Its name for people.
    pub fn name(&self) -> String {
        let [cpu_node, mem_node, level, ..] = self.values();
        match self {
            Self::Overall => "all loads".to_owned(),
            Self::Nodes(..) => format!("CPU node {cpu_node} → memory node {mem_node}"),
            Self::Level(_) => level.to_string(),
            Self::Object(name) | Self::Function(name) => Value::from(name.clone()).to_string(),
        }
    }

    fn pool(&self) -> Option<Pool<'_>> {
        match self {
            Self::Nodes(None, _)
            | Self::Nodes(_, None)
            | Self::Level(0)
            | Self::Object(None)
            | Self::Function(None) => Some(Pool::Unknown(self.kind())),
            Self::Object(Some(name)) => Some(
                name.split_once(stable_name::FIRST_TOUCH)
                    .map_or(Pool::Rest(name), |(mapping, _)| Pool::Touched(mapping)),
            ),
            _ => None,
        }
    }

    /// The pools whose change may really be this subject's.
    fn rivals(&self) -> impl Iterator<Item = Pool<'_>> {
        let same_memory = match self.pool() {
            Some(Pool::Touched(mapping)) => Some(Pool::Rest(mapping)),
            Some(Pool::Rest(mapping)) => Some(Pool::Touched(mapping)),
            _ => None,
        };
        [Pool::Unknown(self.kind())].into_iter().chain(same_memory)
    }

    fn values(&self) -> [Value; 5] {
        let mut values = [const { Value::Null }; 5];
        match self {
            Self::Overall => {}
            &Self::Nodes(from, home) => (values[0], values[1]) = (from.into(), home.into()),
            &Self::Level(level) => values[2] = Level::from_repr(level).map(<&str>::from).into(),
            Self::Object(name) => values[3] = name.clone().into(),
            Self::Function(name) => values[4] = name.clone().into(),
        }
        values
    }
}

/// Subjects between which samples can move without any change in the program.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Pool<'a> {
    /// What is unknown in one kind of subject.
    Unknown(&'static str),
    /// The parts of a mapping that a sampled first touch named. Chance decides how far they reach.
    Touched(&'a str),
    /// The rest of it.
    Rest(&'a str),
}

/// One figure in both runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Whose it is.
    pub subject: Subject,
    /// Which it is.
    pub figure: Figure,
    /// In the first run.
    pub before: Option<f64>,
    /// In the second run.
    pub after: Option<f64>,
    /// Where the difference lies, if both runs have enough samples to say.
    pub interval: Option<(f64, f64)>,
}

impl Change {
    fn new(subject: &Subject, figure: Figure, [before, after]: [Option<Estimate>; 2]) -> Self {
        let interval = before.zip(after).and_then(|(before, after)| before.change_to(after, figure.unit()));
        let value = |estimate: Option<Estimate>| Some(estimate?.value);
        Self { subject: subject.clone(), figure, before: value(before), after: value(after), interval }
    }

    /// After less before.
    pub fn difference(&self) -> Option<f64> {
        Some(self.after? - self.before?)
    }

    /// Whether the interval leaves out 0.
    pub fn is_clear(&self) -> bool {
        self.interval.is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }
}

/// What one of the recordings is.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Side {
    /// What took the samples.
    pub source: Source,
    /// The latency threshold.
    pub ldlat: Option<u64>,
    /// How many loads were selected.
    pub samples: u64,
    /// How long sampling lasted.
    pub seconds: Option<f64>,
    /// The same, with the processor and any losses.
    #[serde(skip)]
    pub provenance: Provenance,
}

/// The comparison of two recordings, which should be [alike](crate::query::check_alike).
pub struct Diff {
    /// Before and after.
    pub sides: [Side; 2],
    /// Overall figures first, then each kind of subject with its clear and its largest changes first.
    pub changes: Vec<Change>,
    /// What the shares of pairs of nodes, and `remote_share`, are shares of.
    pub counted_loads: &'static str,
    runs: [Run; 2],
}

impl Diff {
    /// Reads both.
    pub fn new(before: &Scan, after: &Scan) -> Self {
        let runs = [before, after].map(Run::read);
        let sides = [Side::of(before, &runs[0].total), Side::of(after, &runs[1].total)];
        let counted = Counted::among(runs.iter().flat_map(Run::reaches));
        let figures = Figure::OVERALL.into_iter().filter(|figure| figure.exists_for(sides[0].source));
        let overall =
            |figure| Change::new(&Subject::Overall, figure, runs.each_ref().map(|run| run.estimate(figure, counted)));
        let mut changes = figures.map(overall).collect_vec();

        let pairs = runs.each_ref().map(|run| run.pairs(counted));
        let past_caches = runs.each_ref().map(|run| run.reaching(|reach| counted.includes(reach)));
        let mut parts = compare(&runs, pairs.each_ref(), &past_caches, Figure::Share);
        let cost = if runs.iter().all(|run| run.total.has_latency()) { Figure::LatencyShare } else { Figure::Share };
        parts.extend(compare(&runs, runs.each_ref().map(|run| &run.parts), &runs.each_ref().map(Run::blocks), cost));
        for kind in parts.chunk_by_mut(|a, b| a[0].subject.kind() == b[0].subject.kind()) {
            let size = |part: &[Change]| part[0].difference().map_or(0.0, f64::abs);
            let is_clear = |part: &[Change]| part.iter().any(Change::is_clear);
            kind.sort_by(|a, b| is_clear(b).cmp(&is_clear(a)).then(size(b).total_cmp(&size(a))));
        }
        changes.extend(parts.into_iter().flatten());
        Self { sides, changes, counted_loads: counted.loads_of(before.source()), runs }
    }

    /// The loads of each run, with their latencies.
    pub fn distributions(&self) -> [(Sums, Spread); 2] {
        self.runs.each_ref().map(Run::distribution)
    }

    /// How many figures changed clearly.
    pub fn clear_changes(&self) -> usize {
        self.changes.iter().filter(|change| change.is_clear()).count()
    }

    /// A row for each change.
    pub fn table(&self) -> Table<'_> {
        let labels =
            ["by"].into_iter().chain(Subject::FIELDS).chain(["figure"]).map(|name| Field::new(name, Unit::Label));
        let figures =
            ["before", "after", "change", "change_low", "change_high"].map(|name| Field::new(name, Unit::Number));
        let fields = labels.chain(figures).chain([Field::new("clear", Unit::Label)]).collect_vec();
        let rows = self.changes.iter().map(|change| {
            let (low, high) = change.interval.unzip();
            let mut row = vec![change.subject.kind().into()];
            row.extend(change.subject.values().into_iter().chain([<&str>::from(change.figure).into()]));
            row.extend([change.before, change.after, change.difference(), low, high].map(Value::from));
            row.push(change.is_clear().into());
            row
        });
        Table::new(fields, rows)
    }
}

impl Side {
    fn of(scan: &Scan, total: &Sums) -> Self {
        let first = scan.recordings.first();
        Self {
            source: scan.source(),
            ldlat: first.and_then(|recording| recording.header.ldlat),
            samples: total.samples,
            seconds: scan
                .recordings
                .iter()
                .filter_map(|recording| recording.duration())
                .max()
                .map(|nanos| nanos as f64 / 1e9),
            provenance: Provenance::new(scan, total),
        }
    }
}

/// For each subject of either run: the change of its share of `wholes`, and if it matters, of its mean latency.
fn compare(
    runs: &[Run; 2],
    parts: [&BTreeMap<Subject, Vec<Sums>>; 2],
    wholes: &[Vec<Sums>; 2],
    figure: Figure,
) -> Vec<Vec<Change>> {
    let absent = runs.each_ref().map(Run::no_blocks);
    let measure = |sums: &Sums| if figure == Figure::LatencyShare { sums.weighted_latency } else { sums.weight.into() };
    let blocks = |subject| [0, 1].map(|side| parts[side].get(subject).unwrap_or(&absent[side]));
    let shares = |subject| [0, 1].map(|side| Estimate::share(blocks(subject)[side], &wholes[side], measure));
    let subjects = || parts[0].keys().merge(parts[1].keys()).dedup();
    let mut moves: BTreeMap<Pool, f64> = BTreeMap::new();
    for subject in subjects() {
        if let Some(pool) = subject.pool() {
            *moves.entry(pool).or_default() +=
                Change::new(subject, figure, shares(subject)).difference().map_or(0.0, f64::abs);
        }
    }
    let changes = subjects().map(|subject| {
        let (shares, means) = (shares(subject), blocks(subject).map(|blocks| Estimate::mean(blocks)));
        let (mut share, doubt) =
            (Change::new(subject, figure, shares), subject.rivals().filter_map(|pool| moves.get(&pool)).sum::<f64>());
        share.interval = share.interval.map(|(low, high)| ((low - doubt).max(-1.0), (high + doubt).min(1.0)));
        let matters =
            shares.iter().flatten().any(|share| share.value >= NOTABLE_SHARE) && means.iter().any(Option::is_some);
        [share].into_iter().chain(matters.then(|| Change::new(subject, Figure::LatencyMean, means))).collect()
    });
    changes.collect()
}
