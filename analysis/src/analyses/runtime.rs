//! What a recorded process runs on, told from its mappings. The same change is made differently on each.

use crate::model::ids::Pid;
use crate::model::sideband::{MmapRecord, Sideband};
use crate::recording::Recording;
use crate::resolve::objects::{GO_HEAP_START, JVM_LIBRARY};

/// A program or language runtime that has its own settings for memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Platform {
    /// None of the others.
    #[default]
    Native,
    /// CPython.
    Python,
    /// A program written in Go.
    Go,
    /// HotSpot.
    Jvm,
    /// The server of Redis or Valkey.
    Redis,
    /// The server of PostgreSQL.
    Postgres,
}

/// The library that serves `malloc`. Each of the later ones replaces glibc's where both are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Allocator {
    Glibc,
    Jemalloc,
    Mimalloc,
    Tcmalloc,
}

/// What a process has loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runtime {
    /// Who manages the program's data.
    pub platform: Platform,
    /// Unknown for a static binary, and for other C libraries than glibc.
    pub allocator: Option<Allocator>,
    /// Whether an OpenMP library is loaded.
    pub has_openmp: bool,
}

impl Runtime {
    /// What any process of the recording has loaded, which looks through a wrapper script.
    pub fn of(recording: &Recording) -> Self {
        Self::from_mappings(mappings(recording.sideband()))
    }

    /// What one process has loaded since its last exec, or has inherited from its parent.
    pub fn of_process(recording: &Recording, pid: Pid) -> Self {
        Self::from_mappings(mappings_of(recording.sideband(), pid).into_iter())
    }

    fn from_mappings<'a>(mappings: impl Iterator<Item = &'a MmapRecord>) -> Self {
        let mut runtime = Self::default();
        for mapping in mappings {
            if mapping.start == GO_HEAP_START || mapping.file.path.contains("Go: heap") {
                runtime.platform = runtime.platform.max(Platform::Go);
            }
            if mapping.protection.is_executable() {
                runtime.add_binary(mapping.file.base_name());
            }
        }
        runtime
    }

    fn add_binary(&mut self, file_name: &str) {
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| file_name.starts_with(prefix));
        let platform = match file_name {
            JVM_LIBRARY => Platform::Jvm,
            "postgres" => Platform::Postgres,
            // Debian's server is a link to the program that checks its files.
            "redis-server" | "redis-check-rdb" | "valkey-server" | "valkey-check-rdb" => Platform::Redis,
            _ if starts_with_any(&["python3", "libpython3"]) => Platform::Python,
            _ => Platform::Native,
        };
        let allocator = match file_name {
            _ if starts_with_any(&["libjemalloc."]) => Some(Allocator::Jemalloc),
            _ if starts_with_any(&["libmimalloc"]) => Some(Allocator::Mimalloc),
            _ if starts_with_any(&["libtcmalloc"]) => Some(Allocator::Tcmalloc),
            _ if starts_with_any(&["libc.so.6", "libc-2."]) => Some(Allocator::Glibc),
            _ => None,
        };
        self.platform = self.platform.max(platform);
        self.allocator = self.allocator.max(allocator);
        self.has_openmp |= starts_with_any(&["libgomp", "libomp.", "libiomp5"]);
    }
}

fn mappings(sideband: &[Sideband]) -> impl Iterator<Item = &MmapRecord> {
    sideband.iter().filter_map(|record| if let Sideband::Mmap(mapping) = record { Some(mapping) } else { None })
}

/// Goes back in time, through forks, until the exec that loaded the program.
fn mappings_of(sideband: &[Sideband], mut process: Pid) -> Vec<&MmapRecord> {
    let mut found = Vec::new();
    for record in sideband.iter().rev() {
        match record {
            Sideband::Mmap(mapping) if mapping.pid == process => found.push(mapping),
            Sideband::Fork { pid, parent_pid, .. } if *pid == process => process = *parent_pid,
            // What was there before the recording has time 0, and is in no order.
            Sideband::Comm { time, pid, exec: true, .. } if *pid == process && *time > 0 => break,
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::sideband::{FileId, Origin, Protection};

    fn code(pid: Pid, path: &str) -> Sideband {
        Sideband::Mmap(MmapRecord {
            time: 1,
            pid,
            start: 0x1000,
            end: 0x2000,
            offset: 0,
            file: FileId::named(path),
            build_id: None,
            protection: Protection::CODE,
            shared: false,
            origin: Origin::Kernel,
        })
    }

    fn runtime(sideband: &[Sideband], pid: Pid) -> (Platform, Option<Allocator>) {
        let runtime = Runtime::from_mappings(mappings_of(sideband, pid).into_iter());
        (runtime.platform, runtime.allocator)
    }

    #[test]
    fn a_loaded_allocator_replaces_glibcs() {
        let sideband = ["/bin/redis-server", "/lib/libjemalloc.so.2", "/lib/libc.so.6"].map(|path| code(1, path));
        assert_eq!(runtime(&sideband, 1), (Platform::Redis, Some(Allocator::Jemalloc)));
        assert_eq!(runtime(&sideband[..1], 1), (Platform::Redis, None));
    }

    #[test]
    fn a_fork_inherits_the_runtime_and_an_exec_drops_it() {
        let fork = |pid| Sideband::Fork { time: 1, pid, tid: pid, parent_pid: 1, parent_tid: 1 };
        let exec = Sideband::Comm { time: 1, pid: 3, tid: 3, name: "solver".into(), exec: true };
        let sideband = [code(1, "/bin/python3.13"), fork(2), fork(3), exec, code(3, "/lib/libc.so.6")];
        assert_eq!(runtime(&sideband, 2), (Platform::Python, None));
        assert_eq!(runtime(&sideband, 3), (Platform::Native, Some(Allocator::Glibc)));
    }
}
