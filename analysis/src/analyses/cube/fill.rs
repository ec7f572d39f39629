//! The second pass: adds each sample to its cells.
//!
//! Each thread fills a small table, and empties it into the shared one whenever it outgrows the cache. The shared table
//! moves down the ladder whenever it is too large, and the threads follow it. It therefore ends at the first resolution
//! at which all samples fit, in whichever order they came.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use super::cell::{Addressing, CellCode, CellScope, Detail, Rank};
use super::lists::Lists;
use super::resolution::LADDER;
use super::survey::{Ranks, SurveyedSite};
use crate::analyses::sharing::{Line, LineId};
use crate::analyses::strips::{ObjectInProcess, Strip};
use crate::analyses::summary::{TimeClass, TimeKey};
use crate::model::ids::LINE_BYTES;
use crate::model::name::Name;
use crate::model::sample::{Access, Batch, Column, Columns, Op, Snoop};
use crate::query::{FromColumn, GroupKey, Scan, Steps, Sums};

const MAX_OWN_CELLS: usize = 1 << 16;

/// Cells at one entry of the [`LADDER`].
pub(super) struct Table {
    pub rung: usize,
    /// From the bits of a scope and a detail to the cell's place in the two lists.
    places: HashMap<(u64, u64), u32>,
    coordinates: Vec<(CellScope, Detail)>,
    sums: Vec<Sums>,
    callers: Vec<Rank>,
}

impl Table {
    fn new(rung: usize, callers: Vec<Rank>) -> Self {
        Self { rung, places: HashMap::default(), coordinates: Vec::new(), sums: Vec::new(), callers }
    }

    pub fn cells(&self) -> impl Iterator<Item = (CellScope, Detail, &Sums)> {
        self.coordinates.iter().zip(&self.sums).map(|(&(scope, detail), sums)| (scope, detail, sums))
    }

    /// `scope_bits` are the scope's, which several details share.
    #[inline(always)]
    fn place_of(&mut self, scope_bits: u64, scope: CellScope, detail: Detail) -> u32 {
        let key = (scope_bits, detail.bits());
        self.places.get(&key).copied().unwrap_or_else(|| self.insert(key, scope, detail))
    }

    #[cold]
    fn insert(&mut self, key: (u64, u64), scope: CellScope, detail: Detail) -> u32 {
        self.coordinates.push((scope, detail));
        self.sums.push(Sums::default());
        *self.places.entry(key).or_insert(self.sums.len() as u32 - 1)
    }

    fn clear(&mut self) {
        self.places.clear();
        self.coordinates.clear();
        self.sums.clear();
    }

    /// Adds the cells of a table that is no coarser.
    fn absorb(&mut self, other: &Self) {
        let (own, finer) = (&LADDER[self.rung], &LADDER[other.rung]);
        for (scope, detail, sums) in other.cells() {
            if let Some(detail) = own.detail(finer, detail, &self.callers) {
                let scope = own.scope(finer, scope);
                let place = self.place_of(scope.bits(), scope, detail);
                self.sums[place as usize] += sums;
            }
        }
    }

    /// Moves to the next resolution, if there is one.
    pub fn coarsen(&mut self) -> bool {
        if self.rung + 1 == LADDER.len() {
            return false;
        }
        let finer = std::mem::replace(self, Self::new(self.rung + 1, self.callers.clone()));
        self.absorb(&finer);
        true
    }
}

/// The bin of a latency. There are four to a doubling, so it is the logarithm of the fourth power.
#[inline]
pub(super) fn latency_bin(latency: u32) -> u8 {
    u128::from(latency).pow(4).ilog2() as u8
}

/// What finds a sample's cells.
pub(super) struct Filler<'a> {
    pub scan: &'a Scan<'a>,
    pub steps: &'a Steps,
    /// The number of the first step.
    pub first_step: u16,
    pub lists: &'a Lists,
    pub ranks: &'a Ranks,
    pub contended: &'a [Line],
}

impl Filler<'_> {
    pub fn fill(&self, most_cells: usize) -> Table {
        let empty_table = || Table::new(0, self.lists.callers());
        let shared = Mutex::new(empty_table());
        let empty_into_shared = |own: &mut Table| {
            let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
            shared.absorb(own);
            own.clear();
            while shared.sums.len() > most_cells && shared.coarsen() {}
            own.rung = shared.rung;
        };
        let lines: HashMap<LineId, Rank> =
            self.contended.iter().zip(0..).map(|(it, at)| (it.id, Rank::new(at))).collect();
        let mut strips: Vec<Vec<(Rank, &Strip)>> = vec![Vec::new(); self.lists.objects.items.len()];
        for (at, strip) in self.lists.strips.iter().enumerate() {
            if let Some(object) = self.ranks.objects.get(&strip.of.object).and_then(|rank| rank.index()) {
                strips[object].push((Rank::new(at), strip));
            }
        }
        let rest = self.scan.fold(self.columns(), empty_table, |own, batch, rows| {
            self.add(own, batch, rows, &strips, &lines);
            if own.sums.len() > MAX_OWN_CELLS {
                empty_into_shared(own);
            }
        });
        for mut own in rest {
            empty_into_shared(&mut own);
        }
        shared.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn columns(&self) -> Columns {
        use Column::*;
        let mut columns = vec![Elapsed, CpuNode, Home, Reach, Access, Address, Latency, Period, Pattern];
        columns.extend([Recording, Process, ObjectName]);
        if !self.ranks.stacks.is_empty() {
            columns.push(Stack);
        }
        if !self.contended.is_empty() {
            columns.extend(LineId::columns());
            columns.push(Line);
        }
        if self.scan.source().measures_cpu_time() {
            columns.extend(TimeKey::columns());
        }
        Columns::of(&columns) | SurveyedSite::columns()
    }

    /// `strips` has those of each listed object.
    fn add(
        &self,
        table: &mut Table,
        batch: &Batch,
        rows: &[u32],
        strips: &[Vec<(Rank, &Strip)>],
        lines: &HashMap<LineId, Rank>,
    ) {
        let (resolution, finest) = (&LADDER[table.rung], &LADDER[0]);
        let source = self.scan.source();
        let counts_all = self.scan.load_condition().is_none();
        // Adding up in a loop of its own lets the misses of many cells overlap.
        let mut additions: Vec<(u32, u32, u32)> = Vec::with_capacity(4 * rows.len());
        for row in rows.iter().map(|&row| row as usize) {
            let value = |column: Column| batch[column][row];
            // A damaged block can be readable in one pass and not in another.
            let Some(&(function, code)) = self.ranks.sites.get(&SurveyedSite::of(batch, row)) else { continue };
            let object = ObjectInProcess::of(batch, row);
            let access = Access(value(Column::Access));
            let address = value(Column::Address);
            let latency = value(Column::Latency) as u32;
            let scope = CellScope {
                step: self.steps.index(value(Column::Elapsed)).map_or(0, |step| self.first_step + step as u16 + 1),
                nodes: [value(Column::CpuNode) as u16, value(Column::Home) as u16],
                reach: value(Column::Reach) as u8,
                is_load: counts_all || access.is_load(),
                object: self.ranks.objects.get(&object.object).copied().unwrap_or(Rank::UNLISTED),
                function,
            };
            let (own_scope, period) = (resolution.scope(finest, scope), value(Column::Period) as u32);
            let scope_bits = own_scope.bits();
            // Each use is compiled for its own kind of detail, which a closure would not be.
            macro_rules! add {
                ($detail:expr) => {
                    if let Some(detail) = resolution.detail(finest, $detail, &table.callers) {
                        additions.push((table.place_of(scope_bits, own_scope, detail), latency, period));
                    }
                };
            }

            if source.measures_cpu_time() {
                add!(cpu_time(TimeKey {
                    access,
                    reach: scope.reach(),
                    wait: FromColumn::from_column(value(Column::Wait)),
                    is_addressed: address != 0,
                }));
            }
            if !lines.is_empty() && value(Column::Line) != 0 {
                let (owner, line) = (value(Column::Owner), value(Column::OwnedLine));
                if let Some(&line) = lines.get(&LineId { recording: object.recording, owner, line }) {
                    add!(Detail::Contention {
                        line,
                        offset: (address % LINE_BYTES) as u8,
                        is_load: access.is_load(),
                        is_store: access.op() == Some(Op::Store),
                        is_hitm: access.is_load() && access.snoop() == Some(Snoop::Hitm),
                    });
                }
            }
            if !scope.is_load {
                continue;
            }
            add!(Detail::Code(CellCode { pattern: value(Column::Pattern) as u8, ..code }));
            if source.tells_level() {
                add!(Detail::Level(access.level().map_or(0, |level| level as u8)));
            }
            if latency > 0 {
                add!(Detail::Latency(latency_bin(latency)));
            }
            if !self.ranks.stacks.is_empty() {
                let call = self.ranks.stacks.get(&Name::from_column(value(Column::Stack)));
                add!(Detail::Call(call.copied().unwrap_or(Rank::UNLISTED)));
            }
            let own_strips = scope.object.index().filter(|_| address != 0).map_or(&[][..], |object| &strips[object]);
            if let Some((rank, strip)) = own_strips.iter().find(|(_, strip)| strip.of == object) {
                add!(Detail::Address { strip: *rank, band: strip.band(address) as u8 });
            }
        }
        for (place, latency, period) in additions {
            table.sums[place as usize].add(latency, period);
        }
    }
}

fn cpu_time(key: TimeKey) -> Detail {
    let address = match (key.is_addressed, key.access.is_inferred()) {
        (false, _) => Addressing::Unknown,
        (true, true) => Addressing::Inferred,
        (true, false) => Addressing::Exact,
    };
    Detail::CpuTime {
        class: TimeClass::of(key),
        verdict: key.verdict(),
        address: key.access.is_load().then_some(address),
    }
}
