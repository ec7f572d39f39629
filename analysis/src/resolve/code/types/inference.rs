//! Follows typed pointers through a function, and picks the claim that an access falls under.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use itertools::Itertools;

use super::candidates::{FittingClaim, Standing, best_of};
use super::claims::{Claim, Claims, Fit, Grounds, Surroundings};
use super::declared::{self, targets};
use super::dwarf::{DebugInfo, Type};
use super::path::{FieldPath, PathLevel};
use super::values::{Linear, Link, Meeting, Unknown, ValueId, Values};
use super::width::Width;
use crate::resolve::code::function::Function;

/// Each round corrects the types of the values that loops carry. After half of them, what still changes is given up.
const MAX_ROUNDS: usize = 8;
/// Following pointers stops after weighing this many claims. The declared types then remain.
const MAX_WEIGHED: usize = 400_000;
/// A constant below this is a number, and one above it may be an address in a binary that is not position-independent.
const LOWEST_ADDRESS: i64 = 1 << 16;

/// Where a merged value points: into a type, at an offset.
#[derive(Clone)]
struct Pointee {
    level: PathLevel,
    extent: Surroundings,
    is_partial: bool,
}

/// What the inputs of a merged value have in common.
#[derive(Clone)]
enum Merge {
    Untyped,
    Typed(Pointee),
    Conflict,
}

impl Merge {
    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Typed(one), Self::Typed(other)) => {
                one.level.is_same(&other.level) && one.is_partial == other.is_partial
            }
            (Self::Untyped, Self::Untyped) | (Self::Conflict, Self::Conflict) => true,
            _ => false,
        }
    }
}

pub struct Inference<'f, 'a> {
    info: &'f DebugInfo<'a>,
    values: Values,
    claims: Claims,
    /// How many claims have been held against an address.
    weighed: Cell<usize>,
}

impl<'f, 'a> Inference<'f, 'a> {
    /// Prepares for questions about the accesses at `positions`.
    pub fn new(info: &'f DebugInfo<'a>, function: &Function, positions: &[usize]) -> Option<Self> {
        let mut values = Values::new(function)?;
        let claims = declared::claims(info, function, &mut values);
        let mut inference = Self { info, values, claims, weighed: Cell::new(0) };
        inference.follow_pointers(positions);
        Some(inference)
    }

    /// The work so far, in claims weighed.
    pub fn work(&self) -> usize {
        self.weighed.get()
    }

    /// The address of the access at a position.
    pub fn address_at(&self, position: usize) -> Option<Linear> {
        self.values.address_at(position)
    }

    /// At a loop's head only the inputs from before the loop are known. So each round takes their type, and then checks
    /// it against the inputs from the loop's end. The next round starts again with what survived.
    fn follow_pointers(&mut self, positions: &[usize]) {
        let links = self.values.links_behind(positions);
        links.iter().rev().for_each(|(_, link)| self.claim_inputs(link));
        let declared = self.claims.clone();
        let mut corrected: HashMap<Meeting, Merge> = HashMap::default();
        'rounds: for round in 0..MAX_ROUNDS {
            self.claims = declared.clone();
            let mut assumed = Vec::new();
            for (position, link) in &links {
                if self.weighed.get() > MAX_WEIGHED {
                    break 'rounds;
                }
                match link {
                    Link::Memory { address, value } => self.follow_memory(*address, *value, *position),
                    Link::Returned { callee, value } => self.follow_return(*callee, *value, *position),
                    Link::Merged { meeting, inputs } => {
                        let hoped = || match self.merge(inputs) {
                            Merge::Typed(pointee) => Merge::Typed(Pointee { is_partial: false, ..pointee }),
                            other => other,
                        };
                        let merge = corrected.get(meeting).cloned().unwrap_or_else(hoped);
                        if let Merge::Typed(pointee) = &merge {
                            self.claim_merged(*meeting, pointee, *position);
                        }
                        assumed.push((*meeting, inputs, merge));
                    }
                }
            }
            let mut is_settled = true;
            for (meeting, inputs, merge) in assumed {
                if self.weighed.get() > MAX_WEIGHED {
                    break 'rounds;
                }
                let is_last_chance = round >= MAX_ROUNDS / 2;
                if matches!(merge, Merge::Conflict) || is_last_chance && matches!(merge, Merge::Untyped) {
                    continue;
                }
                let checked = self.merge(inputs);
                if !checked.is_same(&merge) {
                    corrected.insert(meeting, if is_last_chance { Merge::Conflict } else { checked });
                    is_settled = false;
                }
            }
            if is_settled {
                return;
            }
        }
        self.claims = declared;
    }

    fn follow_return(&mut self, callee: u64, value: ValueId, position: usize) {
        // A larger value comes back in memory.
        let returned = self.info.return_type(callee).filter(|ty| ty.size <= Some(16));
        if let Some(path) = returned.and_then(|ty| FieldPath::descend(&ty, 0, Vec::new())) {
            self.claim_targets(targets(self.info, &path), value, position);
        }
    }

    /// A loop's variable also describes the values that it is about to take.
    fn claim_inputs(&mut self, link: &Link) {
        let Link::Merged { meeting, inputs } = link else { return };
        let merged = Linear::symbol(Unknown::Merged(*meeting));
        for claim in
            self.claims.about(&merged).filter(|claim| claim.evidence == Grounds::Declared).cloned().collect_vec()
        {
            for (input, position) in
                inputs.iter().filter_map(|(input, position)| Some((self.values.get((*input)?), *position)))
            {
                // An end marker is often an address inside the container itself, or in the frame.
                if input.constant == 0 && input.terms.len() == 1 && !input.is_in_frame() {
                    let address = claim.address.minus(&merged).plus(&input);
                    self.claims.add(Claim {
                        address,
                        evidence: Grounds::Partial,
                        sites: only_at(position),
                        ..claim.clone()
                    });
                }
            }
        }
    }

    fn follow_memory(&mut self, address: ValueId, value: ValueId, position: usize) {
        if self.values.get(value).anchors().next().is_none() {
            return;
        }
        let Some(FittingClaim { fit, .. }) = self.choose(&self.values.get(address), position, Some(Width::POINTER))
        else {
            return;
        };
        let mut each = fit.paths.iter().map(|path| targets(self.info, path));
        let first = each.next().unwrap_or_default();
        let is_alike = |other: &[(Rc<Type>, Surroundings)]| {
            first.len() == other.len() && first.iter().zip(other).all(|(one, other)| one.0.is_same(&other.0))
        };
        if each.all(|other| is_alike(&other)) {
            self.claim_targets(first, value, position);
        }
    }

    fn claim_targets(&mut self, targets: Vec<(Rc<Type>, Surroundings)>, pointer: ValueId, position: usize) {
        for (ty, extent) in targets {
            let (address, sites) = (self.values.get(pointer), only_at(position));
            self.claims.add(Claim { address, ty, extent, evidence: Grounds::Derived, sites });
        }
    }

    fn claim_merged(&mut self, meeting: Meeting, pointee: &Pointee, position: usize) {
        self.claims.add(Claim {
            address: Linear::symbol(Unknown::Merged(meeting)).offset(-(pointee.level.offset as i64)),
            ty: pointee.level.ty.clone(),
            extent: pointee.extent,
            evidence: if pointee.is_partial { Grounds::Partial } else { Grounds::Derived },
            sites: only_at(position),
        });
    }

    /// The outermost type that all the typed inputs of a merged value point into.
    fn merge(&self, inputs: &[(Option<ValueId>, usize)]) -> Merge {
        let (mut typed, mut is_partial) = (Vec::new(), false);
        for &(input, position) in inputs {
            let input = input.map(|input| self.values.get(input));
            if input.as_ref().and_then(Linear::as_constant).is_some_and(|constant| constant < LOWEST_ADDRESS) {
                continue;
            }
            match input.and_then(|input| self.choose(&input, position, None)) {
                Some(candidate) => {
                    is_partial |= candidate.standing == Standing::Elsewhere;
                    typed.push(candidate);
                }
                None => is_partial = true,
            }
        }
        let paths = || typed.iter().flat_map(|candidate| &candidate.fit.paths);
        let is_in_all = |level: &PathLevel| {
            paths().all(|path| path.with_bases().any(|other| !other.is_indexed && other.is_same(level)))
        };
        let Some(first) = paths().next() else { return Merge::Untyped };
        let Some(level) = first.with_bases().find(is_in_all) else { return Merge::Conflict };
        // A container's head stands in for the node after the last, and has only the nodes' base class.
        let node =
            paths().find(|path| path.outermost().ty.is_node() && path.with_bases().any(|base| base.is_same(&level)));
        let level = node.map_or(level, |node| node.outermost().clone());
        let may_repeat = |candidate: &FittingClaim| {
            let is_element = |path: &FieldPath| {
                path.element().is_same(&level)
                    && (candidate.extent != Surroundings::Single || candidate.fit.is_in_array)
            };
            candidate.fit.paths.iter().all(|path| is_element(path) || path.has_array_of(&level))
        };
        // A container starts with its one element inside itself, and moves to an array when it grows.
        let extent = if typed.iter().any(may_repeat) { Surroundings::Pointer } else { Surroundings::Single };
        Merge::Typed(Pointee { level, extent, is_partial })
    }

    /// Where the access at a position falls. There are several paths where the code chooses between fields.
    pub fn paths_at(&self, position: usize, width: Width) -> Option<Vec<FieldPath>> {
        let address = self.address_at(position)?;
        let FittingClaim { fit, extent, .. } = self.choose(&address, position, Some(width))?;
        // A lone reference to a scalar is usually to a field, and naming the scalar would hide that.
        let is_lone_scalar =
            fit.paths[0].element().ty.record().is_none() && extent == Surroundings::Single && !fit.is_in_array;
        let is_variable = address.is_in_frame() || address.factor_of(Unknown::Image) == 1;
        (!is_lone_scalar || is_variable).then_some(fit.paths)
    }

    /// The best claim about an address, unless an equally good one contradicts it.
    fn choose(&self, address: &Linear, position: usize, width: Option<Width>) -> Option<FittingClaim> {
        let in_image = in_image(address);
        let globals = in_image.iter().flat_map(|address| self.globals(address, position)).collect_vec();
        let claims =
            self.claims.about(address).map(|claim| (claim, address)).chain(globals.iter().zip(in_image.iter().cycle()));
        let candidate = |(claim, address): (&Claim, &Linear)| {
            self.weighed.update(|weighed| weighed + 1);
            // The compiler gives one part of the frame to several variables in turn.
            let is_out_of_scope = claim.address.is_in_frame() && !claim.holds_at(position);
            if is_out_of_scope || !claim.reaches(address) {
                return None;
            }
            let fit = claim.fit(address)?;
            let is_plausible = |path: &FieldPath| !path.is_vector() && width.is_none_or(|width| width.suits(path));
            let standing = fit.paths.iter().all(is_plausible).then(|| self.standing(claim, &fit, position))??;
            Some(FittingClaim { fit, standing, extent: claim.extent })
        };
        best_of(claims.filter_map(candidate).collect(), width)
    }

    /// `None` where the claim says too little. A `void *` that one branch casts to a record is something else in the next.
    fn standing(&self, claim: &Claim, fit: &Fit, position: usize) -> Option<Standing> {
        if claim.evidence == Grounds::Declared && claim.holds_at(position) {
            return Some(Standing::Current);
        }
        let flow = &self.values.flow;
        let block = flow.steps.partition_point(|steps| steps.end <= position);
        let own = flow.steps[block].clone();
        let is_seen_in =
            |steps: &Range<usize>| claim.sites.iter().any(|site| site.start < steps.end && steps.start < site.end);
        let is_earlier = is_seen_in(&(own.start..position + 1))
            || flow.dominators_of(block).any(|block| is_seen_in(&flow.steps[block]));
        if is_earlier && claim.evidence != Grounds::Partial {
            return Some(Standing::Earlier);
        }
        let is_library = claim.ty.record().is_some_and(|record| record.is_library);
        (is_seen_in(&own) || fit.is_in_array || is_library).then_some(Standing::Elsewhere)
    }

    /// The variables that an address within the binary may be in. `next[i - 1]` has its constant just before `next`.
    fn globals(&self, address: &Linear, position: usize) -> impl Iterator<Item = Claim> {
        let image = Linear::symbol(Unknown::Image);
        let places = [0, address.minus(&image).stride()].map(|shift| shift.wrapping_add_signed(address.constant));
        let variables =
            places.into_iter().filter_map(|place| self.info.global_at(place)).unique_by(|(start, _)| *start);
        variables.map(move |(start, ty)| Claim {
            address: image.clone().offset(start as i64),
            ty,
            extent: Surroundings::Single,
            evidence: Grounds::Declared,
            sites: only_at(position),
        })
    }
}

/// An address within the binary, written from where that is loaded.
fn in_image(address: &Linear) -> Option<Linear> {
    match address.anchors().next() {
        _ if address.factor_of(Unknown::Image) == 1 => Some(address.clone()),
        None if address.constant >= LOWEST_ADDRESS => Some(address.plus(&Linear::symbol(Unknown::Image))),
        _ => None,
    }
}

fn only_at(position: usize) -> Vec<Range<usize>> {
    std::iter::once(position..position + 1).collect()
}
