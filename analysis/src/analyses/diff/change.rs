//! One figure before and after, and the interval of its change.

use super::estimate::{ERRORS, Estimate};
use super::figure::{Figure, Tolerance};
use super::subject::DiffSubject;
use crate::model::statistics::{Mean, student_t};
use crate::query::table::Unit;

/// The chance that an interval from the runs' own spread misses the true change.
const RISK: f64 = 0.01;
/// With fewer runs on the two sides together, their spread says less than the allowance does.
pub const MIN_RUNS_FOR_SPREAD: usize = 4;

/// One figure on both sides. A side with several runs has their mean.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// Whose it is.
    pub subject: DiffSubject,
    /// Which it is.
    pub figure: Figure,
    /// On the first side.
    pub before: Option<f64>,
    /// On the second side.
    pub after: Option<f64>,
    /// Where the difference lies, if the recordings can say.
    pub interval: Option<(f64, f64)>,
}

/// One figure over the runs of a side.
struct OverRuns {
    mean: Mean,
    /// What sampling adds to the variance of the mean.
    sampling_variance: Option<f64>,
}

impl OverRuns {
    fn new(runs: &[Option<Estimate>]) -> Option<Self> {
        let runs: Vec<Estimate> = runs.iter().copied().collect::<Option<_>>()?;
        let variances: Option<f64> = runs.iter().map(|run| Some(run.error?.powi(2))).sum();
        Some(Self {
            mean: Mean::of(runs.iter().map(|run| run.value))?,
            sampling_variance: variances.map(|sum| sum / (runs.len() as f64).powi(2)),
        })
    }
}

fn margin(before: &OverRuns, after: &OverRuns, allowance: Tolerance) -> Option<f64> {
    let sampling = ERRORS * (before.sampling_variance? + after.sampling_variance?).sqrt();
    let (before, after) = (before.mean, after.mean);
    let runs = before.count + after.count;
    if runs < MIN_RUNS_FOR_SPREAD {
        return Some(allowance.floor + allowance.spread + sampling);
    }
    let pooled_variance = (before.squares + after.squares) / (runs - 2) as f64;
    let error = (pooled_variance / before.count as f64 + pooled_variance / after.count as f64).sqrt();
    // The spread includes the sampling error, but a few runs can agree by luck.
    Some(allowance.floor + sampling.max(student_t(RISK, runs - 2)? * error))
}

impl Change {
    /// From the estimate of each run of each side. The amount of a part also gives that of the `whole` run.
    pub(super) fn new(
        subject: &DiffSubject,
        figure: Figure,
        sides: [Vec<Option<Estimate>>; 2],
        whole: Option<f64>,
    ) -> Self {
        let [before, after] = sides.map(|runs| OverRuns::new(&runs));
        let value = |side: &Option<OverRuns>| side.as_ref().map(|side| side.mean.value);
        let mut change =
            Self { subject: subject.clone(), figure, before: value(&before), after: value(&after), interval: None };
        if let (Some(before), Some(after)) = (before, after) {
            let allowance = figure.allowance(f64::midpoint(before.mean.value, after.mean.value), whole);
            if let Some(margin) = margin(&before, &after, allowance) {
                change.interval = change.difference().map(|difference| (difference, difference));
                change.widen(margin);
            }
        }
        change
    }

    /// Widens the interval, as far as the figure can change at all.
    pub(super) fn widen(&mut self, margin: f64) {
        let (Some((low, high)), Some(before)) = (self.interval, self.before) else { return };
        let (least, most) = if self.figure.unit() == Unit::Share { (-1.0, 1.0) } else { (-before, f64::INFINITY) };
        self.interval = Some(((low - margin).max(least), (high + margin).min(most)));
    }

    /// After less before.
    pub fn difference(&self) -> Option<f64> {
        Some(self.after? - self.before?)
    }

    /// Whether the interval leaves out 0.
    pub fn is_clear(&self) -> bool {
        self.interval.is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_clear(figure: Figure, before: &[f64], after: &[f64]) -> bool {
        let runs = |values: &[f64]| values.iter().map(|&value| Some(Estimate::exact(value))).collect();
        Change::new(&DiffSubject::Overall, figure, [runs(before), runs(after)], None).is_clear()
    }

    #[test]
    fn one_run_a_side_shows_only_large_changes() {
        for figure in [Figure::CpuSeconds, Figure::WallSeconds] {
            assert!(is_clear(figure, &[1.0], &[2.0]) && is_clear(figure, &[0.2], &[0.1]));
            assert!(!is_clear(figure, &[1.0], &[1.1]) && !is_clear(figure, &[0.002], &[0.008]));
        }
        assert!(is_clear(Figure::CpuSeconds, &[10.0], &[7.6]));
        assert!(!is_clear(Figure::Share, &[0.5], &[0.55]) && is_clear(Figure::Share, &[0.25], &[0.5]));
    }

    #[test]
    fn several_runs_replace_the_allowance_with_their_spread() {
        assert!(is_clear(Figure::CpuSeconds, &[1.0, 1.01, 0.99], &[1.06, 1.05, 1.07]));
        assert!(!is_clear(Figure::CpuSeconds, &[1.0, 1.6, 0.7], &[1.5, 2.1, 1.1]));
        assert!(!is_clear(Figure::CpuSeconds, &[1.0; 3], &[1.005; 3]));
    }

    #[test]
    fn identical_programs_seldom_differ_clearly() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut side = || [(); 3].map(|()| 1.0 + random.f64());
        let alarms = (0..1000).filter(|_| is_clear(Figure::CpuSeconds, &side(), &side())).count();
        assert!(alarms <= 20, "{alarms}");
    }
}
