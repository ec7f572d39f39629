//! Compares the CPU time that the target used with the time that the samples stand for.

use memlat_analysis::model::ids::Nanos;
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::model::warning::{Coverage, Warning};

use crate::workload::Usage;

/// There is a warning when more than one part in this many has no samples.
const TOLERATED: u64 = 10;
/// Every program loses a few periods at its start and end.
const NEGLIGIBLE: Nanos = 50_000_000;

pub struct Measured {
    /// By the recorder's own clock.
    pub cpu_nanos: Option<Nanos>,
    /// What the kernel says of the command, if all of its run was recorded.
    pub whole_run: Option<Usage>,
    /// For a source that measures CPU time.
    pub sampled_nanos: Option<Nanos>,
    pub samples_kernel: bool,
    pub short_threads: u64,
}

impl Measured {
    pub fn records(&self) -> Vec<Sideband> {
        // The clock stops before an exiting process frees its memory, and the usage lacks children that nobody waited for.
        let total = self.cpu_nanos.max(self.whole_run.map(|usage| usage.user + usage.system));
        let possible = if self.samples_kernel { total } else { self.whole_run.map(|usage| usage.user) };
        let unsampled_nanos =
            possible.zip(self.sampled_nanos).map(|(possible, sampled)| possible.saturating_sub(sampled));

        let mut records =
            vec![Sideband::Coverage(Coverage { is_whole_run: self.whole_run.is_some(), unsampled_nanos })];
        records.extend(total.map(|nanos| Sideband::CpuTime { nanos }));
        if let Some((nanos, of_nanos)) = unsampled_nanos.zip(possible)
            && nanos > NEGLIGIBLE.max(of_nanos / TOLERATED)
        {
            // A few threads cannot be the cause.
            let short_threads = if self.short_threads >= 100 { self.short_threads } else { 0 };
            records.push(Sideband::Warning(Warning::Unsampled { nanos, of_nanos, short_threads }));
        }
        records
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Nanos = 1_000_000_000;

    #[test]
    fn time_in_a_kernel_that_may_not_be_sampled_is_not_missing() {
        let records = |samples_kernel| {
            let whole_run = Some(Usage { user: SECOND, system: 2 * SECOND });
            let sampled_nanos = Some(SECOND);
            Measured { cpu_nanos: Some(2 * SECOND), whole_run, sampled_nanos, samples_kernel, short_threads: 500 }
                .records()
        };
        let covered = |nanos| Sideband::Coverage(Coverage { is_whole_run: true, unsampled_nanos: Some(nanos) });
        let total = Sideband::CpuTime { nanos: 3 * SECOND };
        let warning = Warning::Unsampled { nanos: 2 * SECOND, of_nanos: 3 * SECOND, short_threads: 500 };
        assert_eq!(records(false), [covered(0), total.clone()]);
        assert_eq!(records(true), [covered(2 * SECOND), total, Sideband::Warning(warning)]);
    }
}
