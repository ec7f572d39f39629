//! Cuts the time of the selected samples into equal steps.

use std::ops::Range;
use std::time::Duration;

use super::Scan;
use crate::model::ids::Nanos;
use crate::model::limits;
use crate::model::quantity;
use crate::model::sample::{Column, Columns};
use crate::recording::Recording;

/// An interval that cuts a recording into more steps than a chart can show.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("that interval makes {} steps, and a chart has at most {}; try --interval {:?}", quantity::count(*steps), quantity::count(limits::CHART_STEPS), Duration::from_nanos(*enough))]
pub struct TooManySteps {
    steps: u64,
    enough: Nanos,
}

/// Steps that start at multiples of their length, as those of [`Column::Interval`] do.
#[derive(Clone, Debug)]
pub struct Steps {
    length: Nanos,
    /// The numbers of the steps, from the recording's start.
    numbers: Range<u64>,
    /// The time that has samples. The first and the last step can reach beyond it.
    covered: Range<Nanos>,
}

impl Steps {
    /// Steps of the `given` length, or else at most `most` round ones with about `samples_each` or more.
    pub fn new(scan: &Scan, given: Option<Nanos>, most: u64, samples_each: u64) -> Result<Self, TooManySteps> {
        let (first, last, samples) = extent(scan);
        let wanted = (samples / samples_each).clamp(most.min(8), most);
        let steps = Self::of(given.unwrap_or_else(|| round_up((last - first) / wanted)), first, last);
        match steps.count() as u64 {
            steps @ limits::CHART_STEPS.. => {
                Err(TooManySteps { steps, enough: round_up((last - first) / (limits::CHART_STEPS - 2)) })
            }
            _ => Ok(steps),
        }
    }

    /// About `count` steps, of any length.
    pub fn even(scan: &Scan, count: u64) -> Self {
        let (first, last, _) = extent(scan);
        Self::of((last - first) / count + 1, first, last)
    }

    fn of(length: Nanos, first: Nanos, last: Nanos) -> Self {
        Self { length, numbers: first / length..(last / length).saturating_add(1), covered: first..last }
    }

    /// How many there are: at least one.
    pub fn count(&self) -> usize {
        (self.numbers.end - self.numbers.start) as usize
    }

    /// The scan whose [`Column::Interval`] has these steps.
    pub fn applied_to<'a>(&self, scan: &Scan<'a>) -> Scan<'a> {
        Scan { interval: self.length, ..scan.clone() }
    }

    /// The position of the step that holds a value of [`Column::Elapsed`] or [`Column::Interval`].
    #[inline]
    pub fn index(&self, elapsed: u64) -> Option<usize> {
        let number = elapsed.checked_sub(1)? / self.length;
        Some((number.clamp(self.numbers.start, self.numbers.end - 1) - self.numbers.start) as usize)
    }

    /// The seconds from the recording's start to the middle of a step.
    pub fn middle(&self, step: usize) -> f64 {
        self.seconds(step as f64 + 0.5)
    }

    /// How much of a step was recorded, from 0 to 1. It is 1 for all but the first and the last.
    pub fn coverage(&self, step: usize) -> f64 {
        let covered = self.edge(step + 1).saturating_sub(self.edge(step));
        covered as f64 / self.length as f64
    }

    /// When a step begins, or with [`Self::count`], when the last ends. The outer edges are those of the samples.
    pub fn edge(&self, step: usize) -> Nanos {
        let round = self.numbers.start.saturating_add(step as u64).saturating_mul(self.length);
        round.clamp(self.covered.start, self.covered.end)
    }

    /// The first step's number, counted from the recording's start.
    pub fn first_number(&self) -> u64 {
        self.numbers.start
    }

    fn seconds(&self, position: f64) -> f64 {
        (self.numbers.start as f64 + position) * self.length as f64 / 1e9
    }

    /// The first and the last second.
    pub fn span(&self) -> (f64, f64) {
        (self.seconds(0.0), self.seconds(self.count() as f64))
    }

    /// How long one is.
    pub fn length(&self) -> Duration {
        Duration::from_nanos(self.length)
    }
}

/// The first and last time, and how many samples there are. It reads them only if the side-band records cannot say.
fn extent(scan: &Scan) -> (Nanos, Nanos, u64) {
    let durations: Option<Vec<Nanos>> = scan.recordings.iter().map(Recording::duration).collect();
    if let Some(longest) = durations.filter(|_| scan.filter.terms.is_empty()).and_then(|all| all.into_iter().max()) {
        return (0, longest, scan.recordings.iter().map(Recording::samples).sum());
    }
    let join = |a: (u64, u64, u64), b: (u64, u64, u64)| (a.0.min(b.0), a.1.max(b.1), a.2 + b.2);
    let none = (u64::MAX, 0, 0);
    let parts = scan.fold(
        Columns::of(&[Column::Elapsed]),
        || none,
        |extent, batch, rows| {
            let times = rows.iter().filter_map(|&row| batch[Column::Elapsed][row as usize].checked_sub(1));
            *extent = times.map(|time| (time, time, 1)).fold(*extent, join);
        },
    );
    let (first, last, samples) = parts.into_iter().fold(none, join);
    (first.min(last), last, samples)
}

/// The next 1, 2 or 5 times a power of ten, from a microsecond up.
fn round_up(nanos: Nanos) -> Nanos {
    let mut round = (3..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    round.find(|&step| step >= nanos).unwrap_or(nanos)
}
