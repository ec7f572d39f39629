//! Turns the kernel's errno into a cause and the narrowest remedy. `record`, `stat` and `doctor` share these words.

use memlat_analysis::format::decode::bits;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use perf_event_open_sys::bindings::PERF_TYPE_RAW;

use super::intel::ANY_THREAD;
use super::{Attr, Encoding, Rate, Scope, Subject};
use crate::error::Problem;
use crate::machine::{Folder, Machine, field};

const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

/// An event that the kernel would not open.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub event: String,
    pub attr: Attr,
    pub scope: Scope,
    pub errno: Errno,
}

/// What this process is allowed, as far as it can see.
#[derive(Clone, Copy, Debug)]
pub struct Rights {
    pub paranoid: Option<i64>,
    /// Has the capability that lifts `perf_event_paranoid`.
    pub privileged: bool,
    pub seccomp_filter: bool,
}

impl Rights {
    pub fn read(machine: &Machine) -> Self {
        let own = Folder::new("/proc/self");
        let status = own.text("status").unwrap_or_default();
        let capabilities = field(&status, "CapEff").and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0);
        // Capabilities inside a user namespace mean nothing to perf_event_open.
        let is_host = own.text("uid_map").is_none_or(|map| map.split_whitespace().eq(["0", "0", "4294967295"]));
        let paranoid = machine.sysctl("perf_event_paranoid");
        let lifting = if paranoid > Some(2) { 1 << CAP_SYS_ADMIN } else { 1 << CAP_SYS_ADMIN | 1 << CAP_PERFMON };
        Self {
            paranoid,
            privileged: is_host && capabilities & lifting != 0,
            seccomp_filter: field(&status, "Seccomp") == Some("2"),
        }
    }
}

/// Why there is no core PMU at all.
pub fn no_pmu(machine: &Machine) -> Problem {
    let missing = format!("no \"cpu\" under {}", machine.pmus().path().display());
    if machine.is_virtual {
        Problem::new("this virtual machine exposes no PMU").seen(format!("{missing}, and the hypervisor flag is set"))
    } else {
        Problem::new("the kernel has no driver for this processor's PMU").seen(missing)
    }
}

/// The cause of a missing event, if it is that the kernel does not know this processor.
pub fn old_kernel(machine: &Machine) -> Option<Problem> {
    // A hypervisor may invent a model, and hides events whatever the kernel is.
    let pmu = machine.core_pmus().into_iter().find(|pmu| pmu.has_generic_driver() && !machine.is_virtual)?;
    let problem = Problem::new("the kernel is older than this processor, and drives only its basic counters")
        .seen(format!("{}/caps/pmu_name names the generic driver", pmu.folder.path().display()))
        .remedy("a newer kernel");
    Some(problem)
}

/// Why the kernel will not take so many samples a second, if it will not.
pub fn too_frequent(machine: &Machine, hertz: u64) -> Option<Problem> {
    let highest = u64::try_from(machine.sysctl("perf_event_max_sample_rate")?).ok()?;
    let cause = format!("{hertz} samples a second is over kernel.perf_event_max_sample_rate ({highest})");
    (hertz > highest).then(|| Problem::new(cause).remedy(format!("--freq {highest}")))
}

impl Refusal {
    pub fn explain(&self, machine: &Machine) -> Problem {
        self.explain_with(machine, Rights::read(machine))
    }

    pub fn explain_with(&self, machine: &Machine, rights: Rights) -> Problem {
        let event = &self.event;
        let problem = match self.errno {
            Errno::EPERM | Errno::ENOSYS if rights.seccomp_filter => {
                Problem::new("a seccomp filter, usually a container's, blocks perf_event_open")
                    .remedy("start the container with --cap-add PERFMON (SYS_ADMIN before Docker 23)")
                    .remedy("record from the host with --cgroup or -p")
            }
            Errno::ENOSYS => Problem::new("this kernel has no perf_event_open (CONFIG_PERF_EVENTS, or a sandbox)"),
            Errno::EACCES | Errno::EPERM => self.denied(machine, rights),
            Errno::EMFILE | Errno::ENFILE => too_many_files(),
            Errno::ESRCH => Problem::new("the process has exited"),
            Errno::ENODEV | Errno::ENXIO if self.scope.cpu.is_some_and(|cpu| !machine.online_cpus().contains(&cpu)) => {
                Problem::new("the CPU is offline")
            }
            Errno::ENXIO => Problem::new(format!("{event} needs a register that the hypervisor does not pass through")),
            Errno::ENOENT if matches!(self.scope.subject, Subject::Cgroup(_)) => {
                // Under cgroup v2 the controller appears only once any other has been enabled.
                Problem::new(format!("the cgroup has no perf_event controller, or this machine does not have {event}"))
                    .remedy("echo +pids | sudo tee /sys/fs/cgroup/cgroup.subtree_control")
            }
            Errno::ENOENT | Errno::ENODEV => Problem::new(format!("this machine does not have the event {event}")),
            Errno::EOPNOTSUPP if machine.is_virtual && self.attr.precise_ip > 0 => {
                Problem::new("the hypervisor does not pass PEBS through to this virtual machine")
            }
            Errno::EOPNOTSUPP => Problem::new(format!("the PMU cannot sample {event} with the precision asked for")),
            Errno::EBUSY => Problem::new("another tool has the PMU to itself").remedy("stop it (VTune, pcm, likwid)"),
            Errno::ENODATA => Problem::new(format!("{event} needs mem-loads-aux before it in its group")),
            _ => self.invalid(machine),
        };
        let place = self.scope.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
        problem.seen(format!("perf_event_open of {event}{place} failed with {}", self.errno))
    }

    fn denied(&self, machine: &Machine, rights: Rights) -> Problem {
        let Encoding { kind, config } = self.attr.encoding;
        let counts_sibling = machine.processor.is_intel() && kind == PERF_TYPE_RAW && config[0] & ANY_THREAD != 0;
        let (needed, what) = match self.scope.subject {
            Subject::Everything | Subject::Cgroup(_) => (0, "measuring whole CPUs or cgroups"),
            _ if counts_sibling => (0, "counting both threads of a core"),
            _ if self.attr.sample_type & bits::PHYS_ADDR != 0 => (1, "seeing physical addresses"),
            _ if !self.attr.exclude_kernel => (1, "events that include the kernel"),
            _ => (2, "profiling even your own programs"),
        };
        match (rights.paranoid, self.scope.subject) {
            (Some(level), _) if level > needed && !rights.privileged => {
                Problem::new(format!("kernel.perf_event_paranoid is {level}, which forbids {what}"))
                    .remedy(format!("sudo sysctl kernel.perf_event_paranoid={needed}"))
                    .remedy("run memlat with sudo")
            }
            (_, Subject::Thread(tid)) if !rights.privileged && !may_inspect(tid) => {
                Problem::new(format!("thread {tid} belongs to another user or has changed its privileges"))
                    .remedy("run memlat with sudo")
            }
            _ if !rights.privileged => {
                Problem::new(format!("this user may not open {}", self.event)).remedy("run memlat with sudo")
            }
            _ => Problem::new("a security module (SELinux, AppArmor, lockdown) forbids perf_event_open")
                .remedy("look for the denial in the kernel log"),
        }
    }

    fn invalid(&self, machine: &Machine) -> Problem {
        if let Some(Rate::Frequency(hertz)) = self.attr.rate
            && let Some(problem) = too_frequent(machine, hertz)
        {
            return problem;
        }
        let is_ibs = machine.pmu("ibs_op").is_some_and(|pmu| pmu.kind == self.attr.encoding.kind);
        match self.attr.rate {
            _ if is_ibs && matches!(self.scope.subject, Subject::Cgroup(_)) => {
                Problem::new("IBS cannot follow a cgroup before Linux 6.2").remedy("-p or -a in place of --cgroup")
            }
            Some(Rate::Period(period @ ..32)) if self.attr.precise_ip > 0 => {
                Problem::new(format!("the kernel refused {} with a period of {period}", self.event))
                    .remedy("--period 32 or more, which Nehalem and Haswell require")
            }
            _ => Problem::new(format!("the kernel refused the configuration of {}", self.event)),
        }
    }
}

/// The same rule guards this link and perf_event_open, to which thread 0 is the caller.
fn may_inspect(tid: u32) -> bool {
    tid == 0 || std::fs::read_link(format!("/proc/{tid}/exe")).is_ok()
}

fn too_many_files() -> Problem {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(String::new(), |(soft, _)| format!(" of {soft}"));
    Problem::new(format!("the limit{limit} on open files is too low: each event takes one per CPU and thread"))
        .remedy("raise the hard limit (ulimit -Hn)")
        .remedy("--cgroup or -a, which need none per thread")
}
