//! The rules of `--fail-if`.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::change::Change;
use super::comparison::{Basis, Diff};
use super::figure::Figure;
use crate::query::table::Unit;

/// A limit on the change of an overall figure: `cpu_seconds>+10%` or `remote_share>+0.05`.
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
    #[error("a rule is FIGURE>+CHANGE or FIGURE<-CHANGE, such as 'cpu_seconds>+10%' (quote it for the shell)")]
    Shape,
    #[error("{0:?} is not a figure; the figures are {figures}", figures = Figure::OVERALL.iter().join(", "))]
    Figure(String),
    #[error("the limit is a change, so > takes a + and < takes a -, as in 'cpu_seconds>+10%'")]
    Sign,
    #[error("a share runs from 0 to 1, so it cannot change by that much; five points are +0.05 or +5%")]
    TooLarge,
}

/// What a [`Gate`] makes of a comparison.
#[derive(Clone, Debug, PartialEq)]
pub enum GateVerdict<'a> {
    /// The change is within the limit.
    Passed,
    /// The change is past the limit, but identical runs could differ by as much.
    Unclear(&'a Change),
    /// The change is clear, and past the limit.
    Failed(&'a Change),
    /// The figure cannot be compared, for this reason.
    Unknown(Obstacle),
}

/// Why a figure cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The source does not measure it.
    NotMeasured,
    /// A recording has no selected loads.
    NoLoads,
    /// No load left the caches, or most have no known node.
    NoHomes,
    /// A recording does not hold it, or holds it only for all samples together.
    NotRecorded,
    /// A recording has too few samples.
    TooFewSamples,
    /// The runs may have done different amounts of work.
    UnknownWork,
}

impl FromStr for Gate {
    type Err = BadGate;

    fn from_str(text: &str) -> Result<Self, BadGate> {
        let text: String = text.split_whitespace().collect();
        let (name, limit) = text.split_once(['>', '<']).ok_or(BadGate::Shape)?;
        let figure = name.to_lowercase().replace('-', "_").parse().ok();
        let figure: Figure =
            figure.filter(|figure| Figure::OVERALL.contains(figure)).ok_or_else(|| BadGate::Figure(name.to_owned()))?;
        let is_ceiling = text.contains('>');
        let is_percent = limit.ends_with('%');
        let number = limit.trim_start_matches('=');
        let number = number.strip_suffix('%').unwrap_or(number);
        let value = number.parse::<f64>().ok().filter(|value| value.is_finite()).ok_or(BadGate::Shape)?;
        let limit = if is_percent { value / 100.0 } else { value };
        let is_share = figure.unit() == Unit::Share;
        if !number.starts_with(if is_ceiling { '+' } else { '-' }) {
            return Err(BadGate::Sign);
        }
        if is_share && limit.abs() >= 1.0 {
            return Err(BadGate::TooLarge);
        }
        Ok(Self { text, figure, is_ceiling, limit, is_relative: is_percent && !is_share })
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Gate {
    /// Applies the rule.
    pub fn judge<'a>(&self, diff: &'a Diff) -> GateVerdict<'a> {
        if self.figure == Figure::RemoteShare && diff.counted.is_none() {
            // On one node nothing is remote, before or after.
            return GateVerdict::Passed;
        }
        let Some(change) = diff.overall(self.figure) else { return GateVerdict::Unknown(Obstacle::NotMeasured) };
        let Some((before, difference)) = change.before.zip(change.difference()) else {
            return GateVerdict::Unknown(match self.figure {
                figure if figure.is_amount() => Obstacle::NotRecorded,
                _ if diff.sides.iter().any(|side| side.loads.samples == 0) => Obstacle::NoLoads,
                Figure::RemoteShare => Obstacle::NoHomes,
                _ => Obstacle::NotRecorded,
            });
        };
        let limit = if self.is_relative { self.limit * before } else { self.limit };
        let is_past = if self.is_ceiling { difference > limit } else { difference < limit };
        if self.figure.is_amount() && diff.basis == Basis::Unknown {
            GateVerdict::Unknown(Obstacle::UnknownWork)
        } else if change.interval.is_none() {
            GateVerdict::Unknown(Obstacle::TooFewSamples)
        } else if !is_past {
            GateVerdict::Passed
        } else if change.is_clear() {
            GateVerdict::Failed(change)
        } else {
            GateVerdict::Unclear(change)
        }
    }
}
