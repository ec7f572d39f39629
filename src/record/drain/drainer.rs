//! Empties the rings of one node's CPUs and turns their records into blocks and notes.

use std::collections::BTreeSet;

use foldhash::HashSet;
use itertools::izip;
use memlat_analysis::format::decode::{Decoder, Row, Scratch};
use memlat_analysis::format::mlat::{Block, Encoder};
use memlat_analysis::model::ids::{CpuId, NodeId, Pid, Tid};
use memlat_analysis::model::sample::{Access, Batch, Column, Columns, to_id};
use memlat_analysis::model::sideband::Sideband;

use super::duplicates::Duplicates;
use super::first_touch::FirstTouches;
use crate::numa;
use crate::record::process::address_spaces::AddressSpaces;
use crate::record::process::homes::{self, Lookups, Sighting};
use crate::record::setup::plan::Plan;
use crate::record::setup::ring::Buffer;
use crate::record::sources::{Interpreter, Role, STACK_POINTER};

/// What a drainer has for the session after a round.
#[derive(Default)]
pub struct Harvest {
    pub blocks: Vec<Block>,
    pub notes: Vec<Sideband>,
    pub unexplained: Vec<Sighting>,
    pub sampled: HashSet<Pid>,
    pub tally: Tally,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// The source's samples, before its own filter.
    pub taken: u64,
    pub kept: u64,
    /// A software source counts as having both.
    pub any_address: bool,
    pub any_latency: bool,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.taken += other.taken;
        self.kept += other.kept;
        self.any_address |= other.any_address;
        self.any_latency |= other.any_latency;
    }
}

pub struct Drainer<'a> {
    plan: &'a Plan,
    decoder: &'a Decoder,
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
    /// The last round's samples, which wait for this round's notes.
    pending: Batch,
    duplicates: Option<Duplicates>,
    interpreter: Option<Box<dyn Interpreter>>,
    first_touches: FirstTouches,
    lookups: Lookups,
    /// The threads whose stack has been noted.
    known_stacks: HashSet<Tid>,
    encoder: Encoder,
}

impl<'a> Drainer<'a> {
    pub fn new(
        plan: &'a Plan,
        decoder: &'a Decoder,
        rings: Vec<(CpuId, &'a Buffer)>,
        only_node: Option<NodeId>,
        may_duplicate: bool,
    ) -> Self {
        Self {
            plan,
            decoder,
            roles: plan.events().map(|event| event.role).collect(),
            rings,
            busy: BTreeSet::new(),
            bytes: Vec::new(),
            rows: Vec::new(),
            touch_rows: Vec::new(),
            touches: Batch::default(),
            scratch: Scratch::default(),
            pending: Batch::default(),
            duplicates: may_duplicate.then(Duplicates::default),
            interpreter: plan.design.interpreter.map(|new| new()),
            first_touches: FirstTouches::default(),
            lookups: Lookups::new(only_node),
            known_stacks: HashSet::default(),
            encoder: Encoder::default(),
        }
    }

    /// The first half of a round: frees the rings, and returns the notes that they held.
    pub fn drain(&mut self) -> Vec<Sideband> {
        self.bytes.clear();
        self.busy
            .extend(self.rings.iter().filter(|(_, buffer)| buffer.drain_into(&mut self.bytes)).map(|(cpu, _)| cpu));
        let mut notes = Vec::new();
        self.rows.clear();
        let split = self
            .decoder
            .split(&self.bytes, self.bytes.len(), &mut self.rows, |record| notes.extend(self.decoder.note(record)));
        notes.extend((split.unreadable > 0).then_some(Sideband::Dropped { samples: split.unreadable }));
        notes
    }

    /// The second half, once `spaces` has taken in every drainer's `notes`. With `flush`, no finished sample stays behind.
    pub fn digest(&mut self, notes: &[Sideband], spaces: &AddressSpaces, flush: bool) -> Harvest {
        let mut harvest = Harvest::default();
        self.lookups.verify(&mut self.pending, spaces);
        homes::find_unexplained(&self.pending, spaces, &mut harvest.unexplained);
        self.encoder.push(&self.pending, &mut harvest.blocks);

        self.drop_duplicates(notes);
        self.touch_rows.clear();
        self.rows.retain(|&row| match self.roles[row.event as usize] {
            Role::Samples(_) => true,
            role => {
                self.touch_rows.extend((role == Role::FirstTouches).then_some(row));
                false
            }
        });
        self.note_first_touches(spaces, &mut harvest);
        self.take_samples(spaces, &mut harvest);
        // A mapping that a first touch leads to counts from its earliest sample, which may be among these.
        if !harvest.unexplained.is_empty() {
            homes::find_unexplained(&self.pending, spaces, &mut harvest.unexplained);
        }
        for note in notes {
            if let Sideband::Exit { tid, .. } = note {
                self.known_stacks.remove(tid);
            }
        }
        if flush {
            harvest.blocks.extend(self.encoder.flush());
        }
        harvest
    }

    /// The samples that the last [`Self::digest`] took from the rings.
    pub fn sightings(&self) -> impl Iterator<Item = Sighting> {
        izip!(&self.pending[Column::Pid], &self.pending[Column::Address], &self.pending[Column::Time])
            .filter_map(|(&pid, &address, &time)| Some((to_id(pid).filter(|_| address != 0)?, address, time)))
    }

    fn drop_duplicates(&mut self, notes: &[Sideband]) {
        let Some(duplicates) = &mut self.duplicates else { return };
        let columns = Columns::of(&[Column::Tid, Column::Cpu, Column::Time]);
        self.decoder.fill(&self.bytes, &self.rows, columns, &mut self.scratch, &mut self.pending);
        let mut places = izip!(&self.pending[Column::Tid], &self.pending[Column::Cpu], &self.pending[Column::Time]);
        self.rows.retain(|&row| {
            let copy = places
                .next()
                .and_then(|(&tid, &cpu, &time)| Some((to_id(tid)?, cpu, self.decoder.id(&self.bytes, row)?, time)));
            copy.is_none_or(|(tid, cpu, id, time)| duplicates.is_first_copy(tid, cpu, row.event, id, time))
        });
        notes.iter().for_each(|note| duplicates.apply(note));
    }

    fn note_first_touches(&mut self, spaces: &AddressSpaces, harvest: &mut Harvest) {
        self.decoder.fill(&self.bytes, &self.touch_rows, Columns::STORED, &mut self.scratch, &mut self.touches);
        homes::find_unexplained(&self.touches, spaces, &mut harvest.unexplained);
        let variable = self.touch_rows.iter().map(|&row| self.decoder.variable(&self.bytes, row));
        harvest
            .notes
            .extend(self.first_touches.touches(&self.touches, variable, spaces).into_iter().map(Sideband::Touch));
    }

    fn take_samples(&mut self, spaces: &AddressSpaces, harvest: &mut Harvest) {
        let Self { decoder, bytes, rows, scratch, pending: batch, .. } = self;
        let is_hardware = self.plan.design.source.is_hardware();
        let any = |batch: &Batch, column| !is_hardware || batch[column].iter().any(|&value| value != 0);
        decoder.fill(bytes, rows, Columns::STORED, scratch, batch);
        harvest.tally = Tally {
            taken: batch.len as u64,
            kept: 0,
            any_address: any(batch, Column::Address),
            any_latency: any(batch, Column::Latency),
        };
        if let Some(keep) = &self.plan.design.keep {
            let mut kept = izip!(&batch[Column::Access], &batch[Column::Latency])
                .map(|(&access, &latency)| keep(Access(access), latency));
            rows.retain(|_| kept.next() == Some(true));
            decoder.fill(bytes, rows, Columns::STORED, scratch, batch);
        }
        harvest.tally.kept = batch.len as u64;
        if let Some(interpreter) = &mut self.interpreter {
            interpreter.interpret(batch, &mut rows.iter().map(|&row| decoder.variable(bytes, row)), spaces);
        }
        self.lookups.ask(batch, spaces);

        let mut index = 0;
        for run in batch[Column::Tid].chunk_by(|a, b| a == b) {
            if let Some((pid, tid)) = to_id(batch[Column::Pid][index]).zip(to_id(run[0])) {
                harvest.sampled.insert(pid);
                // The kernel names only the first thread's stack.
                if tid != pid && self.known_stacks.insert(tid) {
                    let (time, pointer) =
                        (batch[Column::Time][index], decoder.variable(bytes, rows[index]).register(STACK_POINTER));
                    harvest.notes.extend(pointer.map(|pointer| Sideband::Stack { time, pid, tid, pointer }));
                }
            }
            index += run.len();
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
