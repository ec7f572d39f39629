//! The rules of `--fail-if`.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::{Change, Diff, Figure, Subject};
use crate::query::table::Unit;

/// A limit on the change of an overall figure: `remote_share>+0.05` or `latency_p99>+20%`.
#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    text: String,
    figure: Figure,
    is_ceiling: bool,
    limit: f64,
    /// Whether the limit is a part of the figure before.
    is_relative: bool,
}

/// Why some text is not a [`Gate`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum BadGate {
    #[error("a rule is FIGURE>+CHANGE or FIGURE<-CHANGE, such as 'remote_share>+0.05' (quote it for the shell)")]
    Shape,
    #[error("{0:?} is not a figure; the figures are {figures}", figures = Figure::OVERALL.iter().join(", "))]
    Figure(String),
    #[error("the limit is a change, so > takes a + and < takes a -, as in 'remote_share>+0.05'")]
    Sign,
    #[error("a share runs from 0 to 1, so it cannot change by that much; five points are +0.05 or +5%")]
    TooLarge,
}

/// What a [`Gate`] makes of a comparison.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict<'a> {
    /// The change is within the limit.
    Passed,
    /// The change is past the limit, but identical runs could differ by as much.
    Unclear(&'a Change),
    /// The change is clear, and past the limit.
    Failed(&'a Change),
    /// The figure cannot be compared, for this reason.
    Unknown(&'static str),
}

impl FromStr for Gate {
    type Err = BadGate;

    fn from_str(text: &str) -> Result<Self, BadGate> {
        let compact: String = text.split_whitespace().collect();
        let (name, limit) = compact.split_once(['>', '<']).ok_or(BadGate::Shape)?;
        let figure =
            name.to_lowercase().replace('-', "_").parse().ok().filter(|figure| Figure::OVERALL.contains(figure));
        let figure: Figure = figure.ok_or_else(|| BadGate::Figure(name.to_owned()))?;
        let (limit, is_ceiling) = (limit.trim_start_matches('='), compact.contains('>'));
        let (number, scale) = limit.strip_suffix('%').map_or((limit, 1.0), |number| (number, 100.0));
        let value = number.parse::<f64>().ok().filter(|value| value.is_finite()).ok_or(BadGate::Shape)? / scale;
        let is_share = figure.unit() == Unit::Share;
        if !number.starts_with(if is_ceiling { '+' } else { '-' }) {
            return Err(BadGate::Sign);
        }
        if is_share && value.abs() >= 1.0 {
            return Err(BadGate::TooLarge);
        }
        Ok(Self {
            text: compact.clone(),
            figure,
            is_ceiling,
            limit: value,
            is_relative: limit.ends_with('%') && !is_share,
        })
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Gate {
    /// Applies the rule.
    pub fn judge<'a>(&self, diff: &'a Diff) -> Verdict<'a> {
        let is_own = |change: &&Change| change.subject == Subject::Overall && change.figure == self.figure;
        let Some(change) = diff.changes.iter().find(is_own) else {
            return Verdict::Unknown("this source does not measure it");
        };
        let Some((before, difference)) = change.before.zip(change.difference()) else {
            return Verdict::Unknown(match self.figure {
                _ if diff.sides.iter().any(|side| side.samples == 0) => "a recording has no selected loads",
                Figure::RemoteShare => {
                    "in a recording no load left the caches, or most have no known node (perf needs --phys-data)"
                }
                _ => "a recording's samples do not say it",
            });
        };
        let limit = if self.is_relative { self.limit * before } else { self.limit };
        let is_past = if self.is_ceiling { difference > limit } else { difference < limit };
        match change.interval {
            None => Verdict::Unknown("a recording has too few samples for it"),
            _ if !is_past => Verdict::Passed,
            _ if change.is_clear() => Verdict::Failed(change),
            _ => Verdict::Unclear(change),
        }
    }
}
