//! Puts the library and its channel into files in memory, which the command opens through /proc. They go when memlat does.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result};
use memlat_analysis::model::ids::Nanos;
use memmap2::MmapRaw;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::channel::{Channel, Place, Settings};
use crate::machine::field;
use crate::processes;
use crate::record::clock::now;

/// Empty where build.rs cannot make it.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/memlat_heap.so"));
pub const LIBRARY_NAME: &str = "memlat_heap.so";
/// How long a new program may take from its exec to opening the library.
pub const LOADING_TIME: Nanos = 200_000_000;

pub struct Preload {
    pub library: File,
    channel_file: File,
    channel: MmapRaw,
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
    pub fn new(smallest: u64) -> Result<Self> {
        let channel_file = memory_file("memlat_heap_events")?;
        channel_file.set_len(size_of::<Channel>() as u64)?;
        fcntl(&channel_file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        let mut preload = Self {
            library: memory_file(LIBRARY_NAME)?,
            channel: MmapRaw::map_raw(&channel_file)?,
            channel_file,
            is_open_to_children: is_open_to_children(),
        };
        let settings = Settings {
            library: preload.place(&preload.library)?,
            channel: preload.place(&preload.channel_file)?,
            smallest,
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

    fn place(&self, file: &File) -> Result<Place> {
        let metadata = std::fs::metadata(self.path(file)).context("/proc is not mounted")?;
        let mut place = Place { path: [0; _], device: metadata.dev(), inode: metadata.ino() };
        place.path.as_mut_slice().write_all(self.path(file).as_bytes())?;
        Ok(place)
    }

    /// What the command must be started with.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let in_front = |name: &str, own: &str| {
            let given = std::env::var_os(name).filter(|given| !given.is_empty());
            (name.into(), Vec::from_iter([own.into()].into_iter().chain(given)).join(":".as_ref()))
        };
        // AddressSanitizer would refuse to start behind another library.
        vec![in_front("LD_PRELOAD", &self.path(&self.library)), in_front("ASAN_OPTIONS", "verify_asan_link_order=0")]
    }

    /// What the command must inherit.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        if self.is_open_to_children { Vec::new() } else { vec![self.library.as_fd(), self.channel_file.as_fd()] }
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
