//! The arguments that say what to measure, which `record`, `top` and `stat` share.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ArgGroup;
use itertools::Itertools;

use crate::workload::target::{PidList, Target};

/// The group of a command that needs one of these arguments.
pub fn required() -> ArgGroup {
    ArgGroup::new("what").required(true).multiple(true).args(["command", "pids", "cgroup", "all"])
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("running").args(["pids", "cgroup", "all"])))]
pub struct TargetArgs {
    /// Measure these running processes, with all their threads and descendants
    #[arg(short, long = "pid", value_name = "PID,...")]
    pids: Vec<PidList>,
    /// Measure a cgroup, such as a container or a systemd unit: a folder, or a path below /sys/fs/cgroup
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Measure the whole machine
    #[arg(short, long)]
    pub all: bool,
    /// The command to run. Beside -p, --cgroup or -a, measuring lasts as long as it does
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl TargetArgs {
    /// If nothing is named, it is the machine.
    pub fn target(&self) -> Target {
        match &self.cgroup {
            Some(path) => Target::Cgroup(path.clone()),
            None if !self.pids.is_empty() => {
                Target::Processes(self.pids.iter().flat_map(|list| list.0.clone()).unique().collect())
            }
            None if self.all || self.command.is_empty() => Target::Machine,
            None => Target::Command,
        }
    }
}
