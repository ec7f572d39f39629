//! How a function's symbols change from one turn of a loop to the next.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::sum::{Sum, SymbolId};
use super::symbolic::{Origin, Symbolic};
use crate::resolve::code::function::{Function, Loop};

/// What a turn of the loop adds to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    By(i64),
    /// The same in every turn, but known only when the program runs.
    ByVariable,
    Irregular,
}

impl Change {
    pub const NONE: Self = Self::By(0);

    fn plus(self, factor: i64, other: Self) -> Self {
        match (self, other) {
            (Self::Irregular, _) | (_, Self::Irregular) => Self::Irregular,
            (Self::By(own), Self::By(other)) => Self::By(own.wrapping_add(factor.wrapping_mul(other))),
            _ => Self::ByVariable,
        }
    }
}

/// The changes in one loop.
pub struct Evolution {
    /// For the symbols that get their value inside the loop. The others do not change.
    changes: HashMap<SymbolId, Change>,
}

impl Evolution {
    pub fn new(function: &Function, symbolic: &Symbolic, body: &Loop) -> Self {
        let own = body.blocks.iter().flat_map(|&block| symbolic.defined[block].clone()).sorted_unstable().collect_vec();
        let stores = function.steps_of(body).filter(|&step| function.steps[step].stores.is_some());
        let stored: HashSet<&Sum> = stores.filter_map(|step| symbolic.addresses[step].as_ref()).collect();
        let mut evolution = Self { changes: own.iter().map(|&symbol| (symbol, Change::Irregular)).collect() };
        // A symbol comes after its inputs, but a carried one before its next value. So the first pass finds what is
        // invariant, the second the counters, and the third a register that holds a counter's earlier value.
        for _ in 0..3 {
            for &id in &own {
                let symbol = &symbolic.symbols[id];
                let is_invariant = match &symbol.origin {
                    Origin::Loaded(step) => symbolic.addresses[*step]
                        .as_ref()
                        .is_some_and(|address| evolution.of(address) == Change::NONE && !stored.contains(address)),
                    Origin::Computed(inputs) => inputs.iter().all(|&input| evolution.of_symbol(input) == Change::NONE),
                    Origin::Outside | Origin::Merged { .. } | Origin::Product(..) | Origin::Carried { .. } => false,
                };
                let change = match &symbol.origin {
                    _ if is_invariant => Change::NONE,
                    Origin::Product(left, right) => match (evolution.of(left), evolution.of(right)) {
                        (Change::NONE, Change::NONE) => Change::NONE,
                        (Change::Irregular, _) | (_, Change::Irregular) => Change::Irregular,
                        (Change::NONE, _) | (_, Change::NONE) => Change::ByVariable,
                        _ => Change::Irregular,
                    },
                    Origin::Carried { next, .. } if symbol.block == body.header => evolution.carried(id, next),
                    _ => Change::Irregular,
                };
                evolution.changes.insert(id, change);
            }
        }
        evolution
    }

    fn carried(&self, symbol: SymbolId, next: &[Sum]) -> Change {
        let [next] = next else { return Change::Irregular };
        if !next.symbols().contains(&symbol) {
            return self.of(next);
        }
        let added = next.plus(-1, &Sum::of(symbol));
        match added.as_constant() {
            Some(constant) => Change::By(constant),
            None if !added.symbols().contains(&symbol) && self.of(&added) == Change::NONE => Change::ByVariable,
            None => Change::Irregular,
        }
    }

    pub fn of_symbol(&self, symbol: SymbolId) -> Change {
        self.changes.get(&symbol).copied().unwrap_or(Change::NONE)
    }

    pub fn of(&self, sum: &Sum) -> Change {
        sum.terms.iter().fold(Change::NONE, |change, &(symbol, factor)| change.plus(factor, self.of_symbol(symbol)))
    }
}
