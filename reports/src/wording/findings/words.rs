//! The parts of a finding's text.

use memlat_analysis::analyses::findings::Measure;
use memlat_analysis::model::quantity::{counted, percent};

/// A finding in words.
pub struct Words {
    /// The chain from cause to cost.
    pub summary: String,
    /// The numbers behind it.
    pub evidence: String,
    /// What to do.
    pub change: String,
}

/// `48.0% (95% interval 45.1% to 50.9%, 950 samples)`.
pub fn measure(measure: &Measure) -> String {
    format!("{} {}", percent(measure.share), interval(measure))
}

/// `48.0% of the CPU time (95% interval 45.1% to 50.9%, 950 samples)`.
pub fn share_of(measure: &Measure, whole: &str) -> String {
    format!("{} of the {whole} {}", percent(measure.share), interval(measure))
}

fn interval(measure: &Measure) -> String {
    let [low, high] = measure.interval.map(percent);
    format!("(95% interval {low} to {high}, {})", counted(measure.samples, "sample"))
}
