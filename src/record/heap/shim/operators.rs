//! C++'s `new` and `delete`, which jemalloc and its like define without calling malloc.
//!
//! `new` can throw, and an exception must not unwind through a Rust frame here. So whatever is on the stack while the real
//! `new` runs is written in assembly, with its own unwinding information.
//!
//! A C program may load C++ code later and keep its symbols apart. That code then finds these operators, and no others
//! follow them, so each has a substitute that does what the standard library's would.

use core::arch::naked_asm;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::allocators::release;
use super::system::{self, Function, Next, RTLD_DEFAULT, RTLD_NEXT};
use super::{report, tracked};

const STANDARD_LIBRARIES: [&core::ffi::CStr; 2] = [c"libstdc++.so.6", c"libc++.so.1"];

/// The program's own, which need not be this library's.
static MALLOC: Next = Next::new();
static ALIGNED_ALLOC: Next = Next::new();
static FREE: Next = Next::new();
static IS_STARTED: AtomicBool = AtomicBool::new(false);
/// The real operators are the standard library's or the substitutes, so `malloc` and `free` see every block.
static CALL_MALLOC: AtomicBool = AtomicBool::new(false);

/// Each row has how the operators are defined, their substitute, the basic operator that they come down to, and their names.
macro_rules! operators {
    ($($define:ident, $substitute:ident, $basic:ident: $($name:ident)+;)+) => {
        #[allow(non_upper_case_globals)]
        mod next {
            $($(pub static $name: super::Next = super::Next::new();)+)+
        }

        #[cold]
        pub extern "C" fn start() {
            if IS_STARTED.load(Relaxed) {
                return;
            }
            for (function, name) in [(&MALLOC, "malloc\0"), (&ALIGNED_ALLOC, "aligned_alloc\0"), (&FREE, "free\0")] {
                function.set(system::find(RTLD_DEFAULT, name));
            }
            CALL_MALLOC.store(system::find(RTLD_NEXT, "_Znwm\0").is_none_or(is_standard), Relaxed);
            $(
                let basic = system::find(RTLD_DEFAULT, concat!(stringify!($basic), "\0"));
                let replaced = basic.filter(|&basic| basic as usize != $basic as Function as usize);
                $(next::$name.set(system::find(RTLD_NEXT, concat!(stringify!($name), "\0")).or(replaced).or(Some($substitute)));)+
            )+
            IS_STARTED.store(true, Relaxed);
        }

        $($($define!($name);)+)+
    };
}

macro_rules! allocating {
    ($name:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(size: usize, _: usize, _: usize) -> usize {
            naked_asm!(
                ".cfi_startproc",
                "2: mov rax, [rip + {next}]", "test rax, rax", "jz 4f",
                "cmp byte ptr [rip + {call_malloc}], 0", "je 3f",
                "jmp rax",
                // Keeps the size across the real operator.
                "3: push rdi", ".cfi_adjust_cfa_offset 8",
                "call rax",
                "pop rsi", ".cfi_adjust_cfa_offset -8",
                "mov rdi, rax", "jmp {allocated}",
                // It was called before the library had started.
                "4: push rdi", "push rsi", "push rdx", ".cfi_adjust_cfa_offset 24",
                "call {start}",
                "pop rdx", "pop rsi", "pop rdi", ".cfi_adjust_cfa_offset -24",
                "jmp 2b",
                ".cfi_endproc",
                next = sym next::$name, call_malloc = sym CALL_MALLOC, allocated = sym allocated, start = sym start,
            )
        }
    };
}

macro_rules! releasing {
    ($name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(block: usize, b: usize, c: usize) -> usize {
            let Some(real) = next::$name.get() else { return early(block, b, c, $name) };
            // SAFETY: these are the caller's arguments, and `delete` never throws.
            unsafe { if CALL_MALLOC.load(Relaxed) { real(block, b, c) } else { release(block, b, c, real) } }
        }
    };
}

operators! {
    allocating, new, _Znwm: _Znwm _Znam;
    allocating, try_new, _Znwm: _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t;
    allocating, new_aligned, _ZnwmSt11align_val_t: _ZnwmSt11align_val_t _ZnamSt11align_val_t;
    allocating, try_new_aligned, _ZnwmSt11align_val_t:
        _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t;
    releasing, delete, _ZdlPv: _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t;
    releasing, delete, _ZdlPvSt11align_val_t:
        _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t
        _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t;
}

fn is_standard(operator: Function) -> bool {
    system::library_of(operator).is_some_and(|path| path.windows(3).any(|letters| letters == b"c++"))
}

#[cold]
#[inline(never)]
extern "C" fn early(a: usize, b: usize, c: usize, again: Function) -> usize {
    start();
    // SAFETY: these are the caller's arguments.
    unsafe { again(a, b, c) }
}

extern "C" fn allocated(block: usize, size: usize) -> usize {
    // One operator can call another, or malloc, which has then reported the block.
    if report::is_wanted(size) && !tracked::contains(block) {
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

extern "C" fn delete(block: usize, _: usize, _: usize) -> usize {
    call(&FREE, block, 0)
}

/// Defines a substitute that throws. Only the standard library's own operator can run the new-handler and throw, so after a
/// failed attempt it leaves the stack and jumps there.
macro_rules! throwing {
    ($name:ident, $attempt:ident, $operator:literal) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name(size: usize, _: usize, _: usize) -> usize {
            extern "C" fn standard() -> Function {
                standard_operator($operator)
            }
            naked_asm!(
                ".cfi_startproc",
                "push rdi", "push rsi", "push rdx", ".cfi_adjust_cfa_offset 24",
                "call {attempt}", "test rax, rax", "jz 2f",
                "add rsp, 24", ".cfi_adjust_cfa_offset -24",
                "ret",
                ".cfi_adjust_cfa_offset 24",
                "2: call {standard}",
                "pop rdx", "pop rsi", "pop rdi", ".cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                attempt = sym $attempt, standard = sym standard,
            )
        }
    };
}

throwing!(new, try_new, "_Znwm\0");
throwing!(new_aligned, try_new_aligned, "_ZnwmSt11align_val_t\0");

fn standard_operator(name: &str) -> Function {
    const RTLD_LAZY_NOLOAD: i32 = 5;
    // SAFETY: the names are C strings.
    let libraries = STANDARD_LIBRARIES.map(|library| unsafe { system::dlopen(library.as_ptr(), RTLD_LAZY_NOLOAD) });
    let mut loaded = libraries.into_iter().filter(|&library| library != 0);
    loaded.find_map(|library| system::find(library, name)).unwrap_or_else(|| system::abort())
}
