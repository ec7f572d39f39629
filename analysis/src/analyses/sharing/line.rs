//! One contended cache line.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::offsets::Offset;
use super::verdict::{self, Use, Verdict};
use crate::model::ids::{Pid, VirtAddr};
use crate::model::sample::Op;
use crate::query::Sums;

crate::group_key! {
    /// A line within its owner, so that equal addresses of two processes stay apart, and one line of shared memory is
    /// one line wherever it is mapped.
    pub(crate) struct LineId {
        pub recording: usize = Recording,
        pub owner: u64 = Owner,
        pub line: u64 = OwnedLine,
    }
}

impl LineId {
    pub fn order(self) -> impl Ord {
        (self.recording, self.owner, self.line)
    }
}

/// A contended cache line.
#[derive(Clone, Debug)]
pub struct Line {
    pub(crate) id: LineId,
    /// Its address. For shared memory, the lowest that a process had it at.
    pub address: VirtAddr,
    /// The process with that address.
    pub process: Option<Pid>,
    /// Its name.
    pub process_name: Option<Arc<str>>,
    /// The objects that the contended samples were in.
    pub objects: BTreeSet<Arc<str>>,
    /// The loads that got it from another core. Timer: the accesses while another CPU was at it too, and one wrote.
    pub contended: Sums,
    /// Those that found it modified in a cache of this node, and of another.
    pub hitm: [u64; 2],
    /// All its sampled loads.
    pub loads: u64,
    /// All its sampled stores.
    pub stores: u64,
    /// How many threads were sampled at it.
    pub threads: u64,
    /// Whether a sample shows that it is written. On many processors, lines that are only read are marked HITM too.
    pub is_written: bool,
    /// Whether the threads want the same bytes.
    pub verdict: Verdict,
    same_bytes_share: Option<f64>,
    /// What happened where in it. Only the first lines have this.
    pub offsets: Vec<Offset>,
}

impl Line {
    pub(super) fn new(id: LineId, address: VirtAddr) -> Self {
        Self {
            id,
            address,
            process: None,
            process_name: None,
            objects: BTreeSet::new(),
            contended: Sums::default(),
            hitm: [0; 2],
            loads: 0,
            stores: 0,
            threads: 0,
            is_written: false,
            verdict: Verdict::Unclear,
            same_bytes_share: None,
            offsets: Vec::new(),
        }
    }

    pub(super) fn judge(&mut self, mut uses: Vec<Use>, sees_snoops: bool) {
        if !sees_snoops {
            verdict::mark_concurrent(&mut uses);
            self.contended = uses.iter().filter(|used| used.is_contended).map(|used| &used.sums).sum();
        }
        let samples = |keep: fn(&&Use) -> bool| uses.iter().filter(keep).map(|used| used.sums.samples).sum();
        self.loads = samples(|used| used.access.is_load());
        self.stores = samples(|used| used.access.op() == Some(Op::Store));
        self.threads = uses.iter().map(|used| used.thread).unique().count() as u64;
        self.is_written = uses.iter().any(|used| used.writes || used.proves_write);
        self.same_bytes_share = verdict::same_bytes_share(&uses);
        self.verdict = Verdict::of(self.same_bytes_share);
    }

    /// The verdict to act on. Padding does little for a mixed line whose threads mostly want the same bytes.
    pub(crate) fn leading_verdict(&self) -> Verdict {
        if self.same_bytes_share > Some(0.5) { Verdict::True } else { self.verdict }
    }

    /// The index of its recording in the scan.
    pub fn recording(&self) -> usize {
        self.id.recording
    }

    /// The objects' names as one text.
    pub fn object_names(&self) -> Option<String> {
        (!self.objects.is_empty()).then(|| self.objects.iter().join(", "))
    }
}
