//! One function's instructions and source lines, with what was sampled at each.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::choice::{NoMatch, choose};
use super::listing;
use super::source::{self, SourceFile};
use super::usage::{SampleUsage, UsageKey, counts};
use crate::model::name::Name;
use crate::model::sample::{Access, Column, Op};
use crate::query::table::{Field, Table, Unit};
use crate::query::{Condition, Query, Scan, Sums};
use crate::resolve::symbols::{Location, Site};

crate::group_key! {
    /// An instruction of one recording. Those of the kernel and of generated code have no location.
    struct Place {
        recording: usize = Recording,
        location: Option<Location> = CodeLocation,
        name: Option<Name> = Instruction,
        function: Option<Name> = Function,
        module: Option<Name> = Module,
    }

    struct Operation {
        access: Access = Access,
    }

    struct Details {
        ip: u64 = Ip,
        disassembly: Option<Name> = Disassembly,
        line: Option<Name> = SourceLine,
    }
}

/// Whether and where to read source files.
#[derive(Clone, Debug, Default)]
pub struct SourceOptions {
    /// Without this, lines have their numbers and no text.
    pub reads_files: bool,
    /// Folders that hold the source, if it is not where it was built.
    pub folders: Vec<PathBuf>,
}

/// An instruction and its samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instruction {
    /// `module+0x1a2b`, as the key `instruction` has it.
    pub name: Arc<str>,
    /// In AT&T syntax. It is unknown in the kernel.
    pub disassembly: Option<Arc<str>>,
    /// `file:line` in the innermost function that is the program's own.
    pub source_line: Option<Arc<str>>,
    /// Whether it comes straight after the one before it in the list.
    pub follows_on: bool,
    /// Its samples.
    pub usage: SampleUsage,
}

/// A function, with whatever was inlined into it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionAnnotation {
    /// It is unknown in a stripped binary.
    pub function: Option<Arc<str>>,
    /// The binary.
    pub module: Option<Arc<str>>,
    /// All its samples.
    pub usage: SampleUsage,
    /// What shares are of: all the CPU time where the samples measure it, and else all loads.
    pub total: Sums,
    /// Whether the binary was found. If not, only the sampled instructions are listed.
    pub has_binary: bool,
    /// By address.
    pub instructions: Vec<Instruction>,
    /// The costliest first.
    pub sources: Vec<SourceFile>,
}

impl FunctionAnnotation {
    /// The function with this name, or else the one whose loads and stores cost the most.
    pub fn new(scan: &Scan, name: Option<&str>, options: &SourceOptions) -> Result<Self, NoMatch> {
        let [overview] = scan.run([Query::of::<(Place, Operation)>()]);
        let counted = overview.typed::<(Place, Operation)>().filter(|((_, it), _)| counts(scan, it.access));
        let total: Sums = counted.map(|(_, sums)| sums).sum();
        // The time at data ranks a function, and the rest only decides a tie.
        let mut costs: foldhash::HashMap<Place, (u128, u64)> = foldhash::HashMap::default();
        for ((place, Operation { access }), sums) in overview.typed::<(Place, Operation)>() {
            let (at_data, samples) = costs.entry(place).or_default();
            let is_at_data = access.is_load() || access.op() == Some(Op::Store);
            *at_data += if is_at_data && counts(scan, access) { sums.cost(&total) } else { 0 };
            *samples += sums.samples;
        }
        let SampledFunction { function, module, places } = select(scan, &costs, name)?;

        let wanted = Condition::one_of(Column::Instruction, places.iter().map(|place| Name::to_column(place.name)));
        let [groups] = scan.run([Query::of::<((Place, Details), UsageKey)>().only(wanted)]);
        let mut by_offset: BTreeMap<u64, Sampled> = BTreeMap::new();
        for (((place, details), key), sums) in groups.typed::<((Place, Details), UsageKey)>() {
            let offset = place.location.map_or(details.ip, |location| location.offset);
            by_offset.entry(offset).or_insert(Sampled { place, details, groups: Vec::new() }).groups.push((key, sums));
        }
        let recording = places.iter().map(|place| place.recording).min().unwrap_or(0);
        let in_recording = places.iter().filter(|place| place.recording == recording);
        let locations = in_recording.filter_map(|place| place.location).collect_vec();
        let recording = &scan.recordings[recording];
        let mut listed = listing::around(recording, &locations);
        let has_binary = !listed.is_empty();
        listed.retain(|it| function.as_ref().is_none_or(|name| functions_at(scan, &it.site).contains(name)));

        let instructions = merged(scan, module.as_deref(), &listed, &by_offset, &total);
        let mut by_line: BTreeMap<Arc<str>, Vec<(UsageKey, &Sums)>> = BTreeMap::new();
        by_line.extend(instructions.iter().filter_map(|it| Some((it.source_line.clone()?, Vec::new()))));
        for sampled in by_offset.values() {
            if let Some(line) = scan.names.text_of(sampled.details.line) {
                by_line.entry(line).or_default().extend(&sampled.groups);
            }
        }
        let lines = by_line.into_iter().map(|(line, groups)| (line, SampleUsage::new(scan, &groups, &total)));
        let mut sources = source::files(
            recording,
            locations.first().map(|at| at.module),
            lines,
            options.reads_files.then_some(&options.folders),
        );
        sources.sort_by_key(|file| Reverse(file.lines.iter().map(|line| line.usage.cost.cost(&total)).sum::<u128>()));
        let all = by_offset.values().flat_map(|sampled| sampled.groups.iter().copied()).collect_vec();
        Ok(Self {
            function,
            module,
            usage: SampleUsage::new(scan, &all, &total),
            total,
            has_binary,
            instructions,
            sources,
        })
    }

    /// One row for each instruction.
    pub fn table(&self) -> Table<'_> {
        let own = ["instruction", "disassembly", "source_line"].map(|name| Field::new(name, Unit::Label));
        let rows = self.instructions.iter().map(|it| {
            let own = [it.name.clone().into(), it.disassembly.clone().into(), it.source_line.clone().into()];
            own.into_iter().chain(it.usage.values(&self.total)).collect()
        });
        Table::new(own.into_iter().chain(SampleUsage::FIELDS).collect_vec(), rows)
    }

    /// One row for each source line.
    pub fn line_table(&self) -> Table<'_> {
        let own = ["file", "line", "text"].map(|name| Field::new(name, Unit::Label));
        let rows = self.sources.iter().flat_map(move |file| {
            file.lines.iter().map(move |line| {
                let own = [file.path.clone().into(), line.number.into(), line.text.clone().into()];
                own.into_iter().chain(line.usage.values(&self.total)).collect()
            })
        });
        Table::new(own.into_iter().chain(SampleUsage::FIELDS).collect_vec(), rows)
    }
}

struct Sampled<'a> {
    place: Place,
    details: Details,
    groups: Vec<(UsageKey, &'a Sums)>,
}

/// The sampled instructions of one function in one binary.
struct SampledFunction {
    function: Option<Arc<str>>,
    module: Option<Arc<str>>,
    places: Vec<Place>,
}

/// Every function that an instruction is in, inlined or not.
fn functions_at(scan: &Scan, site: &Site) -> Vec<Arc<str>> {
    let chain = scan.names.text_of(site.inlined).unwrap_or_default();
    let inlined = chain.split(';').filter(|name| !name.is_empty()).map(Arc::from);
    scan.names.text_of(site.function).into_iter().chain(inlined).unique().collect()
}

fn select(
    scan: &Scan,
    costs: &foldhash::HashMap<Place, (u128, u64)>,
    name: Option<&str>,
) -> Result<SampledFunction, NoMatch> {
    let functions_of = |place: &Place| match place.location {
        Some(location) => functions_at(scan, &scan.recordings[place.recording].symbols().site(location)),
        None => Vec::from_iter(scan.names.text_of(place.function)),
    };
    // Code without a name is grouped by where its machine function starts.
    let start_of = |place: &Place| {
        listing::function_start(&scan.recordings[place.recording], place.location.filter(|_| place.function.is_none())?)
    };
    let mut ranked: BTreeMap<_, (u128, u64)> = BTreeMap::new();
    for (place, (cost, samples)) in costs.iter().filter(|(place, _)| place.name.is_some()) {
        let functions =
            if name.is_some() { functions_of(place) } else { Vec::from_iter(scan.names.text_of(place.function)) };
        let unnamed = (name.is_none() && place.function.is_none()).then_some(None);
        for function in functions.into_iter().map(Some).chain(unnamed) {
            let sum = ranked.entry((function, scan.names.text_of(place.module), start_of(place))).or_default();
            *sum = (sum.0 + cost, sum.1 + samples);
        }
    }
    let mut ranked = ranked.into_iter().sorted_by_key(|&(_, cost)| Reverse(cost)).map(|(key, _)| key).collect_vec();
    if let Some(name) = name {
        let chosen = choose(name, ranked.iter().filter_map(|(function, ..)| function.clone()))?;
        ranked.retain(|(function, ..)| function.as_ref() == Some(&chosen));
    }
    let (function, module, start) = ranked.into_iter().next().ok_or(NoMatch::NothingSampled)?;
    let is_in_it = |place: &&Place| match &function {
        _ if scan.names.text_of(place.module) != module => false,
        Some(function) => functions_of(place).contains(function),
        None => place.function.is_none() && start_of(place) == start,
    };
    let places = costs.keys().filter(is_in_it).copied().collect();
    Ok(SampledFunction { function, module, places })
}

/// The listed instructions and the sampled ones, by address.
fn merged(
    scan: &Scan,
    module: Option<&str>,
    listed: &[listing::Listed],
    sampled: &BTreeMap<u64, Sampled>,
    total: &Sums,
) -> Vec<Instruction> {
    let names = scan.names;
    let ends: foldhash::HashSet<u64> = listed.iter().map(|it| it.offset + it.bytes).collect();
    let mut all = BTreeMap::new();
    for it in listed {
        let instruction = Instruction {
            name: format!("{}+{:#x}", module.unwrap_or_default(), it.offset).into(),
            disassembly: Some(it.disassembly.clone()),
            source_line: names.text_of(it.site.line),
            follows_on: ends.contains(&it.offset),
            usage: SampleUsage::default(),
        };
        all.insert(it.offset, instruction);
    }
    for (offset, Sampled { place, details, groups }) in sampled {
        let instruction = Instruction {
            name: names.text_of(place.name).unwrap_or_default(),
            disassembly: names.text_of(details.disassembly),
            source_line: names.text_of(details.line),
            follows_on: ends.contains(offset),
            usage: SampleUsage::new(scan, groups, total),
        };
        all.insert(*offset, instruction);
    }
    all.into_values().collect()
}
