//! Workloads whose memory behaviour is known, so that a report on them can be checked.

mod loops;
mod recording;
mod seats;
mod steps;

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
pub use seats::{Needs, Seats};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Scenario {
    /// Each thread fills and reads its own part of a grid, and looks up a small table
    Healthy,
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
    TlbMisses,
    /// A thread reads a table that fits in L1
    L1,
    /// A thread reads a grid on its own node
    Dram,
    /// A thread reads a grid on another node that has CPUs
    RemoteDram,
}

impl Scenario {
    /// What the machine must have. [`Seats::meet`] says whether it does.
    pub fn needs(self) -> Needs {
        match self {
            Self::Healthy | Self::TlbMisses | Self::L1 | Self::Dram => Needs::OneCpu,
            Self::FalseSharing | Self::TrueSharing => Needs::TwoCpus,
            Self::SerialFirstTouch | Self::Misplaced | Self::SharedByAll | Self::WanderingThread | Self::RemoteDram => {
                Needs::TwoCpuNodes
            }
            Self::SlowTier => Needs::CpulessNode,
        }
    }

    /// Sets up data of `bytes`, or of a size that suits the machine, then works on it for `time`.
    pub fn run(self, time: Duration, bytes: Option<u64>) -> Result<()> {
        let seats = Seats::find()?;
        ensure!(seats.meet(self.needs()), "{self} needs {}, which this process does not have", self.needs());
        steps::Stage { seats, time, bytes }.play(self)
    }
}

/// The name on the command line.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
