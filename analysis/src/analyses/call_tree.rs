//! Call stacks merged from the outermost function in, which is what a flame graph draws.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

/// One function, reached through one chain of callers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The function. It comes from the profiled program.
    pub function: Arc<str>,
    /// The index of its caller, which is less than its own.
    pub caller: Option<usize>,
    /// How many callers it has.
    pub depth: usize,
    /// The cost of the stacks that pass through it.
    pub cost: u128,
}

/// The costliest calls of some stacks. One that was left out still counts in its callers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallTree {
    /// Each call is followed by those that it makes, in alphabetical order.
    pub calls: Vec<Call>,
    /// For each stack that was given, the index of its innermost call that was kept.
    pub innermost: Vec<Option<usize>>,
    /// The cost of all stacks.
    pub cost: u128,
}

/// A call before the cheap ones are left out.
struct CallNode<'a> {
    function: &'a str,
    caller: Option<usize>,
    cost: u128,
}

impl CallTree {
    /// From stacks as [`stack_costs`](crate::query::stack_costs) gives them. It keeps at most `most` calls.
    pub fn new(stacks: &[(Arc<str>, u128)], most: usize) -> Self {
        let mut nodes: Vec<CallNode> = Vec::new();
        let mut known: HashMap<(Option<usize>, &str), usize> = HashMap::default();
        let mut leaves = Vec::new();
        for (stack, cost) in stacks {
            let mut caller = None;
            for function in stack.split(';') {
                let node = *known.entry((caller, function)).or_insert_with(|| {
                    nodes.push(CallNode { function, caller, cost: 0 });
                    nodes.len() - 1
                });
                nodes[node].cost += cost;
                caller = Some(node);
            }
            leaves.push(caller);
        }

        // A caller costs at least as much as its callee and was made before it, so it is kept if its callee is.
        let kept = (0..nodes.len()).k_smallest_by_key(most, |&node| (Reverse(nodes[node].cost), node));
        let callees = kept.sorted_by_key(|&node| nodes[node].function).into_group_map_by(|&node| nodes[node].caller);
        let last_first = |caller| callees.get(&caller).into_iter().flatten().rev().copied();
        let mut calls: Vec<Call> = Vec::new();
        let mut call_of = vec![None; nodes.len()];
        let mut pending = last_first(None).collect_vec();
        while let Some(node) = pending.pop() {
            let CallNode { function, caller, cost } = nodes[node];
            let caller: Option<usize> = caller.and_then(|caller| call_of[caller]);
            let depth = caller.map_or(0, |caller| calls[caller].depth + 1);
            call_of[node] = Some(calls.len());
            calls.push(Call { function: function.into(), caller, depth, cost });
            pending.extend(last_first(Some(node)));
        }

        let innermost =
            |leaf| std::iter::successors(leaf, |&node: &usize| nodes[node].caller).find_map(|it| call_of[it]);
        Self { calls, innermost: leaves.into_iter().map(innermost).collect(), cost: stacks.iter().map(|it| it.1).sum() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(most: usize) -> CallTree {
        let stacks = [("main", 1), ("main2", 4), ("main;solve", 10), ("main;solve;dot", 20), ("main;init;dot", 2)];
        CallTree::new(&stacks.map(|(stack, cost)| (stack.into(), cost)), most)
    }

    fn outline(tree: &CallTree) -> String {
        tree.calls.iter().map(|call| format!("{}{}={}", ">".repeat(call.depth), call.function, call.cost)).join(" ")
    }

    #[test]
    fn stacks_merge_by_their_callers() {
        assert_eq!(outline(&tree(100)), "main=33 >init=2 >>dot=2 >solve=30 >>dot=20 main2=4");
    }

    #[test]
    fn a_call_that_is_left_out_counts_in_its_caller() {
        let tree = tree(3);
        assert_eq!(outline(&tree), "main=33 >solve=30 >>dot=20");
        assert_eq!((tree.cost, tree.innermost), (37, vec![Some(0), None, Some(1), Some(2), Some(0)]));
    }
}
