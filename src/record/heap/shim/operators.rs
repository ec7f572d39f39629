//! C++'s `new` and `delete`, which jemalloc and its like define without calling malloc.
//!
//! A C program may load C++ code later and keep its symbols apart. That code then finds these operators, and no others
//! follow them, so each has a substitute that does what the standard library's would.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::allocators::release;
use super::system::{self, AFTER_THIS, EVERYWHERE, Function, Next};
use super::{report, tracked};

/// The program's own, which need not be this library's.
static MALLOC: Next = Next::new();
static ALIGNED_ALLOC: Next = Next::new();
static FREE: Next = Next::new();
static IS_STARTED: AtomicBool = AtomicBool::new(false);

/// Each row has what the operators do, their substitute, the basic operator that they come down to, and their names.
macro_rules! operators {
    ($($action:ident, $substitute:ident, $basic:ident: $($name:ident)+;)+) => {
        #[allow(non_upper_case_globals)]
        mod next {
            $($(pub static $name: super::Next = super::Next::new();)+)+
        }

        #[cold]
        pub fn start() {
            if IS_STARTED.load(Relaxed) {
                return;
            }
            for (function, name) in [(&MALLOC, "malloc\0"), (&ALIGNED_ALLOC, "aligned_alloc\0"), (&FREE, "free\0")] {
                function.set(system::find(EVERYWHERE, name));
            }
            $(
                let basic = system::find(EVERYWHERE, concat!(stringify!($basic), "\0"));
                let replaced = basic.filter(|&basic| basic as usize != $basic as Function as usize);
                $(next::$name.set(system::find(AFTER_THIS, concat!(stringify!($name), "\0")).or(replaced).or(Some($substitute)));)+
            )+
            IS_STARTED.store(true, Relaxed);
        }

        $($(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name(first: usize, b: usize, c: usize) -> usize {
            let Some(real) = next::$name.get() else { return early(first, b, c, $name) };
            // SAFETY: these are the caller's arguments. An exception passes through: there is nothing here to clean up.
            $action(first, move || unsafe { real(first, b, c) })
        })+)+
    };
}

operators! {
    allocate, new, _Znwm: _Znwm _Znam;
    allocate, try_new, _Znwm: _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t;
    allocate, new_aligned, _ZnwmSt11align_val_t: _ZnwmSt11align_val_t _ZnamSt11align_val_t;
    allocate, try_new_aligned, _ZnwmSt11align_val_t:
        _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t;
    release, delete, _ZdlPv: _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t;
    release, delete, _ZdlPvSt11align_val_t:
        _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t
        _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t;
}

#[cold]
#[inline(never)]
extern "C" fn early(a: usize, b: usize, c: usize, again: Function) -> usize {
    start();
    // SAFETY: these are the caller's arguments.
    unsafe { again(a, b, c) }
}

#[inline(always)]
fn allocate(size: usize, real: impl FnOnce() -> usize) -> usize {
    if !report::is_large(size) {
        return real();
    }
    let block = real();
    // The standard library's operator calls malloc, which has reported it.
    if !tracked::contains(block) {
        report::allocated(block, size);
    }
    block
}

fn call(function: &Next, a: usize, b: usize) -> usize {
    // SAFETY: the callers below pass what their function takes.
    function.get().map_or(0, |function| unsafe { function(a, b, 0) })
}

extern "C" fn try_new(size: usize, _: usize, _: usize) -> usize {
    call(&MALLOC, size.max(1), 0)
}

extern "C" fn try_new_aligned(size: usize, alignment: usize, _: usize) -> usize {
    size.max(1).checked_next_multiple_of(alignment).map_or(0, |size| call(&ALIGNED_ALLOC, alignment, size))
}

extern "C" fn new(size: usize, _: usize, _: usize) -> usize {
    or_throw(try_new(size, 0, 0), "_Znwm\0", size, 0)
}

extern "C" fn new_aligned(size: usize, alignment: usize, _: usize) -> usize {
    or_throw(try_new_aligned(size, alignment, 0), "_ZnwmSt11align_val_t\0", size, alignment)
}

extern "C" fn delete(block: usize, _: usize, _: usize) -> usize {
    call(&FREE, block, 0)
}

/// Only the standard library's own operator can run the new-handler and throw.
fn or_throw(block: usize, operator: &str, size: usize, alignment: usize) -> usize {
    const IF_LOADED: i32 = 5;
    if block != 0 {
        return block;
    }
    // SAFETY: the names are C strings, and the operator takes a size and perhaps an alignment.
    unsafe {
        let libraries = [c"libstdc++.so.6", c"libc++.so.1"].map(|name| system::dlopen(name.as_ptr(), IF_LOADED));
        let real =
            libraries.into_iter().filter(|&library| library != 0).find_map(|library| system::find(library, operator));
        real.unwrap_or_else(|| system::abort())(size, alignment, 0)
    }
}
