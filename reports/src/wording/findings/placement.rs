//! The findings about nodes.

use itertools::Itertools;
use memlat_analysis::analyses::findings::{Finding, Kind, PlacementFacts, Readership, Rules};
use memlat_analysis::analyses::runtime::Platform;
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::id_list;
use memlat_analysis::model::ids::NodeId;
use memlat_analysis::model::quantity::counted;
use memlat_analysis::resolve::objects::ObjectKind;

use super::words::{Words, measure};
use crate::wording::about::was_given;
use crate::wording::names;

const PIN: &str = "pin the threads (OMP_PROC_BIND=true)";
const PIN_EACH: &str = "Pin each thread (pthread_setaffinity_np, OMP_PROC_BIND=true)";

pub fn words(finding: &Finding, placement: &PlacementFacts, about: &About) -> Words {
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
fn in_filler(placement: &PlacementFacts) -> String {
    let code = placement.filling.as_ref().and_then(|filling| filling.code.as_ref());
    code.map(|code| format!(" in `{}`", names::short(code))).unwrap_or_default()
}

/// Why the data is where it is, as far as the recording knows.
fn cause(finding: &Finding, placement: &PlacementFacts) -> Option<String> {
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

fn summary(finding: &Finding, placement: &PlacementFacts) -> String {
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
        (Kind::MismatchedPartition, _) => format!(
            "Threads on {readers} each read their own part of {data}{reading}, but the parts lie on other nodes than \
            their readers."
        ),
        (Kind::SharedHugePages, _) => format!(
            "Threads on {readers} each read their own blocks of {data}{reading}, but a 2 MiB page holds blocks of \
            several nodes and can lie on only one."
        ),
        _ if !placement.is_on_one_node => {
            format!("{data} is read from {readers}{reading}, but most of it lives elsewhere, such as on node {home}.")
        }
        _ => {
            let how = match placement.readership {
                Readership::Whole => ", which all read all of it",
                Readership::Parts | Readership::SmallBlocks => ", which each read their own part",
                Readership::Unknown => "",
            };
            format!("{data} lives on node {home}{cause} and is read{reading} by threads on {readers}{how}.")
        }
    };
    match (placement.others, placement.thread) {
        (0, _) => chain,
        (others, Some(_)) => format!("{chain} The same goes for {others} more of the threads."),
        (others, None) => format!("{chain} The same goes for {}.", counted(others as u64, "more object")),
    }
}

/// What must go before the change can work.
fn obstacle(finding: &Finding, placement: &PlacementFacts) -> Option<String> {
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

fn change(finding: &Finding, placement: &PlacementFacts, about: &About) -> String {
    let (home, readers) = (placement.home, list(&placement.readers));
    let interleave = format!("numactl --interleave={readers} COMMAND");
    let filler = in_filler(placement);
    match (finding.kind, placement.readership) {
        (Kind::SharedByAll, _) if finding.runtime.platform == Platform::Jvm && !was_given(about, "-XX:+UseNUMA") => {
            format!("Start the JVM with -XX:+UseNUMA, or spread its heap: numactl --interleave={readers} java ...")
        }
        (Kind::SerialFirstTouch, Readership::Unknown) => format!(
            "Initialise it in parallel{filler}, each part by the thread that will read it. Too few of its pages were \
            sampled to be sure that each thread has its own part. If all read all of it, spread it instead: {interleave}"
        ),
        (Kind::SerialFirstTouch, _) => {
            format!("Initialise it in parallel{filler}, each part by the thread that will read it, and {PIN}.")
        }
        (Kind::SharedByAll, Readership::Parts | Readership::SmallBlocks) if is_private(finding) => {
            format!("Have each part first touched by the thread that will read it, and {PIN}.")
        }
        (Kind::SharedByAll, _) => format!(
            "Keep a copy on each node if it is only read. Otherwise spread it, which leaves as many loads remote but \
            stops node {home} from serving them all: {interleave}"
        ),
        (Kind::MismatchedPartition, _) => format!(
            "Split it the same way when filling it{filler} as when reading it (in OpenMP, the same bounds and \
            schedule(static) in both loops), and {PIN}."
        ),
        (Kind::SharedHugePages, _) => "Give each thread whole, aligned 2 MiB stretches, or call \
            madvise(MADV_NOHUGEPAGE) on it before filling it. Either way each thread must first touch its own blocks."
            .to_owned(),
        (Kind::Misplaced, _) => match (placement.bind_to, finding.process) {
            (Some(node), process) => format!(
                "First touch it from node {node}, or keep the threads and their memory together: \
                numactl --cpunodebind={node} --membind={node} COMMAND{}",
                process.map(|pid| format!(" (while it runs: migratepages {pid} {home} {node})")).unwrap_or_default()
            ),
            (None, _) => format!(
                "First touch it from the thread that reads it, or place it on node {readers} with mbind or \
                numa_alloc_onnode."
            ),
        },
        (Kind::SlowTier, _) => format!(
            "Keep it in the memory next to the CPUs, and leave node {home} to cold data: numactl --membind={readers} COMMAND"
        ),
        _ => match placement.bind_to {
            Some(node) => format!("{PIN_EACH}, or all of them: numactl --cpunodebind={node} COMMAND"),
            None => format!("{PIN_EACH} before it first touches its data."),
        },
    }
}

/// Whether the program's own first touch places it, and not another process's or the page cache's.
fn is_private(finding: &Finding) -> bool {
    !is_of_kind(finding, ObjectKind::File) && !is_of_kind(finding, ObjectKind::Shared)
}
