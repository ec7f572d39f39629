//! Decides from paired runs whether a change helps.
//!
//! A round runs the unchanged command and each change once, in random order. A change's figure for the round is the
//! logarithm of its ratio to the unchanged run, so whatever slows the whole round cancels out. The interval is
//! Student's, over rounds.
//!
//! Trying several changes, and looking at each several times, gives chance many openings. So one risk of 5% is divided
//! among all of them: evenly among the changes, and for each change half to its last look and half to the earlier ones.

use memlat_analysis::model::statistics::Mean;
use memlat_reports::trial::{Effect, Ratio, RunUsage, TrialVerdict};

/// The chance that any speedup's interval, at any look, misses the truth. Half of such misses are false gains.
const RISK: f64 = 0.05;
/// The first look. Fewer rounds say too little about the spread.
pub const MIN_ROUNDS: usize = 5;
/// The size of the environment alone moves some programs by this much, so less is neither a gain nor a loss.
const NEGLIGIBLE: f64 = 1.01;
/// A change that cannot reach this speedup is not worth more runs.
const USEFUL: f64 = 1.03;
/// A winner runs until its interval is within this factor of its speedup, and within half of its gain.
const PRECISE: f64 = 1.2;

/// The runs of one round.
#[derive(Clone, Copy, Debug)]
pub struct PairedRuns {
    pub unchanged: RunUsage,
    pub changed: RunUsage,
}

/// When the measurements are looked at, and how much risk each look may take.
pub struct Looks {
    /// The rounds after which to look, but for the last.
    early: Vec<usize>,
    risk_per_change: f64,
}

impl Looks {
    pub fn new(max_rounds: usize, changes: usize) -> Self {
        let rounds = std::iter::successors(Some(MIN_ROUNDS), |rounds| Some(rounds + rounds.div_ceil(2)));
        Self {
            early: rounds.take_while(|&rounds| rounds < max_rounds).collect(),
            risk_per_change: RISK / changes as f64,
        }
    }

    /// The risk of the look after this many rounds, if there is one.
    pub fn early_risk(&self, rounds: usize) -> Option<f64> {
        self.early.contains(&rounds).then(|| self.risk_per_change / 2.0 / self.early.len() as f64)
    }

    /// The risk of the look that is taken when the runs or the time are spent.
    pub fn last_risk(&self) -> f64 {
        if self.early.is_empty() { self.risk_per_change } else { self.risk_per_change / 2.0 }
    }
}

/// The effect of a change, with intervals at this risk. It needs two pairs.
pub fn effect(pairs: &[PairedRuns], risk: f64) -> Option<Effect> {
    let ratio = |of: fn(&PairedRuns) -> (f64, f64)| {
        // A very short run can be charged no CPU time at all.
        let logarithm = |(above, below): (f64, f64)| (above.max(1e-6) / below.max(1e-6)).ln();
        let mean = Mean::of(pairs.iter().map(of).map(logarithm))?;
        let margin = mean.margin(risk)?;
        Some(Ratio { value: mean.value.exp(), low: (mean.value - margin).exp(), high: (mean.value + margin).exp() })
    };
    Some(Effect {
        speedup: ratio(|pair| (pair.unchanged.wall_seconds, pair.changed.wall_seconds))?,
        cpu: ratio(|pair| (pair.changed.cpu_seconds, pair.unchanged.cpu_seconds))?,
        peak: ratio(|pair| (pair.changed.peak_bytes as f64, pair.unchanged.peak_bytes as f64))?,
    })
}

pub fn verdict(speedup: Ratio) -> TrialVerdict {
    if speedup.low > NEGLIGIBLE {
        TrialVerdict::Faster
    } else if speedup.high < 1.0 / NEGLIGIBLE {
        TrialVerdict::Slower
    } else if speedup.high < USEFUL {
        TrialVerdict::NoGain
    } else {
        TrialVerdict::Unclear
    }
}

/// Whether more runs would add nothing that matters.
pub fn is_settled(speedup: Ratio) -> bool {
    match verdict(speedup) {
        TrialVerdict::Faster => speedup.value / speedup.low <= PRECISE.min(speedup.value.sqrt()),
        TrialVerdict::Unclear => false,
        TrialVerdict::NoGain | TrialVerdict::Slower | TrialVerdict::Failed => true,
    }
}

pub fn mean_usage(runs: &[RunUsage]) -> Option<RunUsage> {
    let mean = |of: fn(&RunUsage) -> f64| Some(Mean::of(runs.iter().map(of))?.value);
    Some(RunUsage {
        wall_seconds: mean(|run| run.wall_seconds)?,
        cpu_seconds: mean(|run| run.cpu_seconds)?,
        peak_bytes: mean(|run| run.peak_bytes as f64)? as u64,
    })
}
