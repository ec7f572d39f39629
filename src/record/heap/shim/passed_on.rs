//! Functions that the library only looks at before it jumps to the real one, which therefore sees its true caller.
//!
//! Before a new program starts, it takes itself out of LD_PRELOAD if that program could not load it, since the loader would
//! complain. That is so once the recorder has gone, and after a change of user or namespace. Before a library is loaded
//! whose calls will bypass this one, it warns the recorder.

use core::arch::naked_asm;
use core::ffi::CStr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::fence;

use super::channel::Notice;
use super::connection;
use super::system::{self, Function, Next, RTLD_NEXT};

/// What to look at. A smaller number is that of the argument that holds a new program's environment.
const INHERITED: usize = 100;
const AFTER_LIST: usize = 101;
const LOAD_FLAGS: usize = 102;
const LOAD_NAMESPACE: usize = 103;

const RTLD_DEEPBIND: usize = 8;
const LM_ID_BASE: usize = 0;

/// A call as the assembly below leaves it on the stack. Any further arguments follow.
#[repr(C)]
struct Call {
    vector_count: usize,
    registers: [usize; 6],
    return_address: usize,
}

/// Some of these take a variable list, which only assembly can pass on.
macro_rules! functions {
    ($($name:ident $subject:expr),+) => {
        #[allow(non_upper_case_globals)]
        mod next {
            $(pub static $name: super::Next = super::Next::new();)+
        }

        pub fn start() {
            $(next::$name.set(system::find(RTLD_NEXT, concat!(stringify!($name), "\0")).or(Some(missing)));)+
        }

        $(#[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                "push r9", "push r8", "push rcx", "push rdx", "push rsi", "push rdi", "push rax",
                "mov rdi, rsp", "mov esi, {subject}", "lea rdx, [rip + {next}]", "call {prepare}", "mov r11, rax",
                "pop rax", "pop rdi", "pop rsi", "pop rdx", "pop rcx", "pop r8", "pop r9", "jmp r11",
                subject = const $subject, next = sym next::$name, prepare = sym prepare,
            )
        })+
    };
}

functions! {
    execv INHERITED, execvp INHERITED, execl INHERITED, execlp INHERITED, system INHERITED, popen INHERITED,
    execve 2, execvpe 2, fexecve 2, execveat 3, posix_spawn 5, posix_spawnp 5, execle AFTER_LIST,
    dlopen LOAD_FLAGS, dlmopen LOAD_NAMESPACE
}

extern "C" fn missing(_: usize, _: usize, _: usize) -> usize {
    const ENOSYS: i32 = 38;
    // SAFETY: it is this thread's errno.
    unsafe { *system::__errno_location() = ENOSYS };
    usize::MAX
}

/// Returns the function to go on with.
unsafe extern "C" fn prepare(call: *const Call, subject: usize, next: &Next) -> Option<Function> {
    if next.get().is_none() {
        start();
    }
    // SAFETY: the function's caller passed these arguments, and an environment where one is expected.
    unsafe {
        let argument = |number: usize| match (*call).registers.get(number) {
            Some(&value) => value,
            None => *call.add(1).cast::<usize>().add(number - 6),
        };
        match subject {
            LOAD_FLAGS if argument(1) & RTLD_DEEPBIND == 0 => {}
            LOAD_NAMESPACE if argument(0) == LM_ID_BASE && argument(2) & RTLD_DEEPBIND == 0 => {}
            LOAD_FLAGS | LOAD_NAMESPACE => connection::notify(Notice::BYPASSED, 0),
            _ if can_be_loaded() => {}
            INHERITED => leave_out(system::environ),
            AFTER_LIST => leave_out(argument(2 + (1..).take_while(|&number| argument(number) != 0).count()) as _),
            number => leave_out(argument(number) as _),
        }
    }
    next.get()
}

fn can_be_loaded() -> bool {
    let Some(channel) = connection::channel() else { return false };
    // The recorder closes the channel and then reads this time. Either it waits for the new program, or this sees it closed.
    channel.last_exec.store(system::now(), SeqCst);
    fence(SeqCst);
    connection::channel().is_some() && connection::is_reachable(&connection::settings().library)
}

/// Overwrites the library's path with separators. That needs no memory, which a child of vfork cannot get.
unsafe fn leave_out(environment: *const *mut u8) {
    let Ok(own) = CStr::from_bytes_until_nul(&connection::settings().library.path) else { return };
    // SAFETY: it is null, or a list of C strings that ends with null. One with the path was made at run time, so it is writable.
    unsafe {
        let variables = (0..).map_while(|index| (!environment.is_null()).then(|| *environment.add(index)));
        for variable in variables.take_while(|variable| !variable.is_null()) {
            let Some(list) = CStr::from_ptr(variable.cast()).to_bytes().strip_prefix(b"LD_PRELOAD=") else { continue };
            if let Some(path) = list.split(|byte| b": ".contains(byte)).find(|&path| path == own.to_bytes()) {
                variable.offset(path.as_ptr().offset_from(variable)).write_bytes(b':', path.len());
            }
        }
    }
}
