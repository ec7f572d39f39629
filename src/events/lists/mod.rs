//! Event lists: Intel's perfmon and perf's pmu-events. Both have a mapfile.csv that names each processor's files.

mod entry;

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use entry::Entry;
use memlat_analysis::model::limits;
use memlat_analysis::model::processor::{Processor, Signature};
use memlat_analysis::model::quantity;
use regex_lite::Regex;
use serde::Deserialize;

use super::{Definition, Metric};
use crate::error::Problem;
use crate::machine::Folder;

/// Where the mapfile is, below the folders that people point to.
const MAPFILES: [&str; 4] =
    ["mapfile.csv", "x86/mapfile.csv", "arch/x86/mapfile.csv", "pmu-events/arch/x86/mapfile.csv"];
/// The kinds of row that name events. The others name files of other shapes.
const EVENT_KINDS: [&str; 5] = ["core", "hybridcore", "uncore", "uncore experimental", "offcore"];
const CORE_ROLES: [(&str, &str); 3] = [("core", "cpu_core"), ("atom", "cpu_atom"), ("lowpower_atom", "cpu_lowpower")];

/// The files for one processor, each with the core PMU that it describes.
#[derive(Debug, Default)]
pub(super) struct ListFiles {
    files: Vec<(PathBuf, &'static str)>,
    /// Why there are none.
    pub missing: Option<String>,
}

/// The uncore's files are most of a list's size, so they are read apart from the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Half {
    Core,
    Uncore,
}

#[derive(Debug, Default)]
pub(super) struct ListContents {
    pub events: Vec<Definition>,
    pub metrics: Vec<Metric>,
}

/// The shape of Intel's files. perf's are bare arrays.
#[derive(Deserialize)]
struct Wrapped<'a> {
    #[serde(borrow, rename = "Events", alias = "Metrics")]
    entries: Vec<Entry<'a>>,
}

fn broken(path: &Path, reason: impl Display) -> Problem {
    Problem::new(format!("cannot read {}: {reason}", path.display()))
}

fn read_text(path: &Path) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limits::EVENT_LIST_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| broken(path, error))? as u64 > limits::EVENT_LIST_BYTES {
        return Err(broken(path, format!("it is larger than {}", quantity::size(limits::EVENT_LIST_BYTES))));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The processor's id without and with its stepping.
fn ids(processor: &Processor) -> Option<[String; 2]> {
    let Signature { vendor, family, model, stepping } = processor.signature.as_ref()?;
    Some([format!("{vendor}-{family}-{model:X}"), format!("{vendor}-{family}-{model:X}-{stepping:X}")])
}

/// Whether a pattern such as `GenuineIntel-6-55-[01234]` means this processor.
pub fn is_processor(pattern: &str, processor: &Processor) -> Result<bool, regex_lite::Error> {
    let Some(ids) = ids(processor) else { return Ok(false) };
    // Most rows are plain ids, and compiling hundreds of them would take longer than the rest of a short run.
    if pattern.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Ok(ids.iter().any(|id| id.eq_ignore_ascii_case(pattern)));
    }
    let pattern = Regex::new(&format!("(?i)^(?:{pattern})$"))?;
    Ok(ids.iter().any(|id| pattern.is_match(id)))
}

impl ListFiles {
    pub fn choose(dir: &Path, processor: &Processor) -> Result<Self, Problem> {
        let Some(mapfile) = MAPFILES.iter().map(|name| dir.join(name)).find(|path| path.is_file()) else {
            let reason =
                std::fs::read_dir(dir).map_or_else(|error| error.to_string(), |_| "it has no mapfile.csv".to_owned());
            return Err(broken(dir, reason).remedy("--events-dir with the top of Intel's perfmon or perf's pmu-events"));
        };
        let mut files = named_files(&mapfile, processor)?;
        let id = ids(processor).map_or("this processor".to_owned(), |[_, id]| id);
        let reason = match files.first() {
            Some((first, _)) => format!("the lists for {id} are missing, among them {}", first.display()),
            None => format!("{} names no list for {id}", mapfile.display()),
        };
        // People copy only the files that they need.
        files.retain(|(path, _)| path.exists());
        Ok(Self { missing: files.is_empty().then_some(reason), files })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn read(&self, half: Half) -> Result<ListContents, Problem> {
        let is_uncore = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains("uncore"));
        let mut contents = ListContents::default();
        let mut combinations = Vec::new();
        for (path, core_pmu) in self.files.iter().filter(|(path, _)| is_uncore(path) == (half == Half::Uncore)) {
            let text = read_text(path)?;
            let entries: Vec<Entry> = if text.trim_start().starts_with('[') {
                serde_json::from_str(&text)
            } else {
                serde_json::from_str(&text).map(|wrapped: Wrapped| wrapped.entries)
            }
            .map_err(|error| broken(path, error))?;
            let file = Arc::new(path.clone());
            for (number, entry) in (1..).zip(&entries) {
                let within = |reason| broken(path, format!("entry {number}, {}: {reason}", entry.name()));
                contents.events.extend(entry.event(core_pmu).map_err(within)?);
                contents.metrics.extend(entry.metric(core_pmu, &file).map_err(within)?);
            }
            combinations.extend(entry::offcore_matrix(&entries).map_err(|reason| broken(path, reason))?);
        }
        // Last, so that an event which Intel lists by name wins.
        contents.events.extend(combinations);
        Ok(contents)
    }
}

fn named_files(mapfile: &Path, processor: &Processor) -> Result<Vec<(PathBuf, &'static str)>, Problem> {
    let text = read_text(mapfile)?;
    let mut rows = csv::ReaderBuilder::new();
    let rows = rows.has_headers(false).flexible(true).comment(Some(b'#')).trim(csv::Trim::All);
    let mut files = Vec::new();
    for row in rows.from_reader(text.as_bytes()).records() {
        let row = row.map_err(|error| broken(mapfile, error))?;
        if row.iter().all(str::is_empty) {
            continue;
        }
        let line = row.position().map_or(0, csv::Position::line);
        let within = |reason: &dyn Display| broken(mapfile, format!("line {line}: {reason}"));
        let (Some(name), Some(kind)) = (row.get(2), row.get(3).map(str::to_lowercase)) else {
            return Err(within(&"expected Family-model,Version,Filename,EventType with commas between them"));
        };
        if !is_processor(&row[0], processor)
            .map_err(|error| within(&format!("Family-model is not a pattern: {error}")))?
        {
            continue;
        }
        let path = mapfile.with_file_name(name.replace('\\', "/").trim_start_matches('/'));
        let role = CORE_ROLES.iter().find(|(role, _)| row.get(6).is_some_and(|own| own.eq_ignore_ascii_case(role)));
        let core_pmu = role.map_or("cpu", |(_, pmu)| pmu);
        if path.is_dir() {
            // In perf's mapfile the first row that matches names a folder, and later ones are fallbacks.
            let names = Folder::new(&path).names().into_iter();
            let lists =
                names.filter(|name| name.ends_with(".json") && !name.starts_with('.') && name != "metricgroups.json");
            return Ok(lists.map(|name| (path.join(name), core_pmu)).collect());
        } else if path.extension().is_none() {
            return Ok(vec![(path, core_pmu)]);
        } else if kind == "metrics" {
            // Intel keeps the same metrics in perf's syntax beside the file that the row names.
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            files.push((path.with_file_name(format!("perf/{stem}_perf.json")), core_pmu));
        } else if EVENT_KINDS.contains(&&*kind) {
            files.push((path, core_pmu));
        }
    }
    Ok(files)
}
