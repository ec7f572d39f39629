//! Keeps the binaries of the recorded processes open, so that they can be named at the end: by then a process may have
//! exited, its container gone, or its file been replaced.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use memlat_analysis::model::ids::Pid;
use memlat_analysis::model::sideband::{FileId, MmapRecord, Origin, Sideband};
use memlat_analysis::resolve::symbols::{Binaries, Binary, ByBuildId, Elf, Module, SymbolList, build_id_of};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::time::ClockId;

use crate::machine::field;
use crate::processes;

/// Beyond this many, files are named by their build id alone.
const MAX_HELD: usize = 4096;
const LARGEST_JIT_MAP: u64 = 1 << 30;
/// File times come from a coarser clock than records do.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub struct MappedFile {
    pub file: File,
    modified: Option<SystemTime>,
}

/// Where a process would write the names of its generated code.
struct JitMap {
    /// The process's own /tmp.
    folder: File,
    /// With the id that the process has in its own namespace.
    name: String,
    owner: u32,
    started: SystemTime,
}

#[derive(Default)]
pub struct MappedFiles {
    held: HashMap<FileId, Option<Arc<MappedFile>>>,
    jit_maps: HashMap<FileId, Option<JitMap>>,
    offered: Option<File>,
    /// Build ids that are not yet in the recording.
    pub notes: Vec<Sideband>,
}

impl MappedFiles {
    /// Supplies a file in memory that processes will map. It has no path by which to find it.
    pub fn offer(&mut self, file: File) {
        self.offered = Some(file);
    }

    /// The file behind a mapping of code, if it can be found for certain.
    pub fn hold(&mut self, map: &MmapRecord) -> Option<Arc<MappedFile>> {
        if map.file.holds_generated_code() && self.jit_maps.len() < MAX_HELD {
            self.jit_maps.entry(FileId::jit(map.pid)).or_insert_with(|| JitMap::locate(map.pid));
        }
        if let Some(Some(held)) = self.held.get(&map.file) {
            return Some(held.clone());
        }
        let file = map.file.is_file().then(|| open_mapped(map, self.offered.as_ref())).flatten()?;
        if !self.held.contains_key(&map.file) {
            self.notes
                .extend(build_id_of(&file).map(|build_id| Sideband::BuildId { file: map.file.clone(), build_id }));
        }
        let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
        let held = Arc::new(MappedFile { file, modified });
        self.held.insert(map.file.clone(), (self.held.len() < MAX_HELD).then(|| held.clone()));
        Some(held)
    }
}

fn open_mapped(map: &MmapRecord, offered: Option<&File>) -> Option<File> {
    let mapped_at = SystemTime::now() - Duration::from_nanos(crate::record::clock::now().saturating_sub(map.time));
    let is_the_one = |metadata: &Metadata| {
        // A file written since may have been given the inode of the one that was mapped. A time in the future is a skewed clock.
        let is_newer =
            metadata.modified().is_ok_and(|time| time > mapped_at + CLOCK_SLACK && time <= SystemTime::now());
        // Device numbers differ between a mapping and its path on overlayfs and btrfs, so only inodes are compared.
        metadata.is_file() && metadata.ino() == map.file.inode && !(is_newer && map.origin == Origin::Kernel)
    };
    let is_offered =
        |file: &&File| map.file.path.starts_with("/memfd:") && file.metadata().as_ref().is_ok_and(is_the_one);
    if let Some(file) = offered.filter(is_offered) {
        return file.try_clone().ok();
    }
    let process = processes::folder(map.pid);
    let places = [
        process.path().join(format!("root{}", map.file.path)),
        process.path().join(format!("map_files/{:x}-{:x}", map.start, map.end)),
        process.path().join("exe"),
        PathBuf::from(&*map.file.path),
    ];
    // Each tmpfs counts its inodes from 1, so a container's file can share a path and a number with another.
    let is_on_other_tmpfs = |file: &File| {
        let device = file.metadata().map_or(0, |metadata| metadata.dev());
        fstatfs(file).is_ok_and(|system| system.filesystem_type() == TMPFS_MAGIC)
            && (libc::major(device), libc::minor(device)) != map.file.device
    };
    let candidates = places.into_iter().filter(|path| fs::metadata(path).as_ref().is_ok_and(is_the_one));
    let opened =
        candidates.filter_map(|path| File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok());
    opened.into_iter().find(|file| file.metadata().as_ref().is_ok_and(is_the_one) && !is_on_other_tmpfs(file))
}

impl JitMap {
    fn locate(pid: Pid) -> Option<Self> {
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
    fn read(&self) -> Option<SymbolList> {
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

impl Binaries for MappedFiles {
    fn open(&self, module: &Module) -> Option<Binary> {
        let by_build_id = ByBuildId::new(Vec::new());
        match &*module.file.path {
            FileId::KERNEL => return Binary::running_kernel(None),
            FileId::JIT => return self.jit_maps.get(&module.file)?.as_ref()?.read().map(Binary::List),
            _ => {}
        }
        let is_unchanged =
            |held: &&MappedFile| held.file.metadata().and_then(|metadata| metadata.modified()).ok() == held.modified;
        match self.held.get(&module.file)?.as_deref().filter(is_unchanged) {
            Some(held) => Some(by_build_id.complete(Elf::new(held.file.try_clone().ok()?)?, &module.file)),
            None => by_build_id.open(module),
        }
    }
}
