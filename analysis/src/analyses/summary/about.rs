//! What was recorded. Every report starts with this.

use itertools::Itertools;

use crate::model::header::{Header, LatencyKind, Rate, Source};
use crate::model::memory_speed::MemorySpeed;
use crate::model::sideband::Sideband;
use crate::model::warning::Warning;
use crate::query::Scan;
use crate::recording::Recording;

/// The recordings of a report, taken together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct About {
    /// What took the samples.
    pub source: Source,
    /// The threshold that was programmed, in cycles.
    pub ldlat: Option<u64>,
    /// All samples in the files, of every operation and before `--where`.
    pub samples: u64,
    /// Samples that were taken but not written.
    pub lost: u64,
    /// How often the kernel paused sampling.
    pub throttled: u64,
    /// Whether the files are whole.
    pub complete: bool,
    /// What is missing from them.
    pub defects: Vec<String>,
    /// What the recorder wants a reader to know.
    pub remarks: Vec<String>,
    /// What went wrong while recording.
    pub warnings: Vec<Warning>,
    /// All the CPU time of what was recorded, sampled or not.
    pub cpu_seconds: Option<f64>,
    /// The part of it that the timer was allowed to sample, but has no samples of.
    pub unsampled_cpu_seconds: Option<f64>,
    /// Whether `--where` chooses the operations that count as loads.
    pub selects_ops: bool,
    /// Whether perf made any of the recordings.
    pub from_perf: bool,
    /// Whether stores were sampled too.
    pub has_stores: bool,
    /// What a latency measures.
    pub latency_kind: Option<LatencyKind>,
    /// Core cycles per nanosecond, if that was measured.
    pub core_gigahertz: Option<f64>,
    /// The sampled events.
    pub events: Vec<String>,
    /// How often the first of them was sampled.
    pub rate: Option<Rate>,
    /// The length of the longest recording.
    pub seconds: Option<f64>,
    /// The first recording's command, or what it attached to.
    pub target: Option<String>,
    /// The words of that command, or none if it attached.
    pub command: Option<Vec<String>>,
    /// The variables that tuned that command's allocator.
    pub allocator_settings: Vec<String>,
    /// Whether time in the kernel was sampled.
    pub has_kernel_samples: bool,
    /// How many recordings there are.
    pub recordings: usize,
    /// Their hosts.
    pub hosts: Vec<String>,
    /// The first recording's processor.
    pub processor: Option<String>,
    /// Its nodes.
    pub nodes: Vec<u32>,
    /// How many CPUs it has.
    pub cpus: Option<usize>,
    /// Its transparent huge page mode.
    pub huge_pages: Option<String>,
    /// What the caches and the memory gave a probe after the run.
    pub memory_speed: Option<MemorySpeed>,
    /// Its `kernel.numa_balancing`.
    pub numa_balancing: Option<u32>,
    /// How many pages the kernel's balancing moved meanwhile, on its whole machine.
    pub pages_migrated: Option<u64>,
    /// The terms of `--where`.
    pub terms: Vec<String>,
}

impl About {
    /// Call this after a query, which is what finds damaged blocks.
    pub fn new(scan: &Scan) -> Self {
        let recordings = || scan.recordings.iter();
        let unknown = Header::default();
        let header = recordings().next().map_or(&unknown, |first| &first.header);
        let total = |count: fn(&Recording) -> u64| recordings().map(count).fold(0, u64::saturating_add);
        let seconds = |nanos: fn(&Recording) -> Option<u64>| -> Option<f64> {
            recordings().map(|recording| Some(nanos(recording)? as f64 / 1e9)).sum()
        };
        let defects = recordings().flat_map(|recording| scan.defects(recording)).unique().collect_vec();
        let counts = recordings().take(1).flat_map(Recording::sideband).flat_map(|record| match record {
            Sideband::Counts { values, .. } => values.as_slice(),
            _ => &[],
        });
        let migrated = counts.filter(|count| count.name == "numa_pages_migrated").filter_map(|count| count.value);
        Self {
            source: header.source,
            ldlat: header.ldlat,
            samples: scan.samples(),
            lost: total(Recording::lost),
            throttled: total(Recording::throttled),
            complete: defects.is_empty(),
            defects,
            remarks: recordings().flat_map(Recording::remarks).unique().map(str::to_owned).collect(),
            warnings: recordings().flat_map(Recording::warnings).collect(),
            cpu_seconds: seconds(Recording::cpu_time),
            unsampled_cpu_seconds: seconds(|recording| recording.coverage().unsampled_nanos),
            selects_ops: scan.load_condition().is_none(),
            from_perf: recordings().any(|recording| recording.header.from_perf),
            // Only PEBS needs an event of its own for them.
            has_stores: header.source != Source::Pebs || header.events.iter().any(|event| event.name.contains("store")),
            latency_kind: header.latency_kind(),
            core_gigahertz: scan.core_gigahertz(),
            events: header.events.iter().map(|event| event.name.clone()).collect(),
            rate: header.events.first().map(|event| event.rate),
            seconds: recordings().filter_map(Recording::duration).max().map(|nanos| nanos as f64 / 1e9),
            target: header.target.clone(),
            command: header.command.clone(),
            allocator_settings: header.allocator_settings.clone(),
            has_kernel_samples: recordings().all(|recording| recording.header.sampled_kernel),
            recordings: scan.recordings.len(),
            hosts: recordings().filter_map(|recording| recording.header.host.clone()).unique().collect(),
            processor: header.processor.name.clone(),
            nodes: header.topology.nodes.iter().map(|node| node.id.0).collect(),
            cpus: Some(header.topology.cpus.len()).filter(|&cpus| cpus > 0),
            huge_pages: header.huge_pages.clone(),
            memory_speed: recordings().find_map(Recording::memory_speed).copied(),
            numa_balancing: header.numa_balancing,
            pages_migrated: migrated.reduce(|a, b| a + b).map(|pages| pages as u64),
            terms: scan.filter.terms.clone(),
        }
    }
}
