//! Turns cycles into time.

use itertools::Itertools;

use super::Scan;

/// Recordings whose cores ran further apart than this have no common figure in nanoseconds.
const MAX_FREQUENCY_RATIO: f64 = 1.05;

impl Scan<'_> {
    /// Cycles per nanosecond, if that was measured for every recording and they agree.
    pub fn core_gigahertz(&self) -> Option<f64> {
        let all: Vec<u64> = self.recordings.iter().map(|recording| recording.core_hertz()).collect::<Option<_>>()?;
        let (&slowest, &fastest) = all.iter().minmax().into_option()?;
        let [slowest, fastest] = [slowest, fastest].map(|hertz| hertz as f64 / 1e9);
        (slowest > 0.0 && fastest <= slowest * MAX_FREQUENCY_RATIO).then(|| slowest.midpoint(fastest))
    }
}
