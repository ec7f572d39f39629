//! The error for a name that nothing has.

use itertools::Itertools;

use crate::error::Problem;

/// No real name is longer, and comparing costs the product of both lengths.
const LONGEST_NAME: usize = 100;
const MIN_SIMILARITY: f64 = 0.65;
const UNKNOWN: &str = "unknown";

/// Whether the problem is that nothing has some name.
pub fn is_unknown_name(problem: &Problem) -> bool {
    problem.cause.starts_with(UNKNOWN)
}

pub(super) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Problem {
    let shown: String = name.chars().take(LONGEST_NAME).collect();
    let typed = shown.to_lowercase();
    let similarity = |known: &str| {
        let known = known.to_lowercase();
        let floor = if typed.len() > 3 && known.contains(&typed) { MIN_SIMILARITY } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&typed, &known).max(floor)
    };
    let near = known.unique().map(|known| (similarity(known), known)).filter(|near| near.0 >= MIN_SIMILARITY);
    let near = near.sorted_by(|a, b| b.0.total_cmp(&a.0)).take(3).map(|near| near.1).join(", ");
    let problem = Problem::new(format!("{UNKNOWN} {what} {shown:?}"));
    if near.is_empty() { problem } else { problem.seen(format!("similar names: {near}")) }
}
