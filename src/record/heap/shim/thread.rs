//! What the library knows of the calling thread, without asking the kernel.

use core::arch::{asm, global_asm};
use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::system::{self, PAGE_BYTES};

/// Where glibc's `struct pthread` has the thread's id on x86-64. Debuggers rely on it.
const TID_OFFSET: usize = 0x2d0;
/// Every version of that struct is longer than this, and ends within [`DESCRIPTOR_SLACK`] of its start.
const DESCRIPTOR_BYTES: usize = 0x800;
const DESCRIPTOR_SLACK: usize = 2 * PAGE_BYTES;
const PTHREAD_STACK_MIN: usize = 16 << 10;
/// The kernel maps nothing else this close below the top of the first thread's stack.
const MAIN_STACK_GAP: usize = 64 << 20;

static MAIN_STACK_END: AtomicUsize = AtomicUsize::new(0);

/// Each thread has one, which starts as zeros.
#[repr(C)]
pub struct Thread {
    /// How many more small blocks pass before one is considered.
    pub countdown: Cell<isize>,
    random: Cell<u64>,
    stack_start: Cell<usize>,
    stack_end: Cell<usize>,
}

// Stable Rust has thread-local variables only with its standard library.
global_asm!(
    ".section .tbss,\"awT\",@nobits",
    ".balign 8",
    ".globl memlat_thread",
    ".hidden memlat_thread",
    "memlat_thread: .zero {bytes}",
    ".text",
    bytes = const size_of::<Thread>(),
);

pub fn start() {
    if let Some(variable) = system::find_variable::<usize>("__libc_stack_end\0") {
        // SAFETY: the loader sets it before any library runs.
        MAIN_STACK_END.store(unsafe { variable.read() }, Relaxed);
    }
}

/// The address of glibc's `struct pthread`.
#[inline(always)]
fn descriptor() -> usize {
    let address;
    // SAFETY: the ABI puts the thread pointer there.
    unsafe { asm!("mov {}, fs:0", out(reg) address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

/// It cannot leave its thread, since cells are not `Sync`.
#[inline(always)]
pub fn current() -> &'static Thread {
    let offset: usize;
    // SAFETY: the loader gives a preloaded library's variables one offset from every thread's pointer.
    unsafe {
        asm!("mov {}, [rip + memlat_thread@GOTTPOFF]", out(reg) offset, options(pure, nomem, nostack, preserves_flags));
        &*(descriptor().wrapping_add(offset) as *const Thread)
    }
}

/// The thread's id, which for a process's first thread is the process's. Before glibc 2.34 it is 0 in a program that has
/// neither threads nor a parent that forked it.
pub fn id() -> u32 {
    // SAFETY: it lies within the struct.
    unsafe { ((descriptor() + TID_OFFSET) as *const u32).read_volatile() }
}

impl Thread {
    pub fn random(&self) -> u32 {
        let state = self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(descriptor() as u64 | 1);
        self.random.set(state);
        (state >> 32) as u32
    }

    /// How many bytes from the stack pointer up are sure to be readable. A coroutine's stack can end at any page.
    pub fn readable_above(&self, stack_pointer: usize) -> usize {
        if self.stack_end.get() == 0 {
            let (start, end) = own_stack();
            self.stack_start.set(start);
            self.stack_end.set(end);
        }
        let is_on_own_stack = (self.stack_start.get()..self.stack_end.get()).contains(&stack_pointer);
        let end = if is_on_own_stack { self.stack_end.get() } else { (stack_pointer | (PAGE_BYTES - 1)) + 1 };
        end - stack_pointer
    }
}

/// `pthread_getattr_np` would allocate and make system calls. A thread's descriptor lies at the top of its stack and holds
/// the stack's address and size, at an offset that changes between versions: they are the pair that ends at the descriptor.
fn own_stack() -> (usize, usize) {
    let descriptor = descriptor();
    // SAFETY: the callers stay within the struct.
    let word = |index: usize| unsafe { (descriptor as *const usize).add(index).read_volatile() };
    let is_stack = |&(start, size): &(usize, usize)| {
        let end = start.wrapping_add(size).wrapping_sub(descriptor);
        (PTHREAD_STACK_MIN..start).contains(&size) && (DESCRIPTOR_BYTES..DESCRIPTOR_SLACK).contains(&end)
    };
    match (1..DESCRIPTOR_BYTES / size_of::<usize>()).map(|index| (word(index - 1), word(index))).find(is_stack) {
        Some((start, _)) => (start, descriptor),
        None => {
            let end = MAIN_STACK_END.load(Relaxed);
            (end.saturating_sub(MAIN_STACK_GAP), end)
        }
    }
}
