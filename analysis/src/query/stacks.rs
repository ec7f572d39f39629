//! What each call stack costs.

use std::sync::Arc;

use itertools::Itertools;

use super::{Query, Scan};
use crate::model::name::Name;

crate::group_key! {
    struct ByStack { stack: Option<Name> = Stack }
}

/// Each call stack of a load, outermost function first and joined by `;`, with its [cost](super::Sums::cost). Sorted.
pub fn stack_costs(scan: &Scan) -> Vec<(Arc<str>, u128)> {
    let [groups] = scan.run([scan.loads(Query::of::<ByStack>())]);
    let total = groups.total();
    let stacks =
        groups.typed::<ByStack>().filter_map(|(key, sums)| Some((scan.names.text(key.stack?), sums.cost(&total))));
    stacks.filter(|(_, cost)| *cost > 0).sorted_unstable().collect()
}
