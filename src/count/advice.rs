//! What a reader must know about the counts.

use itertools::Itertools;
use memlat_reports::counts::{CountRow, Exactness};

use super::CountPlan;
use crate::error::Problem;
use crate::events::builtin::{BACKEND_BOUND, BANDWIDTH, MEMORY_BOUND, NUMA, TOPDOWN};

/// Intel's threshold for calling a program memory-bound.
const MEMORY_THRESHOLD: f64 = 0.2;
/// Without the split, a back end this busy is worth a look at memory.
const BACKEND_THRESHOLD: f64 = 0.4;

/// Whether TopDown points at memory, so that sampling loads is the next step.
pub fn is_memory_bound(counts: &[CountRow]) -> bool {
    let highest = |name| counts.iter().filter(|count| count.name == name).filter_map(CountRow::number).reduce(f64::max);
    match highest(MEMORY_BOUND) {
        Some(share) => share > MEMORY_THRESHOLD,
        None => highest(BACKEND_BOUND).is_some_and(|share| share > BACKEND_THRESHOLD),
    }
}

/// What is missing or doubtful among these counts, and what the figures include.
pub fn notes(plan: &CountPlan, counts: &[CountRow]) -> Vec<Problem> {
    let mut notes = Vec::new();
    for cause in plan.skipped.iter().map(|(_, problem)| &problem.cause).unique() {
        let skipped = plan.skipped.iter().filter(|(_, problem)| problem.cause == *cause).collect_vec();
        let names = skipped.iter().map(|(name, _)| name).join(", ");
        notes.push(Problem {
            cause: format!("Not measured: {names}, because {cause}."),
            evidence: Vec::new(),
            ..skipped[0].1.clone()
        });
    }
    let was_planned = |count: &&CountRow| {
        plan.items.iter().any(|item| item.name == count.name && item.counters.iter().all(|&id| plan.is_planned(id)))
    };
    let names = |status| {
        counts
            .iter()
            .filter(|count| count.status == status)
            .filter(was_planned)
            .map(|count| &count.name)
            .unique()
            .join(", ")
    };
    let doubts = [
        (
            Exactness::NotCounted,
            "Not counted all the time, so without a value",
            if plan.passes() > 1 {
                "A pass did not run, or another tool took the counters."
            } else {
                "Another tool may have taken the counters."
            },
        ),
        (
            Exactness::Invalid,
            "Invalid",
            "The shares are out of range or do not add up, as happens in guests and very short runs.",
        ),
        (
            Exactness::Incomplete,
            "Perhaps incomplete",
            "Threads kept starting while the counters were being attached, or a child ran a set-user-ID program.",
        ),
        (
            Exactness::Unconfirmed,
            "Unconfirmed",
            "A counter stayed at 0. In a virtual machine that can also mean that the hypervisor filters its event.",
        ),
        (Exactness::AcrossPasses, "Combined from different runs", "This is only as good as the command is repeatable."),
    ];
    for (status, label, explanation) in doubts {
        notes.extend(
            Some(names(status))
                .filter(|names| !names.is_empty())
                .map(|names| Problem::new(format!("{label}: {names}. {explanation}"))),
        );
    }
    if plan.is_user_only {
        notes.push(Problem::new(
            "What happens inside the kernel is not counted: kernel.perf_event_paranoid forbids it.",
        ));
    }
    let topology = &plan.machine.topology;
    let has_clusters = topology.cpu_nodes().flat_map(|node| topology.sockets_of(node)).duplicates().next().is_some();
    let scopes = [
        (TOPDOWN, plan.machine.pmu("cpu_core").is_some(), "TopDown covers only the time on P-cores."),
        (NUMA, true, "The loads are demand loads: prefetches and stores are not among them."),
        (NUMA, has_clusters && plan.machine.processor.is_intel(), CLUSTERS),
        (BANDWIDTH, true, "Bandwidth is that of whole sockets: every program, prefetches, write-backs and devices."),
    ];
    let has_value = |name: &str| counts.iter().any(|count| count.name == name && count.number().is_some());
    let is_shown = |group| plan.items.iter().any(|item| item.group.as_deref() == Some(group) && has_value(&item.name));
    notes.extend(
        scopes
            .into_iter()
            .filter(|(group, applies, _)| *applies && is_shown(*group))
            .map(|scope| Problem::new(scope.2)),
    );
    notes
}

const CLUSTERS: &str = "Sub-NUMA clustering is on, and these counters do not tell the nodes of one socket apart. \
    memlat record takes locality from each page's node.";
