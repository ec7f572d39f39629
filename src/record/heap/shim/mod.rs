//! The library that `record --heap` preloads. build.rs compiles it on its own.
//!
//! It passes every call on to the program's real allocator, and tells the recorder of all large blocks and a sample of the
//! small ones. It takes no lock, keeps no descriptor open and leaves errno alone, so signals and threads need no care. It
//! does not unwind either: it copies the top of the stack, and the recorder does that.
//!
//! A seccomp filter may kill the program for any system call that it does not expect. So while the program allocates, the
//! library makes none but `mmap` and `munmap`, as `malloc` does, and reads the clock through the vDSO.
#![no_std]

mod allocators;
#[path = "../channel.rs"]
mod channel;
mod connection;
mod locking;
mod operators;
mod passed_on;
mod report;
mod system;
mod thread;
mod tracked;

#[unsafe(link_section = ".init_array")]
#[used]
static AT_LOAD: extern "C" fn() = {
    // Other libraries can call in earlier, so each part also starts itself. Later, a look-up could deadlock.
    extern "C" fn start() {
        allocators::start();
        operators::start();
        passed_on::start();
        locking::start();
        connection::follow_forks();
    }
    start
};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    system::abort()
}
