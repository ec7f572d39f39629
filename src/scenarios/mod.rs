//! Workloads whose memory behaviour is known, so that a report on them can be checked.

mod loops;
mod recording;
mod resources;
mod workloads;

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
pub use resources::{Requirement, Resources};
use workloads::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Scenario {
    /// Each thread looks up a small table, and now and then reads the part of a grid that it filled
    Healthy,
    /// A thread adds up the prices of many orders, each a struct of 256 bytes
    ColdFields,
    /// A thread adds up a matrix by columns, though it is stored by rows
    StridedAccess,
    /// A thread walks a linked list whose nodes lie in random order
    PointerChasing,
    /// A thread maps a new buffer for each batch, and unmaps it afterwards
    PageFaultChurn,
    /// One thread fills the grid, then threads on every node read a part each
    SerialFirstTouch,
    /// A thread fills the grid on one node and reads it from another
    Misplaced,
    /// The threads of one node fill the grid, then every node reads all of it
    SharedByAll,
    /// The grid is on a node without CPUs, such as CXL memory
    SlowTier,
    /// A thread hops between nodes while its grid stays behind
    WanderingThread,
    /// Each thread updates its own counter, and all counters are in one cache line
    FalseSharing,
    /// All threads update the same counter
    TrueSharing,
    /// A thread reads a grid at random without huge pages
    #[value(alias = "small-pages", alias = "random-access")]
    TlbMisses,
    /// A thread reads a table that fits in L1
    L1,
    /// A thread reads a grid on its own node
    Dram,
    /// A thread reads a grid on another node that has CPUs
    RemoteDram,
}

impl Scenario {
    /// What the machine must have. [`Resources::meet`] says whether it does.
    pub fn requirement(self) -> Requirement {
        match self {
            Self::Healthy | Self::TlbMisses | Self::L1 | Self::Dram => Requirement::OneCpu,
            Self::ColdFields | Self::StridedAccess | Self::PointerChasing | Self::PageFaultChurn => Requirement::OneCpu,
            Self::FalseSharing | Self::TrueSharing => Requirement::TwoCpus,
            Self::SerialFirstTouch | Self::Misplaced | Self::SharedByAll | Self::WanderingThread | Self::RemoteDram => {
                Requirement::TwoCpuNodes
            }
            Self::SlowTier => Requirement::CpulessNode,
        }
    }

    /// What [`Variant::Fixed`] does differently. Scenarios without a fault have none.
    pub fn fix(self) -> Option<&'static str> {
        Some(match self {
            Self::Healthy | Self::L1 | Self::Dram | Self::RemoteDram => return None,
            Self::ColdFields => "keep the prices in an array of their own",
            Self::StridedAccess => "swap the loops, so that the matrix is read by rows",
            Self::PointerChasing => "link the nodes in the order in which they lie",
            Self::PageFaultChurn => "keep one buffer for all batches",
            Self::SerialFirstTouch => "let each thread fill the part that it reads",
            Self::Misplaced => "fill the grid on the node that reads it",
            Self::SharedByAll => "spread the grid over the nodes",
            Self::SlowTier => "keep the grid on the thread's own node",
            Self::WanderingThread => "pin the thread to the grid's node",
            Self::FalseSharing | Self::TrueSharing => "give each thread a counter on a cache line of its own",
            Self::TlbMisses => "ask for huge pages with madvise",
        })
    }

    /// Sets up data of `bytes`, then works on it for `time`. What is not given is chosen to suit the machine. Returns
    /// the mean CPU time of one access, in nanoseconds, without the setting up.
    pub fn run(self, variant: Variant, time: Option<Duration>, bytes: Option<u64>) -> Result<f64> {
        let (resources, requirement) = (Resources::find()?, self.requirement());
        ensure!(resources.meet(requirement), "{self} needs {requirement}, which this process does not have");
        let workload = Workload::new(resources, variant == Variant::Fixed, time, bytes);
        match self {
            Self::Healthy => workload.healthy(),
            Self::ColdFields => workload.cold_fields(),
            Self::StridedAccess => workload.strided_access(),
            Self::PointerChasing => workload.pointer_chasing(),
            Self::PageFaultChurn => workload.page_fault_churn(),
            Self::SerialFirstTouch => workload.serial_first_touch(),
            Self::Misplaced => workload.misplaced(),
            Self::SharedByAll => workload.shared_by_all(),
            Self::SlowTier => workload.slow_tier(),
            Self::WanderingThread => workload.wandering_thread(),
            Self::FalseSharing => workload.count(|thread| thread),
            Self::TrueSharing => workload.count(|_| 0),
            Self::TlbMisses => workload.tlb_misses(),
            Self::L1 => workload.l1(),
            Self::Dram => workload.dram_of(0),
            Self::RemoteDram => workload.dram_of(1),
        }?;
        Ok(workload.nanos_per_access())
    }
}

/// Whether a scenario runs with its fault or with its fix. Both do the same work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    Faulty,
    Fixed,
}

/// The name on the command line.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
