//! Finds live processes and threads. These are the real ones, whatever `--sysroot` says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use memlat_analysis::model::ids::{Pid, Tid};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd;

use crate::machine::{Folder, field};

/// /proc, or an empty folder if it belongs to another pid namespace: it would describe the wrong processes.
static PROC: LazyLock<Folder> = LazyLock::new(|| {
    let is_ours = std::fs::read_link("/proc/self").is_ok_and(|pid| pid == Path::new(&std::process::id().to_string()));
    Folder::new(if is_ours { "/proc" } else { "/dev/null" })
});

pub fn folder(pid: Pid) -> Folder {
    PROC.join(pid.to_string())
}

pub fn all() -> Vec<Pid> {
    PROC.numbered("")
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

/// How long after boot it started.
pub fn start_time(pid: Pid) -> Option<Duration> {
    // The kernel counts in hundredths of a second here, whatever its own tick.
    Some(Duration::from_millis(stat_fields(&folder(pid))?.get(19)?.parse::<u64>().ok()? * 10))
}

/// A thread of the process that has not exited. The first thread can end before the others.
pub fn live_thread(pid: Pid) -> Option<Tid> {
    let runs = |task: Folder| stat_fields(&task).is_some_and(|fields| !matches!(&*fields[0], "Z" | "X"));
    if runs(folder(pid)) {
        return Some(pid);
    }
    threads(pid).into_iter().find(|tid| runs(folder(pid).join(format!("task/{tid}"))))
}

pub fn is_running(pid: Pid) -> bool {
    live_thread(pid).is_some()
}

/// Whether the id is in use, if only by a process that has not been waited for. It needs no /proc, and sends nothing.
pub fn exists(pid: Pid) -> bool {
    kill(unistd::Pid::from_raw(pid as i32), None) != Err(Errno::ESRCH)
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
