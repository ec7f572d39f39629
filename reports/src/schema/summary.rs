//! The summary's members beside its rows.

use memlat_analysis::analyses::findings::{Details, Finding, Kind};
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::model::ids::{NodeId, Pid};
use serde::Serialize;
use serde_json::json;

use super::recording::RecordingJson;
use crate::{json, wording};

/// Everything in the summary's document but `schema` and `rows`.
pub fn summary_members(summary: &Summary) -> json::Extras {
    let findings: Vec<_> = summary.findings.list.iter().map(|finding| FindingJson::new(finding, summary)).collect();
    vec![
        ("recording", json!(RecordingJson::new(&summary.about))),
        ("memory_bound", json!(summary.cpu_time.map(|time| time.memory_bound))),
        ("memory_bound_interval", json!(summary.cpu_time.map(|time| time.memory_bound_interval))),
        ("verdict", json!(wording::verdict::sentence(summary))),
        ("findings", json!(findings)),
        ("conclusions", json!(wording::conclusions::all(summary))),
        ("residency", json::rows(summary.residencies.table())),
        ("cpu_time", json!(summary.cpu_time)),
    ]
}

/// A finding's words and facts, in one flat object. Facts that do not apply to its kind are null.
#[derive(Serialize)]
pub struct FindingJson<'a> {
    kind: Kind,
    summary: String,
    evidence: String,
    change: String,
    saving: f64,
    saving_of: &'static str,
    object: Option<&'a str>,
    process: Option<Pid>,
    function: Option<&'a str>,
    source_line: Option<&'a str>,
    module: Option<&'a str>,
    samples: u64,
    share: f64,
    share_interval: [f64; 2],
    #[serde(flatten)]
    facts: Facts<'a>,
}

#[derive(Default, Serialize)]
struct Facts<'a> {
    first_touch: Option<&'a str>,
    home_node: Option<NodeId>,
    reader_nodes: Option<&'a [NodeId]>,
    r#type: Option<&'a str>,
    fields: Option<Vec<&'a str>>,
    stride: Option<u64>,
    element_bytes: Option<u64>,
    used_bytes: Option<u64>,
    bytes_per_second: Option<f64>,
    bytes: Option<u64>,
    faults: Option<u64>,
}

impl<'a> FindingJson<'a> {
    pub fn new(finding: &'a Finding, summary: &Summary) -> Self {
        let words = wording::findings::words(finding, summary);
        let code = finding.code.as_ref();
        Self {
            kind: finding.kind,
            summary: words.summary,
            evidence: words.evidence,
            change: match wording::findings::command(finding, summary) {
                Some(command) => format!("{}. To measure it: {command}", words.change.trim_end_matches('.')),
                None => words.change,
            },
            saving: finding.saving,
            saving_of: wording::findings::saving_of(summary.findings.cost_of(finding)),
            object: finding.data.as_ref().map(|data| &*data.name),
            process: finding.process,
            function: code.and_then(|code| code.function.as_deref()),
            source_line: code.and_then(|code| code.source_line.as_deref()),
            module: code.and_then(|code| code.module.as_deref()),
            samples: finding.measure.samples,
            share: finding.measure.share,
            share_interval: finding.measure.interval,
            facts: Facts::new(&finding.details),
        }
    }
}

impl<'a> Facts<'a> {
    fn new(details: &'a Details) -> Self {
        match details {
            Details::Placement(placement) => Self {
                first_touch: placement.filling.as_ref().and_then(|filling| filling.code.as_deref()),
                home_node: Some(placement.home),
                reader_nodes: Some(&placement.readers),
                ..Self::default()
            },
            Details::Walk(walk) => Self {
                r#type: walk.fields.as_ref().map(|fields| &*fields.type_name),
                fields: walk.fields.as_ref().map(|fields| fields.paths.iter().map(|path| &**path).collect()),
                stride: walk.profile.stride,
                element_bytes: walk.profile.element_bytes,
                used_bytes: walk.profile.used_bytes,
                bytes_per_second: walk.profile.loop_bytes_per_second,
                ..Self::default()
            },
            Details::SmallPages(pages) => Self { bytes: Some(pages.bytes), ..Self::default() },
            Details::Churn(churn) => Self { bytes: Some(churn.bytes), faults: Some(churn.faults), ..Self::default() },
            Details::Contention(_) | Details::TlbMisses(_) | Details::BufferPoolMisses => Self::default(),
        }
    }
}
