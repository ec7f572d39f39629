//! Where some figures come from.

use itertools::Itertools;

use crate::Recording;
use crate::model::header::Source;
use crate::query::{Scan, Sums};

/// What a reader needs to know about the samples behind a chart or a comparison.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Provenance {
    /// What took them.
    pub source: Source,
    /// How many of them the figures count.
    pub samples: u64,
    /// Whether those are only the loads.
    pub are_loads: bool,
    /// The latency threshold, in cycles.
    pub ldlat: Option<u64>,
    /// How many recordings they are from.
    pub recordings: usize,
    /// The names of the processors, each once.
    pub processors: Vec<String>,
    /// The terms of `--where`.
    pub terms: Vec<String>,
    /// Samples that were taken but not written.
    pub lost: u64,
}

impl Provenance {
    /// For figures that count `total` of a scan's samples.
    pub fn new(scan: &Scan, total: &Sums) -> Self {
        let headers = || scan.recordings.iter().map(|recording| &recording.header);
        Self {
            source: scan.source(),
            samples: total.samples,
            are_loads: scan.load_condition().is_some(),
            ldlat: headers().find_map(|header| header.ldlat),
            recordings: scan.recordings.len(),
            processors: headers().filter_map(|header| header.processor.name.clone()).unique().collect(),
            terms: scan.filter.terms.clone(),
            lost: scan.recordings.iter().map(Recording::lost).fold(0, u64::saturating_add),
        }
    }
}
