//! What `memlat try` measured.

use memlat_analysis::query::table::{Field, Table, Unit, Value};

/// What one run used, or the mean of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct RunUsage {
    pub wall_seconds: f64,
    /// User and system time, with that of the children that the command waited for.
    pub cpu_seconds: f64,
    /// The peak resident size of the largest process.
    pub peak_bytes: u64,
}

/// A ratio of two figures, and where it lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// A changed command against the unchanged one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Effect {
    /// Unchanged wall time over changed wall time.
    pub speedup: Ratio,
    /// Changed CPU time over unchanged CPU time.
    pub cpu: Ratio,
    /// The same for peak memory.
    pub peak: Ratio,
}

/// What the runs say about a change, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TrialVerdict {
    Faster,
    /// The budget ran out while a useful gain was still possible.
    Unclear,
    /// Any gain is too small to be useful.
    NoGain,
    Slower,
    Failed,
}

impl TrialVerdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Faster => "faster",
            Self::Unclear => "unclear",
            Self::NoGain => "no-gain",
            Self::Slower => "slower",
            Self::Failed => "failed",
        }
    }
}

/// The measurements of one change.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub verdict: TrialVerdict,
    /// How many runs were timed.
    pub runs: usize,
    /// Their mean.
    pub usage: Option<RunUsage>,
    /// `None` if it failed, or had fewer than two runs.
    pub effect: Option<Effect>,
    /// How it failed.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TrialRow {
    pub change: String,
    /// The changed command, quoted for a POSIX shell.
    pub command: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// The unchanged command, quoted for a POSIX shell.
    pub command: String,
    /// The mean of its timed runs.
    pub unchanged: Option<RunUsage>,
    /// How many those were.
    pub runs: usize,
    /// Best first.
    pub rows: Vec<TrialRow>,
    /// The changes that could not be tried here, each with the reason.
    pub skipped: Vec<(String, String)>,
}

impl Trial {
    /// The change to make, if one helped.
    pub fn winner(&self) -> Option<&TrialRow> {
        self.rows.first().filter(|row| row.outcome.verdict == TrialVerdict::Faster)
    }

    /// A row for each change.
    pub fn table(&self) -> Table<'_> {
        let fields = [
            Field::new("change", Unit::Label),
            Field::new("command", Unit::Label),
            Field::new("verdict", Unit::Label),
            Field::new("clear", Unit::Label),
            Field::new("runs", Unit::Number),
            Field::new("wall_seconds", Unit::Seconds),
            Field::new("cpu_seconds", Unit::Seconds),
            Field::new("peak_bytes", Unit::Bytes),
            Field::new("speedup", Unit::Number),
            Field::new("speedup_low", Unit::Number),
            Field::new("speedup_high", Unit::Number),
            Field::new("cpu_ratio", Unit::Number),
            Field::new("cpu_ratio_low", Unit::Number),
            Field::new("cpu_ratio_high", Unit::Number),
            Field::new("peak_ratio", Unit::Number),
            Field::new("peak_ratio_low", Unit::Number),
            Field::new("peak_ratio_high", Unit::Number),
            Field::new("failure", Unit::Label),
        ];
        Table::new(fields, self.rows.iter().map(TrialRow::values))
    }
}

impl TrialRow {
    fn values(&self) -> Vec<Value> {
        let Outcome { verdict, runs, usage, effect, failure } = &self.outcome;
        let mut values = vec![
            self.change.as_str().into(),
            self.command.as_str().into(),
            verdict.name().into(),
            matches!(verdict, TrialVerdict::Faster | TrialVerdict::Slower).into(),
            (*runs as u64).into(),
            usage.map(|usage| usage.wall_seconds).into(),
            usage.map(|usage| usage.cpu_seconds).into(),
            usage.map(|usage| usage.peak_bytes).into(),
        ];
        for ratio in
            [effect.map(|effect| effect.speedup), effect.map(|effect| effect.cpu), effect.map(|effect| effect.peak)]
        {
            values.push(ratio.map(|ratio| ratio.value).into());
            values.push(ratio.map(|ratio| ratio.low).into());
            values.push(ratio.map(|ratio| ratio.high).into());
        }
        values.push(failure.as_deref().into());
        values
    }
}
