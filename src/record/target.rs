//! What is recorded: a new command, running processes, a cgroup or the machine.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use memlat_analysis::ids::{CpuId, Pid};

use super::events::{Events, Start};
use super::ring::Ring;
use crate::kernel::Subject;
use crate::machine::Folder;
use crate::processes;
use crate::workload::Suspended;

const CGROUPS: &str = "/sys/fs/cgroup";
/// Threads that start while memlat attaches mostly inherit the events; these passes catch those that do not.
const ATTACH_PASSES: usize = 4;

#[derive(Clone, Debug)]
pub enum Target {
    Command,
    Processes(Vec<Pid>),
    Cgroup(PathBuf),
    Machine,
}

/// A target that is known to exist.
pub enum Found {
    Command(Pid),
    Processes(Vec<Pid>),
    Cgroup(PathBuf, File),
    Machine,
}

impl Found {
    pub fn new(target: &Target, command: Option<&Suspended>) -> Result<Self> {
        Ok(match target {
            Target::Command => Self::Command(command.context("there is no command to record")?.pid()),
            Target::Processes(ids) => Self::Processes(ids.iter().map(|&id| processes::find(id)).try_collect()?),
            Target::Cgroup(name) => {
                // /proc/PID/cgroup and systemd give paths within the hierarchy.
                let within = Path::new(CGROUPS).join(name.strip_prefix("/").unwrap_or(name));
                let path = [name.clone(), within].into_iter().find(|path| path.join("cgroup.procs").exists());
                let path =
                    path.with_context(|| format!("{} is not a cgroup, here or under {CGROUPS}", name.display()))?;
                let folder = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
                Self::Cgroup(path, folder)
            }
            Target::Machine => Self::Machine,
        })
    }

    pub fn describe(&self, command: &[OsString]) -> String {
        match self {
            Self::Command(_) => command.iter().map(|word| word.to_string_lossy()).join(" "),
            Self::Processes(pids) => {
                let name = |pid| processes::folder(pid).text("comm").unwrap_or_default();
                pids.iter().map(|&pid| format!("process {pid} ({})", name(pid))).join(", ")
            }
            Self::Cgroup(path, _) => format!("cgroup {}", path.display()),
            Self::Machine => "the whole machine".to_owned(),
        }
    }

    /// One subject that stands for the target, to try a plan on.
    pub fn subject(&self) -> Subject {
        match self {
            Self::Command(pid) => Subject::Thread(*pid),
            Self::Processes(pids) => {
                // The first thread of a process can have exited.
                let is_alive =
                    |&tid: &Pid| processes::folder(tid).text("statm").is_some_and(|sizes| !sizes.starts_with("0 "));
                Subject::Thread(processes::threads(pids[0]).into_iter().find(is_alive).unwrap_or(pids[0]))
            }
            Self::Cgroup(_, folder) => Subject::Cgroup(folder.as_raw_fd()),
            Self::Machine => Subject::Everything,
        }
    }

    /// Opens the events. Returns whether a thread may have got them twice, directly and by inheriting.
    pub fn attach(&self, events: &mut Events, rings: &BTreeMap<CpuId, Ring>, is_delayed: bool) -> Result<bool> {
        let Self::Processes(roots) = self else {
            let start = match self {
                Self::Command(_) if is_delayed => Start::ExecThenSampling,
                Self::Command(_) => Start::Exec,
                _ => Start::NowThenSampling,
            };
            ensure!(events.attach(self.subject(), start, rings)?, "the command was killed before it could start");
            return Ok(false);
        };
        let mut seen = BTreeSet::new();
        let mut attached = [false; ATTACH_PASSES];
        for attached in &mut attached {
            let threads = processes::with_descendants(roots).into_iter().flat_map(processes::threads);
            for tid in threads.filter(|&tid| seen.insert(tid)).collect_vec() {
                *attached |= events.attach(Subject::Thread(tid), Start::NowThenSampling, rings)?;
            }
            if !*attached {
                break;
            }
        }
        ensure!(attached[0], "the process exited while memlat was attaching to it");
        Ok(attached[1])
    }

    /// The processes that were there before the recording.
    pub fn existing(&self) -> BTreeSet<Pid> {
        match self {
            Self::Command(_) => BTreeSet::new(),
            Self::Processes(roots) => processes::with_descendants(roots),
            Self::Cgroup(path, _) => {
                let (mut pids, mut unvisited) = (BTreeSet::new(), vec![Folder::new(path)]);
                while let Some(cgroup) = unvisited.pop() {
                    pids.extend(
                        cgroup
                            .text("cgroup.procs")
                            .unwrap_or_default()
                            .lines()
                            .filter_map(|pid| pid.parse::<Pid>().ok()),
                    );
                    unvisited.extend(
                        cgroup.names().into_iter().map(|name| cgroup.join(name)).filter(|child| child.path().is_dir()),
                    );
                }
                pids
            }
            Self::Machine => processes::all().into_iter().collect(),
        }
    }

    /// Whether there is nothing left to record.
    pub fn has_ended(&self) -> bool {
        match self {
            Self::Processes(roots) => !roots.iter().any(|&pid| processes::is_running(pid)),
            Self::Cgroup(path, _) => !path.exists(),
            Self::Command(_) | Self::Machine => false,
        }
    }
}
