//! Address ranges that replace each other over time.

use std::ops::Range;

use itertools::Itertools;

use super::window::Window;
use crate::model::ids::Nanos;

/// From `since` on, `range` holds `value`, until a later span covers it.
#[derive(Clone, Debug)]
pub struct Span<T> {
    pub range: Range<u64>,
    pub since: Nanos,
    pub value: T,
}

/// A segment tree over the ranges' bounds. A span sits in at most two nodes per level, so heavy overlap (a heap that
/// grows a million times) stays near linear in size. A look-up visits only the nodes above its leaf that hold spans.
#[derive(Clone, Debug)]
pub struct Spans<T> {
    bounds: Vec<u64>,
    nodes: Vec<TreeNode>,
    /// Each node's spans, as a time and an index into `values`, ascending in both.
    entries: Vec<(Nanos, u32)>,
    values: Vec<T>,
}

#[derive(Clone, Debug, Default)]
struct TreeNode {
    entries: Range<u32>,
    /// The nearest ancestor that has entries, or 0.
    above: u32,
}

impl<T> Default for Spans<T> {
    fn default() -> Self {
        Self { bounds: Vec::new(), nodes: Vec::new(), entries: Vec::new(), values: Vec::new() }
    }
}

impl<T> Spans<T> {
    /// Of spans with equal times, the one given last wins.
    pub fn new(mut spans: Vec<Span<T>>) -> Self {
        spans.sort_by_key(|span| span.since);
        let bounds =
            spans.iter().flat_map(|span| [span.range.start, span.range.end]).sorted_unstable().dedup().collect_vec();
        let leaf = |address| bounds.len() + bounds.partition_point(|&bound| bound < address);
        let mut placed: Vec<(u32, u32)> = Vec::new();
        for (index, span) in (0..).zip(&spans) {
            let (mut low, mut high) = (leaf(span.range.start), leaf(span.range.end));
            while low < high {
                placed.extend((low % 2 == 1).then_some((low as u32, index)));
                placed.extend((high % 2 == 1).then_some((high as u32 - 1, index)));
                (low, high) = (low.div_ceil(2), high / 2);
            }
        }
        placed.sort_unstable();
        let mut nodes = vec![TreeNode::default(); 2 * bounds.len()];
        let mut next = 0;
        for node in 1..nodes.len() {
            let count = placed[next as usize..].iter().take_while(|(owner, _)| *owner as usize == node).count() as u32;
            let parent = &nodes[node / 2];
            let above = if parent.entries.is_empty() { parent.above } else { node as u32 / 2 };
            nodes[node] = TreeNode { entries: next..next + count, above };
            next += count;
        }
        let entries = placed.into_iter().map(|(_, index)| (spans[index as usize].since, index)).collect();
        Self { bounds, nodes, entries, values: spans.into_iter().map(|span| span.value).collect() }
    }

    /// What `address` held at `time`.
    pub fn at(&self, address: u64, time: Nanos) -> Option<&T> {
        self.within(address, time, &mut Window::default())
    }

    /// The same, narrowing `window` to where that holds.
    #[inline]
    pub fn within(&self, address: u64, time: Nanos, window: &mut Window) -> Option<&T> {
        let mut node = self.bounds.len() + window.bounds_up_to(&self.bounds, address).checked_sub(1)?;
        let mut latest = None;
        while node != 0 {
            let TreeNode { entries, above } = &self.nodes[node];
            latest = latest.max(window.latest(&self.entries[entries.start as usize..entries.end as usize], time));
            node = *above as usize;
        }
        latest.map(|index| &self.values[index as usize])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn agrees_with_a_linear_search(ranges in prop::collection::vec((0..40_u64, 0..20_u64, 0..10_u64), 0..30)) {
            let spans = ranges.iter().enumerate().map(|(value, &(start, length, since))| Span { range: start..start + length, since, value });
            let spans = spans.collect_vec();
            let tree = Spans::new(spans.clone());
            let number = |found: Option<&usize>| found.map_or(0, |&value| value as u64 + 1);
            let (addresses, times): (Vec<u64>, Vec<u64>) = (0..682).map(|row| row * 263 % 682).map(|row| (row / 11, row % 11)).unzip();
            let mut answers = Vec::new();
            crate::resolve::spaces::Questions { keys: [], addresses: &addresses, times: &times }
                .answer(&mut answers, |[], address, time, window| number(tree.within(address, time, window)));
            for (address, time, answer) in itertools::izip!(addresses, times, answers) {
                let holding = spans.iter().filter(|span| span.range.contains(&address) && span.since <= time);
                prop_assert_eq!(answer, number(tree.at(address, time)));
                prop_assert_eq!(tree.at(address, time), holding.max_by_key(|span| span.since).map(|span| &span.value));
            }
        }
    }
}
