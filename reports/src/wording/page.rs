//! The notes of the HTML report.

use memlat_analysis::analyses::remote::Counted;
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::query::Scan;
use serde::Serialize;

use super::shares;
use super::{about, captions};

pub const LEVELS: &str =
    "Who served the loads, from the nearest to the farthest. Percentiles are shown for the whole run.";
pub const ADDRESSES: &str = "Which part of the costliest objects was used when. An object's sampled ranges are laid \
                             end to end, with the lowest address at the bottom. Blank has no sample.";
pub const FOOTNOTE: &str = "Shares, means and percentiles are weighted by each sample's period. * marks few samples. \
                            The command under a table prints the same figures, with the recording in place of FILE.";

/// The words that the page's script puts into its labels.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageWords {
    /// What rows are ranked by.
    cost: &'static str,
    /// Follows the number of samples that the tables count.
    samples: &'static str,
    /// Follows the name of a cell of the node matrix, to say which loads it leaves out.
    cell: &'static str,
    /// What the timer's samples add up to.
    cpu_time: &'static str,
    /// Follows the remote share.
    remote: String,
}

fn cost(summary: &Summary) -> &'static str {
    if summary.loads.has_latency() { "latency" } else { about::share_of(&summary.about) }
}

pub fn words(scan: &Scan, summary: &Summary) -> PageWords {
    let source = scan.source();
    let leaves_out_hits = summary.matrix.counted() == Counted::PastCaches && source.tells_use();
    PageWords {
        cost: cost(summary),
        samples: if source.measures_cpu_time() && !summary.about.selects_ops {
            "samples at loads"
        } else {
            shares::selected(scan)
        },
        cell: if leaves_out_hits { ", without cache hits" } else { "" },
        cpu_time: captions::sampled_cpu_time(scan),
        remote: format!("remote, of the {}", shares::counted(summary.matrix.counted(), source)),
    }
}

/// For a table of `things`.
pub fn ranked(things: &str, summary: &Summary) -> String {
    format!("The costliest {things}, by their share of the {}.", cost(summary))
}

pub fn objects(summary: &Summary) -> String {
    let has_nodes = summary.has_homes && summary.about.nodes.len() > 1;
    let nodes = if has_nodes { " Homes and readers are nodes, with their share of the object's loads." } else { "" };
    ranked("data", summary) + nodes + " A size is that of the whole run."
}

pub fn stacks(summary: &Summary) -> String {
    format!("Each function lies under its caller, as wide as its share of the {}.", cost(summary))
}

/// For a node matrix that shows at most `most` nodes.
pub fn matrix(scan: &Scan, summary: &Summary, most: usize) -> String {
    let matrix = &summary.matrix;
    let mean = if summary.loads.has_latency() { ", and their mean latency in cycles" } else { "" };
    if !summary.has_homes && !summary.levels.is_empty() {
        let why = captions::without_homes(scan);
        return format!("{why} So each cell has the share of all loads that one level served to one node{mean}.");
    }
    let loads = shares::counted(matrix.counted(), scan.source());
    let mut note = format!("Each cell has its share of the {loads}{mean}. A frame marks local memory.");
    if matrix.cpu_nodes.len().max(matrix.mem_nodes.len()) > most {
        note += &format!(" Only the first {most} nodes are shown.");
    }
    note
}

/// No choice but time applies to counters.
pub fn bandwidth(unit: &str) -> String {
    format!("Bandwidth of the whole machine, in {unit}")
}
