//! One type's fields, with what was sampled at each.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::choice::{NoMatch, choose};
use super::usage::{SampleUsage, UsageKey, counts};
use crate::model::ids::LINE_BYTES;
use crate::model::layout::{FieldLayout, Layout};
use crate::model::name::Name;
use crate::model::sample::{Access, Column};
use crate::query::table::{Field, Table, Unit};
use crate::query::{Condition, Query, Scan, Sums, Task};

crate::group_key! {
    struct Typed {
        ty: Task = Type,
        raw: u64 = Type,
        access: Access = Access,
    }

    struct InField {
        path: Option<Name> = Field,
    }
}

/// A field and its samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FieldUse {
    /// Its name, place and size.
    pub layout: FieldLayout,
    /// Whether its own fields follow it. The samples are then theirs.
    pub is_opened: bool,
    /// The unused bytes between it and the next field of the same record, or the record's end.
    pub hole: u64,
    /// Its samples.
    pub usage: SampleUsage,
}

/// A type's layout and its samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TypeAnnotation {
    /// As the key `type` has it.
    pub name: Arc<str>,
    /// In bytes.
    pub size: u64,
    /// All its samples.
    pub usage: SampleUsage,
    /// Those whose field is unknown, and all those of a type without fields.
    pub unplaced: SampleUsage,
    /// What shares are of: all the CPU time where the samples measure it, and else all loads.
    pub total: Sums,
    /// By offset.
    pub fields: Vec<FieldUse>,
}

impl TypeAnnotation {
    /// The type with this name, or else the costliest one that has fields.
    pub fn new(scan: &Scan, name: Option<&str>) -> Result<Self, NoMatch> {
        let [overview] = scan.run([Query::of::<Typed>()]);
        let total: Sums =
            overview.typed::<Typed>().filter(|(key, _)| counts(scan, key.access)).map(|(_, sums)| sums).sum();
        let layout_of = |ty: Task| {
            let (name, size) = (scan.names.text_of(ty.name)?, ty.id?.into());
            scan.recordings.iter().find_map(|recording| recording.layout(&name, size))
        };
        let costs = overview.merge_by(|key: Typed| Some((key.raw, key.ty)));
        let types = costs.iter().filter_map(|(&(raw, ty), (sums, _))| Some((raw, layout_of(ty)?, sums.cost(&total))));
        let mut ranked =
            types.sorted_by_key(|&(_, layout, cost)| (Reverse(cost), &layout.name, layout.size)).collect_vec();
        match name {
            Some(name) => {
                let chosen = choose(name, ranked.iter().map(|(_, layout, _)| layout.name.as_str().into()))?;
                ranked.retain(|(_, layout, _)| *layout.name == *chosen);
            }
            None => ranked.sort_by_key(|(_, layout, _)| layout.fields.is_empty()),
        }
        let &(raw, layout, _) = ranked.first().ok_or(NoMatch::NothingSampled)?;

        let [groups] = scan.run([Query::of::<(InField, UsageKey)>().only(Condition::one_of(Column::Type, [raw]))]);
        let in_field = groups.typed::<(InField, UsageKey)>();
        let by_path =
            in_field.map(|((field, key), sums)| (scan.names.text_of(field.path), (key, sums))).into_group_map();
        let usage_at = |path: Option<&str>| {
            SampleUsage::new(scan, by_path.get(&path.map(Arc::from)).map_or(&[], Vec::as_slice), &total)
        };
        let fields = layout.fields.iter().enumerate().map(|(index, field)| FieldUse {
            layout: field.clone(),
            is_opened: layout.fields.get(index + 1).is_some_and(|next| next.depth > field.depth),
            hole: hole_after(layout, index),
            usage: usage_at(Some(&field.path)),
        });
        Ok(Self {
            name: layout.name.as_str().into(),
            size: layout.size,
            usage: SampleUsage::new(scan, &by_path.values().flatten().copied().collect_vec(), &total),
            unplaced: usage_at(None),
            fields: fields.collect(),
            total,
        })
    }

    /// How many cache lines it takes if it starts at the start of one.
    pub fn cache_lines(&self) -> u64 {
        self.size.div_ceil(LINE_BYTES)
    }

    /// One row for each field.
    pub fn table(&self) -> Table<'_> {
        let own = [
            Field::new("field", Unit::Label),
            Field::new("field_type", Unit::Label),
            Field::new("field_offset", Unit::Number),
            Field::new("field_size", Unit::Bytes),
            Field::new("depth", Unit::Number),
            Field::new("cache_line", Unit::Number),
            Field::new("hole", Unit::Bytes),
        ];
        // The last two of a usage's columns name the type and the field.
        let kept = SampleUsage::FIELDS.len() - 2;
        let rows = self.fields.iter().map(move |FieldUse { layout, hole, usage, .. }| {
            let own = [
                layout.path.as_str().into(),
                layout.type_name.as_str().into(),
                layout.offset.into(),
                layout.size.into(),
                layout.depth.into(),
                (layout.offset / LINE_BYTES).into(),
                (*hole).into(),
            ];
            own.into_iter().chain(usage.values(&self.total).into_iter().take(kept)).collect()
        });
        Table::new(own.into_iter().chain(SampleUsage::FIELDS.into_iter().take(kept)).collect_vec(), rows)
    }
}

fn hole_after(layout: &Layout, index: usize) -> u64 {
    let field = &layout.fields[index];
    let end_of = |field: &FieldLayout| field.size.map(|size| field.offset.saturating_add(size));
    let is_within_record = |other: &&FieldLayout| other.depth >= field.depth;
    let next = layout.fields[index + 1..].iter().take_while(is_within_record).find(|next| next.depth == field.depth);
    let record = layout.fields[..index].iter().rfind(|earlier| earlier.depth < field.depth);
    let limit = match (next, record) {
        (Some(next), _) => Some(next.offset),
        // Only the first element of an array is listed, and its size is not stored.
        (None, Some(record)) => end_of(record).filter(|_| !record.type_name.ends_with(']')),
        (None, None) => Some(layout.size),
    };
    // In a union, an earlier member can be the longer one.
    let earlier =
        layout.fields[..=index].iter().rev().take_while(is_within_record).filter(|it| it.depth == field.depth);
    let end = earlier.map(|it| end_of(it).unwrap_or(u64::MAX)).max();
    limit.zip(end).map_or(0, |(limit, end)| limit.saturating_sub(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_lie_between_the_fields_of_one_record_and_at_its_end() {
        let field = |(offset, size, depth)| FieldLayout { offset, size: Some(size), depth, ..FieldLayout::default() };
        // struct { char a; struct { long x; short y; } b; int c; }
        let fields = [(0, 1, 0), (8, 16, 0), (8, 8, 1), (16, 2, 1), (24, 4, 0)].map(field).to_vec();
        let layout = Layout { size: 32, fields, ..Layout::default() };
        assert_eq!((0..5).map(|index| hole_after(&layout, index)).collect_vec(), [7, 0, 0, 6, 4]);
    }
}
