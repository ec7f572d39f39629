//! The C library's allocating functions. Each passes on the caller's arguments, which is all that makes the calls safe.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::system::{self, Function, Next, RTLD_NEXT};
use super::{connection, report, tracked};

static IS_STARTED: AtomicBool = AtomicBool::new(false);

/// Defines each function by what it does around the call of the next one of its name.
macro_rules! functions {
    ($($name:ident($a:ident, $b:ident, $c:ident) by $real:ident $body:block)+) => {
        #[allow(non_upper_case_globals)]
        mod next {
            $(pub static $name: super::Next = super::Next::new();)+
        }

        /// Runs before there is a second thread, since starting one allocates.
        #[cold]
        pub fn start() {
            if !IS_STARTED.swap(true, Relaxed) {
                $(next::$name.set(system::find(RTLD_NEXT, concat!(stringify!($name), "\0")));)+
                connection::connect();
            }
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($a: usize, $b: usize, $c: usize) -> usize {
            let Some($real) = next::$name.get() else { return early($a, $b, $c, &next::$name, $name) };
            // SAFETY: each body passes on the caller's arguments.
            unsafe { $body }
        })+
    };
}

/// A call before [`start`] has finished. An old dlsym itself allocates, and copes with getting nothing.
#[cold]
#[inline(never)]
extern "C" fn early(a: usize, b: usize, c: usize, next: &Next, again: Function) -> usize {
    start();
    // SAFETY: these are the caller's arguments.
    next.get().map_or(0, |_| unsafe { again(a, b, c) })
}

/// The usual case is a test and a jump. The rest is out of line, so that the usual case saves no registers.
#[inline(always)]
unsafe fn allocate(a: usize, b: usize, size: usize, real: Function) -> usize {
    #[inline(never)]
    unsafe extern "C" fn reported(a: usize, b: usize, size: usize, real: Function) -> usize {
        // SAFETY: these are the caller's arguments.
        let block = unsafe { real(a, b, 0) };
        report::allocated(block, size);
        block
    }
    // SAFETY: these are the caller's arguments.
    unsafe { if report::is_wanted(size) { reported(a, b, size, real) } else { real(a, b, 0) } }
}

#[inline(always)]
pub unsafe fn release(block: usize, b: usize, c: usize, real: Function) -> usize {
    #[inline(never)]
    unsafe extern "C" fn reported(block: usize, b: usize, c: usize, real: Function) -> usize {
        report::freeing(block);
        // SAFETY: these are the caller's arguments.
        unsafe { real(block, b, c) }
    }
    // SAFETY: these are the caller's arguments.
    unsafe { if tracked::may_contain(block) { reported(block, b, c, real) } else { real(block, b, c) } }
}

/// If it fails, the block lives on without a name.
#[inline(always)]
unsafe fn reallocate(block: usize, size: usize, real: Function) -> usize {
    if tracked::may_contain(block) {
        report::freeing(block);
    }
    // SAFETY: these are the caller's arguments.
    unsafe { allocate(block, size, size, real) }
}

functions! {
    malloc(size, b, c) by real { allocate(size, b, size, real) }
    calloc(count, size, c) by real { allocate(count, size, count.wrapping_mul(size), real) }
    aligned_alloc(alignment, size, c) by real { allocate(alignment, size, size, real) }
    memalign(alignment, size, c) by real { allocate(alignment, size, size, real) }
    valloc(size, b, c) by real { allocate(size, b, size, real) }
    free(block, b, c) by real { release(block, b, c, real) }
    realloc(block, size, c) by real { reallocate(block, size, real) }
    // A program with a `free` of its own reaches glibc's by these names.
    __libc_free(block, b, c) by real { release(block, b, c, real) }
    __libc_realloc(block, size, c) by real { release(block, size, c, real) }
    posix_memalign(out, alignment, size) by real {
        let error = real(out, alignment, size);
        if error as i32 == 0 && report::is_wanted(size) {
            // The allocator has just stored the block's address there.
            report::allocated(*(out as *const usize), size);
        }
        error
    }
}
