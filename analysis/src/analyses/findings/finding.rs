//! What a finding consists of.

use std::sync::Arc;

use serde::Serialize;
use strum::Display;

pub(super) use super::code::{Code, CodeKey};
use super::details::Details;
use crate::analyses::runtime::Runtime;
use crate::model::ids::Pid;
use crate::model::name::Names;
use crate::query::Sums;
use crate::resolve::objects::{Object, ObjectKind};

/// What is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    /// One thread placed what threads on other nodes use.
    SerialFirstTouch,
    /// Used from one node, homed on another.
    Misplaced,
    /// Used from several nodes, homed mostly on one.
    SharedByAll,
    /// Each node reads its own part, but the filling split the data differently.
    MismatchedPartition,
    /// Each node reads its own blocks, but every huge page holds blocks of several nodes.
    SharedHugePages,
    /// Hot data on a node without CPUs.
    SlowTier,
    /// A thread moves between nodes, away from its data.
    WanderingThread,
    /// Threads fight over a line for different bytes.
    FalseSharing,
    /// Threads fight over the same bytes.
    TrueSharing,
    /// Loads wait for the page tables.
    TlbMisses,
    /// A loop uses a few bytes of each large element.
    ColdFields,
    /// A loop's stride wastes most of each line.
    StridedAccess,
    /// Each miss waits for the one before it.
    PointerChasing,
    /// Scattered accesses miss, independently of each other.
    RandomAccess,
    /// Sweeps move as much as the memory can deliver.
    BandwidthBound,
    /// Accesses are scattered over much memory that is in base pages.
    SmallPages,
    /// The same memory is freed and faulted in again.
    PageFaultChurn,
    /// A database's own cache is too small, so the kernel copies the same pages in again.
    BufferPoolMisses,
}

impl Kind {
    /// About how much of its saving the change brings in practice. Removing a fault brings most of it. Misses that lie
    /// in the nature of an algorithm can only be made fewer, and huge pages only make them shorter.
    pub(super) fn likely_part(self) -> f64 {
        match self {
            Self::PointerChasing | Self::RandomAccess | Self::BandwidthBound => 1.0 / 3.0,
            Self::SmallPages => 1.0 / 6.0,
            _ => 1.0,
        }
    }

    /// Whether a change that needs no rebuild can help, which `memlat try` can then measure.
    pub fn can_be_tried(self) -> bool {
        !matches!(
            self,
            Self::FalseSharing
                | Self::TrueSharing
                | Self::ColdFields
                | Self::StridedAccess
                | Self::BandwidthBound
                | Self::BufferPoolMisses
                | Self::SharedHugePages
        )
    }
}

/// Something worth changing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub kind: Kind,
    /// The data that it is about.
    pub data: Option<Data>,
    /// The code that pays the most.
    pub code: Option<Code>,
    /// The process that pays the most.
    pub process: Option<Pid>,
    /// What that process runs on.
    pub runtime: Runtime,
    /// How much of the evidence shows the problem.
    pub measure: Measure,
    /// The most that the change could save, as a share of the whole run's cost, whatever the filter keeps.
    pub saving: f64,
    /// What only findings of this kind have.
    pub details: Details,
}

/// The objects of one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    /// What reports call them.
    pub name: Arc<str>,
    /// Unknown where several objects share a cache line.
    pub kind: Option<ObjectKind>,
    /// Their size.
    pub bytes: Option<u64>,
}

impl Data {
    pub(super) fn new(object: Object, names: &Names) -> Self {
        Self { name: names.text(object.name), kind: Some(object.kind), bytes: object.bytes }
    }
}

/// The part of some samples that shows a problem.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measure {
    /// How many samples show it.
    pub samples: u64,
    /// Their weighted share.
    pub share: f64,
    /// The 95% interval of that share.
    pub interval: [f64; 2],
}

impl Measure {
    /// For a share of `all` samples of equal weight.
    pub(super) fn of_count(samples: u64, share: f64, all: u64) -> Self {
        let mut sums = Sums::default();
        (0..all).for_each(|_| sums.add(0, 1));
        Self { samples, share, interval: sums.interval(share).into_inner().into() }
    }

    pub(super) fn new(affected: &Sums, all: &Sums) -> Self {
        let share = affected.share(all).unwrap_or(0.0);
        Self { samples: affected.samples, share, interval: all.interval(share).into_inner().into() }
    }
}
