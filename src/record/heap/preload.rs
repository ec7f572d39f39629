//! Puts the library and its channel into files in memory, which the command opens through /proc.
//!
//! A static program keeps LD_PRELOAD after memlat has gone, and hands it to its children. By then `/proc/PID/fd/N` may be
//! another process's pipe, or a library that another user put there. So the path goes through a private folder and ends in
//! a secret name, which no later process has: `/proc/PID/fd/FOLDER/SECRET.so`, a link to the file in memory.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result};
use memlat_analysis::model::ids::Nanos;
use memmap2::MmapRaw;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use tempfile::TempDir;

use super::channel::{Channel, Settings, SharedFile};
use crate::machine::field;
use crate::machine::processes;
use crate::record::clock::now;

/// Empty where build.rs cannot make it.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/memlat_heap.so"));
pub const LIBRARY_NAME: &str = "memlat_heap.so";
const LIBRARY_EXTENSION: &str = "so";
/// How long a new program may take from its exec to opening the library.
pub const LOADING_TIME: Nanos = 200_000_000;

pub struct Preload {
    pub library: File,
    channel_file: File,
    channel: MmapRaw,
    /// It holds the links.
    folder: TempDir,
    opened_folder: File,
    secret: u64,
    /// Whether the command may open memlat's descriptors. If not, it inherits them.
    is_open_to_children: bool,
}

fn memory_file(name: &str) -> Result<File> {
    Ok(memfd_create(name, MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?.into())
}

/// The kernel hides a process's descriptors from those with fewer capabilities, as when memlat was given CAP_PERFMON.
fn is_open_to_children() -> bool {
    let status = processes::folder(std::process::id()).text("status").unwrap_or_default();
    let is_like_them = field(&status, "CapPrm")
        .is_some_and(|own| nix::unistd::geteuid().is_root() || Some(own) == field(&status, "CapAmb"));
    is_like_them && nix::sys::prctl::get_dumpable().unwrap_or(false)
}

impl Preload {
    pub fn new(large_bytes: u64) -> Result<Self> {
        let channel_file = memory_file("memlat_heap_events")?;
        channel_file.set_len(size_of::<Channel>() as u64)?;
        fcntl(&channel_file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        let folder =
            tempfile::Builder::new().prefix("memlat-heap-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let mut preload = Self {
            opened_folder: File::open(&folder)?,
            folder,
            // Its keys come from the kernel's random numbers.
            secret: RandomState::new().hash_one(()),
            library: memory_file(LIBRARY_NAME)?,
            channel: MmapRaw::map_raw(&channel_file)?,
            channel_file,
            is_open_to_children: is_open_to_children(),
        };
        let settings = Settings {
            library: preload.share(&preload.library, LIBRARY_EXTENSION)?,
            channel: preload.share(&preload.channel_file, "channel")?,
            large_bytes,
        };
        let blank = Settings::BLANK.bytes();
        let at =
            LIBRARY.windows(blank.len()).position(|bytes| bytes == blank).context("the library has no settings")?;
        preload.library.write_all(&[&LIBRARY[..at], settings.bytes(), &LIBRARY[at + blank.len()..]].concat())?;
        fcntl(&preload.library, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        Ok(preload)
    }

    fn path(&self, file: &File) -> String {
        let process = if self.is_open_to_children { std::process::id().to_string() } else { "self".to_owned() };
        format!("/proc/{process}/fd/{}", file.as_raw_fd())
    }

    fn link_name(&self, extension: &str) -> String {
        format!("{:016x}.{extension}", self.secret)
    }

    fn linked_path(&self, extension: &str) -> String {
        format!("{}/{}", self.path(&self.opened_folder), self.link_name(extension))
    }

    fn share(&self, file: &File, extension: &str) -> Result<SharedFile> {
        std::os::unix::fs::symlink(self.path(file), self.folder.path().join(self.link_name(extension)))?;
        let path = self.linked_path(extension);
        let metadata = std::fs::metadata(&path).context("/proc is not mounted")?;
        let mut shared = SharedFile { path: [0; _], device: metadata.dev(), inode: metadata.ino() };
        shared.path.as_mut_slice().write_all(path.as_bytes())?;
        Ok(shared)
    }

    /// What the command must be started with.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let in_front = |name: &str, own: &str| {
            let given = std::env::var_os(name).filter(|given| !given.is_empty());
            (name.into(), Vec::from_iter([own.into()].into_iter().chain(given)).join(":".as_ref()))
        };
        // AddressSanitizer would refuse to start behind another library.
        vec![
            in_front("LD_PRELOAD", &self.linked_path(LIBRARY_EXTENSION)),
            in_front("ASAN_OPTIONS", "verify_asan_link_order=0"),
        ]
    }

    /// What the command must inherit.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let files = [&self.library, &self.channel_file, &self.opened_folder];
        if self.is_open_to_children { Vec::new() } else { files.map(File::as_fd).into() }
    }

    pub fn channel(&self) -> &Channel {
        // SAFETY: the mapping has a channel's size, is aligned to a page, and cannot shrink.
        unsafe { &*self.channel.as_ptr().cast() }
    }

    /// From now on the library reports nothing, and is passed to no new program.
    pub fn close(&self) {
        self.channel().closed.store(1, SeqCst);
    }
}

impl Drop for Preload {
    /// Stays for a program that is just starting, as after `daemon &`.
    fn drop(&mut self) {
        self.close();
        let since_exec = now().saturating_sub(self.channel().last_exec.load(SeqCst));
        std::thread::sleep(Duration::from_nanos(LOADING_TIME.saturating_sub(since_exec)));
    }
}
