//! Tells the recorder of blocks. A block is reported after it is allocated and before it is freed, so the times of
//! two blocks at one address never overlap.

use core::arch::asm;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::channel::{Channel, Event, Place, STACK_BYTES, Settings};
use super::{system, tracked};

const PAGE_BYTES: usize = 4096;

/// Exported and mutable, so that the compiler cannot take the blank for its value.
#[unsafe(export_name = "memlat_heap_settings")]
static mut SETTINGS: Settings = Settings::BLANK;
static CHANNEL: AtomicPtr<Channel> = AtomicPtr::new(core::ptr::null_mut());

#[inline(always)]
pub fn settings() -> &'static Settings {
    let settings = &raw const SETTINGS;
    // SAFETY: it is written only before the library is loaded.
    unsafe { &*settings }
}

/// Whether the path still leads this process, and a program that it runs, to the recorder's file.
pub fn is_reachable(place: &Place) -> bool {
    const READABLE: usize = 4;
    let (path, mut status) = (place.path.as_ptr() as usize, [0_u64; 18]);
    // SAFETY: the path ends with a zero, and `status` has the size of a `struct stat`.
    let is_there = unsafe {
        system::call(system::ACCESS, [path, READABLE]) == 0
            && system::call(system::STAT, [path, status.as_mut_ptr() as usize]) == 0
    };
    is_there && (status[0], status[1]) == (place.device, place.inode)
}

pub fn connect() -> Option<()> {
    const READ_WRITE_CLOSE_ON_EXEC: usize = 0o2000002;
    let place = Some(&settings().channel).filter(|place| is_reachable(place))?;
    // SAFETY: the path ends with a zero, and the descriptor that is closed is this function's own.
    let channel = unsafe {
        let file = system::call(system::OPEN, [place.path.as_ptr() as usize, READ_WRITE_CLOSE_ON_EXEC]);
        let channel = system::map(size_of::<Channel>(), Some(file.try_into().ok()?));
        system::call(system::CLOSE, [file as usize]);
        channel?
    };
    CHANNEL.store(channel as *mut Channel, Release);
    Some(())
}

/// The channel, while the recording lasts.
pub fn channel() -> Option<&'static Channel> {
    // SAFETY: it is null or mapped for good, and the file is sealed against shrinking.
    unsafe { CHANNEL.load(Acquire).as_ref() }.filter(|channel| channel.closed.load(Relaxed) == 0)
}

#[inline(always)]
pub fn is_large(size: usize) -> bool {
    size as u64 >= settings().smallest
}

fn event(address: usize, stack_bytes: usize) -> Event {
    // SAFETY: it takes no arguments. A remembered id would be wrong after a fork.
    let pid = unsafe { system::call(system::GETPID, []) };
    Event { time: system::now(), address: address as u64, pid: pid as u32, stack_bytes: stack_bytes as u32 }
}

/// A coroutine's stack can end at any page.
fn readable_above(stack_pointer: usize) -> usize {
    const NO_SUCH_ACTION: usize = 99;
    const EINVAL: isize = -22;
    let in_page = PAGE_BYTES - stack_pointer % PAGE_BYTES;
    // SAFETY: the kernel reads the mask, which fails with EFAULT where a load would crash, and then refuses the action.
    let goes_on =
        || unsafe { system::call(system::SIGPROCMASK, [NO_SUCH_ACTION, stack_pointer + in_page, 0, 8]) } == EINVAL;
    if in_page >= STACK_BYTES || goes_on() { STACK_BYTES } else { in_page }
}

#[inline(never)]
pub extern "C" fn allocated(address: usize, size: usize) {
    let Some(channel) = channel().filter(|_| address != 0) else { return };
    if tracked::insert(address).is_none() {
        channel.allocations.dropped.fetch_add(1, Relaxed);
        return;
    }
    let is_sent = channel.allocations.push(|slot| {
        let stack_pointer: usize;
        // SAFETY: it only reads registers.
        unsafe {
            asm!("mov rsi, rbp", "mov rdx, rsp", "lea rax, [rip]", out("rsi") slot.frame_pointer,
                out("rdx") stack_pointer, out("rax") slot.instruction, options(nostack, nomem));
        }
        let bytes = readable_above(stack_pointer);
        // SAFETY: that much is readable, and fits. A sanitizer would object to memcpy reading other functions' frames.
        unsafe {
            asm!("rep movsb", inout("rsi") stack_pointer => _, inout("rdi") slot.stack.as_mut_ptr() => _,
                inout("rcx") bytes => _, options(nostack));
        }
        (slot.event, slot.size, slot.stack_pointer) = (event(address, bytes), size as u64, stack_pointer as u64);
    });
    if !is_sent {
        tracked::remove(address);
    }
}

#[inline(always)]
pub fn freeing(address: usize) {
    #[cold]
    #[inline(never)]
    extern "C" fn send(address: usize) {
        tracked::remove(address);
        if let Some(channel) = channel() {
            channel.frees.push(|slot| *slot = event(address, 0));
        }
    }
    if tracked::contains(address) {
        send(address);
    }
}
