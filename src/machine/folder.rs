//! Reads the small text files of /sys and /proc.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use memlat_analysis::model::id_list;
use memlat_analysis::model::ids::CpuId;

/// A folder of small kernel files, any of which may be missing.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self(self.0.join(name))
    }

    /// A file's text, trimmed. Some kernels end these files with a NUL.
    pub fn text(&self, name: &str) -> Option<String> {
        let bytes = fs::read(self.0.join(name)).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim_matches(|c: char| c.is_whitespace() || c == '\0').to_owned())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    /// A file in the notation `0-3,8`.
    pub fn ids(&self, name: &str) -> Option<Vec<u32>> {
        id_list::parse(&self.text(name)?).ok()
    }

    pub fn cpus(&self, name: &str) -> Option<Vec<CpuId>> {
        Some(self.ids(name)?.into_iter().map(CpuId).collect())
    }

    /// The names in the folder, sorted.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort_unstable();
        names
    }

    /// The N of every entry named `prefix` + N, ascending.
    pub fn numbered(&self, prefix: &str) -> Vec<u32> {
        let mut numbers: Vec<u32> =
            self.names().iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }
}

/// The live kernel's /proc/vmstat.
pub fn vmstat() -> String {
    Folder::new("/proc").text("vmstat").unwrap_or_default()
}

/// The value on the first line of the form `name: value` or `name value`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let (key, value) = line.split_once(':').or_else(|| line.split_once(' '))?;
        (key.trim() == name).then(|| value.trim())
    })
}
