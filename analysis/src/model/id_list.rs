//! The kernel's notation for sets of CPUs or nodes: `0-3,8,10-11`.

use itertools::Itertools;

use crate::model::limits;

/// A list that does not follow the notation.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an id or a range of ids below {max}, such as 0-3", max = limits::CPUS)]
pub struct BadIdList(String);

/// The ids in `text`, ascending and without repeats.
pub fn parse(text: &str) -> Result<Vec<u32>, BadIdList> {
    let mut ranges = Vec::new();
    for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let id = |digits: &str| digits.trim().parse().ok().filter(|&id: &u32| id < limits::CPUS);
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = id(first).zip(id(last)).filter(|(first, last)| first <= last);
        ranges.push(range.ok_or_else(|| BadIdList(item.to_owned()))?);
    }
    ranges.sort_unstable();
    let mut ids: Vec<u32> = Vec::new();
    for (first, last) in ranges {
        let unseen = ids.last().map_or(0, |seen| seen + 1);
        ids.extend(first.max(unseen)..=last);
    }
    Ok(ids)
}

/// Writes ids in the notation that [`parse`] reads.
pub fn format(ids: impl IntoIterator<Item = impl Into<u32>>) -> String {
    ids.into_iter()
        .map(|id| id.into())
        .sorted_unstable()
        .dedup()
        .map(|id| (id, id))
        .coalesce(|run, next| if run.1 + 1 == next.0 { Ok((run.0, next.1)) } else { Err((run, next)) })
        .map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") })
        .join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_ranges_in_any_order() {
        assert_eq!(parse(" 8, 0-2,1-3\n"), Ok(vec![0, 1, 2, 3, 8]));
        assert_eq!(parse("\n"), Ok(vec![]));
    }

    #[test]
    fn refuses_what_is_not_a_list() {
        for text in ["3-1", "a", "1-", "0-4000000000", "1-2-3"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn writes_runs_as_ranges() {
        assert_eq!(format([8_u32, 0, 1, 2, 252, 253]), "0-2,8,252-253");
    }
}
