//! The chunks of samples that a scan could not read.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use crate::recording::Recording;

/// What a [`Scan`](super::Scan) and its clones have found unreadable so far.
#[derive(Clone, Default)]
pub struct Damage {
    /// Pairs of a recording's position in its dataset, and a chunk.
    chunks: Arc<Mutex<BTreeSet<(usize, usize)>>>,
}

impl Damage {
    pub(super) fn add(&self, recording: &Recording, chunk: usize) {
        self.chunks.lock().unwrap_or_else(PoisonError::into_inner).insert((recording.position, chunk));
    }

    /// How many samples each of a recording's unreadable chunks held.
    pub fn in_recording(&self, recording: &Recording) -> Vec<u64> {
        let chunks = self.chunks.lock().unwrap_or_else(PoisonError::into_inner);
        let own = chunks.iter().filter(|(position, _)| *position == recording.position);
        own.filter_map(|&(_, chunk)| recording.store.chunks().get(chunk)).map(|&samples| samples.into()).collect()
    }
}
