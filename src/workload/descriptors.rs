//! The descriptors that memlat got from its caller, and that are really meant for the command.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;

use crate::machine::Folder;

/// Lets go of every inherited descriptor but standard error, once the command has its own copies.
///
/// While memlat held them, the reader of a pipe that the command has closed would not see its end, and a lock would not be
/// released. Each becomes /dev/null instead of being closed, so that its number is not used again.
pub fn release_inherited_descriptors() {
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else { return };
    for descriptor in Folder::new("/proc/self/fd").numbered("") {
        let descriptor = descriptor as i32;
        // SAFETY: all that memlat opens itself is close-on-exec, so no Rust value owns a descriptor that is replaced here.
        unsafe {
            if descriptor != libc::STDERR_FILENO && libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::dup2(null.as_raw_fd(), descriptor);
            }
        }
    }
}
