//! The keys of `--by` and `--where`: which columns each is, and what their values are called.

use std::str::FromStr;

use itertools::Itertools;
use strum::{Display, EnumIter, IntoEnumIterator};

use crate::model::name::Name;
use crate::model::sample::{Column, Level, Op, Reach, Snoop, Tlb, to_id};
use crate::model::topology::Locality;
use crate::query::table::{Field, Unit, Value};

/// Something to group or select samples by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Key {
    CpuNode,
    MemNode,
    Level,
    Locality,
    Reach,
    Op,
    Snoop,
    Tlb,
    PageSize,
    Cpu,
    Command,
    Process,
    Thread,
    Module,
    Function,
    SourceLine,
    Mapping,
    Object,
    Page,
    Line,
    Time,
    Host,
    Rank,
}

/// One column of a table that a key adds.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// The column's name in JSON and CSV.
    pub name: &'static str,
    /// The batch column that it shows.
    pub column: Column,
    /// What a value of that column is called.
    pub value: fn(u64) -> Value,
    /// What kind of value that is.
    pub unit: Unit,
}

impl Part {
    const fn new(name: &'static str, column: Column, value: fn(u64) -> Value) -> Self {
        Self { name, column, value, unit: Unit::Label }
    }

    /// Its column head.
    pub fn field(&self) -> Field {
        Field::new(self.name, self.unit)
    }
}

fn id(value: u64) -> Value {
    to_id(value).into()
}

fn name(value: u64) -> Value {
    Name::from_column(value).into()
}

fn word(word: Option<impl Into<&'static str>>) -> Value {
    word.map(Into::into).into()
}

fn address(value: u64) -> Value {
    if value == 0 { Value::Null } else { Value::Hex(value) }
}

/// A page or a line.
fn unit_start(value: u64) -> Value {
    value.checked_sub(1).map_or(Value::Null, Value::Hex)
}

fn number(value: u64) -> Value {
    Some(value).filter(|&value| value > 0).into()
}

fn seconds(elapsed: u64) -> Value {
    elapsed.checked_sub(1).map(|nanos| nanos as f64 / 1e9).into()
}

const PROCESS: Part = Part::new("process", Column::Process, |value| id(value >> 32));
const PROCESS_NAME: Part = Part::new("process_name", Column::Process, name);

impl Key {
    /// What an export of single samples has beside the keys' own parts. Its `time` replaces the key's steps.
    pub const SAMPLE_PARTS: [Part; 5] = [
        Part { unit: Unit::Seconds, ..Part::new("time", Column::Elapsed, seconds) },
        Part { unit: Unit::Cycles, ..Part::new("latency", Column::Latency, number) },
        Part { unit: Unit::Number, ..Part::new("period", Column::Period, number) },
        Part::new("address", Column::Address, address),
        Part::new("ip", Column::Ip, address),
    ];

    /// The table columns that it adds. `--where` tests the batch column of the first.
    pub fn parts(self) -> &'static [Part] {
        macro_rules! parts {
            ($($part:expr),+) => { const { &[$($part),+] } };
        }
        match self {
            Self::CpuNode => parts![Part::new("cpu_node", Column::CpuNode, id)],
            Self::MemNode => parts![Part::new("mem_node", Column::Home, id)],
            Self::Level => parts![Part::new("level", Column::Level, |value| word(Level::from_repr(value)))],
            Self::Locality => parts![Part::new("locality", Column::Locality, |value| word(
                to_id(value).and_then(|id| Locality::from_repr(id as usize))
            ))],
            Self::Reach => parts![Part::new("reach", Column::Reach, |value| word(Reach::from_repr(value)))],
            Self::Op => parts![Part::new("op", Column::Op, |value| word(Op::from_repr(value)))],
            Self::Snoop => parts![Part::new("snoop", Column::Snoop, |value| word(Snoop::from_repr(value)))],
            Self::Tlb => parts![Part::new("tlb", Column::Tlb, |value| word(Tlb::from_repr(value)))],
            Self::PageSize => parts![Part { unit: Unit::Bytes, ..Part::new("page_size", Column::PageSize, number) }],
            Self::Cpu => parts![Part::new("cpu", Column::Cpu, id)],
            Self::Command => parts![Part::new("command", Column::Command, name)],
            Self::Process => parts![PROCESS, PROCESS_NAME],
            Self::Thread => parts![
                Part::new("thread", Column::Thread, |value| id(value >> 32)),
                Part::new("thread_name", Column::Thread, name)
            ],
            Self::Module => parts![Part::new("module", Column::Module, name)],
            Self::Function => parts![Part::new("function", Column::Function, name)],
            Self::SourceLine => parts![Part::new("source_line", Column::SourceLine, name)],
            Self::Mapping => parts![
                Part::new("mapping", Column::MappingName, name),
                Part::new("start", Column::MappingStart, address),
                Part::new("end", Column::MappingEnd, address)
            ],
            Self::Object => parts![Part::new("object", Column::ObjectName, name)],
            Self::Page => parts![Part::new("page", Column::Page, unit_start), PROCESS, PROCESS_NAME],
            Self::Line => parts![Part::new("line", Column::Line, unit_start), PROCESS, PROCESS_NAME],
            Self::Time => parts![Part { unit: Unit::Seconds, ..Part::new("time", Column::Interval, seconds) }],
            Self::Host => parts![Part::new("host", Column::Host, name)],
            Self::Rank => parts![Part::new("rank", Column::Rank, id)],
        }
    }

    /// Every value of a key that has only a few.
    pub(super) fn words(self) -> Option<Vec<&'static str>> {
        fn all<T: IntoEnumIterator + Into<&'static str>>() -> Option<Vec<&'static str>> {
            Some(T::iter().map(Into::into).collect())
        }
        match self {
            Self::Level => all::<Level>(),
            Self::Locality => all::<Locality>(),
            Self::Reach => all::<Reach>(),
            Self::Op => all::<Op>(),
            Self::Snoop => all::<Snoop>(),
            Self::Tlb => all::<Tlb>(),
            _ => None,
        }
    }

    /// Every key's name, for help and errors.
    pub fn names() -> String {
        Self::iter().join(", ")
    }
}

/// A word that is not a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{word:?} is not a key{}; the keys are {}", near.map(|key| format!(" (did you mean {key}?)")).unwrap_or_default(), Key::names())]
pub struct UnknownKey {
    word: String,
    near: Option<Key>,
}

/// Takes any letter case, and the JSON spelling with `_`.
impl FromStr for Key {
    type Err = UnknownKey;

    fn from_str(text: &str) -> Result<Self, UnknownKey> {
        let word = text.trim().to_lowercase().replace('_', "-");
        match Self::iter()
            .map(|key| (strsim::damerau_levenshtein(&word, &key.to_string()), key))
            .min_by_key(|(distance, _)| *distance)
        {
            Some((0, key)) => Ok(key),
            nearest => Err(UnknownKey {
                word: text.to_owned(),
                near: nearest.filter(|(distance, _)| *distance <= 2).map(|(_, key)| key),
            }),
        }
    }
}
