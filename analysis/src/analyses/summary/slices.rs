//! The summary's tables again, for one pair of nodes or one object at a time.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::{CODE, CodeRow, Summary, top_code, top_objects};
use crate::model::ids::NodeId;
use crate::model::name::Name;
use crate::model::sample::{Column, Level, from_id};
use crate::query::ObjectUse;
use crate::query::{Condition, GroupId, Groups, Query, Scan, Spread, Sums};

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

/// Groups by their first values, each with the rest of its key.
type Parted<'a> = HashMap<&'a [u64], Vec<(&'a [u64], GroupId)>>;

fn parted(groups: &Groups, leading: usize) -> Parted<'_> {
    let split = groups.ids().map(|group| (groups.key(group).split_at(leading), group));
    split.map(|((first, rest), group)| (first, (rest, group))).into_group_map()
}

impl Slice {
    /// One for each of the summary's cells and objects, costliest first.
    pub fn all(scan: &Scan, summary: &Summary) -> Vec<Self> {
        let cost = |sums: &Sums| Reverse(sums.cost(&summary.loads));
        let pairs = summary.matrix.cells.iter().k_smallest_by_key(MAX_PAIRS, |(pair, (sums, _))| (cost(sums), **pair));
        let pairs = pairs.map(|(&(from, home), _)| (Choice::Nodes(from, home), vec![from_id(from), from_id(home)]));
        let name = |name: &Option<Arc<str>>| Name::to_column(name.as_deref().map(|name| scan.names.intern(name)));
        let objects = summary.objects.iter().map(|(object, _)| (Choice::Object(object.clone()), vec![name(object)]));

        let in_matrix = summary.matrix.counted().condition();
        let is_listed = Condition::one_of(Column::ObjectName, summary.objects.iter().map(|(object, _)| name(object)));
        let queries = |first: &[Column], only: &Condition| {
            let by = |rest: &[Column]| scan.loads(Query::by(&[first, rest].concat())).only(only.clone());
            [by(&[Column::Level]).with_spread(), by(&ObjectUse::COLUMNS), by(&CODE)]
        };
        let [a, b, c] = queries(&[Column::CpuNode, Column::Home], &in_matrix);
        let [d, e, f] = queries(&[Column::ObjectName], &is_listed);
        let [a, b, c, d, e, f] = scan.run([a, b, c, d, e, f]);
        let mut slices = Self::cut(scan, summary, pairs.collect(), [&a, &b, &c]);
        slices.extend(Self::cut(scan, summary, objects.collect(), [&d, &e, &f]));
        slices.sort_by_key(|slice| cost(&slice.loads));
        slices
    }

    /// Each choice comes with the values that its groups start with.
    fn cut(scan: &Scan, summary: &Summary, choices: Vec<(Choice, Vec<u64>)>, groups: [&Groups; 3]) -> Vec<Self> {
        let leading = choices.first().map_or(0, |(_, key)| key.len());
        let parts = groups.map(|groups| parted(groups, leading));
        let slice = |(choice, key): (Choice, Vec<u64>)| {
            let members = |table: usize| parts[table].get(&*key).into_iter().flatten().copied();
            let sums = |table: usize| members(table).map(move |(rest, group)| (rest, groups[table].sums(group)));
            let levels = members(0).sorted_by_key(|(rest, _)| (rest[0] == 0, rest[0]));
            let levels = levels.map(|(rest, group)| {
                (Level::from_repr(rest[0]), *groups[0].sums(group), groups[0].spread(group).clone())
            });
            Self {
                choice,
                loads: sums(0).map(|(_, sums)| sums).sum(),
                levels: levels.collect(),
                objects: top_objects(scan, sums(1), &summary.loads, TOP),
                code: top_code(scan, sums(2), &summary.loads, TOP),
            }
        };
        choices.into_iter().map(slice).collect()
    }
}
