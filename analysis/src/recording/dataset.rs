//! Several recordings whose figures can be added or compared.

use super::Recording;
use crate::model::header::{Header, LatencyKind, Source};
use crate::model::memory_speed::MemorySpeed;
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

/// The cache that a guest gets changes from one probe to the next. Judged by their own, identical runs would differ in
/// what is cached. The smallest is the one that a program could count on.
fn common_speed(all: &[Recording], own: &Recording) -> Option<MemorySpeed> {
    let alike = all.iter().filter(|other| other.header.processor == own.header.processor);
    alike.filter_map(Recording::memory_speed).min_by_key(|speed| speed.cache_bytes).copied()
}

impl Dataset {
    /// Joins recordings that are alike.
    pub fn new(recordings: impl IntoIterator<Item = Recording>) -> Result<Self, Mismatch> {
        let names = Names::default();
        let recordings = Vec::from_iter(recordings);
        let speeds: Vec<_> = recordings.iter().map(|recording| common_speed(&recordings, recording)).collect();
        let joined = recordings.into_iter().zip(speeds).enumerate();
        let recordings: Vec<_> =
            joined.map(|(position, (recording, speed))| recording.in_dataset(position, &names, speed)).collect();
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
