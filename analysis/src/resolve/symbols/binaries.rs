//! Finds the binary that a module was. A file of the same path proves nothing: only its build id does.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;

use super::debuginfod::{self, Artifact};
use super::elf::{Elf, build_id_of, path_of};
use super::frame::Frame;
use super::list::SymbolList;
use super::module::Module;
use super::runtime::is_runtime_library;
use crate::format::bytes::hex;
use crate::model::sideband::FileId;

const SYSTEM_DEBUG_FILES: &str = "/usr/lib/debug";
/// The head of an ELF note with a 20-byte build id.
const BUILD_ID_NOTE: &[u8] = b"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0";

/// Something that has names for a module.
pub enum Binary {
    /// An executable or a library.
    Elf(Box<Elf>),
    /// The kernel or generated code.
    List(SymbolList),
}

/// Where a recording gets the names that it does not hold.
pub trait Binaries: Send + Sync {
    /// The binary that `module` was, if it is certain.
    fn open(&self, module: &Module) -> Option<Binary>;

    /// Takes back a binary that a recording has finished with, so that it can be kept for the next.
    fn close(&self, _module: &Module, _binary: Binary) {}

    /// Whether it may know more than the recorder did, so that it is worth asking about a module that has names but no lines.
    fn may_know_more(&self) -> bool {
        false
    }
}

impl Binary {
    pub(super) fn frames(&self, offset: u64) -> Vec<Frame> {
        match self {
            Self::Elf(elf) => elf.frames(offset),
            Self::List(list) => Vec::from_iter(
                list.function_at(offset).map(|name| Frame { function: Some(name.to_owned()), ..Frame::default() }),
            ),
        }
    }

    /// The running kernel's symbols. See [`SymbolList::from_kallsyms`].
    pub fn running_kernel(recorded_text: Option<u64>) -> Option<Self> {
        Some(Self::List(SymbolList::from_kallsyms(fs::read_to_string("/proc/kallsyms").ok()?, recorded_text)))
    }
}

/// Looks for a module's build id in some folders, at the module's own path, and among the system's debug files.
pub struct ByBuildId {
    /// A file among them is taken as if it were in one.
    folders: Vec<PathBuf>,
    asks_debuginfod: bool,
    /// The files right in those folders, whatever their names.
    listed: OnceLock<HashMap<String, Vec<PathBuf>>>,
}

/// Opening a pipe or a device could block, and the path comes from the recording.
fn open_regular(path: &Path) -> Option<File> {
    File::open(Some(path).filter(|path| path.is_file())?).ok()
}

/// perf pads short build ids with zeros.
fn is_same_build(found: Option<&str>, wanted: &str) -> bool {
    found.is_some_and(|found| found.trim_end_matches('0') == wanted.trim_end_matches('0'))
}

impl ByBuildId {
    /// Looks in `folders` first.
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, asks_debuginfod: false, listed: OnceLock::new() }
    }

    /// Last of all it asks the servers in `DEBUGINFOD_URLS`, if there are any. That can take seconds, so a recorder must not.
    pub fn with_debuginfod(self) -> Self {
        Self { asks_debuginfod: debuginfod::has_debuginfod_servers(), ..self }
    }

    fn fetch(&self, artifact: Artifact, build_id: &str) -> Option<Elf> {
        let path = self.asks_debuginfod.then(|| debuginfod::fetch(artifact, build_id)).flatten()?;
        Elf::new(open_regular(&path).filter(|file| is_same_build(build_id_of(file).as_deref(), build_id))?)
    }

    /// Nothing proves whose a map is, so only one that the user points to counts: `perf-PID.map` in a folder, or a file
    /// whose name does not say that it is another process's.
    fn jit_map(&self, pid: u64) -> Option<Binary> {
        let own_name = format!("perf-{pid}.map");
        let is_meant = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let pid_in_name =
                name.strip_prefix("perf-").and_then(|rest| rest.strip_suffix(".map")?.parse::<u64>().ok());
            name.ends_with(".map") && pid_in_name.is_none_or(|named| named == pid)
        };
        let in_folders = self.folders.iter().map(|folder| folder.join(&own_name));
        let path = in_folders.chain(self.folders.iter().filter(is_meant).cloned()).find(|path| path.is_file())?;
        Some(Binary::List(SymbolList::from_jit_map(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())))
    }

    fn listed(&self, build_id: &str) -> impl Iterator<Item = PathBuf> {
        let listed = self.listed.get_or_init(|| {
            let mut listed: HashMap<String, Vec<PathBuf>> = HashMap::default();
            let inside = self.folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
            for path in inside.chain(self.folders.iter().cloned()) {
                if let Some(id) = open_regular(&path).as_ref().and_then(build_id_of) {
                    listed.entry(id.trim_end_matches('0').to_owned()).or_default().push(path);
                }
            }
            listed
        });
        listed.get(build_id.trim_end_matches('0')).cloned().into_iter().flatten()
    }

    /// The files with this build id among `places` and the usual ones.
    fn matching(&self, build_id: &str, places: Vec<PathBuf>) -> impl Iterator<Item = Elf> {
        let (first, rest) = build_id.split_at_checked(2).unwrap_or_default();
        let perf_cache = std::env::home_dir().map(|home| home.join(".debug"));
        let stores = self.folders.iter().cloned().chain([SYSTEM_DEBUG_FILES.into()]).chain(perf_cache);
        let stored = stores
            .flat_map(move |store| [".debug", "/elf"].map(|end| store.join(format!(".build-id/{first}/{rest}{end}"))));
        let files =
            places.into_iter().chain(self.listed(build_id)).chain(stored).filter_map(|path| open_regular(&path));
        files.filter(move |file| is_same_build(build_id_of(file).as_deref(), build_id)).filter_map(Elf::new)
    }

    /// The binary that was mapped as `file`, joined with its debug file if it needs one and one can be found.
    pub fn complete(&self, binary: Elf, file: &FileId) -> Binary {
        let mut elf = match (binary.has_code && !binary.has_dwarf).then(|| self.debug_file(&binary, file)).flatten() {
            Some(debug) => binary.with_debug_file(debug),
            None => binary,
        };
        // Unpacking the C library's debug information takes longer than a whole report, for lines that nobody can change.
        elf.has_dwarf &= !is_runtime_library(file);
        if let Some((path, id)) = elf.supplement_link.as_ref().filter(|_| elf.has_dwarf) {
            let linked = path_of(&elf.file).with_file_name(path);
            let supplement = self.matching(id, vec![linked]).next().or_else(|| self.fetch(Artifact::DebugInfo, id));
            elf.supplement = supplement.map(|supplement| supplement.file);
        }
        Binary::Elf(Box::new(elf))
    }

    fn debug_file(&self, binary: &Elf, file: &FileId) -> Option<Elf> {
        let folder = Path::new(&*file.path).parent()?;
        let system = Path::new(SYSTEM_DEBUG_FILES).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), system];
        let mut linked = binary.debug_link.iter().flat_map(|(name, _)| folders.iter().map(move |at| at.join(name)));
        if let Some(id) = &binary.build_id {
            let local = self.matching(id, linked.collect()).find(|elf| elf.has_dwarf || !elf.has_code);
            return local.or_else(|| self.fetch(Artifact::DebugInfo, id));
        }
        // Without a build id, the link's checksum is the proof.
        let &(_, checksum) = binary.debug_link.as_ref()?;
        let is_the_one =
            |path: &PathBuf| path.is_file() && fs::read(path).is_ok_and(|bytes| crc32fast::hash(&bytes) == checksum);
        Elf::new(open_regular(&linked.find(is_the_one)?)?)
    }
}

impl Binaries for ByBuildId {
    fn open(&self, module: &Module) -> Option<Binary> {
        if &*module.file.path == FileId::JIT {
            return self.jit_map(module.file.inode);
        }
        let build_id = module.build_id.as_ref()?;
        if &*module.file.path == FileId::KERNEL {
            let notes = fs::read("/sys/kernel/notes").ok()?;
            let running =
                notes.windows(BUILD_ID_NOTE.len() + 20).find_map(|note| note.strip_prefix(BUILD_ID_NOTE)).map(hex);
            return Binary::running_kernel(Some(
                module.kernel_text.filter(|_| is_same_build(running.as_deref(), build_id))?,
            ));
        }
        let path = Path::new(&*module.file.path);
        let places = self
            .folders
            .iter()
            .map(|folder| folder.join(path.strip_prefix("/").unwrap_or(path)))
            .chain([path.to_owned()]);
        // A debug file does not say where the code lay in the binary, so it serves alone only if the recording does.
        let debug_file_alone = || {
            let found =
                || self.matching(build_id, Vec::new()).next().or_else(|| self.fetch(Artifact::DebugInfo, build_id));
            let mut elf = (!module.segments.is_empty()).then(found).flatten()?;
            elf.segments = module.segments.clone();
            Some(elf)
        };
        let binary = self.matching(build_id, places.collect()).find(|elf| elf.has_code);
        let binary = binary.or_else(debug_file_alone).or_else(|| self.fetch(Artifact::Executable, build_id))?;
        Some(self.complete(binary, &module.file))
    }

    fn may_know_more(&self) -> bool {
        !self.folders.is_empty() || self.asks_debuginfod
    }
}
