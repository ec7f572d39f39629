//! A column of a table, and how a number in a batch becomes its value.

use super::table::{Field, Unit, Value};
use crate::model::name::{Name, Names};
use crate::model::sample::{Column, to_id};

/// One column of a table that a [`Key`](super::Key) adds.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// The column's name in JSON and CSV.
    pub name: &'static str,
    /// The batch column that it shows.
    pub column: Column,
    /// How that column holds the value.
    pub shape: Shape,
    /// What kind of value that is.
    pub unit: Unit,
}

/// How a batch column holds a value. In each, 0 is unknown.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// A number as it is.
    Number,
    /// A number that can be 0, plus 1.
    Id,
    /// The same in the high half.
    HighId,
    /// A [`Name`] in the low half.
    Name,
    /// One of a few words.
    Word(fn(u64) -> Option<&'static str>),
    /// An address as it is.
    Address,
    /// The first address of a page or line, plus 1.
    UnitStart,
    /// Nanoseconds plus 1, shown as seconds.
    Seconds,
}

/// Which [`Value`] a part has when it is known, for formats whose columns have a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// A count or an id.
    Int,
    /// Seconds.
    Float,
    /// An address.
    Hex,
    /// A name or a word.
    Text,
}

impl Part {
    pub(super) const fn new(name: &'static str, column: Column, shape: Shape) -> Self {
        Self { name, column, shape, unit: Unit::Label }
    }

    pub(super) const fn in_unit(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    /// Its column head.
    pub fn field(&self) -> Field {
        Field::new(self.name, self.unit)
    }

    /// What a number in its batch column stands for.
    #[inline]
    pub fn value(&self, raw: u64, names: &Names) -> Value {
        let known = Some(raw).filter(|&raw| raw != 0);
        match self.shape {
            Shape::Number => known.into(),
            Shape::Id => raw.checked_sub(1).into(),
            Shape::HighId => to_id(raw >> 32).into(),
            Shape::Name => names.text_of(Name::from_column(raw)).into(),
            Shape::Word(word) => word(raw).into(),
            Shape::Address => known.map_or(Value::Null, Value::Hex),
            Shape::UnitStart => raw.checked_sub(1).map_or(Value::Null, Value::Hex),
            Shape::Seconds => raw.checked_sub(1).map(|nanos| nanos as f64 / 1e9).into(),
        }
    }

    /// The type of its values.
    pub fn kind(&self) -> ValueKind {
        match self.shape {
            Shape::Number | Shape::Id | Shape::HighId => ValueKind::Int,
            Shape::Name | Shape::Word(_) => ValueKind::Text,
            Shape::Address | Shape::UnitStart => ValueKind::Hex,
            Shape::Seconds => ValueKind::Float,
        }
    }
}
