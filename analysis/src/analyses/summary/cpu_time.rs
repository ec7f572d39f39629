//! Accounts for all the CPU time of a timer recording.

use serde::Serialize;

use crate::model::header::Source;
use crate::model::sample::{Access, Column, Op, Reach};
use crate::query::{Condition, Groups, Query, Scan};

/// Shares of all CPU time, which add up to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct CpuTime {
    /// At loads of data larger than the caches.
    pub memory_loads: f64,
    /// At slow arithmetic on such data, where the load may or may not be the cause.
    pub memory_arithmetic: f64,
    /// At loads of data of about the caches' size, or too rarely sampled to tell.
    pub unclear_loads: f64,
    /// At loads of data that fits the caches.
    pub cached_loads: f64,
    /// At loads whose address is unknown.
    pub unaddressed_loads: f64,
    /// At locked instructions.
    pub atomics: f64,
    /// At stores.
    pub stores: f64,
    /// In spin loops.
    pub spinning: f64,
    /// At instructions that touch no memory.
    pub other: f64,
    /// In code that could not be read, or is not 64-bit.
    pub undecoded: f64,
    /// In the kernel. If it is unknown, the other shares are of user time.
    pub kernel: Option<f64>,
    /// The parts of the time at loads that have an exact address, an inferred one and none.
    pub addresses: Option<[f64; 3]>,
    /// What the shares are of.
    pub nanos: u64,
}

impl CpuTime {
    pub(super) fn query(source: Source) -> Query {
        let query = Query::by(&[Column::Access, Column::Reach, Column::Addressed]);
        if source == Source::Timer { query } else { query.only(Condition::one_of(Column::Op, [])) }
    }

    pub(super) fn new(scan: &Scan, groups: &Groups) -> Option<Self> {
        let sampled = Some(groups.total().weight).filter(|&weight| weight > 0)?;
        // A user who may not sample the kernel still sees the clock, and what the samples leave of it was spent there.
        let sampled_kernel = scan.recordings.iter().all(|recording| recording.header.sampled_kernel);
        let clock: Option<u64> =
            scan.recordings.iter().map(|recording| recording.cpu_time().filter(|_| recording.lost() == 0)).sum();
        let unsampled = if sampled_kernel {
            Some(0)
        } else {
            clock.filter(|_| scan.filter.terms.is_empty()).map(|clock| clock.saturating_sub(sampled))
        };
        let nanos = sampled + unsampled.unwrap_or(0);

        let weight = |keep: &dyn Fn(Access, Option<Reach>, bool) -> bool| -> u64 {
            groups
                .iter()
                .filter(|(key, _)| keep(Access(key[0]), Reach::from_repr(key[1]), key[2] == 1))
                .map(|(_, sums)| sums.weight)
                .sum()
        };
        let share = |weight: u64| weight as f64 / nanos as f64;
        let at = |op| weight(&|access, _, _| access.op() == Some(op));
        let at_loads = |keep: &dyn Fn(Access, Option<Reach>) -> bool| {
            share(weight(&|access, reach, is_addressed| {
                access.op() == Some(Op::Load) && is_addressed && keep(access, reach)
            }))
        };
        let addresses = [
            weight(&|access, _, is_addressed| access.is_load() && is_addressed && !access.is_inferred()),
            weight(&|access, _, is_addressed| access.is_load() && is_addressed && access.is_inferred()),
            weight(&|access, _, is_addressed| access.is_load() && !is_addressed),
        ];
        let loads: u64 = addresses.iter().sum();
        Some(Self {
            memory_loads: at_loads(&|access, reach| reach == Some(Reach::Memory) && !access.is_ambiguous()),
            memory_arithmetic: at_loads(&|access, reach| reach == Some(Reach::Memory) && access.is_ambiguous()),
            unclear_loads: at_loads(&|_, reach| !matches!(reach, Some(Reach::Memory | Reach::Cached))),
            cached_loads: at_loads(&|_, reach| reach == Some(Reach::Cached)),
            unaddressed_loads: share(weight(&|access, _, is_addressed| access.op() == Some(Op::Load) && !is_addressed)),
            atomics: share(at(Op::Atomic)),
            stores: share(at(Op::Store)),
            spinning: share(at(Op::Spin)),
            other: share(at(Op::Other)),
            undecoded: share(weight(&|access, _, _| access.op().is_none())),
            kernel: unsampled.map(|unsampled| share(unsampled + at(Op::Kernel))),
            addresses: (loads > 0).then(|| addresses.map(|part| part as f64 / loads as f64)),
            nanos,
        })
    }
}
