//! Reads recordings in parallel, a batch at a time.

use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use rayon::prelude::*;

use super::condition::{RowMask, Selectors};
use super::packed::Variations;
use super::tally::SharedTables;
use super::worker::{Pass, Piece, Worker};
use super::{Condition, Damage, Filter, Groups, Query, derive, late_names, survey};
use crate::model::header::Source;
use crate::model::ids::{Nanos, PAGE_BYTES};
use crate::model::limits;
use crate::model::name::Names;
use crate::model::quantity::counted;
use crate::model::sample::{Batch, Column, Columns, Op};
use crate::recording::{Dataset, Recording};

/// The samples of some recordings that a filter leaves.
#[derive(Clone)]
pub struct Scan<'a> {
    /// One recording, or some of one [`Dataset`].
    pub recordings: &'a [Recording],
    /// The texts of the names in their columns.
    pub names: &'a Names,
    /// The user's `--where` terms.
    pub filter: Filter,
    /// The step of [`Column::Interval`].
    pub interval: Nanos,
    /// The step of [`Column::Offset`], in bytes.
    pub offset_step: u64,
    /// What its passes could not read.
    pub damage: Damage,
}

impl<'a> Scan<'a> {
    /// Every sample of a dataset, with time in steps of a second.
    pub fn new(dataset: &'a Dataset) -> Self {
        Self::over(dataset.recordings(), dataset.names())
    }

    /// Every sample of one recording, with time in steps of a second.
    pub fn of(recording: &'a Recording) -> Self {
        Self::over(std::slice::from_ref(recording), recording.names())
    }

    fn over(recordings: &'a [Recording], names: &'a Names) -> Self {
        Self {
            recordings,
            names,
            filter: Filter::default(),
            interval: 1_000_000_000,
            offset_step: PAGE_BYTES,
            damage: Damage::default(),
        }
    }

    /// How many samples the recordings hold, before the filter and without those that turned out damaged.
    pub fn samples(&self) -> u64 {
        let sound =
            |recording: &Recording| recording.samples() - self.damage.in_recording(recording).iter().sum::<u64>();
        self.recordings.iter().map(sound).fold(0, u64::saturating_add)
    }

    /// What is missing from one of the recordings, with the damage that this scan has met.
    pub fn defects(&self, recording: &Recording) -> Vec<String> {
        let (mut defects, blocks) = (recording.defects(), self.damage.in_recording(recording));
        if !blocks.is_empty() {
            let (samples, blocks) =
                (counted(blocks.iter().sum(), "sample"), counted(blocks.len() as u64, "damaged block"));
            defects.push(format!("{samples} in {blocks} could not be read"));
        }
        defects
    }

    /// What took the samples.
    pub fn source(&self) -> Source {
        self.recordings.first().map(|recording| recording.header.source).unwrap_or_default()
    }

    /// The test for loads, unless the filter chooses operations itself.
    pub fn load_condition(&self) -> Option<Condition> {
        (!self.filter.names_op).then(|| Condition::one_of(Column::Op, Op::LOADS.map(|op| op as u64)))
    }

    /// The query narrowed by [`Self::load_condition`].
    pub fn loads(&self, query: Query) -> Query {
        self.load_condition().into_iter().fold(query, Query::only)
    }

    /// Whether [`Self::loads`] keeps the samples of an operation.
    pub(crate) fn counts_as_load(&self, op: Option<Op>) -> bool {
        self.filter.names_op || op.is_some_and(|op| Op::LOADS.contains(&op))
    }

    /// Answers the queries in one pass.
    pub fn run<const N: usize>(&self, queries: [Query; N]) -> [Groups; N] {
        self.run_both(queries, []).0
    }

    /// Answers two lists of queries in one pass.
    pub(crate) fn run_both<const N: usize, const M: usize>(
        &self,
        first: [Query; N],
        second: [Query; M],
    ) -> ([Groups; N], [Groups; M]) {
        let mut answers =
            self.add_up(&first.iter().chain(&second).map(late_names::by_instruction).collect_vec()).into_iter();
        let mut answer =
            |query| late_names::named(self.recordings, &query, answers.next().expect("each has an answer"));
        (first.map(&mut answer), second.map(&mut answer))
    }

    fn add_up(&self, queries: &[Query]) -> Vec<Groups> {
        let columns = queries.iter().map(Query::needs).fold(Columns::default(), std::ops::BitOr::bitor);
        // A single query's conditions can spare the other rows their derived columns.
        let (of_all, of_each) = match queries {
            [only] => (only.conditions.as_slice(), vec![&[][..]]),
            _ => (&[][..], queries.iter().map(|query| query.conditions.as_slice()).collect()),
        };
        let shared = queries.iter().map(SharedTables::new).collect_vec();
        let start = || {
            let tallies = shared.iter().map(SharedTables::tally).collect_vec();
            (tallies, Selectors::new(of_each.iter().copied(), self.names), Variations::default())
        };
        let parts = self.fold_masks(columns, of_all, start, |(tallies, selectors, variations), batch, rows| {
            selectors.start_batch();
            variations.start_batch();
            let buffer = &mut [0; Batch::ROWS];
            for (query, tally) in tallies.iter_mut().enumerate() {
                tally.add(batch, selectors.select(query, batch, rows).rows(buffer), variations);
            }
        });
        let mut parts = parts.into_iter().map(|(tallies, ..)| tallies.into_iter()).collect_vec();
        shared.iter().map(|shared| shared.finish(parts.iter_mut().filter_map(Iterator::next).collect())).collect()
    }

    /// Whether the query and the filter [need nothing but the samples](derive::needs_only_samples).
    pub(super) fn needs_only_samples(&self, query: &Query) -> bool {
        derive::needs_only_samples(self.with_filter(query.needs()), self.source())
    }

    /// Like [`Self::fold`], for the rows that a query selects, with the columns that it needs.
    pub(super) fn fold_query<S: Send>(
        &self,
        query: &Query,
        start: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, &Batch, &[u32]) + Sync,
    ) -> Vec<S> {
        self.fold_masks(query.needs(), &query.conditions, start, |state, batch, rows| {
            step(state, batch, rows.rows(&mut [0; Batch::ROWS]));
        })
    }

    /// Shows about this many of the first samples to `each`, whatever the filter says.
    pub(super) fn peek(&self, columns: Columns, samples: usize, mut each: impl FnMut(&Batch)) {
        let pass = Pass { conditions: Vec::new(), ..self.pass(columns, &[]) };
        let (mut worker, mut seen) = (Worker::new(&pass), 0);
        for piece in pass.pieces() {
            worker.read(piece, &mut |batch, _| {
                seen += batch.len;
                each(batch);
            });
            if seen >= samples {
                break;
            }
        }
    }

    /// Gives each thread a state, and steps it with each batch and the rows of it that the filter leaves.
    pub fn fold<S: Send>(
        &self,
        columns: Columns,
        start: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, &Batch, &[u32]) + Sync,
    ) -> Vec<S> {
        self.fold_masks(columns, &[], start, |state, batch, rows| step(state, batch, rows.rows(&mut [0; Batch::ROWS])))
    }

    fn fold_masks<S: Send>(
        &self,
        columns: Columns,
        conditions: &[Condition],
        start: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, &Batch, RowMask) + Sync,
    ) -> Vec<S> {
        let pass = self.pass(columns, conditions);
        let pieces = pass.pieces();
        let next = AtomicUsize::new(0);
        let work = |_| {
            let (mut state, mut worker) = (start(), Worker::new(&pass));
            while let Some(&piece) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
                worker.read(piece, &mut |batch, rows| step(&mut state, batch, rows));
            }
            state
        };
        (0..rayon::current_num_threads().min(pieces.len())).into_par_iter().map(work).collect()
    }

    /// For output that keeps the file's order: builds a `T` from each block's worth of samples, in parallel, and hands
    /// them to `sink` one after another.
    pub fn in_order<S, T: Send, E>(
        &self,
        columns: Columns,
        start: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, &Batch, &[u32]) + Sync,
        finish: impl Fn(S) -> T + Sync,
        mut sink: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let pass = self.pass(columns, &[]);
        let pieces = pass.pieces();
        let samples = |&(recording, chunk): &Piece| self.recordings[recording].store.chunks()[chunk] as usize;
        let mut in_run = 0;
        let runs = pieces.chunk_by(|piece, next| {
            in_run += samples(piece);
            let goes_on = in_run + samples(next) + Batch::ROWS <= limits::BLOCK_SAMPLES;
            in_run *= usize::from(goes_on);
            goes_on
        });
        let build = |worker: &mut Worker, run: &&[Piece]| {
            let mut state = start();
            run.iter().for_each(|&piece| {
                worker.read(piece, &mut |batch, rows| step(&mut state, batch, rows.rows(&mut [0; Batch::ROWS])))
            });
            finish(state)
        };
        // The next ones are built while the last ones are written.
        let mut built: Vec<T> = Vec::new();
        for runs in runs.collect_vec().chunks(2 * rayon::current_num_threads()) {
            let ready = std::mem::take(&mut built);
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| built = runs.par_iter().map_init(|| Worker::new(&pass), build).collect());
                ready.into_iter().try_for_each(&mut sink)
            })?;
        }
        built.into_iter().try_for_each(sink)
    }

    fn with_filter(&self, wanted: Columns) -> Columns {
        wanted | self.filter.conditions.iter().map(|condition| condition.column).collect()
    }

    /// `wanted` has the columns of `conditions`, which hold beside the filter's.
    fn pass<'p>(&'p self, wanted: Columns, conditions: &'p [Condition]) -> Pass<'p> {
        let &Self { recordings, names, interval, offset_step, .. } = self;
        let columns = self.with_filter(wanted);
        recordings.iter().for_each(|recording| survey::prepare(recording, columns));
        let conditions = self.filter.conditions.iter().chain(conditions).collect();
        Pass { recordings, names, columns, conditions, interval, offset_step, damage: &self.damage }
    }
}
