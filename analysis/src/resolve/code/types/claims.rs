//! Statements of the form "a value of this type lies at this address", and which of them an access falls under.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use itertools::Itertools;

use super::dwarf::{Type, TypeKind};
use super::path::FieldPath;
use super::values::{Linear, Unknown};

/// More choices between two values than this in one address are not told apart.
const MAX_CHOICES: usize = 2;

/// What lies around the claimed value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surroundings {
    /// Nothing is known: it is a variable, or behind a reference.
    Single,
    /// It is behind a pointer, so it may be an element of an array.
    Pointer,
    /// The array starts at the address.
    Above,
    /// The array ends at the address.
    Below,
}

/// How a claim came about, the most reliable first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grounds {
    /// The debug information places a variable.
    Declared,
    /// A typed pointer was loaded or returned.
    Derived,
    /// It holds on some paths, and nothing is known about the others.
    Partial,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub address: Linear,
    pub ty: Rc<Type>,
    pub extent: Surroundings,
    pub evidence: Grounds,
    /// The positions at which it was seen to hold.
    pub sites: Vec<Range<usize>>,
}

/// An address under a claim.
pub struct Fit {
    /// One, or each alternative where the code chooses between fields.
    pub paths: Vec<FieldPath>,
    /// It is not in the claimed value nor at the same place in another element, but somewhere beside them.
    pub is_beside: bool,
    /// The address or the claim has an index.
    pub is_in_array: bool,
}

/// By the first symbol that may be their pointer.
#[derive(Clone, Default)]
pub struct Claims(HashMap<Unknown, Vec<Claim>>);

impl Claims {
    pub fn add(&mut self, claim: Claim) {
        let Some(anchor) = claim.address.anchors().next() else { return };
        let claims = self.0.entry(anchor).or_default();
        let is_like = |known: &&mut Claim| {
            Rc::ptr_eq(&known.ty, &claim.ty)
                && known.address == claim.address
                && (known.extent, known.evidence) == (claim.extent, claim.evidence)
        };
        let Some(known) = claims.iter_mut().rev().find(is_like) else { return claims.push(claim) };
        for site in claim.sites {
            match known.sites.last_mut() {
                Some(last) if (last.start..=last.end).contains(&site.start) => last.end = last.end.max(site.end),
                _ => known.sites.push(site),
            }
        }
    }

    /// The claims about a pointer that an address is made of.
    pub fn about<'c>(&'c self, address: &'c Linear) -> impl Iterator<Item = &'c Claim> {
        let claims = address.anchors().filter_map(|anchor| self.0.get(&anchor)).flatten();
        claims.filter(|claim| claim.address.anchors().all(|anchor| address.factor_of(anchor) == 1))
    }
}

impl Claim {
    pub fn holds_at(&self, position: usize) -> bool {
        self.sites.iter().any(|site| site.contains(&position))
    }

    /// The frame and the binary's data each have one symbol for many variables, so a pointer into them says nothing
    /// about addresses that are further away.
    pub fn reaches(&self, address: &Linear) -> bool {
        let is_among_variables = self.address.is_in_frame() || self.address.factor_of(Unknown::Image) == 1;
        let distance = address.constant.wrapping_sub(self.address.constant);
        let is_near = || self.ty.size.is_none_or(|size| (0..size as i64).contains(&distance));
        let has_index = |sum: &Linear| sum.terms.len() > 1;
        if !is_among_variables || matches!(self.ty.kind, TypeKind::Array(_)) {
            return true;
        }
        match (has_index(&self.address), has_index(address)) {
            (true, false) => false,
            // A variable's own arrays can be indexed from 1, and `fit` checks the bounds.
            (false, true) => self.extent == Surroundings::Single || is_near(),
            _ => is_near(),
        }
    }

    pub fn fit(&self, address: &Linear) -> Option<Fit> {
        let distance = address.minus(&self.address);
        let is_right_side = match self.extent {
            Surroundings::Above => distance.constant >= 0,
            Surroundings::Below => distance.constant < 0,
            Surroundings::Single | Surroundings::Pointer => true,
        };
        if !is_right_side {
            return None;
        }
        self.fit_alternatives(&distance).or_else(|| self.fit_at(&distance))
    }

    /// A tree's `child[key > node->key]`, or the conditional move between `left` and `right`.
    fn fit_alternatives(&self, distance: &Linear) -> Option<Fit> {
        let choices = distance.terms.iter().filter(|(symbol, _)| symbol.is_zero_or_one()).collect_vec();
        if !(1..=MAX_CHOICES).contains(&choices.len()) {
            return None;
        }
        let rest = choices
            .iter()
            .fold(distance.clone(), |rest, (symbol, factor)| rest.minus(&Linear::symbol(*symbol).times(*factor)));
        let offsets = choices
            .iter()
            .map(|(_, factor)| *factor)
            .powerset()
            .map(|chosen| chosen.into_iter().fold(0, i64::wrapping_add));
        let fits: Vec<Fit> = offsets.map(|offset| self.fit_at(&rest.clone().offset(offset))).collect::<Option<_>>()?;
        fits.into_iter().reduce(|mut all, fit| {
            all.paths.extend(fit.paths);
            Fit { is_beside: all.is_beside || fit.is_beside, ..all }
        })
    }

    fn fit_at(&self, distance: &Linear) -> Option<Fit> {
        let element = self.ty.element();
        let size = element.size.filter(|&size| size > 0)?;
        let mut strides = distance.terms.iter().map(|(_, factor)| factor.unsigned_abs()).collect_vec();
        let is_array = matches!(self.ty.kind, TypeKind::Array(_));
        let own_indices = self.address.terms.iter().filter(|(_, factor)| *factor != 1).collect_vec();
        let is_element =
            !own_indices.is_empty() && own_indices.iter().all(|(_, factor)| factor.unsigned_abs() % size == 0);
        let may_repeat = (is_array || is_element || self.extent != Surroundings::Single) && !element.has_flexible_end();
        if !may_repeat {
            return Some(Fit {
                paths: paths_in(&self.ty, distance.constant, &strides)?,
                is_beside: false,
                is_in_array: false,
            });
        }
        // Indexing from 1 puts the base one element before the array.
        let slack = if strides.is_empty() { 0 } else { size as i64 };
        if self.ty.size.is_some_and(|whole| is_array && !(-slack..whole as i64).contains(&distance.constant)) {
            return None;
        }
        let outer = Linear {
            constant: 0,
            terms: distance.terms.iter().copied().filter(|(_, factor)| factor.unsigned_abs() % size == 0).collect(),
        };
        let is_scalar = element.record().is_none();
        // The offset that Fortran's descriptors and strided views keep in bytes is still a whole number of scalars.
        strides.retain(|&stride| stride % size != 0 && !(is_scalar && stride == 1));
        let is_in_array = is_array
            || is_element
            || !outer.terms.is_empty()
            || self.extent != Surroundings::Pointer
            || is_scalar && !distance.terms.is_empty();
        let within_stride = match outer.stride() as i64 {
            0 => distance.constant,
            stride => distance.constant.rem_euclid(stride),
        };
        let is_beside = !is_array && self.extent != Surroundings::Below && !(0..size as i64).contains(&within_stride);
        // Indexing from 1 also puts a member array's base before its record.
        let is_before = !strides.is_empty() && !is_in_array && distance.constant < 0;
        if is_before {
            return Some(Fit { paths: paths_in(element, distance.constant, &strides)?, is_beside: true, is_in_array });
        }
        // Past a lone record there is more likely the rest of a derived class, or of the record that it is a member of.
        // Only a plain pointer to numbers is taken to have neighbours, as in `vector[2]`.
        let has_neighbours = matches!(element.kind, TypeKind::Scalar(_)) && self.address.constant == 0;
        if is_beside && !is_in_array && !has_neighbours {
            return None;
        }
        Some(Fit {
            paths: paths_in(element, distance.constant.rem_euclid(size as i64), &strides)?,
            is_beside,
            is_in_array,
        })
    }
}

/// `items[i - 1]` has its constant one element before the array, and that may be the end of another array.
fn paths_in(ty: &Rc<Type>, offset: i64, strides: &[u64]) -> Option<Vec<FieldPath>> {
    let shifts = std::iter::once(0).chain(strides.iter().min().copied());
    let paths = shifts.filter_map(|shift| FieldPath::descend(ty, shift.checked_add_signed(offset)?, strides.to_vec()));
    Some(paths.collect_vec()).filter(|paths| !paths.is_empty())
}
