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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::header::Header;
    use crate::model::sample::{Access, Batch, Column, Op};
    use crate::model::sideband::Sideband;
    use crate::query::table::Value;
    use crate::query::{Breakdown, Key};
    use crate::recording::{Dataset, Recording};

    fn recording(hertz: Option<u64>) -> Recording {
        let mut batch = Batch::default();
        batch.push(&[(Column::Latency, 250), (Column::Access, Access::new(Op::Load).0)]);
        let sideband = hertz.map(|hertz| Sideband::CoreFrequency { hertz }).into_iter().collect();
        Recording::in_memory(Header::default(), sideband, &[batch])
    }

    /// The mean in nanoseconds of recordings at these frequencies, if the table has that column.
    fn mean_nanos(frequencies: &[Option<u64>]) -> Option<Value> {
        let dataset = Dataset::new(frequencies.iter().map(|&hertz| recording(hertz))).unwrap();
        let breakdown = Breakdown::new(&Scan::new(&dataset), &[Key::Level], None);
        let mut table = breakdown.table();
        let column = table.fields.iter().position(|field| field.name == "latency_mean_ns")?;
        Some(table.rows.next()?.remove(column))
    }

    #[test]
    fn nanoseconds_need_one_frequency_for_all_recordings() {
        let usual = Some(2_500_000_000);
        assert_eq!(mean_nanos(&[usual, usual]), Some(100.0.into()));
        assert_eq!(mean_nanos(&[usual, None]), None);
        assert_eq!(mean_nanos(&[usual, Some(3_000_000_000)]), None);
    }
}
