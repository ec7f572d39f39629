//! Groups of events, and whether the kernel can give one its counters.
//!
//! Only the kernel knows which counters each event may use and which the watchdog or another tool holds. It checks a
//! new group against an idle PMU, so a group that opens is also run for a moment.

use std::sync::Arc;

use memlat_analysis::format::decode::bits;
use memlat_analysis::model::ids::CpuId;
use nix::errno::Errno;

use super::{Counter, CounterId};
use crate::events::{PmuEvent, is_uncore};
use crate::kernel::intel::{ANY_THREAD, CYCLES, SLOTS};
use crate::kernel::refusal::Refusal;
use crate::kernel::{Attr, Encoding, Event, Kernel, Scope, Subject};
use crate::machine::Machine;
use crate::machine::numa;
use crate::machine::pmu::Pmu;

/// A read gives the number of members, the time enabled and the time running, and then each member's count.
pub(super) const HEADER_WORDS: usize = 3;
pub(super) const TIME_ENABLED: usize = 1;
pub(super) const TIME_RUNNING: usize = 2;
const THIS_THREAD: Scope = Scope { subject: Subject::Thread(0), cpu: None };

#[derive(Clone, Debug)]
pub(super) struct GroupMember {
    pub counter: CounterId,
    pub name: String,
    pub attr: Attr,
}

/// Events that the kernel starts and stops as one. The first leads.
#[derive(Clone, Debug)]
pub(super) struct CounterGroup {
    /// `None` for a software event.
    pub pmu: Option<Arc<Pmu>>,
    pub members: Vec<GroupMember>,
}

impl GroupMember {
    pub fn new(id: CounterId, counter: &Counter, encoding: Encoding) -> Self {
        let attr = Attr {
            encoding,
            read_format: bits::FORMAT_GROUP | bits::FORMAT_TIME_ENABLED | bits::FORMAT_TIME_RUNNING,
            exclude_user: counter.exclude_user,
            exclude_kernel: counter.exclude_kernel,
            exclude_hv: counter.exclude_user || counter.exclude_kernel,
            ..Attr::default()
        };
        Self { counter: id, name: counter.name.clone(), attr }
    }
}

impl CounterGroup {
    /// One group for each PMU that these counters use.
    pub fn per_pmu(counters: &[Counter], ids: &[CounterId]) -> Vec<Self> {
        let mut groups: Vec<Self> = Vec::new();
        for &id in ids {
            for PmuEvent { pmu, encoding } in counters[id].source.placed() {
                let member = GroupMember::new(id, &counters[id], *encoding);
                match groups.iter_mut().find(|group| group.pmu.as_ref().is_some_and(|own| own.name == pmu.name)) {
                    Some(group) if encoding.config[0] == SLOTS => group.members.insert(0, member),
                    Some(group) => group.members.push(member),
                    None => groups.push(Self { pmu: Some(pmu.clone()), members: vec![member] }),
                }
            }
        }
        groups
    }

    /// A software event that keeps time. It counts context switches, or nothing if it must leave the kernel out.
    pub fn clock(exclude_kernel: bool) -> Self {
        let encoding = Encoding::software(perf_event_open_sys::bindings::PERF_COUNT_SW_CONTEXT_SWITCHES);
        let source = crate::events::CountSource::Software(encoding);
        let counter = Counter { name: "a software event".to_owned(), source, exclude_user: false, exclude_kernel };
        Self { pmu: None, members: vec![GroupMember::new(CounterId::MAX, &counter, encoding)] }
    }

    /// Opens the members, disabled. `like` gives the leader's `pinned`, `inherit` and `enable_on_exec`.
    /// An error says how many members had opened.
    pub fn open<K: Kernel>(
        &self,
        kernel: &K,
        scope: Scope,
        like: &Attr,
    ) -> Result<Vec<K::Event>, (usize, Box<Refusal>)> {
        let mut events: Vec<K::Event> = Vec::new();
        for member in &self.members {
            let leads = events.is_empty();
            let attr = Attr {
                disabled: leads,
                pinned: leads && like.pinned,
                enable_on_exec: leads && like.enable_on_exec,
                inherit: like.inherit,
                ..member.attr.clone()
            };
            match kernel.open_beside_guests(&attr, scope, events.first()) {
                Ok(event) => events.push(event),
                Err(errno) => {
                    return Err((events.len(), Box::new(Refusal { event: member.name.clone(), attr, scope, errno })));
                }
            }
        }
        Ok(events)
    }

    /// Whether all members get a counter at once. An error is a member that would not open even alone.
    pub fn fits<K: Kernel>(&self, kernel: &K, machine: &Machine) -> Result<bool, Box<Refusal>> {
        let pmu = self.pmu.as_deref();
        let first_cpu = || machine.cpus_of(pmu?).first().copied();
        let scope = if pmu.is_some_and(is_uncore) {
            Scope { subject: Subject::Everything, cpu: first_cpu() }
        } else {
            THIS_THREAD
        };
        let events = match self.open(kernel, scope, &Attr { pinned: true, ..Attr::default() }) {
            Ok(events) => events,
            Err((1.., refusal)) if matches!(refusal.errno, Errno::EINVAL | Errno::ENOSPC | Errno::E2BIG) => {
                return Ok(false);
            }
            Err((_, refusal)) => return Err(refusal),
        };
        let mut words = vec![0; HEADER_WORDS + events.len()];
        // A pinned group that gets no counters reads as empty.
        let mut runs = || events[0].enable().is_ok() && events[0].read(&mut words).is_ok_and(|filled| filled > 0);
        Ok(match pmu.and_then(Pmu::cpus) {
            Some(cpus) => on_cpus(cpus, runs),
            None => runs(),
        })
    }
}

/// Whether the kernel lets this user count what happens inside it. An error if it lets them count nothing.
pub(super) fn may_count_kernel<K: Kernel>(kernel: &K) -> Result<bool, Box<Refusal>> {
    let open = |exclude_kernel| CounterGroup::clock(exclude_kernel).open(kernel, THIS_THREAD, &Attr::default());
    if open(false).is_ok() { Ok(true) } else { open(true).map(|_| false).map_err(|(_, refusal)| refusal) }
}

/// Whether the core's PMU lists the term `any`, and the kernel refuses it. It does in a KVM guest, or for want of rights.
pub(super) fn refuses_any_thread<K: Kernel>(kernel: &K, machine: &Machine) -> bool {
    machine.core_pmus().iter().filter(|pmu| pmu.has_term("any")).any(|pmu| {
        let attr = Attr { encoding: Encoding::new(pmu.kind, CYCLES | ANY_THREAD), disabled: true, ..Attr::default() };
        matches!(kernel.open(&attr, THIS_THREAD, None), Err(Errno::EINVAL | Errno::EACCES | Errno::EPERM))
    })
}

/// An event of one core type is scheduled only while its thread runs there. If a cpuset forbids that, the group is
/// taken to fit, and the check at the end still catches it.
fn on_cpus<T>(cpus: &[CpuId], work: impl FnOnce() -> T) -> T {
    let Ok(before) = numa::allowed_cpus() else { return work() };
    let _ = numa::pin_this_thread(cpus);
    let result = work();
    let _ = numa::pin_this_thread(&before);
    result
}
