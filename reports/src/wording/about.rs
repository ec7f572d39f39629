//! What was recorded, on which machine, and where its memory lay.

use super::shares;
use itertools::Itertools;
use memlat_analysis::analyses::summary::{About, Residencies};
use memlat_analysis::model::header::Source;
use memlat_analysis::model::id_list;
use memlat_analysis::model::quantity::{count, counted, size};

/// What a `share` in the tables is a share of.
pub fn share_of(about: &About) -> &'static str {
    if about.selects_ops { shares::operations(about.source) } else { shares::loads(about.source) }
}

/// What a reader must know about the samples.
pub fn remarks(about: &About) -> Vec<String> {
    let about_ops = about.selects_ops.then_some("--where names an op, so \"loads\" are the operations that it selects");
    let warnings = about.warnings.iter().map(super::warnings::warning).unique();
    about.remarks.iter().cloned().chain(warnings).chain(about_ops.map(str::to_owned)).collect()
}

/// The source, the threshold and the samples, in one line.
pub fn sampling(about: &About) -> String {
    let what = match (about.source, about.ldlat) {
        (Source::Timer, _) => "timer: time at loads, with no latency".to_owned(),
        (Source::Faults, _) => "faults: minor page faults, with no latency".to_owned(),
        (source, Some(cycles)) => format!("{source}: loads over {cycles} cycles"),
        (source, None) => format!("{source}: {}, with no threshold", about.events.join(", ")),
    };
    let time = about.seconds.map(|seconds| format!(" in {seconds:.2} s")).unwrap_or_default();
    let throttled = match about.throttled {
        0 => String::new(),
        times => format!(", throttled {}", counted(times, "time")),
    };
    format!("{what}; {}{time}, {} lost{throttled}", counted(about.samples, "sample"), count(about.lost))
}

/// The machine and its settings, in one line, if anything is known about it.
pub fn machine(about: &About) -> Option<String> {
    let nodes = match about.nodes.len() {
        0 => "unknown nodes".to_owned(),
        1 => "1 node".to_owned(),
        _ => format!("nodes {}", id_list::format(about.nodes.iter().copied())),
    };
    let balancing = match (about.numa_balancing, about.pages_migrated) {
        _ if about.nodes.len() <= 1 => None,
        (None, _) => None,
        (Some(0), _) => Some("NUMA balancing off".to_owned()),
        (Some(_), Some(pages)) => Some(format!("NUMA balancing moved {}", counted(pages, "page"))),
        (Some(_), None) => Some("NUMA balancing on".to_owned()),
    };
    let parts = [
        about.processor.clone(),
        about.cpus.map(|cpus| counted(cpus as u64, "CPU")),
        Some(nodes),
        about.huge_pages.as_ref().map(|mode| format!("huge pages {mode}")),
        balancing,
    ];
    let parts = parts.into_iter().flatten().join(", ");
    match about.hosts.as_slice() {
        [] => about.processor.is_some().then_some(parts),
        [host] => Some(format!("{host}: {parts}")),
        hosts => Some(format!("{}, the first with: {parts}", counted(hosts.len() as u64, "host"))),
    }
}

/// Where the largest process had its memory.
pub fn residency(residencies: &Residencies) -> Option<String> {
    let (placement, bytes_by_node) = residencies.largest()?;
    let nodes = bytes_by_node.into_iter().map(|(node, bytes)| format!("{} on node {node}", size(bytes))).join(", ");
    let policies = placement.mappings.iter().filter_map(|mapping| mapping.policy.as_ref());
    let policies = match policies.unique().join(" and ") {
        known if !known.is_empty() => known,
        _ => placement.policy.as_ref().map_or("unknown".to_owned(), |policy| format!("{policy} for the process")),
    };
    let cpus = id_list::format(placement.cpus.iter().copied());
    Some(format!(
        "At {:.1} s, process {} had {nodes}, sampled or not. Policy: {policies}. Allowed CPUs: {cpus}.",
        placement.time as f64 / 1e9,
        placement.pid
    ))
}

/// Whether the recorded command had this option or setting already, so that no hint should ask for it.
pub(super) fn was_given(about: &About, option: &str) -> bool {
    about.target.iter().chain(&about.allocator_settings).any(|given| given.contains(option))
}
