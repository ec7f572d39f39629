//! The keys of `--by` and `--where`: which columns each is, and what their values are called.

use std::str::FromStr;

use itertools::Itertools;
use strum::{Display, EnumIter, IntoEnumIterator};

use super::table::Unit;
use super::{FromColumn, Part, Shape};
use crate::model::sample::{Column, Columns, Level, Op, Pattern, Reach, Snoop, Tlb};
use crate::model::topology::Locality;

/// Something to group or select samples by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Key {
    CpuNode,
    MemNode,
    Level,
    Locality,
    Reach,
    Pattern,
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
    Instruction,
    Mapping,
    Object,
    Type,
    Field,
    Page,
    Line,
    Time,
    Host,
    Rank,
    Offset,
}

/// The word for a value of a column that holds a `T`.
fn word<T: Into<&'static str>>(raw: u64) -> Option<&'static str>
where
    Option<T>: FromColumn,
{
    Option::<T>::from_column(raw).map(Into::into)
}

const TYPE: Part = Part::new("type", Column::Type, Shape::Name);
const OBJECT: Part = Part::new("object", Column::ObjectName, Shape::Name);
const PROCESS: Part = Part::new("process", Column::Process, Shape::HighId);
const PROCESS_NAME: Part = Part::new("process_name", Column::Process, Shape::Name);

impl Key {
    /// What an export of single samples has beside the keys' own parts. Its `time` replaces the key's steps.
    pub const SAMPLE_PARTS: [Part; 5] = [
        Part::new("time", Column::Elapsed, Shape::Seconds).in_unit(Unit::Seconds),
        Part::new("latency", Column::Latency, Shape::Number).in_unit(Unit::Cycles),
        Part::new("period", Column::Period, Shape::Number).in_unit(Unit::Number),
        Part::new("address", Column::Address, Shape::Address),
        Part::new("ip", Column::Ip, Shape::Address),
    ];

    /// The columns of a table with one row for each sample: [`Self::SAMPLE_PARTS`], then those of every key.
    pub fn parts_of_samples() -> (Vec<Part>, Columns) {
        let all = Self::SAMPLE_PARTS.iter().chain(Self::iter().flat_map(Self::parts));
        let parts = all.unique_by(|part| part.name).copied().collect_vec();
        let columns = parts.iter().map(|part| part.column).collect();
        (parts, columns)
    }

    /// The table columns that it adds. `--where` tests the batch column of the first.
    pub fn parts(self) -> &'static [Part] {
        macro_rules! parts {
            ($($part:expr),+) => { const { &[$($part),+] } };
        }
        match self {
            Self::CpuNode => parts![Part::new("cpu_node", Column::CpuNode, Shape::Id)],
            Self::MemNode => parts![Part::new("mem_node", Column::Home, Shape::Id)],
            Self::Level => parts![Part::new("level", Column::Level, Shape::Word(word::<Level>))],
            Self::Locality => parts![Part::new("locality", Column::Locality, Shape::Word(word::<Locality>))],
            Self::Reach => parts![Part::new("reach", Column::Reach, Shape::Word(word::<Reach>))],
            Self::Pattern => parts![
                Part::new("pattern", Column::Pattern, Shape::Word(word::<Pattern>)),
                Part::new("stride", Column::Stride, Shape::Number).in_unit(Unit::Number)
            ],
            Self::Op => parts![Part::new("op", Column::Op, Shape::Word(word::<Op>))],
            Self::Snoop => parts![Part::new("snoop", Column::Snoop, Shape::Word(word::<Snoop>))],
            Self::Tlb => parts![Part::new("tlb", Column::Tlb, Shape::Word(word::<Tlb>))],
            Self::PageSize => parts![Part::new("page_size", Column::PageSize, Shape::Number).in_unit(Unit::Bytes)],
            Self::Cpu => parts![Part::new("cpu", Column::Cpu, Shape::Id)],
            Self::Command => parts![Part::new("command", Column::Command, Shape::Name)],
            Self::Process => parts![PROCESS, PROCESS_NAME],
            Self::Thread => parts![
                Part::new("thread", Column::Thread, Shape::HighId),
                Part::new("thread_name", Column::Thread, Shape::Name)
            ],
            Self::Module => parts![Part::new("module", Column::Module, Shape::Name)],
            Self::Function => parts![Part::new("function", Column::Function, Shape::Name)],
            Self::SourceLine => parts![Part::new("source_line", Column::SourceLine, Shape::Name)],
            Self::Instruction => parts![
                Part::new("instruction", Column::Instruction, Shape::Name),
                Part::new("disassembly", Column::Disassembly, Shape::Name)
            ],
            Self::Mapping => parts![
                Part::new("mapping", Column::MappingName, Shape::Name),
                Part::new("start", Column::MappingStart, Shape::Address),
                Part::new("end", Column::MappingEnd, Shape::Address)
            ],
            Self::Object => parts![OBJECT],
            Self::Offset => parts![Part::new("offset", Column::Offset, Shape::Id), OBJECT],
            Self::Type => parts![TYPE, Part::new("type_size", Column::Type, Shape::HighId).in_unit(Unit::Bytes)],
            Self::Field => parts![
                Part::new("field", Column::Field, Shape::Name),
                TYPE,
                Part::new("field_offset", Column::Field, Shape::HighId).in_unit(Unit::Number),
                Part::new("field_size", Column::FieldSize, Shape::Number).in_unit(Unit::Bytes)
            ],
            Self::Page => parts![Part::new("page", Column::Page, Shape::UnitStart), PROCESS, PROCESS_NAME],
            Self::Line => parts![Part::new("line", Column::Line, Shape::UnitStart), PROCESS, PROCESS_NAME],
            Self::Time => parts![Part::new("time", Column::Interval, Shape::Seconds).in_unit(Unit::Seconds)],
            Self::Host => parts![Part::new("host", Column::Host, Shape::Name)],
            Self::Rank => parts![Part::new("rank", Column::Rank, Shape::Id)],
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
            Self::Pattern => all::<Pattern>(),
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
