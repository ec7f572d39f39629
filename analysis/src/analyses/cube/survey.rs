//! The first pass: finds what a recording has, and ranks it by cost.

use std::hash::{Hash, Hasher};

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::cell::{CellCode, Rank};
use super::lists::{Costliest, DataType, ListedField, ListedFunction, ListedInstruction, Lists, RankedCall};
use super::resolution::LADDER;
use crate::analyses::call_tree::CallTree;
use crate::analyses::strips::{Extents, Strip};
use crate::model::name::{Name, Names};
use crate::model::sample::{Access, Batch, Column, Columns};
use crate::query::{self, FromColumn, Scan, Sums, Task};

/// An instruction and all that follows from it, so that one look-up ranks it in every list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SurveyedSite {
    data_type: u64,
    field: u64,
    function: Option<Name>,
    module: Option<Name>,
    line: Option<Name>,
    instruction: Option<Name>,
    disassembly: Option<Name>,
}

/// The other fields nearly always follow from the instruction, and each sample is hashed.
impl Hash for SurveyedSite {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(Name::to_column(self.instruction));
    }
}

impl SurveyedSite {
    pub fn columns() -> Columns {
        use Column::*;
        Columns::of(&[Type, Field, Function, Module, SourceLine, Instruction, Disassembly])
    }

    #[inline]
    pub fn of(batch: &Batch, row: usize) -> Self {
        let name = |column| Name::from_column(batch[column][row]);
        Self {
            data_type: batch[Column::Type][row],
            field: batch[Column::Field][row],
            function: name(Column::Function),
            module: name(Column::Module),
            line: name(Column::SourceLine),
            instruction: name(Column::Instruction),
            disassembly: name(Column::Disassembly),
        }
    }
}

/// Where the values of a sample's columns stand in the lists.
pub(super) struct Ranks {
    pub objects: HashMap<Option<Name>, Rank>,
    /// The function, and the rest but for its pattern.
    pub sites: HashMap<SurveyedSite, (Rank, CellCode)>,
    /// The innermost listed call of each stack. Empty if no sample has a caller.
    pub stacks: HashMap<Option<Name>, Rank>,
}

/// What one thread has seen.
#[derive(Default)]
struct Surveyed {
    extents: Extents,
    /// The loads of each site. One that has only other samples is here too.
    sites: HashMap<SurveyedSite, Sums>,
    has_callers: bool,
    loads: Vec<u32>,
}

/// Reads the samples once, and once more if they have stacks. Strips get bands that suit so many steps.
pub(super) fn survey(scan: &Scan, steps: usize) -> (Lists, Ranks) {
    let counts_all = scan.load_condition().is_none();
    let columns = Extents::columns() | SurveyedSite::columns() | Columns::of(&[Column::Access, Column::StackDepth]);
    let parts = scan.fold(columns, Surveyed::default, |seen, batch, rows| {
        seen.loads.clear();
        for &row in rows {
            let at = row as usize;
            let sums = seen.sites.entry(SurveyedSite::of(batch, at)).or_default();
            if counts_all || Access(batch[Column::Access][at]).is_load() {
                sums.add(batch[Column::Latency][at] as u32, batch[Column::Period][at] as u32);
                seen.loads.push(row);
                seen.has_callers |= batch[Column::StackDepth][at] > 0;
            }
        }
        seen.extents.add(batch, &seen.loads);
    });
    let has_callers = parts.iter().any(|seen| seen.has_callers);
    let (extents, sites): (Vec<_>, Vec<_>) = parts.into_iter().map(|seen| (seen.extents, seen.sites)).unzip();
    let unaddressed = extents.iter().map(|part| &part.unaddressed).sum();
    let (mut strips, total) = Extents::strips(extents, steps as u64, scan.names);
    let sites = sites.into_iter().flatten().collect_vec();
    let (finest, names) = (&LADDER[0], scan.names);

    let objects = rank_objects(&strips, unaddressed, &total, names);
    strips.truncate(finest.strips);
    let by_site = || sites.iter().map(|(site, sums)| (site, *sums));
    let functions =
        Leaders::new(by_site().map(|(it, sums)| ((it.function, it.module), sums)), &total, finest.functions, |key| {
            ListedFunction { name: names.text_of(key.0), module: names.text_of(key.1) }
        });
    let lines =
        Leaders::new(by_site().map(|(it, sums)| (it.line, sums)), &total, finest.lines, |&line| names.text_of(line));
    let instruction = |site: &SurveyedSite| (site.instruction, site.disassembly);
    let instructions = Leaders::new(by_site().map(|(it, sums)| (instruction(it), sums)), &total, finest.lines, |key| {
        ListedInstruction { address: names.text_of(key.0), disassembly: names.text_of(key.1) }
    });
    let data_type = |raw| {
        let Task { id: size, name } = Task::from_column(raw);
        Some(DataType { name: names.text(name?), size: size.map(u64::from) })
    };
    let types =
        Leaders::new(by_site().map(|(it, sums)| (it.data_type, sums)), &total, finest.lines, |&raw| data_type(raw));
    let fields =
        Leaders::new(by_site().map(|(it, sums)| ((it.data_type, it.field), sums)), &total, finest.lines, |key| {
            Some(ListedField { of: data_type(key.0)?, path: names.text(Name::from_column(key.1)?) })
        });
    let ranks_of = |site: &SurveyedSite| {
        let code = CellCode {
            line: lines.rank(&site.line),
            instruction: instructions.rank(&instruction(site)),
            data_type: types.rank(&site.data_type),
            field: fields.rank(&(site.data_type, site.field)),
            pattern: 0,
        };
        (functions.rank(&(site.function, site.module)), code)
    };
    let sites = by_site().map(|(site, _)| (*site, ranks_of(site))).collect();
    let (calls, stacks) = if has_callers { rank_calls(scan) } else { Default::default() };
    let lists = Lists {
        objects: objects.list,
        functions: functions.list,
        lines: lines.list,
        instructions: instructions.list,
        types: types.list,
        fields: fields.list,
        calls,
        strips,
    };
    (lists, Ranks { objects: objects.ranks, sites, stacks })
}

fn rank_objects(
    strips: &[Strip],
    unaddressed: Sums,
    total: &Sums,
    names: &Names,
) -> Leaders<Option<Name>, Option<Arc<str>>> {
    // Loads without an address are in no strip, and in no known object.
    let objects = strips.iter().map(|strip| (strip.of.object, strip.sums)).chain([(None, unaddressed)]);
    Leaders::new(objects, total, LADDER[0].objects, |&name| names.text_of(name))
}

/// The calls by cost, so that each comes after its caller, and the innermost of each stack.
fn rank_calls(scan: &Scan) -> (Vec<RankedCall>, HashMap<Option<Name>, Rank>) {
    let (stacks, _) = query::stack_costs(scan);
    let tree = CallTree::new(&stacks, LADDER[0].calls);
    let by_cost = (0..tree.calls.len()).sorted_by_key(|&call| Reverse(tree.calls[call].cost)).collect_vec();
    let mut ranks = vec![Rank::UNLISTED; by_cost.len()];
    for (position, &call) in by_cost.iter().enumerate() {
        ranks[call] = Rank::new(position);
    }
    let rank = |call: Option<usize>| call.map_or(Rank::UNLISTED, |call| ranks[call]);
    let calls = by_cost.iter().map(|&call| &tree.calls[call]);
    let innermost = stacks.iter().zip(&tree.innermost);
    (
        calls.map(|call| RankedCall { function: call.function.clone(), caller: rank(call.caller) }).collect(),
        innermost.map(|((stack, _), &call)| (Some(scan.names.intern(stack)), rank(call))).collect(),
    )
}

/// The costliest of some keys `K`, each described by a `T`.
struct Leaders<K, T> {
    list: Costliest<T>,
    ranks: HashMap<K, Rank>,
}

impl<K: Copy + Eq + Hash, T: Ord> Leaders<K, T> {
    /// A key may come several times. Equal costs are ordered by description, since keys depend on thread timing.
    fn new(parts: impl Iterator<Item = (K, Sums)>, total: &Sums, most: usize, describe: impl Fn(&K) -> T) -> Self {
        let mut costs: HashMap<K, u128> = HashMap::default();
        for (key, sums) in parts.filter(|(_, sums)| sums.samples > 0) {
            *costs.entry(key).or_default() += sums.cost(total);
        }
        let least = costs.values().copied().k_largest(most).next_back().unwrap_or(0);
        let candidates = costs.iter().filter(|(_, cost)| **cost >= least);
        let candidates = candidates.map(|(key, &cost)| ((Reverse(cost), describe(key)), *key));
        let mut ranking =
            Self { list: Costliest { items: Vec::new(), distinct: costs.len() }, ranks: HashMap::default() };
        for ((_, item), key) in candidates.k_smallest_by(most, |a, b| a.0.cmp(&b.0)) {
            ranking.ranks.insert(key, Rank::new(ranking.list.items.len()));
            ranking.list.items.push(item);
        }
        ranking
    }

    fn rank(&self, key: &K) -> Rank {
        self.ranks.get(key).copied().unwrap_or(Rank::UNLISTED)
    }
}
