//! Decides whether the threads at a line want the same bytes.

use std::collections::BTreeMap;

use itertools::Itertools;
use strum::Display;

use crate::model::ids::LINE_BYTES;
use crate::model::sample::{Access, Column, Op};
use crate::query::Sums;

/// Fewer contended samples than this say nothing about a line.
const MIN_CONTENDED: u64 = 10;
/// With fewer sampled writes, an offset that seems unwritten may only have been missed.
const MIN_WRITES: u64 = 4;
/// Two threads that each read their own offset may be passing flags to each other. This many are not.
const THREADS_WITHOUT_WRITES: usize = 3;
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

/// One thread's accesses of one kind at one offset.
pub(super) struct Use {
    offset: u64,
    pub thread: u64,
    pub access: Access,
    /// For the timer: a slice of time and a CPU.
    when: Option<(u64, u64)>,
    pub is_contended: bool,
    pub sums: Sums,
}

impl Use {
    pub const COLUMNS: [Column; 3] = [Column::Address, Column::Tid, Column::Access];

    pub fn new(key: &[u64], sums: &Sums) -> Self {
        let access = Access(key[2]);
        let (when, is_contended) =
            (key[3..].iter().copied().collect_tuple(), access.is_load() && access.snoop().is_some());
        Self { offset: key[0] % LINE_BYTES, thread: key[1], access, when, is_contended, sums: *sums }
    }
}

pub(super) fn writes(access: Access) -> bool {
    access.is_locked() || matches!(access.op(), Some(Op::Store | Op::Atomic))
}

/// Marks the atomic instructions that ran while another thread was at the line on another CPU.
pub(super) fn mark_concurrent(uses: &mut [Use]) {
    uses.sort_unstable_by_key(|used| used.when);
    for slice in uses.chunk_by_mut(|a, b| a.when.unzip().0 == b.when.unzip().0) {
        let is_concurrent =
            !slice.iter().map(|used| used.when).all_equal() && !slice.iter().map(|used| used.thread).all_equal();
        slice.iter_mut().for_each(|used| used.is_contended = is_concurrent && used.access.op() == Some(Op::Atomic));
    }
}

/// Who is seen doing something: nobody, one thread, or more.
#[derive(Clone, Copy, Default, PartialEq)]
enum Threads {
    #[default]
    None,
    One(u64),
    Several,
}

impl Threads {
    fn add(&mut self, thread: u64) {
        *self =
            if matches!(*self, Self::None) || *self == Self::One(thread) { Self::One(thread) } else { Self::Several };
    }

    fn include_other_than(self, thread: u64) -> bool {
        self != Self::None && self != Self::One(thread)
    }
}

pub(super) fn judge(uses: &[Use]) -> Verdict {
    let samples =
        |keep: &dyn Fn(&Use) -> bool| uses.iter().filter(|used| keep(used)).map(|used| used.sums.samples).sum::<u64>();
    if samples(&|used| used.is_contended) < MIN_CONTENDED {
        return Verdict::Unclear;
    }
    let (mut users, mut writers) = (BTreeMap::<u64, Threads>::new(), BTreeMap::<u64, Threads>::new());
    for used in uses {
        users.entry(used.offset).or_default().add(used.thread);
        if writes(used.access) {
            writers.entry(used.offset).or_default().add(used.thread);
        }
    }
    if samples(&|used| writes(used.access)) < MIN_WRITES {
        let threads = uses.iter().filter(|used| used.is_contended).map(|used| used.thread).unique().count();
        let each_has_its_own = !users.values().contains(&Threads::Several);
        return if each_has_its_own && threads >= THREADS_WITHOUT_WRITES { Verdict::False } else { Verdict::Unclear };
    }
    // A load waited for another thread's write. Was that write to the bytes that the load wanted?
    let wanted_it =
        |used: &Use| writers.get(&used.offset).is_some_and(|threads| threads.include_other_than(used.thread));
    let has_other_writer = |used: &Use| writers.values().any(|threads| threads.include_other_than(used.thread));
    let same = samples(&|used| used.is_contended && wanted_it(used));
    let different = samples(&|used| used.is_contended && !wanted_it(used) && has_other_writer(used));
    match (same + different >= MIN_CONTENDED).then(|| same as f64 / (same + different) as f64) {
        None => Verdict::Unclear,
        Some(share) if share < MIXED_SHARE => Verdict::False,
        Some(share) if share > 1.0 - MIXED_SHARE => Verdict::True,
        Some(_) => Verdict::Mixed,
    }
}
