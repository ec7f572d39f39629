//! A child that waits before its exec, so that events can be opened on it first.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use memlat_analysis::model::ids::{Nanos, Pid};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{self, ForkResult};

use super::status::Status;

const RAISED_LIMITS: [Resource; 2] = [Resource::RLIMIT_NOFILE, Resource::RLIMIT_MEMLOCK];
const CHANGED_SIGNALS: [Signal; 4] = [Signal::SIGPIPE, Signal::SIGCHLD, Signal::SIGHUP, Signal::SIGXFSZ];
const THIS_THREAD: unistd::Pid = unistd::Pid::from_raw(0);

/// What memlat was started with, changes for itself, and gives back to the child.
struct Inherited {
    ignored: SigSet,
    blocked: Option<SigSet>,
    limits: [Option<(u64, u64)>; 2],
    affinity: Option<CpuSet>,
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

// Rust ignores SIGPIPE before `main` runs, so only a constructor can see what the caller chose.
// SAFETY: the function makes only system calls, which need nothing initialised.
#[unsafe(link_section = ".init_array")]
#[used]
static REMEMBER_AT_START: extern "C" fn() = {
    extern "C" fn remember() {
        inherited();
    }
    remember
};

fn inherited() -> &'static Inherited {
    let is_ignored = |&changed: &Signal| {
        // SAFETY: all-zero is a valid sigaction, and without a new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(changed as i32, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
        }
    };
    INHERITED.get_or_init(|| Inherited {
        ignored: CHANGED_SIGNALS.into_iter().filter(is_ignored).collect(),
        blocked: SigSet::thread_get_mask().ok(),
        limits: RAISED_LIMITS.map(|resource| getrlimit(resource).ok()),
        affinity: sched_getaffinity(THIS_THREAD).ok(),
    })
}

/// Whether memlat was started with this signal ignored, as under nohup.
pub(super) fn was_ignored(signal: Signal) -> bool {
    inherited().ignored.contains(signal)
}

pub(super) fn set_ignored(changed: Signal, ignored: bool) {
    // SAFETY: neither disposition runs any code.
    let _ = unsafe { signal(changed, if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl }) };
}

/// Lifts the soft limits on files and locked memory to the hard ones. Children get the old ones back.
pub fn raise_own_limits() {
    for (resource, limit) in RAISED_LIMITS.into_iter().zip(inherited().limits) {
        // If this fails, the call that then hits the limit explains it.
        let _ = limit.map(|(_, hard)| setrlimit(resource, hard, hard));
    }
}

/// Makes a child of the standard library start with what memlat itself was started with.
pub fn restore_inherited_in(command: &mut Command) {
    let inherited = inherited();
    // With SIGCHLD ignored the kernel would discard the exit status.
    set_ignored(Signal::SIGCHLD, false);
    let restore = move || {
        inherited.restore();
        Ok(())
    };
    // SAFETY: `restore` makes only async-signal-safe calls.
    unsafe { command.pre_exec(restore) };
}

impl Inherited {
    /// Runs between fork and exec, so it must not allocate.
    fn restore(&self) {
        for changed in CHANGED_SIGNALS {
            set_ignored(changed, self.ignored.contains(changed));
        }
        for (resource, limit) in RAISED_LIMITS.into_iter().zip(self.limits) {
            let _ = limit.map(|(soft, hard)| setrlimit(resource, soft, hard));
        }
        if sched_getaffinity(THIS_THREAD).ok() != self.affinity {
            let _ = self.affinity.map(|cpus| sched_setaffinity(THIS_THREAD, &cpus));
        }
        let _ = self.blocked.map(|blocked| blocked.thread_set_mask());
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run {program}: {}", if *errno == Errno::ENOENT { "command not found" } else { errno.desc() })]
pub struct CannotRun {
    program: String,
    errno: Errno,
}

impl CannotRun {
    /// The exit status that a shell gives.
    pub fn status(&self) -> u8 {
        if self.errno == Errno::ENOENT { 127 } else { 126 }
    }
}

/// A child that has not yet run the command. If this is dropped, or memlat dies, it never will.
pub struct Suspended {
    pid: Pid,
    program: String,
    release: File,
    exec_error: File,
}

/// The command, running. Dropping this leaves it running.
pub struct Running {
    pub pid: Pid,
    ended: Option<(Status, Usage)>,
}

/// The CPU time of a process, and of the descendants that it waited for.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub user: Nanos,
    pub system: Nanos,
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

impl Suspended {
    /// Forks. `environment` is set on top of memlat's own, and `keep_open` survives the exec.
    pub fn start(command: &[OsString], environment: &[(OsString, OsString)], keep_open: &[BorrowedFd]) -> Result<Self> {
        let program = command.first().context("no command to run")?.to_string_lossy().into_owned();
        let arguments: Vec<CString> =
            command.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
        let variables = std::env::vars_os().filter(|(name, _)| environment.iter().all(|(set, _)| set != name));
        let variables: Vec<CString> = variables
            .chain(environment.iter().cloned())
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
            .collect::<Result<_, _>>()?;
        let (argv, envp) = (pointers(&arguments), pointers(&variables));
        let (wait_for_release, release) = unistd::pipe2(OFlag::O_CLOEXEC)?;
        let (exec_error, report_error) = unistd::pipe2(OFlag::O_CLOEXEC)?;
        let inherited = inherited();
        // With SIGCHLD ignored the kernel would discard the exit status.
        set_ignored(Signal::SIGCHLD, false);

        // SAFETY: the child makes only async-signal-safe calls and never returns.
        match unsafe { unistd::fork() }.context("cannot start a process")? {
            ForkResult::Parent { child } => {
                Ok(Self { pid: child.as_raw() as Pid, program, release: release.into(), exec_error: exec_error.into() })
            }
            ForkResult::Child => {
                drop(release);
                inherited.restore();
                if unistd::read(&wait_for_release, &mut [0]) == Ok(1) {
                    // SAFETY: both lists end in null, and the strings that they point to are alive.
                    unsafe {
                        for fd in keep_open {
                            libc::fcntl(fd.as_raw_fd(), libc::F_SETFD, 0);
                        }
                        libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr());
                    }
                    let _ = unistd::write(report_error.as_fd(), &Errno::last_raw().to_ne_bytes());
                }
                // SAFETY: ends the child without running the parent's destructors.
                unsafe { libc::_exit(127) }
            }
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// The program's path, if running it will change the child's user or group.
    pub fn set_id_program(&self) -> Option<PathBuf> {
        let folders = std::env::var_os("PATH").filter(|_| !self.program.contains('/')).unwrap_or_default();
        let paths = std::env::split_paths(&folders).map(|folder| folder.join(&self.program));
        let (file, path) = paths
            .filter_map(|path| Some((path.metadata().ok()?, path)))
            .find(|(file, _)| file.is_file() && file.mode() & 0o111 != 0)?;
        let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != unistd::geteuid().as_raw();
        let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != unistd::getegid().as_raw();
        (changes_user || changes_group).then_some(path)
    }

    /// Lets the child exec, and waits until it has.
    pub fn release(mut self) -> Result<Running> {
        self.release.write_all(&[1]).ok().context("the child was killed before it could run the command")?;
        let mut errno = [0; 4];
        if self.exec_error.read_exact(&mut errno).is_ok() {
            return Err(CannotRun { program: self.program, errno: Errno::from_raw(i32::from_ne_bytes(errno)) }.into());
        }
        Ok(Running { pid: self.pid, ended: None })
    }
}

impl Running {
    /// How the command ended, once it has.
    pub fn status(&mut self) -> Option<Status> {
        if self.ended.is_none() {
            let mut raw = 0;
            // SAFETY: all-zero is a valid rusage.
            let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
            // nix cannot report a death by a real-time signal, so this calls libc.
            // SAFETY: the kernel writes one value through each pointer.
            if unsafe { libc::wait4(self.pid as i32, &mut raw, libc::WNOHANG, &mut usage) } > 0 {
                let nanos = |time: libc::timeval| time.tv_sec as Nanos * 1_000_000_000 + time.tv_usec as Nanos * 1000;
                let usage = Usage { user: nanos(usage.ru_utime), system: nanos(usage.ru_stime) };
                self.ended = Some((Status::from_wait(raw), usage));
            }
        }
        self.ended.map(|(status, _)| status)
    }

    /// What the command used, once [`Self::status`] has seen it end.
    pub fn usage(&self) -> Option<Usage> {
        self.ended.map(|(_, usage)| usage)
    }
}
