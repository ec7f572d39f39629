//! Finds the file behind a mapping. By then its path may lead to another file, or be that of another mount namespace.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use memlat_analysis::model::sideband::{MmapRecord, Origin};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};

use crate::machine::processes;

/// File times come from a coarser clock than records do.
pub const CLOCK_SLACK: Duration = Duration::from_millis(20);

/// `offered` is a file in memory that memlat itself gave the process.
pub fn open_mapped(map: &MmapRecord, offered: Option<&File>) -> Option<File> {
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
    // Without privileges, a file in memory can be opened only while the process has a descriptor for it.
    let descriptors = process.join("fd");
    let names = if map.file.path.starts_with("/memfd:") { descriptors.names() } else { Vec::new() };
    let places = places.into_iter().chain(names.into_iter().map(|name| descriptors.path().join(name)));
    let candidates = places.filter(|path| fs::metadata(path).as_ref().is_ok_and(is_the_one));
    let opened =
        candidates.filter_map(|path| File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok());
    opened.into_iter().find(|file| file.metadata().as_ref().is_ok_and(is_the_one) && !is_on_other_tmpfs(file))
}
