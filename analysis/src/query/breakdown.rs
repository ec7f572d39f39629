//! The table of `report --by`.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::{GroupId, Groups, Key, Part, Query, Scan, Spread, Sums};
use crate::model::name::Names;
use crate::model::sample::Column;
use crate::query::ObjectUse;
use crate::query::table::{Field, Table, Unit, Value};

/// The columns that follow the keys in every row.
pub const FIGURES: [Field; 10] = [
    Field::new("samples", Unit::Number),
    Field::new("share", Unit::Share),
    Field::new("latency_share", Unit::Share),
    Field::new("latency_sum", Unit::Cycles),
    Field::new("latency_mean", Unit::Cycles),
    Field::new("latency_p50", Unit::Cycles),
    Field::new("latency_p90", Unit::Cycles),
    Field::new("latency_p99", Unit::Cycles),
    Field::new("latency_max", Unit::Cycles),
    Field::new("thin", Unit::Label),
];

/// The values of [`FIGURES`] for one group.
pub fn figures(sums: &Sums, spread: &Spread, total: &Sums) -> [Value; 10] {
    let [p50, p90, p99] = spread.percentiles([50, 90, 99]);
    [
        sums.samples.into(),
        sums.share(total).into(),
        sums.latency_share(total).into(),
        sums.has_latency().then_some(sums.latency).into(),
        sums.mean().into(),
        p50.into(),
        p90.into(),
        p99.into(),
        spread.max().into(),
        sums.is_thin().into(),
    ]
}

/// Loads grouped by keys, costliest first.
pub struct Breakdown {
    /// Each with the position of its column in a group's key.
    parts: Vec<(Part, usize)>,
    groups: Groups,
    names: Names,
    /// The leading groups, in order.
    ranked: Vec<GroupId>,
    /// With the key `object`: where that column is, and what is known about each name.
    objects: Option<(usize, BTreeMap<u64, ObjectUse>)>,
    /// What the shares are of.
    pub total: Sums,
    /// Whether those are loads, rather than the operations that the user named.
    pub is_of_loads: bool,
}

fn parts_of(scan: &Scan, keys: &[Key]) -> (Vec<(Part, usize)>, Vec<Column>) {
    // Process and thread ids mean nothing across machines.
    let has_ids = keys.iter().any(|key| matches!(key, Key::Process | Key::Thread | Key::Page | Key::Line));
    let spans_hosts = !scan.recordings.iter().map(|recording| &recording.header.host).all_equal();
    let keys = keys.iter().chain((has_ids && spans_hosts).then_some(&Key::Host));
    let mut columns = Vec::new();
    let place = |&part: &Part| {
        let known = columns.iter().position(|&column| column == part.column);
        columns.extend(known.is_none().then_some(part.column));
        (part, known.unwrap_or(columns.len() - 1))
    };
    (keys.flat_map(|key| key.parts()).unique_by(|part| part.name).map(place).collect(), columns)
}

impl Breakdown {
    /// Groups by `keys`, and ranks the first `limit` rows, or all.
    pub fn new(scan: &Scan, keys: &[Key], limit: Option<usize>) -> Self {
        let query = Self::query(scan, keys);
        let Some(object_at) = parts_of(scan, keys).1.iter().position(|&column| column == Column::ObjectName) else {
            let [groups] = scan.run([query]);
            return Self::from_groups(scan, keys, groups, limit);
        };
        let uses = query.conditions.iter().cloned().fold(Query::by(&ObjectUse::COLUMNS), Query::only);
        let [groups, uses] = scan.run([query, uses]);
        Self {
            objects: Some((object_at, ObjectUse::by_name(scan.recordings, uses.iter()))),
            ..Self::from_groups(scan, keys, groups, limit)
        }
    }

    /// The query behind a breakdown, for a pass that answers others too.
    pub fn query(scan: &Scan, keys: &[Key]) -> Query {
        let query = Query::by(&parts_of(scan, keys).1).with_spread();
        if keys.contains(&Key::Op) { query } else { scan.loads(query) }
    }

    /// The breakdown from the answer to [`Self::query`].
    pub fn from_groups(scan: &Scan, keys: &[Key], groups: Groups, limit: Option<usize>) -> Self {
        let (parts, total) = (parts_of(scan, keys).0, groups.total());
        let order = |&(a_cost, a): &(u128, GroupId), &(b_cost, b): &(u128, GroupId)| {
            b_cost.cmp(&a_cost).then_with(|| {
                let (a, b) = (groups.key(a), groups.key(b));
                let differing = parts.iter().filter(|&&(_, at)| a[at] != b[at]);
                differing
                    .map(|&(part, at)| part.value(a[at], scan.names).order(&part.value(b[at], scan.names)))
                    .find(|order| order.is_ne())
                    .unwrap_or(Ordering::Equal)
            })
        };
        let with_cost = |group| (groups.sums(group).cost(&total), group);
        let mut ranked: Vec<_> = match limit.filter(|&limit| limit < groups.len()) {
            Some(limit) => {
                groups.parts().flat_map_iter(|part| part.map(with_cost).k_smallest_by(limit, order)).collect()
            }
            None => groups.ids().map(with_cost).collect(),
        };
        ranked.par_sort_unstable_by(order);
        ranked.truncate(limit.unwrap_or(usize::MAX));
        Self {
            ranked: ranked.into_iter().map(|(_, group)| group).collect(),
            parts,
            groups,
            names: scan.names.clone(),
            objects: None,
            total,
            is_of_loads: !keys.contains(&Key::Op) && scan.load_condition().is_some(),
        }
    }

    /// The heads of the key columns.
    pub fn key_fields(&self) -> impl Iterator<Item = Field> {
        self.parts.iter().map(|(part, _)| part.field())
    }

    /// Each ranked row's key values, sums and latencies.
    pub fn rows(&self) -> impl Iterator<Item = (Vec<Value>, &Sums, &Spread)> {
        self.ranked.iter().map(|&group| {
            let mut values = Vec::with_capacity(self.parts.len() + FIGURES.len());
            values.extend(self.parts.iter().map(|&(part, at)| part.value(self.groups.key(group)[at], &self.names)));
            (values, self.groups.sums(group), self.groups.spread(group))
        })
    }

    /// The ranked rows with their figures.
    pub fn table(&self) -> Table<'_> {
        let described = self.objects.iter().flat_map(|_| ObjectUse::FIELDS);
        let fields = self.key_fields().chain(FIGURES).chain(described).collect_vec();
        let rows = self.rows().zip(&self.ranked).map(|((mut row, sums, spread), &group)| {
            row.extend(figures(sums, spread, &self.total));
            row.extend(
                self.objects.iter().flat_map(|(at, uses)| ObjectUse::values(uses.get(&self.groups.key(group)[*at]))),
            );
            row
        });
        Table::new(fields, rows)
    }

    /// How many groups were not ranked, and their sums and latencies together.
    pub fn rest(&self) -> Option<(usize, Sums, Spread)> {
        let count = Some(self.groups.len() - self.ranked.len()).filter(|&count| count > 0)?;
        let ranked: HashSet<GroupId> = self.ranked.iter().copied().collect();
        let add = |(mut sums, mut spread): (Sums, Spread), more_sums: &Sums, more_spread: &Spread| {
            sums += more_sums;
            spread.merge(more_spread);
            (sums, spread)
        };
        let add_group = |rest, group| add(rest, self.groups.sums(group), self.groups.spread(group));
        let (sums, spread) = (self.groups.parts())
            .fold(Default::default, |rest, part| part.filter(|group| !ranked.contains(group)).fold(rest, add_group))
            .reduce(Default::default, |rest, (sums, spread)| add(rest, &sums, &spread));
        Some((count, sums, spread))
    }
}
