//! Keeps the binaries of the recorded processes within reach, so that samples can be named at the end. By then a process
//! may have exited, its container gone, or its file been replaced.
//!
//! An open file keeps its file system from being unmounted, and keeps its blocks after it is deleted. So what memlat does
//! with a binary depends on where it is and on whether it has samples:
//!
//! | The binary | What is kept |
//! |---|---|
//! | Is small, and on a mount that could be taken away | A copy in memory, from the start |
//! | Is no longer mapped, and has no samples | Nothing |
//! | Has samples, and was deleted | A copy; or the file, if it is too large for that and its disk has room to spare |
//! | Has samples, and is on a mount that could be taken away | Its path, if memlat can reach it by that |
//! | Any other | The file |

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use foldhash::HashMap;
use memlat_analysis::model::sideband::{FileId, MmapRecord, Origin, Sideband};
use memlat_analysis::resolve::symbols::{Binaries, Binary, ByBuildId, Elf, Module, build_id_of};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::statvfs::fstatvfs;

use super::jit_map::JitMap;
use super::locate::open_mapped;
use crate::machine::{Folder, field};

/// Beyond this many open files, those that no process maps are found by their path or build id.
const MAX_OPEN: usize = 4096;
/// Copies count as the recorder's memory.
const MAX_COPIED_BYTES: u64 = 40 << 20;
/// Copying delays the draining, so a larger binary is not copied while it may never be sampled.
const LARGEST_EARLY_COPY: u64 = 8 << 20;
/// Deleted binaries may keep one part in this many of their disk's free space.
const FREE_SPACE_SHARE: u64 = 32;

/// A binary, or a copy of it. It stays open while anything holds this.
#[derive(Debug)]
pub struct MappedFile {
    pub file: File,
}

/// Tells the contents of one inode apart.
type Stamp = (Option<SystemTime>, u64);

fn stamp_of(metadata: &Metadata) -> Stamp {
    (metadata.modified().ok(), metadata.len())
}

struct KnownFile {
    stamp: Stamp,
    build_id: Option<String>,
    is_sampled: bool,
}

struct OpenFile {
    mapped: Arc<MappedFile>,
    /// Set if `mapped` is a copy. Binaries with one build id and size share it.
    copy: Option<Arc<File>>,
    is_removable: bool,
}

#[derive(Default)]
struct FileStore {
    known: HashMap<FileId, KnownFile>,
    open: HashMap<FileId, OpenFile>,
    jit_maps: HashMap<FileId, Option<JitMap>>,
}

#[derive(Default)]
struct SharedStore(Mutex<FileStore>);

impl SharedStore {
    fn lock(&self) -> MutexGuard<'_, FileStore> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct MappedFiles {
    store: Arc<SharedStore>,
    /// By a file's id with version 0, for those that have had several contents.
    versions: HashMap<FileId, u32>,
    copies: Copies,
    /// Mounts that cannot be taken away while memlat runs, whatever it keeps open.
    fixed_mounts: Vec<u64>,
    offered: Option<File>,
}

#[derive(Default)]
struct Copies(HashMap<(String, u64), Weak<File>>);

impl Copies {
    fn of(&mut self, mut file: &File, known: &KnownFile) -> Option<OpenFile> {
        let (_, bytes) = known.stamp;
        // Without a build id, nothing says that two files are the same.
        let key = (known.build_id.clone().unwrap_or_else(|| format!("{:x}", fastrand::u64(..))), bytes);
        let copy = self.0.get(&key).and_then(Weak::upgrade).or_else(|| {
            self.0.retain(|_, copy| copy.strong_count() > 0);
            if self.0.keys().map(|(_, bytes)| bytes).sum::<u64>() + bytes > MAX_COPIED_BYTES {
                return None;
            }
            let mut copy = File::from(memfd_create("memlat-binary", MFdFlags::MFD_CLOEXEC).ok()?);
            io::Seek::rewind(&mut file).and_then(|()| io::copy(&mut file, &mut copy)).ok()?;
            let copy = Arc::new(copy);
            self.0.insert(key, Arc::downgrade(&copy));
            Some(copy)
        })?;
        Some(OpenFile { mapped: Arc::new(MappedFile { file: reopen(&copy)? }), copy: Some(copy), is_removable: false })
    }
}

/// The same file, with a position of its own.
fn reopen(file: &File) -> Option<File> {
    File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).or_else(|_| file.try_clone()).ok()
}

fn mount_of(file: &File) -> Option<u64> {
    field(&Folder::new("/proc/self/fdinfo").text(&file.as_raw_fd().to_string())?, "mnt_id")?.parse().ok()
}

/// Whether the file's own path leads to it, unchanged.
fn is_at_its_path(file: &FileId, stamp: Stamp) -> bool {
    fs::metadata(&*file.path).is_ok_and(|found| found.ino() == file.inode && stamp_of(&found) == stamp)
}

impl Default for MappedFiles {
    fn default() -> Self {
        let fixed_mounts = ["/", ".", "/usr", "/proc/self/exe"].map(|path| mount_of(&File::open(path).ok()?));
        Self {
            store: Arc::default(),
            versions: HashMap::default(),
            copies: Copies::default(),
            fixed_mounts: fixed_mounts.into_iter().flatten().collect(),
            offered: None,
        }
    }
}

impl MappedFiles {
    /// Supplies a file in memory that processes will map. It has no path by which to find it.
    pub fn offer(&mut self, file: File) {
        self.offered = Some(file);
    }

    pub fn binaries(&self) -> Arc<dyn Binaries> {
        self.store.clone()
    }

    /// The record with its file's version. A program that is rebuilt often gets the path and the inode of the old one.
    pub fn with_version(&mut self, map: &MmapRecord) -> MmapRecord {
        let mut versioned = map.clone();
        if map.shared || !map.file.is_file() {
            return versioned;
        }
        versioned.file.version = self.versions.get(&map.file).copied().unwrap_or(0);
        // A loader begins with the start of the file.
        if map.offset == 0 && self.may_have_changed(&versioned) {
            versioned.file.version += 1;
            self.versions.insert(map.file.clone(), versioned.file.version);
        }
        versioned
    }

    fn may_have_changed(&self, map: &MmapRecord) -> bool {
        let store = self.store.lock();
        let Some(known) = store.known.get(&map.file) else { return false };
        let is_same = |file: &File| file.metadata().is_ok_and(|metadata| stamp_of(&metadata) == known.stamp);
        match store.open.get(&map.file) {
            // While it is open, no other file can get its inode.
            Some(OpenFile { mapped, copy: None, .. }) => !is_same(&mapped.file),
            _ => !is_at_its_path(&map.file, known.stamp) && !open_mapped(map, None).is_some_and(|file| is_same(&file)),
        }
    }

    /// The file behind a mapping of code, if it can be found for certain.
    pub fn hold(&mut self, map: &MmapRecord) -> Option<Arc<MappedFile>> {
        let mut store = self.store.lock();
        if map.holds_generated_code() && store.jit_maps.len() < MAX_OPEN {
            store.jit_maps.entry(FileId::jit(map.pid)).or_insert_with(|| JitMap::locate(map.pid));
        }
        if let Some(open) = store.open.get(&map.file) {
            return Some(open.mapped.clone());
        }
        let file = map.file.is_file().then(|| open_mapped(map, self.offered.as_ref())).flatten()?;
        let metadata = file.metadata().ok()?;
        let describe = || KnownFile { stamp: stamp_of(&metadata), build_id: build_id_of(&file), is_sampled: false };
        let known = store.known.entry(map.file.clone()).or_insert_with(describe);
        let is_removable = mount_of(&file).is_some_and(|mount| !self.fixed_mounts.contains(&mount));
        // A job can unmount its disk a millisecond after its program ends, long before memlat hears of that.
        let is_urgent = is_removable && map.origin == Origin::Kernel && !map.shared && metadata.nlink() > 0;
        let copy = if is_urgent && metadata.len() <= LARGEST_EARLY_COPY { self.copies.of(&file, known) } else { None };
        let open = copy.unwrap_or_else(|| OpenFile { mapped: Arc::new(MappedFile { file }), copy: None, is_removable });
        let mapped = open.mapped.clone();
        store.open.insert(map.file.clone(), open);
        Some(mapped)
    }

    /// Notes that a sample needs this file. The first time, it returns the record of its build id.
    pub fn mark_sampled(&self, file: &FileId) -> Option<Sideband> {
        let mut store = self.store.lock();
        let known = store.known.get_mut(file).filter(|known| !known.is_sampled)?;
        known.is_sampled = true;
        Some(Sideband::BuildId { file: file.clone(), build_id: known.build_id.clone()? })
    }

    /// Lets go of the files that no process maps any more. Without `all`, only of those that block an unmount.
    pub fn release(&mut self, all: bool) {
        let FileStore { known, open, .. } = &mut *self.store.lock();
        let is_crowded = open.len() > MAX_OPEN;
        let mut deleted_bytes = 0;
        open.retain(|id, open| {
            if Arc::strong_count(&open.mapped) > 1 || !all && !open.is_removable {
                return true;
            }
            let Some(binary) = known.get(id).filter(|binary| binary.is_sampled) else {
                known.remove(id);
                return false;
            };
            let Ok(metadata) = open.mapped.file.metadata() else { return false };
            if open.copy.is_some() {
                return !is_crowded;
            }
            if metadata.nlink() > 0 {
                return !(is_crowded || open.is_removable && is_at_its_path(id, binary.stamp));
            }
            if let Some(copy) =
                self.copies.of(&open.mapped.file, binary).filter(|_| stamp_of(&metadata) == binary.stamp)
            {
                *open = copy;
                return true;
            }
            deleted_bytes += metadata.len();
            let free = fstatvfs(&open.mapped.file).map_or(0, |disk| disk.blocks_available() * disk.fragment_size());
            !open.is_removable && deleted_bytes <= free / FREE_SPACE_SHARE
        });
    }
}

impl FileStore {
    fn content_of(&self, id: &FileId) -> Option<File> {
        let stamp = self.known.get(id)?.stamp;
        let is_unchanged = |file: &File| file.metadata().is_ok_and(|metadata| stamp_of(&metadata) == stamp);
        let at_path = || {
            let open = || File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&*id.path).ok();
            is_at_its_path(id, stamp).then(open).flatten().filter(is_unchanged)
        };
        match self.open.get(id) {
            Some(OpenFile { mapped, copy: None, .. }) => reopen(&mapped.file).filter(is_unchanged),
            // The original is better, since some debug files are found by their place beside it.
            Some(OpenFile { mapped, .. }) => at_path().or_else(|| reopen(&mapped.file)),
            None => at_path(),
        }
    }
}

impl Binaries for SharedStore {
    fn open(&self, module: &Module) -> Option<Binary> {
        match &*module.file.path {
            FileId::KERNEL => return Binary::running_kernel(None),
            FileId::JIT => return self.lock().jit_maps.get(&module.file)?.as_ref()?.read().map(Binary::List),
            _ => {}
        }
        let by_build_id = ByBuildId::new(Vec::new());
        let content = self.lock().content_of(&module.file);
        match content {
            Some(file) => Some(by_build_id.complete(Elf::new(file)?, &module.file)),
            None => by_build_id.open(module),
        }
    }
}
