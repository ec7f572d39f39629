//! Decides whether the threads at a line want the same bytes.

use std::collections::BTreeMap;

use itertools::Itertools;
use strum::Display;

use crate::model::ids::{CpuId, LINE_BYTES, Tid};
use crate::model::processor::Processor;
use crate::model::sample::{Access, Snoop};
use crate::query::Sums;

/// Fewer contended samples than this say nothing about a line.
const MIN_CONTENDED: u64 = 10;
/// With fewer sampled writes, an offset that seems unwritten may only have been missed.
const MIN_WRITES: u64 = 4;
/// Two threads that each read their own offset may be passing flags to each other. This many are not.
const THREADS_WITHOUT_WRITES: usize = 3;
/// A thread with less than this part of an equal share of an offset's samples only glances at it, as one that reports
/// the other threads' counters does. That is not what the offset's writer waits for.
const GLANCE: f64 = 0.1;
/// The lesser kind of sharing makes a line mixed from this part on.
const MIXED_SHARE: f64 = 0.15;

/// Why a line is contended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// Threads use different bytes that happen to be neighbours.
    False,
    /// Threads use the same bytes.
    True,
    /// Both.
    Mixed,
    /// The samples do not show.
    Unclear,
}

crate::group_key! {
    pub(super) struct UseKey {
        address: u64 = Address,
        thread: Option<Tid> = Tid,
        access: Access = Access,
        writes: bool = Writes,
    }

    /// When and where a timer sample was taken.
    pub(super) struct Slice {
        interval: u64 = Interval,
        cpu: Option<CpuId> = Cpu,
    }
}

/// One thread's accesses of one kind at one offset.
pub(super) struct Use {
    offset: u64,
    pub thread: Option<Tid>,
    pub access: Access,
    pub writes: bool,
    /// Its HITM mark can only mean that another core had modified the line.
    pub proves_write: bool,
    slice: Slice,
    pub is_contended: bool,
    pub sums: Sums,
}

impl Use {
    pub fn new(
        UseKey { address, thread, access, writes }: UseKey,
        slice: Slice,
        sums: &Sums,
        processor: &Processor,
    ) -> Self {
        Self {
            offset: address % LINE_BYTES,
            thread,
            access,
            writes,
            proves_write: access.snoop() == Some(Snoop::Hitm) && processor.hitm_proves_write(access.level()),
            slice,
            is_contended: access.is_load() && access.snoop().is_some(),
            sums: *sums,
        }
    }
}

/// Marks the accesses that ran while another thread was at the line on another CPU, if either of them wrote.
pub(super) fn mark_concurrent(uses: &mut [Use]) {
    uses.sort_unstable_by_key(|used| used.slice.interval);
    for in_slice in uses.chunk_by_mut(|one, next| one.slice.interval == next.slice.interval) {
        let present = in_slice.iter().map(|used| (used.thread, used.slice.cpu, used.writes)).unique().collect_vec();
        for used in in_slice {
            used.is_contended = present.iter().any(|&(thread, cpu, writes)| {
                thread != used.thread && cpu != used.slice.cpu && (writes || used.writes)
            });
        }
    }
}

/// Who is seen doing something: nobody, one thread, or more.
#[derive(Clone, Copy, Default, PartialEq)]
enum Actors {
    #[default]
    None,
    One(Option<Tid>),
    Several,
}

impl Actors {
    fn add(&mut self, thread: Option<Tid>) {
        *self =
            if matches!(*self, Self::None) || *self == Self::One(thread) { Self::One(thread) } else { Self::Several };
    }

    fn include_other_than(self, thread: Option<Tid>) -> bool {
        self != Self::None && self != Self::One(thread)
    }
}

impl Verdict {
    pub(super) fn of(same_bytes_share: Option<f64>) -> Self {
        match same_bytes_share {
            None => Self::Unclear,
            Some(share) if share < MIXED_SHARE => Self::False,
            Some(share) if share > 1.0 - MIXED_SHARE => Self::True,
            Some(_) => Self::Mixed,
        }
    }
}

/// The part of a line's contention that is for the same bytes, if the samples show it.
pub(super) fn same_bytes_share(uses: &[Use]) -> Option<f64> {
    let samples =
        |keep: &dyn Fn(&Use) -> bool| uses.iter().filter(|used| keep(used)).map(|used| used.sums.samples).sum::<u64>();
    if samples(&|used| used.is_contended) < MIN_CONTENDED {
        return None;
    }
    let (mut users, mut writers) = (BTreeMap::<u64, Actors>::new(), BTreeMap::<u64, Actors>::new());
    let per_thread = uses.iter().map(|used| ((used.offset, used.thread), used.sums.samples)).into_grouping_map().sum();
    let per_offset = uses.iter().map(|used| (used.offset, used.sums.samples)).into_grouping_map().sum();
    let threads_at = per_thread.keys().map(|&(offset, _)| offset).counts();
    for used in uses {
        let fair_share = per_offset[&used.offset] as f64 / threads_at[&used.offset] as f64;
        if per_thread[&(used.offset, used.thread)] as f64 >= GLANCE * fair_share {
            users.entry(used.offset).or_default().add(used.thread);
        }
        if used.writes {
            writers.entry(used.offset).or_default().add(used.thread);
        }
    }
    if samples(&|used| used.writes) < MIN_WRITES {
        // Threads that only read their own entries of one table look just the same, unless the marks prove a write.
        let threads = uses.iter().filter(|used| used.proves_write).map(|used| used.thread).unique().count();
        let is_proven = samples(&|used| used.proves_write) >= MIN_CONTENDED && threads >= THREADS_WITHOUT_WRITES;
        let each_has_its_own = !users.values().contains(&Actors::Several);
        return (is_proven && each_has_its_own).then_some(0.0);
    }
    // A read waits for other threads' writes, and a write for their reads too. Were those of the same bytes?
    let rivals = |used: &Use| if used.writes { &users } else { &writers };
    let has_rival_here =
        |used: &Use| rivals(used).get(&used.offset).is_some_and(|threads| threads.include_other_than(used.thread));
    let has_rival = |used: &Use| rivals(used).values().any(|threads| threads.include_other_than(used.thread));
    let same = samples(&|used| used.is_contended && has_rival_here(used));
    let different = samples(&|used| used.is_contended && !has_rival_here(used) && has_rival(used));
    (same + different >= MIN_CONTENDED).then(|| same as f64 / (same + different) as f64)
}
