//! Linear expressions over symbols, which is what most addresses are.

use smallvec::{SmallVec, smallvec};

/// An index into a function's symbols.
pub type SymbolId = usize;

/// Symbols with their factors, by symbol. No factor is 0.
pub type Terms = SmallVec<[(SymbolId, i64); 2]>;

/// A constant plus some multiples of symbols. Arithmetic wraps, as the processor's does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    pub constant: i64,
    pub terms: Terms,
}

impl Sum {
    pub fn constant(constant: i64) -> Self {
        Self { constant, terms: Terms::new() }
    }

    pub fn of(symbol: SymbolId) -> Self {
        Self { constant: 0, terms: smallvec![(symbol, 1)] }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn symbols(&self) -> impl Iterator<Item = SymbolId> {
        self.terms.iter().map(|&(symbol, _)| symbol)
    }

    /// `self + factor × other`.
    pub fn plus(&self, factor: i64, other: &Self) -> Self {
        let mut sum = self.clone();
        sum.constant = sum.constant.wrapping_add(factor.wrapping_mul(other.constant));
        for &(symbol, times) in &other.terms {
            let added = factor.wrapping_mul(times);
            match sum.terms.binary_search_by_key(&symbol, |term| term.0) {
                Ok(at) => sum.terms[at].1 = sum.terms[at].1.wrapping_add(added),
                Err(at) => sum.terms.insert(at, (symbol, added)),
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        sum
    }

    pub fn times(&self, factor: i64) -> Self {
        Self::default().plus(factor, self)
    }
}
