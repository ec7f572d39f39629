//! The results of counting: what `stat` prints and what a recording keeps beside its samples.

use memlat_analysis::model::ids::{CpuId, NodeId};
use memlat_analysis::query::table::{Field, Table, Unit, Value};

/// What a value is in.
#[derive(Clone, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum CountUnit {
    /// The metric's author gave none.
    #[default]
    #[strum(serialize = "")]
    Unstated,
    /// A whole number of events.
    Count,
    /// A whole number of loads.
    Loads,
    /// From 0 to 1.
    Share,
    /// Seconds.
    #[strum(serialize = "s")]
    Seconds,
    /// Any other, as sysfs or a list of events spells it.
    #[strum(default)]
    Named(String),
}

/// The part of the machine that a count belongs to. With nothing set it is the total.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MachinePart {
    /// The socket.
    pub socket: Option<u32>,
    /// The node of the CPUs that counted.
    pub node: Option<NodeId>,
    /// The CPU that counted.
    pub cpu: Option<CpuId>,
    /// The PMU's number among its kind, and its name.
    pub pmu: Option<(u32, String)>,
}

/// How far a value can be trusted. Of several, the greatest is the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Exactness {
    /// Every event behind it was counted all the time.
    Exact,
    /// Exact counts from different runs of the command were combined.
    AcrossPasses,
    /// Scaled up from the part of the time in which it was counted.
    Estimate,
    /// A guest's counter never moved. The hypervisor may be filtering its event, which it does without a word.
    Unconfirmed,
    /// Threads started while the counters were being attached, and may be missing.
    Incomplete,
    /// Its expression divides by zero, or needs a constant that is unknown.
    Undefined,
    /// The counts contradict each other.
    Invalid,
    /// An event had no counter, or lost it.
    NotCounted,
}

/// How a value varied between repeated runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunSpread {
    /// The sample standard deviation.
    pub deviation: f64,
    /// The least value.
    pub min: f64,
    /// The greatest value.
    pub max: f64,
}

/// One event or metric in one place.
#[derive(Clone, Debug, PartialEq)]
pub struct CountRow {
    /// The event as typed, or the metric's name.
    pub name: String,
    /// Where it was counted.
    pub place: MachinePart,
    /// An integer for a plain count, and null if there is no value.
    pub value: Value,
    /// What the value is in.
    pub unit: CountUnit,
    /// How far the value can be trusted.
    pub status: Exactness,
    /// The share of the time in which its least-counted event was counted.
    pub coverage: Option<f64>,
    /// It includes what other programs did.
    pub is_machine_wide: bool,
    /// Set if the value is the mean of several runs.
    pub spread: Option<RunSpread>,
}

impl CountRow {
    /// The value, if there is one.
    pub fn number(&self) -> Option<f64> {
        match self.value {
            Value::Int(number) => Some(number as f64),
            Value::Float(number) => Some(number),
            _ => None,
        }
    }

    /// Whether the value is a count and not an estimate.
    pub fn is_exact(&self) -> bool {
        self.status == Exactness::Exact
    }
}

/// The mean of each count over runs of the same events. One that a run lacks has no mean.
pub fn mean_of_runs(runs: &[Vec<CountRow>]) -> Vec<CountRow> {
    let mean = |(index, first): (usize, &CountRow)| {
        let is_same = |count: &&CountRow| count.name == first.name && count.place == first.place;
        let same: Vec<&CountRow> = runs.iter().filter_map(|run| run.get(index).filter(is_same)).collect();
        let worst = same.iter().copied().max_by_key(|count| count.status).unwrap_or(first);
        let Some(values) = same.iter().map(|count| count.number()).collect::<Option<Vec<f64>>>() else {
            return worst.clone();
        };
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let spread = RunSpread {
            deviation: (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64)
                .sqrt(),
            min: values.iter().copied().fold(f64::INFINITY, f64::min),
            max: values.iter().copied().fold(f64::NEG_INFINITY, f64::max),
        };
        CountRow {
            value: if spread.min == spread.max { first.value.clone() } else { mean.into() },
            coverage: same.iter().filter_map(|count| count.coverage).reduce(f64::min),
            spread: (values.len() > 1).then_some(spread),
            ..worst.clone()
        }
    };
    runs.first().into_iter().flatten().enumerate().map(mean).collect()
}

/// A column that says where a count belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Per {
    /// Each socket.
    Socket,
    /// Each NUMA node.
    Node,
    /// Each logical CPU.
    Cpu,
    /// Each PMU: a memory channel, a link or a core type.
    Box,
}

impl Per {
    /// This column's value for a place.
    pub fn of(self, place: &MachinePart) -> Value {
        match self {
            Self::Socket => place.socket.into(),
            Self::Node => place.node.into(),
            Self::Cpu => place.cpu.into(),
            Self::Box => place.pmu.as_ref().map(|(_, name)| name.as_str()).into(),
        }
    }
}

/// Which of the optional columns a result has.
#[derive(Clone, Debug, Default)]
pub struct OptionalColumns {
    /// `time`, for intervals.
    pub time: bool,
    /// The places.
    pub places: Vec<Per>,
    /// `stddev`, `min` and `max`, for repeated runs.
    pub spread: bool,
}

impl OptionalColumns {
    /// The column that was asked for, and those that the counts need.
    pub fn of(counts: &[CountRow], asked: Option<Per>, time: bool) -> Self {
        let is_needed =
            |per: &Per| Some(*per) == asked || counts.iter().any(|count| per.of(&count.place) != Value::Null);
        let places = <Per as strum::VariantArray>::VARIANTS.iter().copied().filter(is_needed).collect();
        Self { time, places, spread: counts.iter().any(|count| count.spread.is_some()) }
    }

    /// A row for each count, which comes with the seconds from the start to the end of its interval.
    pub fn table<'a>(&'a self, counts: impl IntoIterator<Item = (f64, &'a CountRow)> + 'a) -> Table<'a> {
        let mut fields = Vec::from_iter(self.time.then_some(Field::new("time", Unit::Seconds)));
        fields.extend(self.places.iter().map(|&per| Field::new(per.into(), Unit::Label)));
        fields.extend([Field::new("name", Unit::Label), Field::new("value", Unit::Number)]);
        fields.extend(["unit", "exact", "status", "scope"].map(|name| Field::new(name, Unit::Label)));
        fields.push(Field::new("coverage", Unit::Share));
        fields.extend(
            ["stddev", "min", "max"].map(|name| Field::new(name, Unit::Number)).into_iter().filter(|_| self.spread),
        );
        let row = |(time, count): (f64, &CountRow)| {
            let mut row = Vec::from_iter(self.time.then_some(Value::from(time)));
            row.extend(self.places.iter().map(|per| per.of(&count.place)));
            row.extend([
                count.name.as_str().into(),
                count.value.clone(),
                (count.unit != CountUnit::Unstated).then(|| count.unit.to_string()).into(),
                count.is_exact().into(),
                <&str>::from(count.status).into(),
                if count.is_machine_wide { "machine" } else { "workload" }.into(),
                count.coverage.into(),
            ]);
            if self.spread {
                let spread = count.spread;
                row.extend(
                    [spread.map(|it| it.deviation), spread.map(|it| it.min), spread.map(|it| it.max)].map(Value::from),
                );
            }
            row
        };
        Table::new(fields, counts.into_iter().map(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(value: Option<u64>) -> Vec<CountRow> {
        vec![CountRow {
            name: "page-faults".to_owned(),
            place: MachinePart::default(),
            value: value.into(),
            unit: CountUnit::Count,
            status: if value.is_some() { Exactness::Exact } else { Exactness::NotCounted },
            coverage: Some(1.0),
            is_machine_wide: false,
            spread: None,
        }]
    }

    #[test]
    fn repeated_runs_give_the_mean_and_the_spread() {
        let mean = &mean_of_runs(&[run(Some(10)), run(Some(14)), run(Some(12))])[0];
        assert_eq!(mean.number(), Some(12.0));
        assert_eq!(mean.spread, Some(RunSpread { deviation: 2.0, min: 10.0, max: 14.0 }));
    }

    #[test]
    fn a_run_that_was_not_counted_is_not_a_zero() {
        let mean = &mean_of_runs(&[run(Some(10)), run(None)])[0];
        assert_eq!((mean.number(), mean.status), (None, Exactness::NotCounted));
    }
}
