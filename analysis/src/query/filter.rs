//! The terms of `--where`.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use wildmatch::WildMatch;

use super::{Condition, Key, UnknownKey};
use crate::model::id_list;
use crate::model::ids::{LINE_BYTES, PAGE_BYTES};
use crate::model::limits;
use crate::model::quantity::{self, BadQuantity};
use crate::model::sample::Column;
use crate::query::table::Value;

/// Terms that must all hold.
#[derive(Clone, Default)]
pub struct Filter {
    pub(super) conditions: Vec<Condition>,
    pub(super) names_op: bool,
    /// The terms as they were typed.
    pub terms: Vec<String>,
}

impl Filter {
    /// The filter narrowed by conditions that the user did not type.
    pub fn and(mut self, conditions: impl IntoIterator<Item = Condition>) -> Self {
        self.conditions.extend(conditions);
        self
    }
}

impl FromIterator<Term> for Filter {
    fn from_iter<I: IntoIterator<Item = Term>>(terms: I) -> Self {
        let (terms, conditions): (Vec<_>, Vec<_>) = terms.into_iter().map(|term| (term.text, term.condition)).unzip();
        Self { names_op: conditions.iter().any(|condition| condition.column == Column::Op), conditions, terms }
    }
}

/// One term: `KEY=A,B`, `KEY!=A`, `KEY=unknown`, `latency>200` or `time<5s`.
#[derive(Clone)]
pub struct Term {
    text: String,
    condition: Condition,
}

impl fmt::Debug for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// Why some text is not a [`Term`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum BadTerm {
    #[error("a term is KEY=VALUE, KEY!=VALUE, or a comparison such as 'latency>200' (quote it for the shell)")]
    Shape,
    #[error(transparent)]
    Key(#[from] UnknownKey),
    #[error(transparent)]
    Quantity(#[from] BadQuantity),
    #[error("a comma lists values of one key; give {0:?} its own --where")]
    Joined(String),
    #[error("only latency and time can be compared with < and >")]
    Unordered,
    #[error("{value:?} is not a value of {key}; it takes {expected}")]
    Value { key: Key, value: String, expected: String },
}

/// One of the values after `=`.
enum Alternative {
    Exactly(Value),
    Between(u64, u64),
    Text(String, WildMatch),
}

impl Alternative {
    fn new(key: Key, text: &str) -> Result<Self, BadTerm> {
        let word = text.to_lowercase().replace('_', "-");
        let refuse = |expected: String| BadTerm::Value { key, value: text.to_owned(), expected };
        let unit =
            |bytes| quantity::parse_count(text).map(|address| Self::Exactly(Value::Hex(address - address % bytes)));
        if word == "unknown" {
            return Ok(Self::Exactly(Value::Null));
        }
        if let Some(words) = key.words() {
            return words.contains(&&*word).then(|| Self::Exactly(word.into())).ok_or_else(|| refuse(words.join(", ")));
        }
        Ok(match key {
            Key::CpuNode | Key::MemNode | Key::Cpu if id_list::parse(text).is_err() => {
                return Err(refuse(format!("numbers below {} and ranges such as 0-3", limits::CPUS)));
            }
            Key::CpuNode | Key::MemNode | Key::Cpu | Key::Rank => {
                let (first, last) = text.split_once('-').unwrap_or((text, text));
                Self::Between(quantity::parse_count(first)?, quantity::parse_count(last)?)
            }
            Key::PageSize => Self::Exactly(quantity::parse_size(text)?.into()),
            Key::Offset => {
                let (first, last) = text.split_once('-').unwrap_or((text, text));
                Self::Between(quantity::parse_size(first)?, quantity::parse_size(last)?)
            }
            Key::Page => unit(PAGE_BYTES)?,
            Key::Line => unit(LINE_BYTES)?,
            Key::Time => Self::Exactly((quantity::parse_time(text)?.as_nanos() as f64 / 1e9).into()),
            Key::Process | Key::Thread if let Ok(id) = text.parse::<u64>() => Self::Exactly(id.into()),
            _ => Self::Text(text.to_owned(), WildMatch::new(text)),
        })
    }

    fn matches(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Exactly(expected), _) => expected == value,
            (Self::Between(first, last), Value::Int(number)) => (first..=last).contains(&number),
            // A path also answers to its last parts.
            (Self::Text(text, pattern), Value::Text(name)) => {
                name.strip_suffix(text.as_str()).is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
                    || pattern.matches(name)
            }
            _ => false,
        }
    }
}

fn equality(key: Key, values: &str, wanted: bool) -> Result<Condition, BadTerm> {
    let mut patterns: Vec<Alternative> =
        values.split(',').map(|value| Alternative::new(key, value.trim())).try_collect()?;
    // A C++ name can hold commas itself.
    patterns.extend(Alternative::new(key, values).ok().filter(|pattern| matches!(pattern, Alternative::Text(..))));
    let column = key.parts()[0].column;
    Ok(Condition::with_names(column, move |raw, names| {
        let mut values =
            key.parts().iter().filter(|part| part.column == column).map(|part| part.value(raw, names)).enumerate();
        // A thread without a name is not an unknown thread.
        wanted
            == values.any(|(at, value)| {
                (at == 0 || value != Value::Null) && patterns.iter().any(|pattern| pattern.matches(&value))
            })
    }))
}

fn latency_equality(values: &str, wanted: bool) -> Result<Condition, BadTerm> {
    let parse =
        |value: &str| if value.trim().eq_ignore_ascii_case("unknown") { Ok(0) } else { quantity::parse_count(value) };
    let latencies: Vec<u64> = values.split(',').map(parse).try_collect()?;
    Ok(Condition::satisfying(Column::Latency, move |latency| wanted == latencies.contains(&latency)))
}

const OPERATOR_STARTS: [char; 4] = ['=', '!', '<', '>'];

/// Whether one of the values is a term itself. `line<int>` could be a C++ name, so only a key's `=` counts, or a
/// comparison of what can be compared.
fn is_term(value: &str) -> bool {
    let Some((name, rest)) = value.find(OPERATOR_STARTS).map(|at| value.split_at(at)) else { return false };
    let key = name.parse::<Key>().ok();
    let is_ordered = key == Some(Key::Time) || name.trim().eq_ignore_ascii_case("latency");
    is_ordered || key.is_some() && rest.starts_with(['=', '!'])
}

impl FromStr for Term {
    type Err = BadTerm;

    fn from_str(text: &str) -> Result<Self, BadTerm> {
        let (name, rest) = text.split_at(text.find(OPERATOR_STARTS).ok_or(BadTerm::Shape)?);
        let operators = ["!=", "==", "<=", ">=", "=", "<", ">"];
        let found = operators.into_iter().find_map(|operator| Some((operator, rest.strip_prefix(operator)?.trim())));
        let (operator, value) = found.filter(|(_, value)| !value.is_empty()).ok_or(BadTerm::Shape)?;
        if let Some(second) = value.split(',').skip(1).find(|value| is_term(value)) {
            return Err(BadTerm::Joined(second.trim().to_owned()));
        }
        let key = if name.trim().eq_ignore_ascii_case("latency") { None } else { Some(name.parse()?) };
        let condition = match (operator, key) {
            ("=" | "==" | "!=", Some(key)) => equality(key, value, operator != "!=")?,
            ("=" | "==" | "!=", None) => latency_equality(value, operator != "!=")?,
            _ => {
                let (column, bound) = match key {
                    None => (Column::Latency, quantity::parse_count(value)?),
                    Some(Key::Time) => (Column::Elapsed, quantity::parse_time(value)?.as_nanos() as u64 + 1),
                    Some(_) => return Err(BadTerm::Unordered),
                };
                // Unknown is 0 in both columns, and is neither below nor above anything.
                let range = match operator {
                    "<" => 1..=bound.saturating_sub(1),
                    "<=" => 1..=bound,
                    ">" => bound.saturating_add(1)..=u64::MAX,
                    _ => bound.max(1)..=u64::MAX,
                };
                Condition::within(column, range)
            }
        };
        Ok(Self { text: text.to_owned(), condition })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_joined_by_a_comma_are_refused_and_names_with_commas_are_not() {
        for (text, second) in [("process=1,cpu=0", "cpu=0"), ("function=a, latency>9", "latency>9")] {
            assert_eq!(text.parse::<Term>().unwrap_err(), BadTerm::Joined(second.to_owned()));
        }
        assert!("function=map<int, line<int>>::operator=(a, b)".parse::<Term>().is_ok());
    }
}
