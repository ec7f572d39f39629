//! The library that `record --heap` preloads. build.rs compiles it on its own.
//!
//! It passes every call on to the program's real allocator, and tells the recorder of large blocks. It takes no lock, has
//! no thread-local data, keeps no descriptor open and leaves errno alone, so forks, signals and threads need no care.
//! It does not unwind either: it copies the top of the stack, and the recorder does that.
#![no_std]

mod allocators;
#[path = "../channel.rs"]
mod channel;
mod exec;
mod operators;
mod report;
mod system;
mod tracked;

#[unsafe(link_section = ".init_array")]
#[used]
static AT_LOAD: extern "C" fn() = {
    // Other libraries can call in earlier, so each part also starts itself. Later, a look-up could deadlock.
    extern "C" fn start() {
        allocators::start();
        operators::start();
        exec::start();
    }
    start
};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    system::abort()
}
