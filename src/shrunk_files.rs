//! Survives a file that is cut short while it is mapped.
//!
//! Debug information is mapped, because only a small part of it is read. If `cp` or a build overwrites the binary
//! meanwhile, reading past its new end raises SIGBUS. The handler puts zeros there, which parse as nothing.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};

use memlat_analysis::model::ids::PAGE_BYTES;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static HAS_SHRUNK: AtomicBool = AtomicBool::new(false);

/// From now on, the lost part of a mapped file reads as zeros.
pub fn survive() -> nix::Result<()> {
    let action = SigAction::new(SigHandler::SigAction(on_bus_error), SaFlags::SA_ONSTACK, SigSet::empty());
    // SAFETY: the handler makes only system calls and an atomic store.
    unsafe { sigaction(Signal::SIGBUS, &action) }.map(drop)
}

/// Whether such zeros have been read.
pub fn has_happened() -> bool {
    HAS_SHRUNK.load(Ordering::Relaxed)
}

extern "C" fn on_bus_error(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`. The page that is replaced could not be read, so nothing in it is lost.
    // It is read-only, so a write to it still crashes.
    unsafe {
        let page = (*info).si_addr().map_addr(|address| address & !(PAGE_BYTES as usize - 1));
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let is_past_end = (*info).si_code == libc::BUS_ADRERR;
        if is_past_end && libc::mmap(page, PAGE_BYTES as usize, libc::PROT_READ, flags, -1, 0) == page {
            HAS_SHRUNK.store(true, Ordering::Relaxed);
        } else {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_lost_end_of_a_mapped_file_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 3 * PAGE_BYTES as usize]).unwrap();
        // SAFETY: the bytes are only compared.
        let bytes = unsafe { memmap2::Mmap::map(&file) }.unwrap();
        survive().unwrap();
        file.set_len(PAGE_BYTES).unwrap();
        assert_eq!([bytes[0], bytes[2 * PAGE_BYTES as usize]], [7, 0]);
        assert!(has_happened());
    }
}
