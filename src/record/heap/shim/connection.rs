//! Maps the channel, and keeps the process's id, since `getpid` is a system call that `malloc` does not make.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use super::channel::{Channel, Notice, Settings, SharedFile};
use super::system::{self, PAGE_BYTES, RTLD_DEFAULT};
use super::thread;

/// Exported and mutable, so that the compiler cannot take the blank for its value.
#[unsafe(export_name = "memlat_heap_settings")]
static mut SETTINGS: Settings = Settings::BLANK;
static CHANNEL: AtomicPtr<Channel> = AtomicPtr::new(null_mut());
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(null_mut());

/// It lies in a page that the kernel clears in a forked child. So a child that was made behind the C library's back, with
/// a bare `clone`, reports nothing, rather than report as its parent.
struct Process {
    pid: AtomicU32,
    /// A block was freed while the id was unknown.
    has_missed_free: AtomicBool,
}

#[inline(always)]
pub fn settings() -> &'static Settings {
    let settings = &raw const SETTINGS;
    // SAFETY: it is written only before the library is loaded.
    unsafe { &*settings }
}

/// Whether the path still leads this process, and a program that it runs, to the recorder's file. The loader makes the
/// same system calls.
pub fn is_reachable(file: &SharedFile) -> bool {
    const R_OK: usize = 4;
    let (path, mut status) = (file.path.as_ptr() as usize, [0_u64; 18]);
    // SAFETY: the path ends with a zero, and `status` has the size of a `struct stat`.
    let is_there = unsafe {
        system::call(system::SYS_ACCESS, [path, R_OK]) == 0
            && system::call(system::SYS_NEWFSTATAT, [system::AT_FDCWD, path, status.as_mut_ptr() as usize]) == 0
    };
    is_there && (status[0], status[1]) == (file.device, file.inode)
}

fn register_at_fork() -> Option<system::Function> {
    system::find(RTLD_DEFAULT, "__register_atfork\0")
}

pub fn connect() -> Option<()> {
    const O_RDWR_CLOEXEC: usize = 0o2000002;
    const MADV_WIPEONFORK: usize = 18;
    // Only glibc has it, and `thread` knows no other C library.
    register_at_fork()?;
    thread::start();
    let file = Some(&settings().channel).filter(|file| is_reachable(file))?;
    let process = system::map(PAGE_BYTES, None)? as *mut Process;
    // SAFETY: the page is this function's own, as is the descriptor that is closed. The path ends with a zero.
    let channel = unsafe {
        system::call(system::SYS_MADVISE, [process as usize, PAGE_BYTES, MADV_WIPEONFORK]);
        let pid = match thread::id() {
            0 => system::call(system::SYS_GETPID, []) as u32,
            id => id,
        };
        (*process).pid.store(pid, Relaxed);
        let opened = system::call(system::SYS_OPENAT, [system::AT_FDCWD, file.path.as_ptr() as usize, O_RDWR_CLOEXEC]);
        let channel = system::map(size_of::<Channel>(), Some(opened.try_into().ok()?));
        system::call(system::SYS_CLOSE, [opened as usize]);
        channel?
    };
    PROCESS.store(process, Release);
    CHANNEL.store(channel as *mut Channel, Release);
    Some(())
}

/// Registering can allocate, so it is no part of [`connect`], which may run inside `malloc`.
pub fn follow_forks() {
    type Register = unsafe extern "C" fn(usize, usize, extern "C" fn(), usize) -> i32;
    extern "C" fn in_child() {
        let Some(process) = process() else { return };
        process.pid.store(thread::id(), Relaxed);
        if !process.has_missed_free.load(Relaxed) {
            notify(Notice::FORKED, 0);
        }
    }
    if let Some(register) = register_at_fork() {
        // SAFETY: that is its signature: three handlers, and the library whose unloading removes them.
        unsafe { core::mem::transmute::<system::Function, Register>(register)(0, 0, in_child, 0) };
    }
}

fn process() -> Option<&'static Process> {
    // SAFETY: it is null or mapped for good.
    unsafe { PROCESS.load(Acquire).as_ref() }
}

pub fn pid() -> Option<u32> {
    Some(process()?.pid.load(Relaxed)).filter(|&pid| pid != 0)
}

/// The channel, while the recording lasts.
pub fn channel() -> Option<&'static Channel> {
    // SAFETY: it is null or mapped, and the file is sealed against shrinking.
    unsafe { CHANNEL.load(Acquire).as_ref() }.filter(|channel| channel.closed.load(Relaxed) == 0)
}

/// The address and size of the channel's mapping.
pub fn mapping() -> Option<(usize, usize)> {
    Some((CHANNEL.load(Acquire) as usize, size_of::<Channel>())).filter(|&(address, _)| address != 0)
}

/// Ends this process's reports. After it, no new use of the channel's mapping begins.
pub fn leave() {
    notify(Notice::LEFT, 0);
    CHANNEL.store(null_mut(), Release);
}

pub fn notify(kind: u32, address: usize) {
    let (Some(channel), Some(process)) = (channel(), process()) else { return };
    match pid() {
        Some(pid) => {
            channel.notices.push(|slot| *slot = Notice { time: system::now(), address: address as u64, pid, kind });
        }
        None => process.has_missed_free.store(true, Relaxed),
    }
}
