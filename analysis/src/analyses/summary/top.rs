//! The costliest objects and functions.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use crate::model::name::Name;
use crate::model::sample::Pattern;
use crate::query::{GroupId, Groups, ObjectUse, Scan, Sums};

crate::group_key! {
    pub(super) struct CodeLine {
        function: Option<Name> = Function,
        module: Option<Name> = Module,
        source_line: Option<Name> = SourceLine,
    }

    struct Walked {
        pattern: Option<Pattern> = Pattern,
    }
}

/// Where the samples that waited for memory were, stores included.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hotspots {
    /// The costliest objects, without their nodes. A name of `None` is unknown.
    pub objects: Vec<(Option<Arc<str>>, ObjectUse)>,
    /// The costliest functions.
    pub code: Vec<CodeRow>,
}

impl Hotspots {
    pub(super) fn new(scan: &Scan, waits: &Groups, loads: &Sums, most: usize) -> Self {
        Self {
            objects: objects(scan, waits, waits.ids(), loads, most),
            code: code(scan, waits, waits.ids(), loads, most),
        }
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
    /// How that line walks its data. Only the rows of [`Hotspots`] have it.
    pub pattern: Option<Pattern>,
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

pub(super) fn code(
    scan: &Scan,
    groups: &Groups,
    members: impl IntoIterator<Item = GroupId>,
    loads: &Sums,
    most: usize,
) -> Vec<CodeRow> {
    let text = |name| scan.names.text_of(name);
    let read = groups.key_reader::<(CodeLine, Walked)>();
    let mut lines: HashMap<_, Sums> = HashMap::default();
    for group in members {
        *lines.entry(read(group)).or_default() += groups.sums(group);
    }
    let functions = lines.into_iter().into_group_map_by(|((line, _), _)| (line.function, line.module));
    let rows = functions.into_iter().map(|((function, module), lines)| {
        let costliest = lines.iter().max_set_by_key(|(_, sums)| sums.cost(loads));
        let named = costliest.into_iter().map(|((line, walked), _)| (text(line.source_line), walked.pattern));
        let (source_line, pattern) =
            named.min_by_key(|(line, pattern)| (line.clone(), pattern.map(|it| it as u64))).unwrap_or_default();
        let sums = lines.iter().map(|(_, sums)| sums).sum();
        CodeRow { function: text(function), module: text(module), source_line, pattern, sums }
    });
    let order = |a: &CodeRow, b: &CodeRow| {
        (b.sums.cost(loads), &a.function, &a.module).cmp(&(a.sums.cost(loads), &b.function, &b.module))
    };
    rows.k_smallest_by(most, order).collect()
}
