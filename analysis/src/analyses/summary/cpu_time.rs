//! Accounts for all the CPU time of a timer recording, and says how much of it waits for memory.

use itertools::Itertools;
use serde::Serialize;
use strum::{Display, EnumIter, IntoStaticStr};

use super::kernel::KernelParts;
use crate::model::header::Source;
use crate::model::name::Name;
use crate::model::sample::{Access, Op, Pattern, Reach, Wait};
use crate::query::{Groups, Query, Scan};

/// So many standard errors on each side hold the true share 19 times in 20.
const STANDARD_ERRORS: f64 = 1.96;

/// What a timer sample's time went to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumIter, IntoStaticStr, Serialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum TimeClass {
    MemoryLoads,
    MemoryStores,
    MemoryAtomics,
    MemoryArithmetic,
    UnclearLoads,
    PrefetchedLoads,
    CachedLoads,
    UnaddressedLoads,
    Atomics,
    Stores,
    Spinning,
    Other,
    Undecoded,
    Kernel,
}

crate::group_key! {
    /// The columns that decide a sample's [`TimeClass`].
    pub struct TimeKey {
        pub(crate) access: Access = Access,
        pub(crate) reach: Option<Reach> = Reach,
        pub(crate) wait: Option<Wait> = Wait,
        pub(crate) is_addressed: bool = Addressed,
    }

    struct Cause {
        pattern: Option<Pattern> = Pattern,
        function: Option<Name> = Function,
    }
}

impl TimeClass {
    /// Each class is described at the field of [`CpuTime`] that has its name.
    pub fn of(TimeKey { access, reach, wait, is_addressed }: TimeKey) -> Self {
        let waits = wait == Some(Wait::Yes);
        match access.op() {
            _ if wait == Some(Wait::HeldUp) => Self::MemoryStores,
            Some(Op::Load) if waits => Self::MemoryLoads,
            Some(Op::Load) if reach == Some(Reach::Cached) => Self::CachedLoads,
            Some(Op::Load) if !is_addressed => Self::UnaddressedLoads,
            Some(Op::Load) if wait == Some(Wait::No) => Self::PrefetchedLoads,
            Some(Op::Load) if reach == Some(Reach::Memory) && access.is_ambiguous() => Self::MemoryArithmetic,
            Some(Op::Load) => Self::UnclearLoads,
            Some(Op::Store) if waits => Self::MemoryStores,
            Some(Op::Store) => Self::Stores,
            Some(Op::Atomic) if waits => Self::MemoryAtomics,
            Some(Op::Atomic) => Self::Atomics,
            Some(Op::Spin) => Self::Spinning,
            Some(Op::Kernel) => Self::Kernel,
            Some(Op::Other | Op::Fault) => Self::Other,
            None => Self::Undecoded,
        }
    }

    /// Whether this time surely waits for memory.
    pub fn is_memory_bound(self) -> bool {
        matches!(self, Self::MemoryLoads | Self::MemoryStores | Self::MemoryAtomics)
    }
}

/// Shares of all CPU time. Those from `memory_loads` to `kernel` add up to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct CpuTime {
    /// At loads that wait for data from beyond the caches, those that are folded into arithmetic included.
    pub memory_loads: f64,
    /// At stores that do, and at the instructions that such stores hold up.
    pub memory_stores: f64,
    /// At locked instructions that do.
    pub memory_atomics: f64,
    /// At slow arithmetic on data larger than the caches, where no pattern says whether the load is the cause.
    pub memory_arithmetic: f64,
    /// At loads of data of about the caches' size, or too rarely sampled to tell.
    pub unclear_loads: f64,
    /// At loads of large data while the loop had other work, as in a scan that waits for its branches.
    pub prefetched_loads: f64,
    /// At loads of data that fits the caches.
    pub cached_loads: f64,
    /// At other loads, whose address is unknown.
    pub unaddressed_loads: f64,
    /// At other locked instructions.
    pub atomics: f64,
    /// At other stores.
    pub stores: f64,
    /// In spin loops.
    pub spinning: f64,
    /// At instructions that touch no memory.
    pub other: f64,
    /// In code that could not be read, or is not 64-bit.
    pub undecoded: f64,
    /// In the kernel. If it is unknown, the other shares are of user time.
    pub kernel: Option<f64>,
    /// What the kernel did, if it was sampled.
    pub kernel_parts: Option<KernelParts>,
    /// The best estimate of the share that waits for memory.
    pub memory_bound: f64,
    /// From the share that surely waits to the share that may, each widened by the error of sampling.
    pub memory_bound_interval: [f64; 2],
    /// The share that surely waits, by pattern.
    pub waiting: Waiting,
    /// The parts of the time at loads that have an exact address, an inferred one and none.
    pub addresses: Option<[f64; 3]>,
    /// What the shares are of.
    pub nanos: u64,
}

/// Shares of all CPU time, by [`Pattern`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Waiting {
    pub sequential: f64,
    pub strided: f64,
    pub random: f64,
    pub chase: f64,
    pub unknown: f64,
}

impl Waiting {
    fn add(&mut self, pattern: Option<Pattern>, share: f64) {
        *match pattern {
            Some(Pattern::Sequential) => &mut self.sequential,
            Some(Pattern::Strided) => &mut self.strided,
            Some(Pattern::Random) => &mut self.random,
            Some(Pattern::Chase) => &mut self.chase,
            Some(Pattern::Fixed) | None => &mut self.unknown,
        } += share;
    }
}

/// Whether the time of one sample waits for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum WaitVerdict {
    Yes,
    No,
    /// At data of about the caches' size, or in a sweep that shows neither its rate nor its misses.
    Maybe,
    /// Nothing is known of the data.
    Blind,
}

impl TimeKey {
    /// `None` for time that is not at a load or a store.
    pub fn verdict(self) -> Option<WaitVerdict> {
        match self.wait {
            Some(Wait::Yes | Wait::HeldUp) => Some(WaitVerdict::Yes),
            Some(Wait::Maybe) if self.is_addressed => Some(WaitVerdict::Maybe),
            Some(Wait::Maybe) => Some(WaitVerdict::Blind),
            _ if self.access.op().is_none() => Some(WaitVerdict::Blind),
            Some(Wait::No) | None => self.reach.map(|_| WaitVerdict::No),
        }
    }
}

/// The time with each [`WaitVerdict`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Verdicts {
    yes: f64,
    no: f64,
    maybe: f64,
    blind: f64,
}

impl Verdicts {
    pub fn add(&mut self, verdict: Option<WaitVerdict>, time: f64) {
        match verdict {
            Some(WaitVerdict::Yes) => self.yes += time,
            Some(WaitVerdict::No) => self.no += time,
            Some(WaitVerdict::Maybe) => self.maybe += time,
            Some(WaitVerdict::Blind) => self.blind += time,
            None => {}
        }
    }

    /// Data of about the caches' size misses about half the time, and unknown data is like the rest.
    /// The HTML report's script does the same for the samples that a reader chooses.
    pub fn estimate(&self) -> f64 {
        let waiting = self.yes + self.maybe / 2.0;
        let known = self.yes + self.maybe + self.no;
        waiting + self.blind * if known > 0.0 { waiting / known } else { 0.5 }
    }

    fn interval(&self, samples: u64) -> [f64; 2] {
        let error = |share: f64| STANDARD_ERRORS * (share * (1.0 - share) / samples as f64).max(0.0).sqrt();
        let (low, high) = (self.yes, self.yes + self.maybe + self.blind);
        [(low - error(low)).max(0.0), (high + error(high)).min(1.0)]
    }
}

impl CpuTime {
    pub(super) fn query(source: Source) -> Query {
        if source.measures_cpu_time() { Query::of::<(TimeKey, Cause)>() } else { Query::nothing() }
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

        let mut time = Self { nanos, ..Self::default() };
        let (mut kernel, mut kernel_parts) = (0.0, KernelParts::default());
        let (mut verdicts, mut addresses) = (Verdicts::default(), [0.0; 3]);
        // Rounding depends on the order of adding, and that of the groups on timing.
        for ((key, cause), sums) in groups.typed::<(TimeKey, Cause)>().sorted_by_key(|(_, sums)| sums.weight) {
            let share = sums.weight as f64 / nanos as f64;
            *match TimeClass::of(key) {
                TimeClass::MemoryLoads => &mut time.memory_loads,
                TimeClass::MemoryStores => &mut time.memory_stores,
                TimeClass::MemoryAtomics => &mut time.memory_atomics,
                TimeClass::MemoryArithmetic => &mut time.memory_arithmetic,
                TimeClass::UnclearLoads => &mut time.unclear_loads,
                TimeClass::PrefetchedLoads => &mut time.prefetched_loads,
                TimeClass::CachedLoads => &mut time.cached_loads,
                TimeClass::UnaddressedLoads => &mut time.unaddressed_loads,
                TimeClass::Atomics => &mut time.atomics,
                TimeClass::Stores => &mut time.stores,
                TimeClass::Spinning => &mut time.spinning,
                TimeClass::Other => &mut time.other,
                TimeClass::Undecoded => &mut time.undecoded,
                TimeClass::Kernel => &mut kernel,
            } += share;
            if key.access.op() == Some(Op::Kernel) {
                let function = cause.function.map(|name| scan.names.text(name));
                kernel_parts.add(function.as_deref(), key.access, share);
            }
            if key.access.is_load() {
                addresses[if key.is_addressed { usize::from(key.access.is_inferred()) } else { 2 }] += share;
            }
            verdicts.add(key.verdict(), share);
            if key.verdict() == Some(WaitVerdict::Yes) {
                let is_held_up = key.wait == Some(Wait::HeldUp);
                time.waiting.add(if is_held_up { Some(Pattern::Random) } else { cause.pattern }, share);
            }
        }
        let loads: f64 = addresses.iter().sum();
        Some(Self {
            kernel: unsampled.map(|unsampled| kernel + unsampled as f64 / nanos as f64),
            kernel_parts: sampled_kernel.then_some(kernel_parts),
            memory_bound: verdicts.estimate(),
            memory_bound_interval: verdicts.interval(groups.total().samples),
            addresses: (loads > 0.0).then(|| addresses.map(|part| part / loads)),
            ..time
        })
    }
}
