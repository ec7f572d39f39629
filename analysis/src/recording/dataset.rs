//! Several recordings whose figures can be added or compared.

use super::Recording;
use crate::model::header::{Header, LatencyKind, Source};
use crate::model::name::Names;

/// Recordings with one source, threshold and kind of latency. They share one table of names, so a function or an
/// object is the same group in all of them.
pub struct Dataset {
    recordings: Vec<Recording>,
    names: Names,
}

/// Why the figures of two recordings do not mean the same.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// Different sources took the samples.
    #[error("the recordings are not alike: one has the source {0} and another the source {1}")]
    Source(Source, Source),
    /// They sampled loads above different latencies.
    #[error("the recordings are not alike: one has {} and another {}", threshold(*.0), threshold(*.1))]
    Threshold(Option<u64>, Option<u64>),
    /// Their processors measure different parts of a load.
    #[error("the recordings are not alike: their latencies are of different kinds, {0} and {1}")]
    Latency(LatencyKind, LatencyKind),
}

fn threshold(ldlat: Option<u64>) -> String {
    ldlat.map_or("no latency threshold".to_owned(), |cycles| format!("a threshold of {cycles} cycles"))
}

fn check_alike(a: &Header, b: &Header) -> Result<(), Mismatch> {
    if a.source != b.source {
        return Err(Mismatch::Source(a.source, b.source));
    }
    if a.ldlat != b.ldlat {
        return Err(Mismatch::Threshold(a.ldlat, b.ldlat));
    }
    match (a.latency_kind(), b.latency_kind()) {
        (Some(a), Some(b)) if a != b => Err(Mismatch::Latency(a, b)),
        _ => Ok(()),
    }
}

impl Dataset {
    /// Joins recordings that are alike.
    pub fn new(recordings: impl IntoIterator<Item = Recording>) -> Result<Self, Mismatch> {
        let names = Names::default();
        let recordings: Vec<_> = recordings
            .into_iter()
            .enumerate()
            .map(|(position, recording)| recording.in_dataset(position, &names))
            .collect();
        recordings.array_windows().try_for_each(|[a, b]| check_alike(&a.header, &b.header))?;
        Ok(Self { recordings, names })
    }

    /// In the order in which they were given.
    pub fn recordings(&self) -> &[Recording] {
        &self.recordings
    }

    /// The table of names that they share.
    pub fn names(&self) -> &Names {
        &self.names
    }
}
