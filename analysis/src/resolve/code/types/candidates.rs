//! Chooses among the claims that an address fits.

use std::cmp::Reverse;

use itertools::Itertools;

use super::claims::{Fit, Surroundings};
use super::path::PathLevel;
use super::width::Width;

/// How well a claim applies at a position, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// A variable has that type there.
    Current,
    /// It held on every path that leads there.
    Earlier,
    /// It holds later, or on another path.
    Elsewhere,
}

/// A claim that an address fits.
pub struct FittingClaim {
    pub fit: Fit,
    pub standing: Standing,
    pub extent: Surroundings,
}

/// The best candidate, unless an equally good one contradicts it. `width` is that of the access, if there is one.
pub fn best_of(mut candidates: Vec<FittingClaim>, width: Option<Width>) -> Option<FittingClaim> {
    let is_wide = width.is_none_or(|width| width.bytes > 1);
    candidates.sort_by_key(|it| (it.rank(is_wide), Reverse(it.breadth())));
    let best = candidates.first()?;
    // A pointer to one of a record's arrays seems to reach all its other fields too, so a scalar is no rival to a record.
    let is_rival =
        |other: &FittingClaim| other.rank(is_wide) == best.rank(is_wide) && other.is_record() == best.is_record();
    if candidates.iter().any(|other| is_rival(other) && !best.includes(other)) {
        return None;
    }
    let wider = candidates.iter().positions(|other| other.may_widen(best)).collect_vec();
    let widest = wider.iter().copied().rev().max_by_key(|&index| candidates[index].breadth()).unwrap_or(0);
    let is_agreed = wider.iter().all(|&index| candidates[widest].includes(&candidates[index]));
    Some(candidates.swap_remove(if is_agreed { widest } else { 0 }))
}

impl FittingClaim {
    fn element(&self) -> &PathLevel {
        self.fit.paths[0].element()
    }

    fn is_record(&self) -> bool {
        self.element().ty.record().is_some()
    }

    /// The lowest is the best. Any pointer may be cast to one to bytes, and an array of bytes may store anything.
    fn rank(&self, is_wide: bool) -> (bool, bool, bool, Standing) {
        let path = &self.fit.paths[0];
        (path.is_byte(), is_wide && path.ends_in_bytes(), self.fit.is_beside, self.standing)
    }

    /// The highest says the most about what lies around the address.
    fn breadth(&self) -> (Option<u64>, usize, bool, bool) {
        let levels = self.fit.paths[0].with_bases().count();
        (self.element().ty.size, levels, self.extent != Surroundings::Single, self.fit.is_in_array)
    }

    fn includes(&self, inner: &Self) -> bool {
        self.fit.paths.iter().zip(&inner.fit.paths).all(|(outer, inner)| outer.includes(inner))
    }

    /// Whether this weaker candidate can be believed about what `best` is a part of.
    fn may_widen(&self, best: &Self) -> bool {
        // On another path, a base class may be cast to another derived class. A container has only one kind of node.
        let is_cast = best.is_record() && self.element().offset == best.element().offset;
        let may_be_other = (best.element().ty.is_users_record() || is_cast) && !self.element().ty.is_node();
        let is_other_path = may_be_other && self.standing == Standing::Elsewhere;
        // What follows a header is not an array of headers.
        let is_past_header = self.element().ty.is_users_record() && self.fit.is_beside && !best.fit.is_beside;
        self.includes(best) && !is_other_path && !is_past_header
    }
}
