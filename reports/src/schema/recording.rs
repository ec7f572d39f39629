//! The member `recording`, which every report on recordings has.

use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::memory_speed::MemorySpeed;
use serde::Serialize;

use crate::wording;

/// [`About`] as JSON has it.
#[derive(Serialize)]
pub struct RecordingJson<'a> {
    source: Source,
    ldlat: Option<u64>,
    samples: u64,
    lost: u64,
    throttled: u64,
    complete: bool,
    defects: &'a [String],
    remarks: Vec<String>,
    share_of: &'static str,
    latency_meaning: Option<&'static str>,
    core_ghz: Option<f64>,
    events: &'a [String],
    rate: Option<Rate>,
    seconds: Option<f64>,
    cpu_seconds: Option<f64>,
    unsampled_cpu_seconds: Option<f64>,
    target: Option<&'a str>,
    recordings: usize,
    hosts: &'a [String],
    processor: Option<&'a str>,
    nodes: &'a [u32],
    cpus: Option<usize>,
    huge_pages: Option<&'a str>,
    memory_speed: Option<MemorySpeed>,
    numa_balancing: Option<u32>,
    pages_migrated: Option<u64>,
    r#where: &'a [String],
}

impl<'a> RecordingJson<'a> {
    pub fn new(about: &'a About) -> Self {
        Self {
            source: about.source,
            ldlat: about.ldlat,
            samples: about.samples,
            lost: about.lost,
            throttled: about.throttled,
            complete: about.complete,
            defects: &about.defects,
            remarks: wording::about::remarks(about),
            share_of: wording::about::share_of(about),
            latency_meaning: about.latency_kind.map(crate::wording::latency::meaning),
            core_ghz: about.core_gigahertz,
            events: &about.events,
            rate: about.rate,
            seconds: about.seconds,
            cpu_seconds: about.cpu_seconds,
            unsampled_cpu_seconds: about.unsampled_cpu_seconds,
            target: about.target.as_deref(),
            recordings: about.recordings,
            hosts: &about.hosts,
            processor: about.processor.as_deref(),
            nodes: &about.nodes,
            cpus: about.cpus,
            huge_pages: about.huge_pages.as_deref(),
            memory_speed: about.memory_speed,
            numa_balancing: about.numa_balancing,
            pages_migrated: about.pages_migrated,
            r#where: &about.terms,
        }
    }
}
