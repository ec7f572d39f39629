//! Empties the rings of one node's CPUs, and turns their records into batches of samples and side-band records.

use std::collections::BTreeSet;

use foldhash::HashSet;
use itertools::izip;
use memlat_analysis::format::decode::{Decoder, Row, Scratch, bits};
use memlat_analysis::model::ids::{CpuId, Nanos, NodeId, Pid, Tid, VirtAddr};
use memlat_analysis::model::sample::{Access, Batch, Column, Columns, to_id};
use memlat_analysis::model::sideband::{Sideband, Touch};

use super::call_stacks::CallStacks;
use super::duplicates::Duplicates;
use super::first_touch::FirstTouches;
use super::generated_code::GeneratedCode;
use super::newcomers::Newcomers;
use super::short_threads::Thinner;
use super::sink::RecordSink;
use super::tally::RecordTally;
use crate::machine::numa;
use crate::record::heap;
use crate::record::process::address_spaces::AddressSpaces;
use crate::record::process::homes::Lookups;
use crate::record::process::needs::Needs;
use crate::record::setup::plan::Plan;
use crate::record::setup::ring::Buffer;
use crate::record::sources::{Interpreter, Role, STACK_POINTER};

/// What all drainers see in the second half of a round.
pub struct Shared<'a> {
    pub decoder: &'a Decoder,
    /// Whether a thread may have an event twice.
    pub may_duplicate: bool,
    /// Whether the command has the library of `--heap`.
    pub is_preloaded: bool,
    pub horizon: Nanos,
    /// This round's records, which `spaces` has taken in.
    pub sideband: &'a [Sideband],
    pub spaces: &'a AddressSpaces,
    /// Set once so many processes have started that not all are kept.
    pub newcomers: Option<&'a Newcomers>,
    pub sink: &'a dyn RecordSink,
}

/// What a drainer has after a round, beside its samples.
#[derive(Default)]
pub struct Digest {
    pub needs: Needs,
    pub touches: Vec<Touch>,
    pub sampled: HashSet<Pid>,
    pub tally: RecordTally,
}

pub struct Drainer<'a> {
    index: usize,
    plan: &'a Plan,
    /// By the decoder's event.
    roles: Vec<Role>,
    rings: Vec<(CpuId, &'a Buffer)>,
    /// The CPUs that have had records since the last flush.
    busy: BTreeSet<CpuId>,
    bytes: Vec<u8>,
    rows: Vec<Row>,
    touch_rows: Vec<Row>,
    touches: Batch,
    scratch: Scratch,
    /// The last round's samples, whose homes wait for this round's records.
    pending: Batch,
    /// That round's horizon, if any of them is later. What those need was not known then.
    unsettled_since: Option<Nanos>,
    duplicates: Duplicates,
    thinner: Thinner,
    interpreter: Option<Box<dyn Interpreter>>,
    generated_code: GeneratedCode,
    first_touches: FirstTouches,
    call_stacks: Option<CallStacks>,
    lookups: Lookups,
    /// The threads whose stack has been noted.
    known_stacks: HashSet<Tid>,
}

impl<'a> Drainer<'a> {
    pub fn new(index: usize, plan: &'a Plan, rings: Vec<(CpuId, &'a Buffer)>, only_node: Option<NodeId>) -> Self {
        Self {
            index,
            plan,
            roles: plan.events().map(|event| event.role).collect(),
            rings,
            busy: BTreeSet::new(),
            bytes: Vec::new(),
            rows: Vec::new(),
            touch_rows: Vec::new(),
            touches: Batch::default(),
            scratch: Scratch::default(),
            pending: Batch::default(),
            unsettled_since: None,
            duplicates: Duplicates::default(),
            thinner: Thinner::default(),
            interpreter: plan.design.interpreter.map(|new| new()),
            generated_code: GeneratedCode::default(),
            first_touches: FirstTouches::default(),
            call_stacks: plan
                .events()
                .any(|event| event.attr.sample_type & bits::CALLCHAIN != 0)
                .then(CallStacks::default),
            lookups: Lookups::new(only_node),
            known_stacks: HashSet::default(),
        }
    }

    /// The first half of a round: frees the rings, and returns the side-band records that they held.
    pub fn drain(&mut self, decoder: &Decoder) -> Vec<Sideband> {
        self.bytes.clear();
        for &(cpu, buffer) in &self.rings {
            if buffer.drain_into(&mut self.bytes) {
                self.busy.insert(cpu);
            }
        }
        let mut sideband = Vec::new();
        self.rows.clear();
        let split = decoder
            .split(&self.bytes, self.bytes.len(), &mut self.rows, |record| sideband.extend(decoder.sideband(record)));
        if split.unreadable > 0 {
            sideband.push(Sideband::Dropped { samples: split.unreadable });
        }
        sideband
    }

    /// The second half: passes on the last round's samples, and completes this round's.
    pub fn digest(&mut self, shared: &Shared) -> Digest {
        let mut digest = Digest::default();
        self.lookups.verify(&mut self.pending, shared.spaces);
        if let Some(since) = self.unsettled_since {
            digest.needs.samples(shared.spaces, &self.pending, since..Nanos::MAX);
        }
        if self.pending.len > 0 {
            shared.sink.samples(self.index, &self.pending);
        }

        if shared.may_duplicate {
            self.drop_duplicates(shared.decoder);
        }
        self.touch_rows.clear();
        self.rows.retain(|&row| {
            let role = self.roles[row.event as usize];
            if role == Role::FirstTouches {
                self.touch_rows.push(row);
            }
            matches!(role, Role::Samples(_))
        });
        shared.decoder.fill(&self.bytes, &self.touch_rows, Columns::STORED, &mut self.scratch, &mut self.touches);
        let variable = self.touch_rows.iter().map(|&row| shared.decoder.variable(&self.bytes, row));
        digest.touches = self.first_touches.touches(&self.touches, variable, shared.spaces);
        if let Some(newcomers) = shared.newcomers {
            let mut weights = newcomers.weigh(digest.touches.iter().map(|touch| Some(touch.pid))).into_iter();
            digest.touches.retain(|_| weights.next() != Some(0));
        }

        digest.tally = self.take_samples(shared);
        if self.plan.design.source.tells_use() {
            digest.needs.records.extend(self.generated_code.describe(&self.pending, shared.spaces));
        }
        digest.needs.samples(shared.spaces, &self.pending, 0..shared.horizon);
        let latest = self.pending[Column::Time].iter().copied().max();
        self.unsettled_since = (latest >= Some(shared.horizon)).then_some(shared.horizon);
        self.note_threads(shared, &mut digest);
        for record in shared.sideband {
            if let Sideband::Exit { tid, .. } = *record {
                self.known_stacks.remove(&tid);
                self.duplicates.forget(tid);
                self.thinner.forget(tid);
            }
        }
        digest
    }

    /// The samples that the last [`Self::digest`] took from the rings.
    pub fn latest_samples(&self) -> &Batch {
        &self.pending
    }

    pub fn forget_fast_timers(&mut self) {
        self.duplicates.forget_fast_timers();
    }

    /// Of the events that sample one thread in the same way, only one counts.
    fn drop_duplicates(&mut self, decoder: &Decoder) {
        let columns = [Column::Tid, Column::Cpu, Column::Time, Column::Period];
        decoder.fill(&self.bytes, &self.rows, Columns::of(&columns), &mut self.scratch, &mut self.pending);
        let [tids, cpus, times, periods] = columns.map(|column| &self.pending[column]);
        let mut samples = izip!(tids, cpus, times, periods);
        let timer_period = self.plan.timer_period();
        self.rows.retain(|&row| {
            let Some((&tid, &cpu, &time, &period)) = samples.next() else { return true };
            let Some((tid, id)) = to_id(tid).zip(decoder.id(&self.bytes, row)) else { return true };
            let timer_period = timer_period.filter(|_| matches!(self.roles[row.event as usize], Role::Samples(_)));
            let is_fast = timer_period.is_some_and(|usual| period < usual / 2);
            self.duplicates.is_first_copy(tid, (cpu, row.event, is_fast), id, time)
                && (timer_period.is_none() || self.thinner.keeps(tid, cpu, is_fast))
        });
    }

    fn take_samples(&mut self, shared: &Shared) -> RecordTally {
        let Self { bytes, rows, scratch, pending: batch, .. } = self;
        let Shared { decoder, spaces, .. } = *shared;
        decoder.fill(bytes, rows, Columns::STORED, scratch, batch);
        let mut tally = RecordTally { taken: batch.len as u64, ..RecordTally::default() };
        if self.plan.design.ldlat.is_some() {
            tally.any_address = batch[Column::Address].iter().any(|&address| address != 0);
            tally.any_latency = batch[Column::Latency].iter().any(|&latency| latency != 0);
        }
        if let Some(filter) = self.plan.design.filter {
            let is_target =
                |pid| !self.plan.design.samples_whole_cpus || to_id(pid).is_some_and(|pid| spaces.knows(pid));
            let columns = [Column::Pid, Column::Access, Column::Latency, Column::InstructionLatency];
            let mut index = 0;
            rows.retain(|row| {
                let [pid, access, latency, with_translation] = columns.map(|column| batch[column][index]);
                index += 1;
                is_target(pid) && filter.keeps(row.event as usize, Access(access), latency.max(with_translation))
            });
            decoder.fill(bytes, rows, Columns::STORED, scratch, batch);
        }
        if shared.is_preloaded && heap::drop_own_samples(batch, rows, spaces) {
            decoder.fill(bytes, rows, Columns::STORED, scratch, batch);
        }
        // A sample of the fast timer that is kept stands for those that were not.
        let (timer_period, filter) = (self.plan.timer_period(), self.plan.design.filter);
        let weight = |period| timer_period.unwrap_or_else(|| filter.map_or(period, |filter| filter.weight(period)));
        tally.weight = batch[Column::Period].iter().map(|&period| weight(period)).sum();
        let mut odds = Vec::new();
        if let Some(newcomers) = shared.newcomers {
            odds = newcomers.weigh(batch[Column::Pid].iter().map(|&pid| to_id(pid)));
            let mut of_rows = odds.iter();
            rows.retain(|_| of_rows.next() != Some(&0));
            odds.retain(|&odds| odds != 0);
            decoder.fill(bytes, rows, Columns::STORED, scratch, batch);
        }
        for period in &mut batch[Column::Period] {
            *period = weight(*period);
        }
        for (period, odds) in batch[Column::Period].iter_mut().zip(odds) {
            *period = period.saturating_mul(odds).min(u32::MAX.into());
        }
        if let Some(call_stacks) = &mut self.call_stacks {
            call_stacks.unwind(batch, rows.iter().map(|&row| decoder.variable(bytes, row)), spaces);
        }
        tally.kept = batch.len as u64;
        if let Some(interpreter) = &mut self.interpreter {
            interpreter.interpret(batch, &mut rows.iter().map(|&row| decoder.variable(bytes, row)), spaces);
        }
        self.lookups.ask(batch, spaces);
        tally
    }

    /// Lists the sampled processes, and notes where new threads have their stacks. The kernel names only the first thread's.
    fn note_threads(&mut self, shared: &Shared, digest: &mut Digest) {
        let batch = &self.pending;
        let mut next = 0;
        for run in batch[Column::Tid].chunk_by(|a, b| a == b) {
            let rows = next..next + run.len();
            next = rows.end;
            let Some((pid, tid)) = to_id(batch[Column::Pid][rows.start]).zip(to_id(run[0])) else { continue };
            digest.sampled.insert(pid);
            if tid == pid || self.known_stacks.contains(&tid) {
                continue;
            }
            // A thread that is sampled only while the kernel starts or ends it has no samples in its stack.
            let Some(row) = rows.into_iter().find(|&row| !VirtAddr(batch[Column::Ip][row]).is_kernel()) else {
                continue;
            };
            self.known_stacks.insert(tid);
            if let Some(pointer) = shared.decoder.variable(&self.bytes, self.rows[row]).register(STACK_POINTER) {
                digest
                    .needs
                    .record(shared.spaces, Sideband::Stack { time: batch[Column::Time][row], pid, tid, pointer });
            }
        }
    }

    /// Moves the calling thread to those of its node's `allowed` CPUs that the workload has left alone, if there are any.
    pub fn keep_out_of_the_way(&mut self, allowed: &[CpuId]) {
        let busy = std::mem::take(&mut self.busy);
        let own: Vec<CpuId> = self.rings.iter().map(|&(cpu, _)| cpu).filter(|cpu| allowed.contains(cpu)).collect();
        let quiet: Vec<CpuId> = own.iter().copied().filter(|cpu| !busy.contains(cpu)).collect();
        // Where it runs is a courtesy, so a refusal changes nothing.
        let _ = [quiet, own].iter().find(|cpus| !cpus.is_empty()).map(|cpus| numa::pin_this_thread(cpus));
    }
}
