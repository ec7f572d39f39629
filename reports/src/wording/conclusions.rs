//! What a report says where it has no finding.

use memlat_analysis::analyses::findings::{Conclusion, PlacementVerdict, RemoteCause};
use memlat_analysis::analyses::summary::{About, Summary};
use memlat_analysis::model::quantity::{counted, percent};

use super::about::was_given;

/// Less than this share of the CPU time is little.
const SLIGHT: f64 = 0.1;

/// Each conclusion of a summary.
pub fn all(summary: &Summary) -> Vec<String> {
    summary.findings.conclusions.iter().map(|conclusion| sentence(conclusion, summary)).collect()
}

fn sentence(conclusion: &Conclusion, summary: &Summary) -> String {
    let about = &summary.about;
    match *conclusion {
        Conclusion::UseIsNotSampled => {
            let remedy =
                if about.from_perf { "with memlat, or with perf mem record" } else { "without --source faults" };
            format!("Faults show where pages were placed, not how they are used. To judge that, record {remedy}.")
        }
        Conclusion::NoLoads if !about.terms.is_empty() => {
            let why = if about.source.tells_latency() { "" } else { " (this source has no latency or level)" };
            format!("No sampled load meets the terms of --where{why}.")
        }
        Conclusion::NoLoads => {
            "There are no sampled loads to judge by. Record a longer run, or raise --freq.".to_owned()
        }
        Conclusion::HeldBack { kind, share, needed } if share < needed => format!(
            "None. The nearest is {kind}, with {} of the {}; a finding needs {:.0}%.",
            percent(share),
            super::findings::saving_of(summary.findings.saving_of),
            needed * 100.0
        ),
        Conclusion::HeldBack { kind, .. } => {
            format!("None. The nearest is {kind}, which has too few samples or too little waiting for a finding.")
        }
        Conclusion::NearBandwidth { share, bytes_per_second, bandwidth_share } => format!(
            "Sweeps that need much of the memory's bandwidth take {} of the CPU time. The costliest moves {:.1} GB/s, {:.0}% \
             of what this machine gives as many threads. They wait little so far, but more threads can make them bandwidth-bound.",
            percent(share),
            bytes_per_second / 1e9,
            bandwidth_share * 100.0
        ),
        Conclusion::NothingStandsOut => match summary.cpu_time {
            Some(time) if time.memory_bound_interval[1] < SLIGHT => "None. Faster memory would gain this run little.",
            Some(_) => "None. No function surely waits for memory in a way that memlat has advice for.",
            None if summary.unnamed.is_some() => {
                "None. Without the binaries, memlat cannot see how the code walks its data."
            }
            None => "None. No function waits for memory in a way that memlat has advice for.",
        }
        .to_owned(),
        Conclusion::Placement(verdict) => placement(verdict, about),
        Conclusion::UnexplainedContention { share, lines, is_written: false } => format!(
            "{} of the cost is loads of {} that another core's cache served. No sample shows a write there, and this \
             processor marks lines that are only read in the same way.{}",
            percent(share),
            counted(lines, "cache line"),
            if about.has_stores { "" } else { " To tell, record with --stores." }
        ),
        Conclusion::UnexplainedContention { share, lines, is_written: true } => format!(
            "{} of the cost is contention for {}, but the samples do not show who writes where. {}, then run: memlat sharing",
            percent(share),
            counted(lines, "cache line"),
            if about.has_stores { "Record a longer run" } else { "Record with --stores" }
        ),
    }
}

fn placement(verdict: PlacementVerdict, about: &About) -> String {
    match verdict {
        PlacementVerdict::NoHomes if about.from_perf && !was_given(about, "--phys-data") => {
            "Placement cannot be judged: the file does not say where pages live. Record with memlat, or add --phys-data to perf mem record.".to_owned()
        }
        PlacementVerdict::NoHomes => "Placement cannot be judged: no sampled page's node could be found.".to_owned(),
        PlacementVerdict::FewHomes => {
            "Placement cannot be judged: most loads that left the caches have no known node.".to_owned()
        }
        PlacementVerdict::NoReach => {
            "Placement cannot be judged: no sample says whether its load left the caches.".to_owned()
        }
        PlacementVerdict::TooFewSamples { samples, remote } => format!(
            "Only {} left the caches, which is too few for a finding, though {} of them are remote. Record a longer run.",
            counted(samples, "sample"),
            percent(remote)
        ),
        PlacementVerdict::FineSoFar { samples } => {
            format!("Placement looks fine as far as {} can tell. Record a longer run to be sure.", counted(samples, "sample"))
        }
        PlacementVerdict::MostlyCached => {
            "Placement looks fine: few loads leave the caches, so it hardly matters where pages live.".to_owned()
        }
        PlacementVerdict::MostlyLocal { remote, interval: [low, high] } => {
            let [remote, low, high] = [remote, low, high].map(percent);
            format!("Placement looks fine: {remote} of the loads that left the caches are remote (95% interval {low} to {high}).")
        }
        PlacementVerdict::RemoteButCheap { remote } => format!(
            "Placement looks fine: {} of the loads that left the caches are remote, but they are too small a part of the whole to matter.",
            percent(remote)
        ),
        PlacementVerdict::NoCause { remote, cause } => {
            format!("{} of the loads that left the caches are remote{}", percent(remote), remote_cause(cause))
        }
    }
}

/// The rest of the sentence about remote loads that have no finding.
fn remote_cause(cause: RemoteCause) -> String {
    const LOOK: &str = "To look further: memlat report --by object,cpu-node,mem-node --where reach=memory";
    match cause {
        RemoteCause::Interleaved { nodes } => format!(
            ". The data is interleaved over {}, so {} is expected. That evens out the load on the nodes; only a copy on \
            each node, or a part for each thread, makes the loads local.",
            counted(nodes as u64, "node"),
            percent(1.0 - 1.0 / nodes.max(1) as f64)
        ),
        RemoteCause::SpreadAndShared => {
            ". The data is spread over the nodes and each node reads all of it, so no other \
            placement would do better. Only a copy on each node would."
                .to_owned()
        }
        RemoteCause::OnOneNode { home } => {
            format!(". Most of their data lies on node {home}, but no object or thread stands out as the cause. {LOOK}")
        }
        RemoteCause::Unknown => format!(", but no object or thread stands out as the cause. {LOOK}"),
    }
}
