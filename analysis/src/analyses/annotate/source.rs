//! Reads source files, and tells whether they are still those that the binary was built from.
//!
//! gcc puts no checksum in its debug information. So a recording stores one of each sampled file that is no newer than
//! its binary, and a file is judged by that or else by its time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use itertools::Itertools;
use strum::Display;

use super::usage::SampleUsage;
use crate::model::sideband::Sideband;
use crate::recording::Recording;
use crate::resolve::symbols::ModuleId;

/// A larger file is not one that anybody wrote.
const MAX_SOURCE_BYTES: u64 = 16 << 20;
/// A recording stores the checksums of at most this many bytes of source, so that finishing it stays quick.
const MAX_CHECKED_BYTES: usize = 64 << 20;
/// This many lines are given around those that have code.
const CONTEXT_LINES: u32 = 2;

/// Whether a file's text can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum SourceState {
    /// Its checksum is the recorded one, or it is no newer than the binary.
    Current,
    /// Its checksum is not the recorded one, or it is too short for its lines. Its text is left out.
    Changed,
    /// It was written after the binary, which may have moved its lines.
    Newer,
    /// There is neither a checksum nor a binary to judge it by.
    Unverified,
    /// It cannot be read.
    Missing,
    /// No file was asked for.
    NotRead,
}

/// The lines of one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceFile {
    /// As the debug information has it.
    pub path: Arc<str>,
    /// Whether its text can be trusted.
    pub state: SourceState,
    /// Those with code, and a few around them. By number.
    pub lines: Vec<SourceLine>,
}

/// A line and its samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceLine {
    /// From 1.
    pub number: u32,
    /// It is unknown if the file is missing or has changed.
    pub text: Option<Arc<str>>,
    /// The samples at its instructions.
    pub usage: SampleUsage,
}

fn split_line(source_line: &str) -> Option<(&str, u32)> {
    let (path, number) = source_line.rsplit_once(':')?;
    Some((path, number.parse().ok()?))
}

/// The content and time of a plain file. The path comes from a binary, and reading a pipe or a device could block.
fn read(path: &Path) -> Option<(Vec<u8>, SystemTime)> {
    let metadata =
        path.metadata().ok().filter(|file| file.is_file() && (1..=MAX_SOURCE_BYTES).contains(&file.len()))?;
    Some((fs::read(path).ok()?, metadata.modified().ok()?))
}

fn built_at(recording: &Recording, module: ModuleId) -> Option<SystemTime> {
    recording.symbols().with_elf(module, |elf| elf.dwarf_files()?.0.metadata().ok()?.modified().ok())?
}

fn stored_checksums(recording: &Recording) -> BTreeMap<&str, u32> {
    let stored = recording.sideband().iter().filter_map(|record| match record {
        Sideband::Source { path, crc32 } => Some((path.as_str(), *crc32)),
        _ => None,
    });
    stored.collect()
}

/// The checksums to store, of the files that these records of names have lines in and the recording has none of yet.
pub(crate) fn checksums(recording: &Recording, names: &[Sideband]) -> Vec<Sideband> {
    let mut seen: BTreeSet<&str> = stored_checksums(recording).into_keys().collect();
    let (mut records, mut bytes) = (Vec::new(), 0);
    for record in names {
        let Sideband::Names(names) = record else { continue };
        let lines = names.code.iter().filter_map(|code| names.strings.get(code.line? as usize));
        let paths = lines.filter_map(|line| Some(split_line(line)?.0)).filter(|path| seen.insert(path)).collect_vec();
        let module = recording.spaces().modules.iter().position(|module| module.file == names.file);
        let built =
            module.filter(|_| !paths.is_empty()).and_then(|module| built_at(recording, ModuleId(module as u32)));
        for path in paths.into_iter().filter(|_| built.is_some()) {
            if bytes < MAX_CHECKED_BYTES
                && let Some((content, _)) = read(Path::new(path)).filter(|&(_, modified)| Some(modified) <= built)
            {
                bytes += content.len();
                records.push(Sideband::Source { path: path.to_owned(), crc32: crc32fast::hash(&content) });
            }
        }
    }
    records
}

/// The text around some `file:line`s of the module with this name, without their samples. A file is looked for under
/// `folders`, and then at its own path.
pub fn source_text(
    recording: &Recording,
    module: &str,
    lines: impl IntoIterator<Item = Arc<str>>,
    folders: &[PathBuf],
) -> Vec<SourceFile> {
    let name = recording.names().intern(module);
    let module = recording.spaces().modules.iter().position(|module| module.name == name);
    let lines = lines.into_iter().map(|line| (line, SampleUsage::default()));
    files(recording, module.map(|index| ModuleId(index as u32)), lines, Some(&folders.to_vec()))
}

/// Sorts `file:line`s into files. With `folders`, the files are read: from under those, or else from their own paths.
pub(super) fn files(
    recording: &Recording,
    module: Option<ModuleId>,
    lines: impl Iterator<Item = (Arc<str>, SampleUsage)>,
    folders: Option<&Vec<PathBuf>>,
) -> Vec<SourceFile> {
    let mut by_file: BTreeMap<Arc<str>, BTreeMap<u32, SampleUsage>> = BTreeMap::new();
    for (source_line, usage) in lines {
        // Line 0 marks code that the compiler made up.
        if let Some((path, number)) = split_line(&source_line).filter(|&(_, number)| number > 0) {
            by_file.entry(path.into()).or_default().insert(number, usage);
        }
    }
    let (checksums, built) = (stored_checksums(recording), module.and_then(|module| built_at(recording, module)));
    let annotated = |(path, mut usages): (Arc<str>, BTreeMap<u32, SampleUsage>)| {
        let found = folders.map(|folders| places(Path::new(&*path), folders).find_map(|place| read(&place)));
        let content = found.iter().flatten().map(|(content, _)| String::from_utf8_lossy(content)).next();
        let mut texts = content.iter().flat_map(|content| content.lines()).collect_vec();
        let is_too_short = usages.keys().any(|&number| number as usize > texts.len());
        let state = match (&found, checksums.get(&*path), built) {
            (None, ..) => SourceState::NotRead,
            (Some(None), ..) => SourceState::Missing,
            (Some(Some((content, _))), Some(&checksum), _) if crc32fast::hash(content) == checksum => {
                SourceState::Current
            }
            (_, Some(_), _) => SourceState::Changed,
            _ if is_too_short => SourceState::Changed,
            (Some(Some((_, modified))), None, Some(built)) if *modified > built => SourceState::Newer,
            (_, None, Some(_)) => SourceState::Current,
            (_, None, None) => SourceState::Unverified,
        };
        if state == SourceState::Changed {
            texts.clear();
        }
        let text = |number: u32| texts.get((number as usize).checked_sub(1)?).map(|&text| Arc::from(text));
        let around = usages.keys().flat_map(|&at| at.saturating_sub(CONTEXT_LINES)..=at.saturating_add(CONTEXT_LINES));
        let numbers: BTreeSet<u32> =
            around.filter(|number| usages.contains_key(number) || text(*number).is_some()).collect();
        let line =
            |number| SourceLine { number, text: text(number), usage: usages.remove(&number).unwrap_or_default() };
        SourceFile { lines: numbers.into_iter().map(line).collect(), path, state }
    };
    by_file.into_iter().map(annotated).collect()
}

/// Under each folder, the whole path and then ever shorter ends of it. Last, the path itself.
fn places<'a>(path: &'a Path, folders: &'a [PathBuf]) -> impl Iterator<Item = PathBuf> + 'a {
    let ends = move || (0..path.iter().count()).map(move |skipped| path.iter().skip(skipped).collect::<PathBuf>());
    let under =
        folders.iter().flat_map(move |folder| ends().filter(|end| end.is_relative()).map(|end| folder.join(end)));
    under.chain([path.to_owned()])
}
