//! The findings about nodes.

use itertools::Itertools;
use memlat_analysis::analyses::findings::{Finding, Kind, Placement, Rules};
use memlat_analysis::analyses::runtime::Platform;
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::id_list;
use memlat_analysis::model::ids::NodeId;
use memlat_analysis::resolve::objects::ObjectKind;

use super::words::{Words, measure};
use crate::wording::about::was_given;
use crate::wording::names;

pub fn words(finding: &Finding, placement: &Placement, about: &About) -> Words {
    let where_to = if finding.kind == Kind::SlowTier { "go to a node without CPUs" } else { "are remote" };
    let latencies =
        placement.latencies.map(|(far, near)| format!(", and take {far:.0} cycles against {near:.0} locally"));
    Words {
        summary: summary(finding, placement),
        evidence: format!(
            "Of its loads that leave the caches, {} {where_to}{}.",
            measure(&finding.measure),
            latencies.unwrap_or_default()
        ),
        change: obstacle(finding, placement).into_iter().chain([change(finding, placement, about)]).join(" "),
    }
}

fn list(nodes: &[NodeId]) -> String {
    id_list::format(nodes.iter().copied())
}

fn on(nodes: &[NodeId]) -> String {
    format!("node{} {}", if nodes.len() == 1 { "" } else { "s" }, list(nodes))
}

fn is_of_kind(finding: &Finding, kind: ObjectKind) -> bool {
    finding.data.as_ref().is_some_and(|data| data.kind == Some(kind))
}

/// ` in ` and the code that first touched the data, if that is known.
fn in_filler(placement: &Placement) -> String {
    let code = placement.filling.as_ref().and_then(|filling| filling.code.as_ref());
    code.map(|code| format!(" in `{}`", names::short(code))).unwrap_or_default()
}

/// Why the data is where it is, as far as the recording knows.
fn cause(finding: &Finding, placement: &Placement) -> Option<String> {
    let Rules { policy, cpuset_nodes, .. } = &placement.rules;
    // An object that is named by its first touch says so already.
    let code = if is_of_kind(finding, ObjectKind::FirstTouch) { String::new() } else { in_filler(placement) };
    match (policy, cpuset_nodes) {
        (Some(policy), _) => Some(format!("by the memory policy {policy}")),
        (_, Some(nodes)) if placement.rules.decide_placement() => {
            Some(format!("because its cpuset allows only {}", on(nodes)))
        }
        _ if placement.filling.is_none() => None,
        _ if finding.kind == Kind::SerialFirstTouch => Some(format!("where one thread placed it{code}")),
        _ => Some(format!("where it was first touched{code}")),
    }
}

fn summary(finding: &Finding, placement: &Placement) -> String {
    let (home, readers) = (placement.home, on(&placement.readers));
    let (data, reading) = (names::data(finding.data.as_ref()), names::in_code(finding.code.as_ref()));
    let cause = cause(finding, placement).map(|cause| format!(", {cause},")).unwrap_or_default();
    let chain = match (finding.kind, placement.thread) {
        (_, Some(thread)) => {
            format!(
                "Thread {thread} runs on {readers} by turns, while {data}, which it reads{reading}, stays on node {home}."
            )
        }
        (Kind::SlowTier, _) => {
            format!("{data} lives on the CPU-less node {home}{cause} and is read from {readers}{reading}.")
        }
        _ if !placement.is_on_one_node => {
            format!("{data} is read from {readers}{reading}, but most of it lives elsewhere, such as on node {home}.")
        }
        _ => format!("{data} lives on node {home}{cause} and is read by threads on {readers}{reading}."),
    };
    match (placement.others, placement.thread) {
        (0, _) => chain,
        (others, Some(_)) => format!("{chain} The same goes for {others} more of the threads."),
        (others, None) => format!("{chain} The same goes for {others} more of that name."),
    }
}

/// What must go before the change can work.
fn obstacle(finding: &Finding, placement: &Placement) -> Option<String> {
    match (&placement.rules.policy, &placement.rules.cpuset_nodes) {
        _ if finding.kind == Kind::WanderingThread => None,
        (Some(policy), _) => {
            Some(format!("Replace the policy {policy}, whether numactl or the program's own mbind sets it."))
        }
        (_, Some(nodes)) if !placement.readers.iter().all(|node| nodes.contains(node)) => {
            Some(format!("Add {} to the cpuset's cpuset.mems.", on(&placement.readers)))
        }
        _ if is_of_kind(finding, ObjectKind::File) => {
            Some("Drop the file from the page cache first, since cached pages stay where they are.".to_owned())
        }
        _ => None,
    }
}

fn change(finding: &Finding, placement: &Placement, about: &About) -> String {
    let (home, readers) = (placement.home, list(&placement.readers));
    match finding.kind {
        Kind::SerialFirstTouch => format!(
            "Initialise it in parallel{}, each part by the thread that will read it. If every thread reads all of it, spread it instead: \
             numactl --interleave={readers} COMMAND",
            in_filler(placement)
        ),
        Kind::SharedByAll if finding.runtime.platform == Platform::Jvm && !was_given(about, "-XX:+UseNUMA") => {
            format!("Start the JVM with -XX:+UseNUMA, or spread its heap: numactl --interleave={readers} java ...")
        }
        Kind::SharedByAll => format!(
            "Keep a copy on each node if it is only read. Otherwise spread it, so that node {home} does not serve every load: \
             numactl --interleave={readers} COMMAND"
        ),
        Kind::Misplaced => format!(
            "First touch it from node {readers}, or keep the threads and their memory together: numactl --cpunodebind={readers} --membind={readers} COMMAND{}",
            finding
                .process
                .map(|pid| format!(" (while it runs: migratepages {pid} {home} {readers})"))
                .unwrap_or_default()
        ),
        Kind::SlowTier => format!(
            "Keep it in the memory next to the CPUs, and leave node {home} to cold data: numactl --membind={readers} COMMAND"
        ),
        _ => format!(
            "Pin each thread (pthread_setaffinity_np, OMP_PROC_BIND=true), or all of them: numactl --cpunodebind={home} COMMAND"
        ),
    }
}
