//! What the library needs from the C library and the kernel.

use core::arch::asm;
use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub const PAGE_BYTES: usize = 4096;

pub const SYS_CLOSE: usize = 3;
const SYS_MMAP: usize = 9;
const SYS_MUNMAP: usize = 11;
pub const SYS_ACCESS: usize = 21;
pub const SYS_MADVISE: usize = 28;
pub const SYS_GETPID: usize = 39;
const SYS_MUNLOCK: usize = 150;
pub const SYS_OPENAT: usize = 257;
pub const SYS_NEWFSTATAT: usize = 262;
pub const AT_FDCWD: usize = -100_isize as usize;

/// The scopes of [`find`]: the whole program, and what follows this library.
pub const RTLD_DEFAULT: usize = 0;
pub const RTLD_NEXT: usize = usize::MAX;

// build.rs links no C library, so these ask for no version, and any glibc has them.
unsafe extern "C" {
    pub static environ: *const *mut u8;
    pub safe fn abort() -> !;
    pub safe fn __errno_location() -> *mut i32;
    pub fn dlopen(name: *const c_char, flags: i32) -> usize;
    fn dlsym(scope: usize, name: *const c_char) -> usize;
    fn dladdr(address: usize, found: &mut [*const c_char; 4]) -> i32;
    safe fn dlerror() -> usize;
    safe fn clock_gettime(clock: i32, time: &mut [u64; 2]) -> i32;
}

/// The function that one of this library's stands in front of. None of them takes more than three integers.
#[repr(transparent)]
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
    // SAFETY: the name is a C string, and only functions are ever called.
    let found = unsafe { core::mem::transmute::<usize, Option<Function>>(dlsym(scope, name.as_ptr())) };
    if found.is_none() {
        // Else the program's next dlerror would return this failure.
        dlerror();
    }
    found
}

/// The address of one of the C library's variables. `name` ends with a zero.
pub fn find_variable<T>(name: &str) -> Option<*const T> {
    find(RTLD_DEFAULT, name).map(|address| address as *const T)
}

/// The path of the library that defines a function.
pub fn library_of(function: Function) -> Option<&'static [u8]> {
    let mut found = [core::ptr::null(); 4];
    // SAFETY: `found` has the size of a `Dl_info`, which starts with the path.
    unsafe { (dladdr(function as usize, &mut found) != 0).then(|| CStr::from_ptr(found[0]).to_bytes()) }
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
    unsafe { call(SYS_MMAP, [0, bytes, READ_WRITE, flags, file.unwrap_or(usize::MAX)]) }.try_into().ok()
}

pub fn unlock(address: usize, bytes: usize) {
    // SAFETY: it changes no content.
    unsafe { call(SYS_MUNLOCK, [address, bytes]) };
}

pub unsafe fn unmap(address: usize, bytes: usize) {
    // SAFETY: the caller answers for the mapping.
    unsafe { call(SYS_MUNMAP, [address, bytes]) };
}

pub fn now() -> u64 {
    const CLOCK_MONOTONIC: i32 = 1;
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] * 1_000_000_000 + time[1]
}
