//! What is recorded or counted: a new command, running processes, a cgroup or the machine.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use itertools::Itertools;
use memlat_analysis::model::ids::Pid;

use crate::error::Problem;
use crate::kernel::Subject;
use crate::machine::Folder;
use crate::machine::processes;
use crate::workload::Suspended;

const CGROUPS: &str = "/sys/fs/cgroup";

/// One value of `-p`: ids with commas or white space between them, as `pidof` and `pgrep` print them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PidList(pub Vec<Pid>);

impl FromStr for PidList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words = text.split(',').flat_map(str::split_whitespace);
        let pids: Vec<Pid> =
            words.map(|word| word.parse().map_err(|_| format!("{word:?} is not a process id"))).try_collect()?;
        if pids.is_empty() { Err("it names no process".to_owned()) } else { Ok(Self(pids)) }
    }
}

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
            Target::Command => {
                let command = command.context("there is no command")?;
                if let Some(program) = command.set_id_program() {
                    let cause = format!(
                        "{} is set-user-ID or set-group-ID, so the kernel would stop measuring it at once",
                        program.display()
                    );
                    return Err(Problem::new(cause)
                        .remedy("run memlat with that user and group, as in: sudo memlat ...")
                        .remedy("-a")
                        .into());
                }
                Self::Command(command.pid())
            }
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
                // The first thread is the least likely to exit meanwhile, but it can have. Once ids wrap, its own is not the lowest.
                let is_alive =
                    |&tid: &Pid| processes::folder(tid).text("statm").is_some_and(|sizes| !sizes.starts_with("0 "));
                Subject::Thread(
                    [pids[0]].into_iter().chain(processes::threads(pids[0])).find(is_alive).unwrap_or(pids[0]),
                )
            }
            Self::Cgroup(_, folder) => Subject::Cgroup(folder.as_raw_fd()),
            Self::Machine => Subject::Everything,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn process_ids_are_taken_as_pidof_and_pgrep_print_them() {
        for text in ["12,34", "12 34", "12\n34\n", " 12, 34"] {
            assert_eq!(text.parse(), Ok(PidList(vec![12, 34])));
        }
        assert!(" ".parse::<PidList>().is_err() && "12 x".parse::<PidList>().is_err());
    }
}
