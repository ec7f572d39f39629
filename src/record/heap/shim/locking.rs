//! Keeps the library's memory from counting against the limit of a program that calls `mlockall`.

use core::sync::atomic::Ordering::Relaxed;

use super::system::{self, Next, RTLD_NEXT};
use super::{connection, tracked};

const ENOMEM: i32 = 12;

static MLOCKALL: Next = Next::new();

pub fn start() {
    MLOCKALL.set(system::find(RTLD_NEXT, "mlockall\0"));
}

/// glibc says so from version 2.32. A program with threads has stacks that dwarf the channel.
fn is_single_threaded() -> bool {
    // SAFETY: it is a `char` of the C library.
    system::find_variable::<u8>("__libc_single_threaded\0").is_some_and(|variable| unsafe { variable.read() } != 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlockall(flags: usize) -> i32 {
    if MLOCKALL.get().is_none() {
        start();
    }
    let real = MLOCKALL.get().unwrap_or_else(|| system::abort());
    let own = || connection::mapping().into_iter().chain(tracked::mappings());
    // SAFETY: these are the caller's arguments. The mappings are the library's own, and no other thread can be using them
    // when they are unmapped.
    unsafe {
        let errno_before = *system::__errno_location();
        if real(flags, 0, 0) as i32 == 0 {
            tracked::MUST_UNLOCK.store(true, Relaxed);
            for (address, bytes) in own() {
                system::unlock(address, bytes);
            }
            return 0;
        }
        if *system::__errno_location() != ENOMEM {
            return -1;
        }
        // The kernel compares the limit with all that is mapped, so only unmapping makes room.
        if is_single_threaded() && connection::mapping().is_some() {
            let mappings = own();
            connection::leave();
            for (address, bytes) in mappings {
                system::unmap(address, bytes);
            }
            tracked::forget_all();
        }
        *system::__errno_location() = errno_before;
        real(flags, 0, 0) as i32
    }
}
