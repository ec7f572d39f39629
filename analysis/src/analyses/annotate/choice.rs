//! Finds the function or type that a user means by a name.

use std::sync::Arc;

use itertools::Itertools;
use wildmatch::WildMatch;

/// An error lists at most this many names.
const SUGGESTIONS: usize = 5;

/// Why there is nothing to annotate. The names are the costliest first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoMatch {
    /// No sample has a function, or a type.
    NothingSampled,
    /// Nothing that was sampled has that name. These are the costliest that were.
    Unknown(Vec<Arc<str>>),
    /// The name fits all of these.
    Ambiguous(Vec<Arc<str>>),
}

/// The one of `names`, which are the costliest first, that `wanted` means. It may leave out namespaces and template
/// arguments, or use `*`.
pub(super) fn choose(wanted: &str, names: impl Iterator<Item = Arc<str>>) -> Result<Arc<str>, NoMatch> {
    let names = names.unique().collect_vec();
    let wanted = wanted.trim().trim_start_matches("struct ");
    if let Some(exact) = names.iter().find(|name| ***name == *wanted) {
        return Ok(exact.clone());
    }
    let patterns = ["{}", "*::{}", "{}<*", "*::{}<*"].map(|pattern| WildMatch::new(&pattern.replace("{}", wanted)));
    let matching = names.iter().filter(|name| patterns.iter().any(|pattern| pattern.matches(name))).cloned();
    match matching.take(SUGGESTIONS).exactly_one() {
        Ok(only) => Ok(only),
        Err(_) if names.is_empty() => Err(NoMatch::NothingSampled),
        Err(several) => Err(match several.collect_vec() {
            none if none.is_empty() => NoMatch::Unknown(names.iter().take(SUGGESTIONS).cloned().collect()),
            several => NoMatch::Ambiguous(several),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_serves_while_it_is_unique() {
        let names = ["grid::step", "step_all", "Mesh::fill<double>", "a::get", "b::get"];
        let chosen = |wanted| choose(wanted, names.into_iter().map(Arc::from));
        assert_eq!(chosen("step").as_deref(), Ok("grid::step"));
        assert_eq!(chosen("fill").as_deref(), Ok("Mesh::fill<double>"));
        assert_eq!(chosen("*_all").as_deref(), Ok("step_all"));
        assert_eq!(chosen("get"), Err(NoMatch::Ambiguous(vec!["a::get".into(), "b::get".into()])));
        assert!(matches!(chosen("stop"), Err(NoMatch::Unknown(costliest)) if costliest.len() == 5));
    }
}
