//! What an address waits for, and what waits for a loaded value.

use std::collections::VecDeque;

use foldhash::HashSet;
use itertools::Itertools;

use super::Flow;
use super::evolution::Increment;
use super::sum::{Sum, SymbolId};
use super::symbolic::ValueOrigin;

/// How many streams are listed as an address's feeders, and how many symbols are looked at to find them.
const MAX_FEEDERS: usize = 6;
const MAX_ANCESTORS: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dependence {
    OnValues,
    OnValuesOrBranches,
}

impl Flow {
    /// The first step of each stream that an address depends on, the nearest first.
    pub(super) fn feeders(&self, address: &Sum) -> impl Iterator<Item = usize> {
        let loads = self.loads_before(address, Dependence::OnValuesOrBranches);
        loads.into_iter().map(|load| self.first_of_stream(load)).unique().take(MAX_FEEDERS)
    }

    pub(super) fn is_independent(&self, address: &Sum, index: usize) -> bool {
        let is_scattered = |load: usize| {
            self.function.loops[index].contains(self.function.block_of(load))
                && self.moving_loop(load).is_some_and(|(_, change)| change == Increment::Irregular)
        };
        !self.loads_before(address, Dependence::OnValues).into_iter().any(is_scattered)
    }

    pub(super) fn decides_a_branch(&self, step: usize) -> bool {
        let block = self.function.block_of(step);
        let mut dependent = HashSet::default();
        for id in self.symbolic.defined[block].clone() {
            let depends = match &self.symbolic.symbols[id].origin {
                ValueOrigin::Loaded(load) => *load == step,
                ValueOrigin::Computed(inputs) => inputs.iter().any(|input| dependent.contains(input)),
                ValueOrigin::Product(left, right) => {
                    left.symbols().chain(right.symbols()).any(|it| dependent.contains(&it))
                }
                ValueOrigin::Outside | ValueOrigin::Merged { .. } | ValueOrigin::Carried { .. } => false,
            };
            dependent.extend(depends.then_some(id));
        }
        self.function.blocks[block].successors.len() > 1
            && self.symbolic.flags[block].symbols().any(|flags| dependent.contains(&flags))
    }

    pub(super) fn is_given_pointer(&self, address: &Sum) -> bool {
        let is_counter = |id: SymbolId| match &self.symbolic.symbols[id].origin {
            ValueOrigin::Carried { initial, next, .. } => {
                initial.iter().all(|value| value.terms.is_empty())
                    && next.iter().all(|next| next.terms == Sum::of(id).terms)
            }
            _ => false,
        };
        let (mut pending, mut is_given) = (vec![address], false);
        for _ in 0..MAX_ANCESTORS {
            let Some(sum) = pending.pop() else { break };
            if sum.terms.is_empty() {
                continue;
            }
            let Ok(&(id, 1)) = sum.terms.iter().filter(|term| !is_counter(term.0)).exactly_one() else { return false };
            match &self.symbolic.symbols[id].origin {
                ValueOrigin::Outside => is_given = true,
                ValueOrigin::Merged { values, .. } | ValueOrigin::Carried { initial: values, .. } => {
                    pending.extend(values)
                }
                ValueOrigin::Loaded(_) => {}
                ValueOrigin::Product(..) | ValueOrigin::Computed(_) => return false,
            }
        }
        is_given
    }

    /// The loads that an address depends on, the nearest first.
    fn loads_before(&self, address: &Sum, dependence: Dependence) -> Vec<usize> {
        let mut pending: VecDeque<SymbolId> = address.symbols().collect();
        let followed = |_: &SymbolId| dependence == Dependence::OnValuesOrBranches;
        let (mut seen, mut loads) = (HashSet::default(), Vec::new());
        while let Some(id) = pending.pop_front().filter(|_| seen.len() < MAX_ANCESTORS && loads.len() < 3 * MAX_FEEDERS)
        {
            if !seen.insert(id) {
                continue;
            }
            match &self.symbolic.symbols[id].origin {
                ValueOrigin::Outside => {}
                ValueOrigin::Loaded(step) => {
                    loads.push(*step);
                    pending.extend(self.symbolic.addresses[*step].iter().flat_map(Sum::symbols));
                }
                ValueOrigin::Product(left, right) => pending.extend(left.symbols().chain(right.symbols())),
                ValueOrigin::Computed(inputs) => pending.extend(inputs),
                ValueOrigin::Merged { values, deciders } => {
                    pending
                        .extend(values.iter().flat_map(Sum::symbols).chain(deciders.iter().copied().filter(followed)));
                }
                ValueOrigin::Carried { initial, next, deciders } => {
                    pending.extend(
                        next.iter()
                            .chain(initial)
                            .flat_map(Sum::symbols)
                            .chain(deciders.iter().copied().filter(followed)),
                    );
                }
            }
        }
        loads
    }
}
