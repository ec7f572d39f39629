//! Call stacks with their cost, in the format of `go tool pprof` and of continuous profilers.

use std::io::{self, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use indexmap::IndexSet;
use itertools::Itertools;
use memlat_analysis::analyses::provenance::Provenance;
use memlat_analysis::model::name::Name;
use memlat_analysis::model::sample::Column;
use memlat_analysis::query::table::Value;
use memlat_analysis::query::{GroupKey, Key, Query, Scan, Sums};
use prost::Message;

use super::pprof_messages::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};
use crate::escape::printable;
use crate::wording::captions;

/// What `pprof -tags` lists and `-tagfocus` selects by.
const TAG_KEYS: [Key; 6] = [Key::Object, Key::Level, Key::Reach, Key::Locality, Key::CpuNode, Key::MemNode];
/// The one mapping says that the functions are named already, so that pprof looks for no binary.
const MAPPING_ID: u64 = 1;

memlat_analysis::group_key! {
    struct Code { stack: Option<Name> = Stack, function: Option<Name> = Function, line: Option<Name> = SourceLine }
}

/// The column value of each of [`TAG_KEYS`].
struct Tags([u64; TAG_KEYS.len()]);

impl GroupKey for Tags {
    fn columns() -> Vec<Column> {
        TAG_KEYS.map(|key| key.parts()[0].column).into()
    }

    fn read(next: &mut impl FnMut() -> u64) -> Self {
        Self(std::array::from_fn(|_| next()))
    }
}

/// The loads of one stack that have the same tags. Names are text, since their numbers depend on thread timing.
struct StackRow {
    stack: Arc<str>,
    function: Option<Arc<str>>,
    line: Option<Arc<str>>,
    tags: [Value; TAG_KEYS.len()],
    sums: Sums,
}

/// One of the figures that each sample has: its name, its unit and its value.
type Figure = (&'static str, &'static str, fn(&Sums) -> u128);

/// pprof shows the last unless it is told otherwise, so that is the cost.
fn figures(scan: &Scan, total: &Sums) -> Vec<Figure> {
    let (name, unit) = match scan.source() {
        source if source.measures_cpu_time() => ("time", "nanoseconds"),
        source if source.tells_use() => ("loads", "count"),
        _ => ("faults", "count"),
    };
    let mut figures: Vec<Figure> =
        vec![("samples", "count", |sums| sums.samples.into()), (name, unit, |sums| sums.weight.into())];
    if total.has_latency() {
        figures.push(("latency", "cycles", |sums| sums.weighted_latency));
    }
    figures
}

/// The tables that samples refer to. An id is an index plus 1.
#[derive(Default)]
struct ProfileTables {
    strings: IndexSet<String>,
    /// The name and the file.
    functions: IndexSet<(i64, i64)>,
    /// The function and the line.
    locations: IndexSet<(u64, i64)>,
}

impl ProfileTables {
    fn string(&mut self, text: &str) -> i64 {
        let text = printable(text);
        let known = self.strings.get_index_of(&*text);
        known.unwrap_or_else(|| self.strings.insert_full(text.into_owned()).0) as i64
    }

    fn location(&mut self, function: &str, file: &str, line: i64) -> u64 {
        let function = (self.string(function), self.string(file));
        let function_id = self.functions.insert_full(function).0 as u64 + 1;
        self.locations.insert_full((function_id, line)).0 as u64 + 1
    }
}

/// The function that `source_line` lies in, as a stack spells it, with the file and the line.
fn position(row: &StackRow) -> Option<(String, &str, i64)> {
    let (file, line) = row.line.as_deref()?.rsplit_once(':')?;
    Some((row.function.as_deref()?.replace(';', ":"), file, line.parse().ok()?))
}

/// Writes the selected loads as a gzipped profile, and returns whether there were any.
pub fn pprof(out: &mut dyn Write, scan: &Scan) -> io::Result<bool> {
    let [groups] = scan.run([scan.loads(Query::of::<(Code, Tags)>())]);
    let total = groups.total();
    let rows = groups.typed::<(Code, Tags)>().map(|((code, Tags(tags)), sums)| StackRow {
        stack: scan.names.text_of(code.stack).unwrap_or_default(),
        function: scan.names.text_of(code.function),
        line: scan.names.text_of(code.line),
        tags: std::array::from_fn(|at| TAG_KEYS[at].parts()[0].value(tags[at], scan.names)),
        sums: *sums,
    });
    let rows = rows.sorted_by(|a, b| {
        let by_code = (&a.stack, &a.line, &a.function).cmp(&(&b.stack, &b.line, &b.function));
        a.tags.iter().zip(&b.tags).fold(by_code, |order, (a, b)| order.then_with(|| a.order(b)))
    });
    let rows = rows.collect_vec();
    // A stack has no files. Without one, pprof would take a caller for another function than the one of its name.
    let files: HashMap<String, &str> =
        rows.iter().filter_map(position).map(|(function, file, _)| (function, file)).collect();

    let figures = figures(scan, &total);
    let mut tables = ProfileTables::default();
    tables.string("");
    let mut profile = Profile::default();
    for row in &rows {
        let mut position = position(row);
        let mut sample = Sample::default();
        for function in row.stack.rsplit(';') {
            sample.location_id.push(match position.take_if(|(own, ..)| own == function) {
                Some((_, file, line)) => tables.location(function, file, line),
                None => tables.location(function, files.get(function).unwrap_or(&""), 0),
            });
        }
        sample.value = figures.iter().map(|(.., value)| value(&row.sums).try_into().unwrap_or(i64::MAX)).collect();
        for (key, value) in TAG_KEYS.iter().zip(&row.tags).filter(|(_, value)| **value != Value::Null) {
            sample
                .label
                .push(Label { key: tables.string(key.parts()[0].name), str: tables.string(&value.to_string()) });
        }
        profile.sample.push(sample);
    }
    for (name, unit, _) in figures {
        profile.sample_type.push(ValueType { r#type: tables.string(name), unit: tables.string(unit) });
    }
    profile.comment.push(tables.string(&captions::provenance(&Provenance::new(scan, &total))));
    let duration = scan.recordings.iter().filter_map(|recording| recording.duration()).max();
    profile.duration_nanos = duration.and_then(|nanos| nanos.try_into().ok()).unwrap_or(0);
    profile.mapping.push(Mapping { id: MAPPING_ID, has_functions: true });
    for (id, (name, filename)) in (1..).zip(tables.functions) {
        profile.function.push(Function { id, name, filename });
    }
    for (id, (function_id, line)) in (1..).zip(tables.locations) {
        profile.location.push(Location { id, mapping_id: MAPPING_ID, line: vec![Line { function_id, line }] });
    }
    profile.string_table = tables.strings.into_iter().collect();

    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&profile.encode_to_vec())?;
    gzip.finish()?;
    Ok(!rows.is_empty())
}
