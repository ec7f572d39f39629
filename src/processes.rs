//! Finds live processes and threads. These are the real ones, whatever `--sysroot` says.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use memlat_analysis::ids::{Pid, Tid};

use crate::machine::{Folder, field};

pub fn folder(pid: Pid) -> Folder {
    Folder::new(format!("/proc/{pid}"))
}

pub fn all() -> Vec<Pid> {
    Folder::new("/proc").numbered("")
}

pub fn threads(pid: Pid) -> Vec<Tid> {
    folder(pid).join("task").numbered("")
}

/// The process that has this process or thread id.
pub fn find(id: u32) -> Result<Pid> {
    let status = folder(id).text("status");
    let pid = status.and_then(|status| field(&status, "Tgid")?.parse().ok());
    pid.filter(|&pid| is_running(pid)).with_context(|| format!("there is no running process {id}"))
}

/// The fields of `stat` from the state on. The name before them can hold anything.
fn stat_fields(task: &Folder) -> Option<Vec<String>> {
    Some(task.text("stat")?.rsplit_once(") ")?.1.split(' ').map(str::to_owned).collect())
}

/// Whether any of its threads has not exited. The first thread can end before the others.
pub fn is_running(pid: Pid) -> bool {
    let runs = |task: Folder| stat_fields(&task).is_some_and(|fields| !matches!(&*fields[0], "Z" | "X"));
    runs(folder(pid)) || threads(pid).into_iter().any(|tid| runs(folder(pid).join(format!("task/{tid}"))))
}

/// These processes and all their descendants, apart from memlat itself.
pub fn with_descendants(roots: &[Pid]) -> BTreeSet<Pid> {
    let mut children: BTreeMap<Pid, Vec<Pid>> = BTreeMap::new();
    for pid in all() {
        if let Some(parent) = stat_fields(&folder(pid)).and_then(|fields| fields.get(1)?.parse().ok()) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = BTreeSet::new();
    let mut unvisited = roots.to_vec();
    while let Some(pid) = unvisited.pop() {
        if pid != std::process::id() && found.insert(pid) {
            unvisited.extend(children.remove(&pid).unwrap_or_default());
        }
    }
    found
}
