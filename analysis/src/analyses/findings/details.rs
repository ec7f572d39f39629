//! What each family of findings knows beyond the data, the code and the cost.

use std::sync::Arc;

use super::code::Code;
use super::context::{Filling, Rules};
use crate::analyses::sharing::{TypedField, Verdict};
use crate::model::ids::{NodeId, Tid, VirtAddr};
use crate::resolve::patterns::Profile;

/// The facts of one family of findings.
#[derive(Clone, Debug, PartialEq)]
pub enum Details {
    /// Data lives on the wrong node, or a thread runs on the wrong one.
    Placement(PlacementFacts),
    /// Threads fight over a cache line.
    Contention(Contention),
    /// Loads wait for the page tables.
    TlbMisses(TlbMisses),
    /// Code waits for memory because of how it walks its data.
    Walk(Walk),
    /// Accesses are scattered over base pages.
    SmallPages(SmallPages),
    /// Memory is faulted in again and again.
    Churn(Churn),
    /// A database reads its pages from the kernel again and again.
    BufferPoolMisses,
}

/// What is known about loads that miss the TLB.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TlbMisses {
    /// Whether the samples say that the pages are small. Otherwise they may be huge already.
    pub knows_page_sizes: bool,
    /// How many cycles such a load takes beyond its cache access, where the processor times both.
    pub walk_cycles: Option<f64>,
}

/// How the nodes that read some data share it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readership {
    /// Each reads all over it.
    Whole,
    /// Each reads its own parts.
    Parts,
    /// Each reads its own blocks, which are smaller than a huge page.
    SmallBlocks,
    /// Too few of its pages were sampled, or one node reads it.
    Unknown,
}

/// Where data lives, and who reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct PlacementFacts {
    /// The node that serves most of its remote loads.
    pub home: NodeId,
    /// Whether most of the data lives there.
    pub is_on_one_node: bool,
    /// The nodes that read it.
    pub readers: Vec<NodeId>,
    /// Which of them reads what.
    pub readership: Readership,
    /// The node to which the whole command could be bound, if that is a cure and costs it no cores.
    pub bind_to: Option<NodeId>,
    /// The thread that wanders.
    pub thread: Option<Tid>,
    /// How it was first touched.
    pub filling: Option<Filling>,
    /// What restricted its placement.
    pub rules: Rules,
    /// How many more objects, or more threads, have the same problem.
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

/// How the costliest code walks its data.
#[derive(Clone, Debug, PartialEq)]
pub struct Walk {
    /// That of its costliest instruction.
    pub profile: Profile,
    /// What it uses of a struct.
    pub fields: Option<Fields>,
    /// Every function that the finding covers, with its share of the cost, largest first.
    pub functions: Vec<(Code, f64)>,
    /// What all of the machine's threads can read together, if that was measured.
    pub machine_bytes_per_second: Option<f64>,
}

/// The sampled fields of a struct.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields {
    /// The struct.
    pub type_name: Arc<str>,
    /// By offset.
    pub paths: Vec<Arc<str>>,
    /// Their size together.
    pub bytes: u64,
}

/// The memory over which one process scatters its accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SmallPages {
    /// How much of it is resident in base pages.
    pub bytes: u64,
}

/// Memory that is faulted in repeatedly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Churn {
    /// Its size in the process that pays the most.
    pub bytes: u64,
    /// How much that process faulted into it in all.
    pub faulted_bytes: u64,
    /// How many faults of all processes were repeats.
    pub faults: u64,
    /// The share of the CPU time that all faults took, where the samples measure it.
    pub fault_time: Option<f64>,
}
