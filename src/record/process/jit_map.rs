//! The file in which a runtime names its generated code: `/tmp/perf-PID.map`.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, SystemTime};

use memlat_analysis::model::ids::Pid;
use memlat_analysis::resolve::symbols::SymbolList;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::time::ClockId;

use super::locate::CLOCK_SLACK;
use crate::machine::field;
use crate::machine::processes;

const LARGEST_JIT_MAP: u64 = 1 << 30;

/// Where a process would write the names of its generated code.
pub struct JitMap {
    /// The process's own /tmp.
    folder: File,
    /// With the id that the process has in its own namespace.
    name: String,
    owner: u32,
    started: SystemTime,
}

impl JitMap {
    pub fn locate(pid: Pid) -> Option<Self> {
        let process = processes::folder(pid);
        let status = process.text("status")?;
        let own_pid =
            field(&status, "NSpid").and_then(|ids| ids.split_whitespace().last()?.parse().ok()).unwrap_or(pid);
        let age = Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?).saturating_sub(processes::start_time(pid)?);
        Some(Self {
            folder: File::options()
                .read(true)
                .custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW)
                .open(process.path().join("root/tmp"))
                .ok()?,
            name: format!("perf-{own_pid}.map"),
            owner: field(&status, "Uid")?.split_whitespace().nth(1)?.parse().ok()?,
            started: SystemTime::now() - age - CLOCK_SLACK,
        })
    }

    /// Anyone can write to /tmp, so only a plain file of the process's own user and lifetime counts.
    pub fn read(&self) -> Option<SymbolList> {
        let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let file = File::from(openat(&self.folder, self.name.as_str(), flags, Mode::empty()).ok()?);
        let is_its_own = |metadata: &Metadata| {
            metadata.is_file()
                && metadata.uid() == self.owner
                && metadata.modified().is_ok_and(|time| time >= self.started)
        };
        file.metadata().ok().filter(is_its_own)?;
        let mut bytes = Vec::new();
        file.take(LARGEST_JIT_MAP).read_to_end(&mut bytes).ok()?;
        Some(SymbolList::from_jit_map(String::from_utf8_lossy(&bytes).into_owned()))
    }
}
