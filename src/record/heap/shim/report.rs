//! Tells the recorder of blocks. A block is reported after it is allocated and before it is freed, so the times of
//! two blocks at one address never overlap.

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;

use super::channel::{Channel, Notice, SMALL_PERIOD, WithStack, size_class};
use super::{connection, system, thread, tracked};

#[inline(always)]
fn is_large(size: usize) -> bool {
    size as u64 >= connection::settings().large_bytes
}

/// Whether to call [`allocated`] for the next block. Every allocation pays for this test, and most for nothing else.
#[inline(always)]
pub fn is_wanted(size: usize) -> bool {
    if is_large(size) {
        return true;
    }
    let countdown = &thread::current().countdown;
    countdown.set(countdown.get() - 1);
    countdown.get() < 0
}

/// How many blocks a small one stands for, if it is to be reported. It also starts the next countdown.
fn draw(channel: Option<&Channel>, size: usize) -> Option<u32> {
    let thread = thread::current();
    // A fixed period would fall in step with a loop that allocates several kinds of block.
    thread.countdown.set((thread.random() % (2 * SMALL_PERIOD - 1)) as isize);
    let one_in = 1 << channel?.thinning.get(size_class(size as u64))?.load(Relaxed).min(24);
    thread.random().is_multiple_of(one_in).then_some(SMALL_PERIOD * one_in)
}

#[inline(never)]
pub extern "C" fn allocated(address: usize, size: usize) {
    let channel = connection::channel();
    let weight = if is_large(size) { Some(1) } else { draw(channel, size) };
    let (Some(weight), Some(channel), Some(pid), 1..) = (weight, channel, connection::pid(), address) else { return };
    if tracked::insert(address).is_none() {
        channel.large.dropped.fetch_add(is_large(size).into(), Relaxed);
        return;
    }
    let is_sent = match is_large(size) {
        true => channel.large.push(|slot| fill(slot, pid, address, size, weight)),
        false => channel.small.push(|slot| fill(slot, pid, address, size, weight)),
    };
    if !is_sent {
        tracked::remove(address);
    }
}

#[inline(always)]
fn fill<const BYTES: usize>(slot: &mut WithStack<BYTES>, pid: u32, address: usize, size: usize, weight: u32) {
    let WithStack { allocation, stack } = slot;
    let stack_pointer: usize;
    // SAFETY: it only reads registers.
    unsafe {
        asm!("mov rsi, rbp", "mov rdx, rsp", "lea rax, [rip]", out("rsi") allocation.frame_pointer,
            out("rdx") stack_pointer, out("rax") allocation.instruction, options(nostack, nomem));
    }
    let bytes = thread::current().readable_above(stack_pointer).min(BYTES);
    // SAFETY: that much is readable, and fits. A sanitizer would object to memcpy reading other functions' frames.
    unsafe {
        asm!("rep movsb", inout("rsi") stack_pointer => _, inout("rdi") stack.as_mut_ptr() => _,
            inout("rcx") bytes => _, options(nostack));
    }
    (allocation.stack_pointer, allocation.stack_bytes) = (stack_pointer as u64, bytes as u64);
    (allocation.address, allocation.size, allocation.weight) = (address as u64, size as u64, weight);
    (allocation.time, allocation.pid) = (system::now(), pid);
}

/// Reports the free of a block that the recorder may know.
#[cold]
#[inline(never)]
pub extern "C" fn freeing(address: usize) {
    if tracked::remove(address) {
        connection::notify(Notice::FREE, address);
    }
}
