//! Which of a perf.data file's events sample memory, and what their samples mean.

use itertools::Itertools;

use super::Features;
use crate::Error;
use crate::format::bytes::Bytes;
use crate::format::decode::{EventFormat, bits};
use crate::model::header::{EventInfo, Rate, Source};
use crate::model::sample::Op;

const TYPE_HARDWARE: u32 = 0;
const TYPE_SOFTWARE: u32 = 1;
const TYPE_TRACEPOINT: u32 = 2;
const TYPE_BREAKPOINT: u32 = 5;

const FLAG_EXCLUDE_KERNEL: u64 = 1 << 5;
const FLAG_FREQUENCY: u64 = 1 << 10;
const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;

/// Where the fields of `perf_event_attr` lie.
mod offset {
    pub const TYPE: usize = 0;
    pub const CONFIG: usize = 8;
    pub const SAMPLE_PERIOD: usize = 16;
    pub const SAMPLE_TYPE: usize = 24;
    pub const READ_FORMAT: usize = 32;
    pub const FLAGS: usize = 40;
    pub const CONFIG1: usize = 56;
    pub const CONFIG2: usize = 64;
    pub const BRANCH_SAMPLE_TYPE: usize = 72;
    pub const SAMPLE_REGS_USER: usize = 80;
    pub const SAMPLE_REGS_INTR: usize = 96;
}

const HW_CPU_CYCLES: u64 = 0;
const SW_CPU_CLOCK: u64 = 0;
const SW_PAGE_FAULTS: u64 = 2;
const SW_PAGE_FAULTS_MIN: u64 = 5;
const SW_PAGE_FAULTS_MAJ: u64 = 6;

const FAULT_EVENTS: [u64; 3] = [SW_PAGE_FAULTS, SW_PAGE_FAULTS_MIN, SW_PAGE_FAULTS_MAJ];
/// `mem-loads` from Sandy Bridge on, on Nehalem, and on E-cores.
const LOAD_LATENCY_EVENTS: [u64; 3] = [0x01cd, 0x100b, 0x05d0];
/// `mem-stores` from Haswell to Ice Lake, on other P-cores, and on E-cores.
const STORE_EVENTS: [u64; 3] = [0x82d0, 0x02cd, 0x06d0];
/// It must lead the load event on some processors, and its own samples mean nothing.
const AUXILIARY_EVENT: u64 = 0x8203;

pub struct RecordedEvent {
    pub name: String,
    kind: u32,
    config: [u64; 3],
    rate: Rate,
    pub excludes_kernel: bool,
    pub format: EventFormat,
    pub ids: Vec<u64>,
    /// What it is, if it can hold memory samples.
    pub source: Option<Source>,
}

impl RecordedEvent {
    /// From a `perf_event_attr` of any size. Fields that it is too old to have are zero.
    pub fn new(attr: &[u8], ids: Vec<u64>) -> Self {
        let word = |offset: usize| attr.get(offset..).and_then(|rest| Bytes(rest).u64()).unwrap_or(0);
        let (rate, flags) = (word(offset::SAMPLE_PERIOD), word(offset::FLAGS));
        let is_frequency = flags & FLAG_FREQUENCY != 0;
        Self {
            name: String::new(),
            kind: word(offset::TYPE) as u32,
            config: [word(offset::CONFIG), word(offset::CONFIG1), word(offset::CONFIG2)],
            rate: if is_frequency { Rate::Frequency(rate) } else { Rate::Period(rate) },
            excludes_kernel: flags & FLAG_EXCLUDE_KERNEL != 0,
            format: EventFormat {
                sample_type: word(offset::SAMPLE_TYPE),
                read_format: word(offset::READ_FORMAT),
                branch_sample_type: word(offset::BRANCH_SAMPLE_TYPE),
                sample_regs_user: word(offset::SAMPLE_REGS_USER),
                sample_regs_intr: word(offset::SAMPLE_REGS_INTR),
                sample_id_all: flags & FLAG_SAMPLE_ID_ALL != 0,
                period: if is_frequency { 1 } else { rate },
                op: None,
                is_amd: false,
            },
            ids,
            source: None,
        }
    }

    pub fn info(&self) -> EventInfo {
        EventInfo { name: self.name.clone(), config: self.config, rate: self.rate }
    }

    /// The latency threshold that was programmed.
    pub fn ldlat(&self) -> Option<u64> {
        let threshold = match self.source? {
            Source::Ibs => self.config[1] & 0xfff,
            _ if LOAD_LATENCY_EVENTS.contains(&(self.config[0] & 0xffff)) => self.config[1] & 0xffff,
            _ => 0,
        };
        (threshold > 0).then_some(threshold)
    }

    fn name_by_encoding(&self) -> String {
        match (self.kind, self.config[0]) {
            (TYPE_HARDWARE, HW_CPU_CYCLES) => "cycles".to_owned(),
            (TYPE_SOFTWARE, SW_CPU_CLOCK) => "cpu-clock".to_owned(),
            (TYPE_SOFTWARE, SW_PAGE_FAULTS) => "page-faults".to_owned(),
            (TYPE_SOFTWARE, SW_PAGE_FAULTS_MIN) => "minor-faults".to_owned(),
            (kind, config) => format!("type {kind} config {config:#x}"),
        }
    }

    /// Its source, and the operation of its samples where they do not say.
    fn meaning(&self, features: &Features) -> Option<(Source, Option<Op>)> {
        let code = self.config[0] & 0xffff;
        let name = self.name.to_lowercase();
        let is_ibs_pmu = features.pmu_names.get(&self.kind).unwrap_or(&name).starts_with("ibs_op");
        match self.kind {
            TYPE_SOFTWARE if FAULT_EVENTS.contains(&self.config[0]) && self.format.has(bits::ADDR) => {
                Some((Source::Faults, Some(Op::Fault)))
            }
            TYPE_SOFTWARE | TYPE_TRACEPOINT | TYPE_BREAKPOINT => None,
            _ if !self.format.has(bits::ADDR | bits::DATA_SRC | bits::WEIGHT | bits::WEIGHT_STRUCT) => None,
            // AMD's driver also turns precise core events into IBS.
            _ if is_ibs_pmu || features.processor.is_amd() => Some((Source::Ibs, None)),
            _ if code == AUXILIARY_EVENT => None,
            _ if LOAD_LATENCY_EVENTS.contains(&code) || name.contains("mem-loads") => {
                Some((Source::Pebs, Some(Op::Load)))
            }
            _ if STORE_EVENTS.contains(&code) => Some((Source::Pebs, Some(Op::Store))),
            _ => Some((Source::Pebs, None)),
        }
    }
}

/// Gives the events their names and meanings.
pub fn describe(events: &mut [RecordedEvent], features: &Features) {
    for (index, event) in events.iter_mut().enumerate() {
        let by_id = event.ids.iter().find_map(|id| features.event_names_by_id.get(id));
        event.name = features.event_names.get(index).or(by_id).cloned().unwrap_or_else(|| event.name_by_encoding());
        let meaning = event.meaning(features);
        event.source = meaning.map(|(source, _)| source);
        event.format.is_amd = event.source == Some(Source::Ibs);
        event.format.op = meaning.and_then(|(_, op)| op);
    }
}

/// The best source that has memory samples, and which events belong to it.
pub fn choose(events: &[RecordedEvent], has_memory_samples: &[bool]) -> Option<(Source, Vec<bool>)> {
    [Source::Pebs, Source::Ibs, Source::Faults].into_iter().find_map(|source| {
        let kept = events.iter().zip(has_memory_samples).map(|(event, &has)| has && event.source == Some(source));
        Some((source, kept.collect_vec())).filter(|(_, kept)| kept.contains(&true))
    })
}

pub fn no_memory_samples(events: &[RecordedEvent]) -> Error {
    Error::NoMemorySamples(events.iter().map(|event| event.name.clone()).unique().collect())
}
