//! Names code after the samples have been grouped.
//!
//! A query by source line has nearly a group for each instruction anyway. Grouping by the instruction's id instead spares
//! each sample a look-up for each name. It also lets a binary be asked in the order of its addresses, which is far quicker.

use itertools::Itertools;
use rayon::slice::ParallelSliceMut;

use super::derive::OfCode;
use super::group_table::{GroupTable, Kept};
use super::{Groups, Query, survey};
use crate::model::sample::{Column, Columns};
use crate::recording::Recording;
use crate::resolve::code_ids::number_in;

const NAMES: [(Column, OfCode); 5] = [
    (Column::Module, OfCode::Module),
    (Column::Function, OfCode::Function),
    (Column::SourceLine, OfCode::SourceLine),
    (Column::Instruction, OfCode::Instruction),
    (Column::Disassembly, OfCode::Disassembly),
];

crate::group_key! {
    struct Code {
        recording: usize = Recording,
        id: u64 = CodeId,
    }
}

fn name_of(column: Column) -> Option<OfCode> {
    NAMES.iter().find(|(named, _)| *named == column).map(|&(_, name)| name)
}

/// The query to run in place of this one. Each group's latencies would take too much memory for each instruction.
pub(super) fn by_instruction(query: &Query) -> Query {
    if query.kept != Kept::default() || !query.columns.contains(&Column::SourceLine) {
        return query.clone();
    }
    let columns = query.columns.iter().copied().filter(|&column| name_of(column).is_none()).collect();
    Query { columns, ..query.clone() }.and_by(&[Column::Recording, Column::CodeId])
}

/// The answer to `query`, from that to [`by_instruction`].
pub(super) fn named(recordings: &[Recording], query: &Query, groups: Groups) -> Groups {
    if groups.columns == query.columns {
        return groups;
    }
    recordings.iter().for_each(|recording| survey::prepare(recording, Columns::of(&query.columns)));
    let code_of = groups.key_reader::<Code>();
    let wanted = query.columns.iter().filter_map(|&column| name_of(column)).collect_vec();
    let mut ids = groups.ids().map(&code_of).map(|code| (code.recording, code.id)).into_group_map();
    let names_in = |(index, recording)| names(recording, ids.remove(&index).unwrap_or_default(), &wanted);
    let names = recordings.iter().enumerate().map(names_in).collect_vec();
    let position = |column: &Column| groups.columns.iter().position(|known| known == column);
    let positions = query.columns.iter().map(position).collect_vec();

    let mut table = GroupTable::new(query.columns.len(), Kept::default());
    let mut key = Vec::new();
    for group in groups.ids() {
        let (Code { recording, id }, unnamed) = (code_of(group), groups.key(group));
        let mut own_names = names[recording][number_in(id) * wanted.len()..].iter();
        key.clear();
        key.extend(positions.iter().filter_map(|at| at.map(|at| &unnamed[at]).or_else(|| own_names.next())));
        let index = table.group_of(key.iter().copied());
        table.sums[index as usize] += groups.sums(group);
    }
    Groups { columns: query.columns.clone(), tables: vec![table] }
}

/// The `wanted` names of these instructions, one instruction after another by its number.
fn names(recording: &Recording, mut ids: Vec<u64>, wanted: &[OfCode]) -> Vec<u64> {
    ids.par_sort_unstable();
    ids.dedup();
    let mut names = vec![0; ids.last().map_or(0, |&id| number_in(id) + 1) * wanted.len()];
    let mut located = ids.into_iter().map(|id| (recording.code_ids.get(id), id)).collect_vec();
    located.par_sort_unstable_by_key(|(code, _)| code.location);
    for (code, id) in located {
        for (slot, name) in names[number_in(id) * wanted.len()..].iter_mut().zip(wanted) {
            *slot = name.of(recording, code, id);
        }
    }
    names
}
