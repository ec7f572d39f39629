//! Sums of samples in so many dimensions that any table of the HTML report can be added up from them, for any range of
//! time, pair of nodes, object and function together.
//!
//! A cell has a [`CellScope`], which is what a reader narrows by, and a [`Detail`], which is what one table shows. Its sums
//! are exact. To stay within a size, a cube gives up resolution: steps of time get longer, and the cheapest objects,
//! functions and lines become one unlisted rest.

mod cell;
mod fill;
mod lists;
mod resolution;
mod survey;
#[cfg(test)]
mod tests;

pub use cell::{Addressing, CellCode, CellScope, Detail, Rank};
use fill::{Filler, Table};
use itertools::Itertools;
pub use lists::{Costliest, DataType, ListedField, ListedFunction, ListedInstruction, Lists, RankedCall};
use rayon::slice::ParallelSliceMut;
use resolution::{LADDER, Resolution, STEP_BITS};

use super::sharing::Line;
use super::strips::Strip;
use crate::model::ids::Nanos;
use crate::query::{Scan, Steps, Sums};

/// How many contended lines a cube follows at most.
pub const MAX_CONTENDED_LINES: usize = LADDER[0].strips;

/// The cells of some samples, and what their coordinates stand for.
pub struct Cube {
    /// What ranks stand for.
    pub lists: Lists,
    table: Table,
    steps: Steps,
}

/// Steps are numbered from a round time, so that merged ones start at multiples of their length too.
fn first_step(steps: &Steps) -> usize {
    (steps.first_number() % (1 << (STEP_BITS - 1))) as usize
}

impl Cube {
    /// Reads the samples twice, or three times if they have stacks. It follows the first of the `contended` lines.
    pub fn new(scan: &Scan, steps: Steps, contended: &[Line], most_cells: usize) -> Self {
        let (mut lists, ranks) = survey::survey(scan, steps.count());
        let contended = &contended[..contended.len().min(MAX_CONTENDED_LINES)];
        let first_step = first_step(&steps) as u16;
        let table =
            Filler { scan, steps: &steps, first_step, lists: &lists, ranks: &ranks, contended }.fill(most_cells);
        lists.truncate(&LADDER[table.rung]);
        Self { lists, table, steps }
    }

    fn resolution(&self) -> &Resolution {
        &LADDER[self.table.rung]
    }

    /// Gives up some resolution, unless there is none left.
    pub fn coarsen(&mut self) -> bool {
        let has_changed = self.table.coarsen();
        self.lists.truncate(&LADDER[self.table.rung]);
        has_changed
    }

    /// Every cell that has samples, by scope and then by detail.
    pub fn cells(&self) -> Vec<(CellScope, Detail, &Sums)> {
        let mut cells = self.table.cells().collect_vec();
        cells.par_sort_unstable_by_key(|&(scope, detail, _)| (scope, detail));
        cells
    }

    /// When each step begins, and when the last ends.
    pub fn step_edges(&self) -> Vec<Nanos> {
        let (first, merged) = (first_step(&self.steps), 1 << self.resolution().step_merges);
        let inner = (1..self.steps.count()).filter(|step| (first + step).is_multiple_of(merged));
        [0].into_iter().chain(inner).chain([self.steps.count()]).map(|step| self.steps.edge(step)).collect()
    }

    /// A scope's step, as an index into [`Self::step_edges`]. Samples without times have none.
    pub fn step(&self, scope: &CellScope) -> Option<usize> {
        Some(usize::from(scope.step.checked_sub(1)?) - (first_step(&self.steps) >> self.resolution().step_merges))
    }

    /// The least latency in a bin of [`Detail::Latency`].
    pub fn latency_edge(&self, bin: u8) -> u64 {
        (f64::from(u32::from(bin) << self.resolution().bin_merges) / 4.0).exp2().ceil() as u64
    }

    /// How many bands of [`Detail::Address`] a strip has. The last can be a part of one.
    pub fn bands(&self, strip: &Strip) -> f64 {
        strip.bands as f64 / f64::from(1 << self.resolution().band_merges)
    }

    /// How many of the contended lines it follows at most.
    pub fn contended_lines(&self) -> usize {
        self.resolution().strips
    }

    /// Whether its scopes have nodes. They go last, on a machine with too many pairs.
    pub fn has_nodes(&self) -> bool {
        self.resolution().has_nodes
    }
}
