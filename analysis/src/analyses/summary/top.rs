//! The costliest objects and functions.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use crate::model::name::Name;
use crate::query::{GroupId, Groups, ObjectUse, Scan, Sums};

crate::group_key! {
    pub(super) struct CodeLine {
        function: Option<Name> = Function,
        module: Option<Name> = Module,
        source_line: Option<Name> = SourceLine,
    }
}

/// The loads of one function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CodeRow {
    /// `None` stands for all of the module's code that has no name.
    pub function: Option<Arc<str>>,
    /// The binary.
    pub module: Option<Arc<str>>,
    /// Its costliest line.
    pub source_line: Option<Arc<str>>,
    /// Its loads.
    pub sums: Sums,
}

pub(super) fn objects(
    scan: &Scan,
    groups: &Groups,
    members: impl IntoIterator<Item = GroupId>,
    loads: &Sums,
    most: usize,
) -> Vec<(Option<Arc<str>>, ObjectUse)> {
    let objects = ObjectUse::by_name(scan.recordings, groups, members).into_iter();
    let named = objects.map(|(name, used)| (scan.names.text_of(Name::from_column(name)), used));
    named.k_smallest_by_key(most, |(name, used)| (Reverse(used.sums.cost(loads)), name.clone())).collect()
}

/// No line may be among the members twice.
pub(super) fn code(
    scan: &Scan,
    groups: &Groups,
    members: impl IntoIterator<Item = GroupId>,
    loads: &Sums,
    most: usize,
) -> Vec<CodeRow> {
    let text = |name| scan.names.text_of(name);
    let line = groups.key_reader::<CodeLine>();
    let lines = members.into_iter().map(|group| (line(group), groups.sums(group)));
    let functions = lines.map(|(key, sums)| ((key.function, key.module), (key.source_line, sums))).into_group_map();
    let rows = functions.into_iter().map(|((function, module), lines)| {
        let costliest = lines.iter().max_set_by_key(|(_, sums)| sums.cost(loads));
        CodeRow {
            function: text(function),
            module: text(module),
            source_line: costliest.into_iter().filter_map(|(line, _)| text(*line)).min(),
            sums: lines.iter().map(|(_, sums)| *sums).sum(),
        }
    });
    let order = |a: &CodeRow, b: &CodeRow| {
        (b.sums.cost(loads), &a.function, &a.module).cmp(&(a.sums.cost(loads), &b.function, &b.module))
    };
    rows.k_smallest_by(most, order).collect()
}
