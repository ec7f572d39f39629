//! The summary's tables again, for one pair of nodes or one object at a time.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use itertools::Itertools;

use super::Summary;
use super::top::{self, CodeLine, CodeRow};
use crate::model::ids::NodeId;
use crate::model::name::Name;
use crate::model::sample::{Column, Level};
use crate::query::ObjectUse;
use crate::query::{Condition, GroupId, GroupKey, Groups, Query, Scan, Spread, Sums};

/// Every pair of 16 nodes.
const MAX_PAIRS: usize = 256;
/// How many objects and functions a slice keeps.
const TOP: usize = 12;

/// Which loads a [`Slice`] has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// Those of one cell of the node matrix.
    Nodes(Option<NodeId>, Option<NodeId>),
    /// Those of the objects of one name.
    Object(Option<Arc<str>>),
}

/// Some of the loads, in the tables of the summary.
pub struct Slice {
    /// Which.
    pub choice: Choice,
    /// All of them.
    pub loads: Sums,
    /// By who served them, nearest first.
    pub levels: Vec<(Option<Level>, Sums, Spread)>,
    /// The costliest objects.
    pub objects: Vec<(Option<Arc<str>>, ObjectUse)>,
    /// The costliest functions.
    pub code: Vec<CodeRow>,
}

crate::group_key! {
    struct Pair {
        from: Option<NodeId> = CpuNode,
        home: Option<NodeId> = Home,
    }

    struct Named {
        object: Option<Name> = ObjectName,
    }

    struct Server {
        level: u64 = Level,
    }
}

/// A slice's tables of levels, objects and code, for each value of `K`.
fn queries<K: GroupKey>(scan: &Scan, only: &Condition) -> [Query; 3] {
    let tables = [
        Query::of::<(K, Server)>().with_spread(),
        ObjectUse::query().and_by(&K::columns()),
        Query::of::<(K, CodeLine)>(),
    ];
    tables.map(|query| scan.loads(query).only(only.clone()))
}

/// The groups that have each value of `K`.
fn members<K: GroupKey + Eq + Hash>(groups: &Groups) -> HashMap<K, Vec<GroupId>> {
    let key = groups.key_reader::<K>();
    groups.ids().into_group_map_by(|&group| key(group))
}

impl Slice {
    /// One for each of the summary's cells and objects, costliest first.
    pub fn all(scan: &Scan, summary: &Summary) -> Vec<Self> {
        let cost = |sums: &Sums| Reverse(sums.cost(&summary.loads));
        let pairs = summary.matrix.cells.iter().k_smallest_by_key(MAX_PAIRS, |(pair, (sums, _))| (cost(sums), **pair));
        let pairs = pairs.map(|(&(from, home), _)| (Choice::Nodes(from, home), Pair { from, home }));
        let objects = summary.objects.iter().map(|(name, _)| {
            (Choice::Object(name.clone()), Named { object: name.as_deref().map(|name| scan.names.intern(name)) })
        });
        let is_listed =
            Condition::one_of(Column::ObjectName, objects.clone().map(|(_, key)| Name::to_column(key.object)));

        let [a, b, c] = queries::<Pair>(scan, &summary.matrix.counted().condition());
        let [d, e, f] = queries::<Named>(scan, &is_listed);
        let [a, b, c, d, e, f] = scan.run([a, b, c, d, e, f]);
        let mut slices = Self::cut(scan, summary, pairs, [&a, &b, &c]);
        slices.extend(Self::cut(scan, summary, objects, [&d, &e, &f]));
        slices.sort_by_key(|slice| cost(&slice.loads));
        slices
    }

    /// Each choice comes with the key of its groups in the answers to [`queries`].
    fn cut<K: GroupKey + Eq + Hash>(
        scan: &Scan,
        summary: &Summary,
        choices: impl Iterator<Item = (Choice, K)>,
        [by_level, by_object, by_code]: [&Groups; 3],
    ) -> Vec<Self> {
        let mut tables = [by_level, by_object, by_code].map(members::<K>);
        let server = by_level.key_reader::<Server>();
        let slice = |(choice, key)| {
            let [levels, objects, code] = tables.each_mut().map(|table| table.remove(&key).unwrap_or_default());
            let levels = levels.into_iter().map(|group| {
                (Level::from_repr(server(group).level), *by_level.sums(group), by_level.spread(group).clone())
            });
            let levels = levels.sorted_by_key(|(level, ..)| level.map_or(u64::MAX, |level| level as u64)).collect_vec();
            Self {
                choice,
                loads: levels.iter().map(|(_, sums, _)| sums).sum(),
                levels,
                objects: top::objects(scan, by_object, objects, &summary.loads, TOP),
                code: top::code(scan, by_code, code, &summary.loads, TOP),
            }
        };
        choices.map(slice).collect()
    }
}
