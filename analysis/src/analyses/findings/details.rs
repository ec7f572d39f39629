//! What each family of findings knows beyond the data, the code and the cost.

use super::context::{Filling, Rules};
use crate::analyses::sharing::{TypedField, Verdict};
use crate::model::ids::{NodeId, Tid, VirtAddr};

/// The facts of one family of findings.
#[derive(Clone, Debug, PartialEq)]
pub enum Details {
    /// Data lives on the wrong node, or a thread runs on the wrong one.
    Placement(Placement),
    /// Threads fight over a cache line.
    Contention(Contention),
    /// Loads wait for the page tables.
    TlbMisses,
}

/// Where data lives, and who reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// The node that serves most of its remote loads.
    pub home: NodeId,
    /// Whether most of the data lives there.
    pub is_on_one_node: bool,
    /// The nodes that read it.
    pub readers: Vec<NodeId>,
    /// The thread that wanders.
    pub thread: Option<Tid>,
    /// How it was first touched.
    pub filling: Option<Filling>,
    /// What restricted its placement.
    pub rules: Rules,
    /// How many more objects of that name, or more threads, have the same problem.
    pub others: usize,
    /// The mean latency of the affected loads, and of the recording's local ones, in cycles.
    pub latencies: Option<(f64, f64)>,
}

/// The worst of some contended lines.
#[derive(Clone, Debug, PartialEq)]
pub struct Contention {
    /// Whether its threads want the same bytes.
    pub verdict: Verdict,
    /// Its address.
    pub line: VirtAddr,
    /// How many threads use it.
    pub threads: u64,
    /// The offsets that are written.
    pub written: Vec<u64>,
    /// The fields that its threads use, by offset. It is empty without debug information.
    pub fields: Vec<TypedField>,
    /// How many more lines have the same problem.
    pub more_lines: u64,
}
