//! What each call stack costs.

use std::sync::Arc;

use itertools::Itertools;

use super::{Query, Scan};
use crate::model::name::Name;
use crate::model::sample::Column;

/// Each call stack of a load, outermost function first and joined by `;`, with its [cost](super::Sums::cost). Sorted.
pub fn stack_costs(scan: &Scan) -> Vec<(Arc<str>, u128)> {
    let [groups] = scan.run([scan.loads(Query::by(&[Column::Stack]))]);
    let total = groups.total();
    let stacks = groups.iter().filter_map(|(key, sums)| Some((Name::from_column(key[0])?.text(), sums.cost(&total))));
    stacks.filter(|(_, cost)| *cost > 0).sorted_unstable().collect()
}
