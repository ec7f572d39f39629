//! The columns of a table with one row for each sample.

use itertools::Itertools;
use strum::IntoEnumIterator;

use super::{Key, Part};
use crate::model::sample::{Column, Columns};

/// Which [`Value`](crate::query::table::Value) a part has when it is known, for formats whose columns have a type.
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
    /// Those of [`Key::SAMPLE_PARTS`], then those of every key.
    pub fn of_samples() -> (Vec<Self>, Columns) {
        let all = Key::SAMPLE_PARTS.iter().chain(Key::iter().flat_map(Key::parts));
        let parts = all.unique_by(|part| part.name).copied().collect_vec();
        let columns = parts.iter().map(|part| part.column).collect();
        (parts, columns)
    }

    /// The type of its values.
    pub fn kind(&self) -> ValueKind {
        use Column::*;
        match self.column {
            Process | Thread if self.name.ends_with("_name") => ValueKind::Text,
            Process | Thread | Latency | Period | CpuNode | Home | PageSize | Cpu | Rank => ValueKind::Int,
            Elapsed | Interval => ValueKind::Float,
            Address | Ip | Page | Line | MappingStart | MappingEnd => ValueKind::Hex,
            _ => ValueKind::Text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::name::Name;
    use crate::query::table::Value;

    #[test]
    fn every_part_has_the_kind_of_its_values() {
        // This makes 1 the number of a name, as it is of an id and of a word.
        Name::new("any");
        for part in Part::of_samples().0 {
            let raw = if matches!(part.column, Column::Process | Column::Thread) { 1 << 32 | 1 } else { 1 };
            let kind = match (part.value)(raw) {
                Value::Int(_) => ValueKind::Int,
                Value::Float(_) => ValueKind::Float,
                Value::Hex(_) => ValueKind::Hex,
                Value::Text(_) => ValueKind::Text,
                other => panic!("{} is {other:?}", part.name),
            };
            assert_eq!(part.kind(), kind, "{}", part.name);
        }
    }
}
