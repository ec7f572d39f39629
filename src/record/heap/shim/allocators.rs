//! The C library's allocating functions. Each passes on the caller's arguments, which is all that makes the calls safe.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::report;
use super::system::{self, AFTER_THIS, Function, Next};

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
                $(next::$name.set(system::find(AFTER_THIS, concat!(stringify!($name), "\0")));)+
                report::connect();
            }
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($a: usize, $b: usize, $c: usize) -> usize {
            let Some(real) = next::$name.get() else { return early($a, $b, $c, &next::$name, $name) };
            // SAFETY: these are the caller's arguments.
            let $real = move || unsafe { real($a, $b, $c) };
            $body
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

#[inline(always)]
fn allocate(size: usize, real: impl FnOnce() -> usize) -> usize {
    if !report::is_large(size) {
        return real();
    }
    let block = real();
    report::allocated(block, size);
    block
}

#[inline(always)]
pub fn release(block: usize, real: impl FnOnce() -> usize) -> usize {
    report::freeing(block);
    real()
}

functions! {
    malloc(size, b, c) by real { allocate(size, real) }
    calloc(count, size, c) by real { allocate(count.wrapping_mul(size), real) }
    aligned_alloc(alignment, size, c) by real { allocate(size, real) }
    memalign(alignment, size, c) by real { allocate(size, real) }
    valloc(size, b, c) by real { allocate(size, real) }
    free(block, b, c) by real { release(block, real) }
    // If it fails, the block lives on without a name.
    realloc(block, size, c) by real { release(block, || allocate(size, real)) }
    posix_memalign(out, alignment, size) by real {
        let error = real();
        if error as i32 == 0 && report::is_large(size) {
            // SAFETY: the allocator has just stored the block's address there.
            report::allocated(unsafe { *(out as *const usize) }, size);
        }
        error
    }
}
