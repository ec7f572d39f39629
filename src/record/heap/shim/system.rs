//! What the library needs from the C library and the kernel.

use core::arch::asm;
use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub const OPEN: usize = 2;
pub const CLOSE: usize = 3;
pub const STAT: usize = 4;
const MMAP: usize = 9;
pub const MUNMAP: usize = 11;
pub const SIGPROCMASK: usize = 14;
pub const ACCESS: usize = 21;
pub const GETPID: usize = 39;

/// The scopes of [`find`]: the whole program, and what follows this library.
pub const EVERYWHERE: usize = 0;
pub const AFTER_THIS: usize = usize::MAX;

#[link(name = "dl")]
#[link(name = "c")]
unsafe extern "C" {
    pub static environ: *const *mut u8;
    pub safe fn abort() -> !;
    pub safe fn __errno_location() -> *mut i32;
    pub fn dlopen(name: *const c_char, flags: i32) -> usize;
    fn dlsym(scope: usize, name: *const c_char) -> usize;
    safe fn dlerror() -> usize;
    safe fn clock_gettime(clock: i32, time: &mut [u64; 2]) -> i32;
}

/// The function that one of this library's stands in front of. None of them takes more than three integers.
pub struct Next(AtomicUsize);

pub type Function = unsafe extern "C" fn(usize, usize, usize) -> usize;

impl Next {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn set(&self, function: Option<Function>) {
        self.0.store(function.map_or(0, |function| function as usize), Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> Option<Function> {
        // SAFETY: it is 0 or a function.
        unsafe { core::mem::transmute::<usize, Option<Function>>(self.0.load(Relaxed)) }
    }
}

/// `name` ends with a zero.
pub fn find(scope: usize, name: &str) -> Option<Function> {
    let name = CStr::from_bytes_with_nul(name.as_bytes()).ok()?;
    // SAFETY: the name is a C string, and is that of a function.
    let found = unsafe { core::mem::transmute::<usize, Option<Function>>(dlsym(scope, name.as_ptr())) };
    if found.is_none() {
        // Else the program's next dlerror would return this failure.
        dlerror();
    }
    found
}

/// A system call that leaves errno alone and is no cancellation point. An error is negative.
pub unsafe fn call<const COUNT: usize>(number: usize, given: [usize; COUNT]) -> isize {
    let at = |index| given.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller answers for the arguments.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") at(0), in("rsi") at(1), in("rdx") at(2),
            in("r10") at(3), in("r8") at(4), in("r9") at(5), out("rcx") _, out("r11") _, options(nostack));
    }
    result
}

/// Maps a file for sharing, or else zeros that take memory only where they are written.
pub fn map(bytes: usize, file: Option<usize>) -> Option<usize> {
    const READ_WRITE: usize = 3;
    const SHARED: usize = 1;
    const PRIVATE_ANONYMOUS_UNRESERVED: usize = 0x4022;
    let flags = if file.is_some() { SHARED } else { PRIVATE_ANONYMOUS_UNRESERVED };
    // SAFETY: the kernel picks unused addresses.
    unsafe { call(MMAP, [0, bytes, READ_WRITE, flags, file.unwrap_or(usize::MAX)]) }.try_into().ok()
}

/// On CLOCK_MONOTONIC.
pub fn now() -> u64 {
    let mut time = [0; 2];
    clock_gettime(1, &mut time);
    time[0] * 1_000_000_000 + time[1]
}
