//! One thread's part of a scan: reads a chunk, selects its rows and derives their columns.
//!
//! The conditions come first, each with only the columns that it needs. Once they leave few rows, the batch is cut down to
//! those, so the other columns cost only as much as what was selected.

use super::Damage;
use super::condition::{Condition, RowMask, Selector};
use super::derive::{self, Deriver};
use crate::format::store::ChunkReader;
use crate::model::ids::Nanos;
use crate::model::name::Names;
use crate::model::sample::{Batch, Columns};
use crate::recording::Recording;

/// Cutting a batch down pays if at most one row in this many is left.
const FEW_ROWS: usize = 3;

/// A recording and one of its chunks.
pub(super) type Piece = (usize, usize);

/// What all threads of a pass read.
pub(super) struct Pass<'a> {
    pub recordings: &'a [Recording],
    pub names: &'a Names,
    /// With those of the conditions.
    pub columns: Columns,
    pub conditions: Vec<&'a Condition>,
    pub interval: Nanos,
    pub offset_step: u64,
    pub damage: &'a Damage,
}

impl Pass<'_> {
    pub fn pieces(&self) -> Vec<Piece> {
        let chunks = |(index, recording): (usize, &Recording)| {
            (0..recording.store.chunks().len()).map(move |chunk| (index, chunk))
        };
        self.recordings.iter().enumerate().flat_map(chunks).collect()
    }
}

/// The recording that a worker is reading.
struct Open<'a> {
    index: usize,
    reader: Box<dyn ChunkReader + 'a>,
    deriver: Deriver<'a>,
    /// By condition: its column, and all that this needs.
    tested: Vec<Columns>,
}

pub(super) struct Worker<'a> {
    pass: &'a Pass<'a>,
    selectors: Vec<Selector<'a>>,
    open: Option<Open<'a>>,
}

impl<'a> Worker<'a> {
    pub fn new(pass: &'a Pass<'a>) -> Self {
        let selectors = pass.conditions.iter().map(|condition| Selector::new(condition, pass.names)).collect();
        Self { pass, selectors, open: None }
    }

    /// Gives `step` each batch that has selected rows, with those rows.
    pub fn read(&mut self, (index, chunk): Piece, step: &mut dyn FnMut(&Batch, RowMask)) {
        let (pass, recording) = (self.pass, &self.pass.recordings[index]);
        self.open.take_if(|open| open.index != index);
        let Open { reader, deriver, tested, .. } = self.open.get_or_insert_with(|| {
            let needs = |it: &&Condition| derive::with_inputs(Columns::of(&[it.column]), recording.header.source);
            Open {
                index,
                reader: recording.store.reader(),
                deriver: Deriver::new(recording, index, pass.columns, pass.interval).with_offset_step(pass.offset_step),
                tested: pass.conditions.iter().map(needs).collect(),
            }
        });
        let read = reader.read(chunk, deriver.columns, &mut |batch| {
            let (mut present, mut rows) = (deriver.columns.stored(), RowMask::all(batch.len));
            for (selector, &needed) in self.selectors.iter_mut().zip(&*tested) {
                deriver.derive_some(batch, needed.without(present));
                present = present | needed;
                rows = selector.select(batch, rows);
                match rows.count() {
                    0 => return,
                    count if count * FEW_ROWS <= batch.len => {
                        batch.keep_rows(present, rows.rows(&mut [0; Batch::ROWS]));
                        rows = RowMask::all(count);
                    }
                    _ => {}
                }
            }
            deriver.derive_some(batch, deriver.columns.without(present));
            step(batch, rows);
        });
        if read.is_none() {
            pass.damage.add(recording, chunk);
        }
    }
}
