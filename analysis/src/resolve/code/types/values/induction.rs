//! Rewrites merged values that only move within one array as its start plus a number of steps.
//!
//! A pointer that starts at `a` and advances by 48 becomes `a + 48 * steps`. What is known of any element then holds
//! for all, and an address that the compiler wrote as `(b - a) + pointer` becomes `b + 48 * steps` again.

use foldhash::HashMap;
use itertools::Itertools;

use super::linear::{Linear, Meeting, Unknown, gcd};
use super::machine::{Link, MAX_TERMS, ValueTable};

/// Each round resolves at least one more level of nested loops.
const MAX_ROUNDS: usize = 8;

#[derive(Default)]
pub struct Inductions(HashMap<Meeting, Linear>);

impl Inductions {
    pub fn find(table: &ValueTable, links: &[(usize, Link)]) -> Self {
        let mut found = Self::default();
        // For each merged value, the rewrites that may mention it.
        let mut users: HashMap<Unknown, Vec<Meeting>> = HashMap::default();
        for _ in 0..MAX_ROUNDS {
            let known = found.0.len();
            // Backwards, so that inner loops come before the loops around them.
            for (_, link) in links.iter().rev() {
                if let Link::Merged { meeting, inputs } = link
                    && !found.has(*meeting)
                    && let Some(inputs) = inputs
                        .iter()
                        .map(|(input, _)| Some(found.expand(&table[(*input)?])))
                        .collect::<Option<Vec<_>>>()
                    && let Some(sum) = as_steps(*meeting, &inputs)
                {
                    // Keeping every rewrite free of the others keeps `expand` flat.
                    let merged = Unknown::Merged(*meeting);
                    let change = sum.minus(&Linear::symbol(merged));
                    let mut changed = users.remove(&merged).unwrap_or_default();
                    changed.retain(|user| found.0[user].factor_of(merged) != 0);
                    for user in &changed {
                        let earlier = &found.0[user];
                        found.0.insert(*user, folded(earlier.plus_times(earlier.factor_of(merged), &change), *user));
                    }
                    for &(symbol, _) in sum.terms.iter().filter(|(symbol, _)| matches!(symbol, Unknown::Merged(_))) {
                        users.entry(symbol).or_default().extend(changed.iter().chain([meeting]));
                    }
                    found.0.insert(*meeting, sum);
                }
            }
            if found.0.len() == known {
                break;
            }
        }
        found
    }

    fn has(&self, meeting: Meeting) -> bool {
        self.0.contains_key(&meeting)
    }

    pub fn expand(&self, linear: &Linear) -> Linear {
        let mut expanded = linear.clone();
        for &(symbol, factor) in &linear.terms {
            if let Unknown::Merged(meeting) = symbol
                && let Some(sum) = self.0.get(&meeting)
            {
                expanded = expanded.plus_times(factor, &sum.minus(&Linear::symbol(symbol)));
            }
        }
        expanded
    }
}

/// `None` if the inputs may be pointers to different things.
fn as_steps(meeting: Meeting, inputs: &[Linear]) -> Option<Linear> {
    let own = Unknown::Merged(meeting);
    let (advances, starts): (Vec<_>, Vec<_>) = inputs.iter().partition(|input| input.factor_of(own) != 0);
    let first = starts.first()?;
    if advances.iter().any(|advance| advance.factor_of(own) != 1)
        || !starts.iter().all(|start| start.anchors().eq(first.anchors()))
    {
        return None;
    }
    let advances = advances.iter().map(|advance| advance.minus(&Linear::symbol(own)));
    let distances = advances.chain(starts.iter().map(|start| start.minus(first)));
    let distances = distances.filter(|distance| distance.as_constant() != Some(0)).unique().collect_vec();
    let is_loop = starts.len() < inputs.len();
    let sum = match &*distances {
        [] => (*first).clone(),
        [distance] if !is_loop && distance.terms.is_empty() => {
            first.plus_times(distance.constant, &Linear::symbol(Unknown::Choice(meeting)))
        }
        _ => {
            let unit = distances.iter().fold(0, |unit, distance| gcd(unit, distance.divisor())) as i64;
            let descends = distances.iter().all(|distance| distance.as_constant().is_some_and(|by| by < 0));
            first
                .plus_times(if descends { unit.wrapping_neg() } else { unit }, &Linear::symbol(Unknown::Steps(meeting)))
        }
    };
    Some(folded(sum, meeting))
}

/// Puts all the indices of a long sum into one.
fn folded(sum: Linear, meeting: Meeting) -> Linear {
    if sum.terms.len() <= MAX_TERMS {
        return sum;
    }
    let anchors = sum
        .anchors()
        .take(MAX_TERMS / 2)
        .fold(Linear::constant(sum.constant), |all, anchor| all.plus(&Linear::symbol(anchor)));
    anchors.plus_times(sum.minus(&anchors).stride() as i64, &Linear::symbol(Unknown::Steps(meeting)))
}
