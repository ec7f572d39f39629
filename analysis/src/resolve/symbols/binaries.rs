//! Finds the binary that a module was. A file of the same path proves nothing: only its build id does.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;

use super::Frame;
use super::elf::path_of;
use super::{Elf, Module, SymbolList, build_id_of, is_runtime_library};
use crate::format::bytes::hex;
use crate::model::sideband::{FileId, Global};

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

    pub(super) fn globals(&self) -> Vec<Global> {
        if let Self::Elf(elf) = self { elf.globals() } else { Vec::new() }
    }

    /// The running kernel's symbols. See [`SymbolList::from_kallsyms`].
    pub fn running_kernel(recorded_text: Option<u64>) -> Option<Self> {
        Some(Self::List(SymbolList::from_kallsyms(fs::read_to_string("/proc/kallsyms").ok()?, recorded_text)))
    }
}

/// Looks for a module's build id in some folders, at the module's own path, and among the system's debug files.
pub struct ByBuildId {
    folders: Vec<PathBuf>,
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
        Self { folders, listed: OnceLock::new() }
    }

    fn listed(&self, build_id: &str) -> impl Iterator<Item = PathBuf> {
        let listed = self.listed.get_or_init(|| {
            let mut listed: HashMap<String, Vec<PathBuf>> = HashMap::default();
            for path in self.folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path()) {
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
        let mut elf = match (!binary.has_dwarf).then(|| self.debug_file(&binary, file)).flatten() {
            Some(debug) => binary.with_debug_file(debug),
            None => binary,
        };
        // Unpacking the C library's debug information takes longer than a whole report, for lines that nobody can change.
        elf.has_dwarf &= !is_runtime_library(file);
        if let Some((path, id)) = elf.supplement_link.as_ref().filter(|_| elf.has_dwarf) {
            let linked = path_of(&elf.file).with_file_name(path);
            elf.supplement = self.matching(id, vec![linked]).next().map(|supplement| supplement.file);
        }
        Binary::Elf(Box::new(elf))
    }

    fn debug_file(&self, binary: &Elf, file: &FileId) -> Option<Elf> {
        let folder = Path::new(&*file.path).parent()?;
        let system = Path::new(SYSTEM_DEBUG_FILES).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), system];
        let mut linked = binary.debug_link.iter().flat_map(|(name, _)| folders.iter().map(move |at| at.join(name)));
        if let Some(id) = &binary.build_id {
            return self.matching(id, linked.collect()).find(|elf| elf.has_dwarf || !elf.has_code);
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
        let binary = self.matching(build_id, places.collect()).find(|elf| elf.has_code)?;
        Some(self.complete(binary, &module.file))
    }
}
