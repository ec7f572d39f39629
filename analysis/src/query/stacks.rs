//! What each call stack costs.

use std::sync::Arc;

use itertools::Itertools;

use super::{Condition, Query, Scan, Sums};
use crate::model::name::Name;
use crate::model::sample::Column;

crate::group_key! {
    struct ByStack { stack: Option<Name> = Stack }
}

/// Each call stack of a load, outermost function first and joined by `;`, with its [cost](Sums::cost), sorted;
/// and the sums of all loads.
pub fn stack_costs(scan: &Scan) -> (Vec<(Arc<str>, u128)>, Sums) {
    let [groups] = scan.run([scan.loads(Query::of::<ByStack>())]);
    let total = groups.total();
    let stacks =
        groups.typed::<ByStack>().filter_map(|(key, sums)| Some((scan.names.text(key.stack?), sums.cost(&total))));
    (stacks.filter(|(_, cost)| *cost > 0).sorted_unstable().collect(), total)
}

impl Scan<'_> {
    /// Whether any selected sample has a caller. It reads the samples.
    pub fn has_stacks(&self) -> bool {
        let [with_callers] = self.run([Query::of::<()>().only(Condition::known(Column::StackDepth))]);
        !with_callers.is_empty()
    }
}
