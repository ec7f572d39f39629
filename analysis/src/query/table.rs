//! The one shape in which results reach a renderer.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::model::id_list;
use crate::model::ids::{CpuId, Cycles, NodeId, VirtAddr};

/// One cell of a table.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A count or an id.
    Int(u64),
    /// A share, a mean or a time.
    Float(f64),
    /// An address or an event's configuration.
    Hex(u64),
    /// A name. It may come from the profiled program, so renderers must escape it.
    Text(Arc<str>),
    /// Yes or no.
    Bool(bool),
    /// A set of CPUs or nodes.
    Ids(Box<[u32]>),
    /// Unknown or not measured.
    Null,
}

/// What a column's numbers mean, for formats that people read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// Ids and names, shown as they are.
    Label,
    /// Any other quantity.
    Number,
    /// From 0 to 1.
    Share,
    /// Core cycles.
    Cycles,
    /// A size.
    Bytes,
    /// Seconds.
    Seconds,
}

/// The head of a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// In snake_case.
    pub name: Cow<'static, str>,
    /// What its numbers mean.
    pub unit: Unit,
}

impl Field {
    /// A column head.
    pub const fn new(name: &'static str, unit: Unit) -> Self {
        Self { name: Cow::Borrowed(name), unit }
    }
}

/// Rows under column heads. Rows are made as they are read, since there can be millions.
pub struct Table<'a> {
    /// The column heads.
    pub fields: Vec<Field>,
    /// Each has one value per field.
    pub rows: Box<dyn Iterator<Item = Vec<Value>> + 'a>,
}

impl<'a> Table<'a> {
    /// A table of these rows.
    pub fn new(fields: impl Into<Vec<Field>>, rows: impl IntoIterator<Item = Vec<Value>> + 'a) -> Self {
        Self { fields: fields.into(), rows: Box::new(rows.into_iter()) }
    }

    /// The table with only its first `rows` rows.
    pub fn limit(self, rows: usize) -> Self {
        Self::new(self.fields, self.rows.take(rows))
    }

    /// The table with only the columns that `keep` accepts.
    pub fn select(mut self, keep: impl Fn(&Field) -> bool) -> Self {
        let kept: Vec<bool> = self.fields.iter().map(&keep).collect();
        self.fields.retain(keep);
        let narrow =
            move |row: Vec<Value>| row.into_iter().zip(&kept).filter(|cell| *cell.1).map(|cell| cell.0).collect();
        Self::new(self.fields, self.rows.map(narrow))
    }
}

impl Value {
    /// The order of rows by key: numbers by size, names alphabetically, unknown last.
    pub fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) | (Self::Hex(a), Self::Hex(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => a.total_cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => (*self == Self::Null).cmp(&(*other == Self::Null)),
        }
    }
}

/// The value as CSV holds it, but with `unknown` for null.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Hex(number) => write!(f, "{number:#x}"),
            Self::Text(text) => text.fmt(f),
            Self::Bool(answer) => answer.fmt(f),
            Self::Ids(ids) => id_list::format(ids.iter().copied()).fmt(f),
            Self::Null => f.write_str("unknown"),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Int(number) => number.serialize(serializer),
            Self::Float(number) => number.serialize(serializer),
            Self::Hex(_) => serializer.collect_str(self),
            Self::Text(text) => text.serialize(serializer),
            Self::Bool(answer) => answer.serialize(serializer),
            Self::Ids(ids) => ids.serialize(serializer),
            Self::Null => serializer.serialize_none(),
        }
    }
}

macro_rules! values_from {
    ($($type:ty => |$it:ident| $value:expr;)*) => {$(
        impl From<$type> for Value {
            fn from($it: $type) -> Self {
                $value
            }
        }
    )*};
}

values_from! {
    u64 => |number| Self::Int(number);
    u32 => |number| Self::Int(number.into());
    f64 => |number| if number.is_finite() { Self::Float(number) } else { Self::Null };
    bool => |answer| Self::Bool(answer);
    &str => |text| Self::Text(text.into());
    String => |text| Self::Text(text.into());
    Arc<str> => |text| Self::Text(text);
    NodeId => |node| node.0.into();
    CpuId => |cpu| cpu.0.into();
    Cycles => |cycles| cycles.0.into();
    VirtAddr => |address| Self::Hex(address.0);
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(known: Option<T>) -> Self {
        known.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<u32>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(ids: I) -> Self {
        Self::Ids(ids.into_iter().map(Into::into).collect())
    }
}
