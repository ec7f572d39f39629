//! The names that mean the same on every machine.

use std::sync::LazyLock;

use itertools::iproduct;
use perf_event_open_sys::bindings as sys;

use super::{CountSource, Scale};
use crate::kernel::Encoding;

pub const DURATION: &str = "duration_time";

/// Lines of /proc/vmstat, with what they count.
pub const KERNEL_NUMA_COUNTERS: [(&str, &str); 7] = [
    ("numa_hit", "Pages allocated on the node that the policy wanted"),
    ("numa_miss", "Pages allocated elsewhere because that node was full"),
    ("numa_local", "Pages allocated on the node of the CPU that asked"),
    ("numa_other", "Pages allocated on another node than that of the CPU that asked"),
    ("numa_hint_faults", "Faults that automatic NUMA balancing provoked"),
    ("numa_hint_faults_local", "Those of them that found the page on the CPU's own node"),
    ("numa_pages_migrated", "Pages that automatic NUMA balancing moved"),
];

/// Names, the first of them the usual one; the kernel's number; what it counts.
type Row = (&'static [&'static str], u32, &'static str);

const SOFTWARE: &[Row] = &[
    (&["task-clock"], sys::PERF_COUNT_SW_TASK_CLOCK, "Time that the threads ran"),
    (&["cpu-clock"], sys::PERF_COUNT_SW_CPU_CLOCK, "Time by each CPU's clock"),
    (&["page-faults", "faults"], sys::PERF_COUNT_SW_PAGE_FAULTS, "Page faults"),
    (&["minor-faults"], sys::PERF_COUNT_SW_PAGE_FAULTS_MIN, "Page faults served from memory"),
    (&["major-faults"], sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ, "Page faults that waited for a disk"),
    (&["context-switches", "cs"], sys::PERF_COUNT_SW_CONTEXT_SWITCHES, "Times that a thread left its CPU"),
    (&["cpu-migrations", "migrations"], sys::PERF_COUNT_SW_CPU_MIGRATIONS, "Moves of a thread to another CPU"),
    (&["cgroup-switches"], sys::PERF_COUNT_SW_CGROUP_SWITCHES, "Switches to a thread of another cgroup"),
    (&["alignment-faults"], sys::PERF_COUNT_SW_ALIGNMENT_FAULTS, "Unaligned accesses that the kernel fixed"),
    (&["emulation-faults"], sys::PERF_COUNT_SW_EMULATION_FAULTS, "Instructions that the kernel emulated"),
];

const HARDWARE: &[Row] = &[
    (&["cycles", "cpu-cycles"], sys::PERF_COUNT_HW_CPU_CYCLES, "Core cycles while not halted"),
    (&["instructions"], sys::PERF_COUNT_HW_INSTRUCTIONS, "Instructions retired"),
    (&["cache-references"], sys::PERF_COUNT_HW_CACHE_REFERENCES, "Requests to the last-level cache, usually"),
    (&["cache-misses"], sys::PERF_COUNT_HW_CACHE_MISSES, "Misses of the last-level cache, usually"),
    (&["branches", "branch-instructions"], sys::PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "Branches retired"),
    (&["branch-misses"], sys::PERF_COUNT_HW_BRANCH_MISSES, "Mispredicted branches"),
    (&["bus-cycles"], sys::PERF_COUNT_HW_BUS_CYCLES, "Cycles of the bus clock"),
    (&["ref-cycles"], sys::PERF_COUNT_HW_REF_CPU_CYCLES, "Cycles at the nominal frequency while not halted"),
    (&["stalled-cycles-frontend", "idle-cycles-frontend"], sys::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, STALLED),
    (&["stalled-cycles-backend", "idle-cycles-backend"], sys::PERF_COUNT_HW_STALLED_CYCLES_BACKEND, STALLED),
];
const STALLED: &str = "Means something else on each processor; -m topdown is more reliable";

/// In the order of the kernel's numbers.
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const ACCESSES: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// Hyphenated aliases of sysfs that are common in expressions.
const WELL_KNOWN_ALIASES: [&str; 10] = [
    "mem-loads",
    "mem-stores",
    "topdown-retiring",
    "topdown-bad-spec",
    "topdown-fe-bound",
    "topdown-be-bound",
    "topdown-heavy-ops",
    "topdown-br-mispredict",
    "topdown-fetch-lat",
    "topdown-mem-bound",
];

pub(super) enum Meaning {
    Ready(CountSource, Scale),
    /// The kernel translates it for each core PMU.
    Hardware(Encoding),
}

pub(super) struct Generic {
    pub names: Vec<String>,
    pub meaning: Meaning,
    pub description: &'static str,
}

pub(super) static ALL: LazyLock<Vec<Generic>> = LazyLock::new(|| {
    let generic = |names: &[&str], meaning, description| Generic {
        names: names.iter().map(|&name| name.to_owned()).collect(),
        meaning,
        description,
    };
    let mut all =
        vec![generic(&[DURATION], Meaning::Ready(CountSource::Duration, Scale::unit("s")), "Time that passed")];
    for &(names, number, description) in SOFTWARE {
        let scale = if names[0].ends_with("clock") { Scale::unit("ns") } else { Scale::count() };
        all.push(generic(names, Meaning::Ready(CountSource::Software(Encoding::software(number)), scale), description));
    }
    for (name, description) in KERNEL_NUMA_COUNTERS {
        all.push(generic(&[name], Meaning::Ready(CountSource::Vmstat(name), Scale::count()), description));
    }
    for &(names, number, description) in HARDWARE {
        all.push(generic(names, Meaning::Hardware(Encoding::new(sys::PERF_TYPE_HARDWARE, number.into())), description));
    }
    for (cache, access, result) in iproduct!(0..CACHES.len(), 0..ACCESSES.len(), 0..2) {
        let encoding = Encoding::new(sys::PERF_TYPE_HW_CACHE, (cache | access << 8 | result << 16) as u64);
        let name = format!("{}-{}", CACHES[cache], ACCESSES[access][result]);
        all.push(generic(&[&name], Meaning::Hardware(encoding), "Generic cache event; not every processor has it"));
    }
    all
});

pub(super) fn find(name: &str) -> Option<&'static Generic> {
    ALL.iter().find(|generic| generic.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// The length of the well-known name with hyphens that `text` starts with, or 0.
pub(super) fn hyphenated_length(text: &str) -> usize {
    let continues = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if !text.trim_start_matches(continues).starts_with('-') {
        return 0;
    }
    let starts = |name: &&str| {
        text.split_at_checked(name.len())
            .is_some_and(|(start, rest)| start.eq_ignore_ascii_case(name) && !rest.starts_with(continues))
    };
    let names = ALL.iter().flat_map(|generic| &generic.names).map(String::as_str).chain(WELL_KNOWN_ALIASES);
    names.filter(starts).map(str::len).max().unwrap_or(0)
}

/// The kernel counts these through both modes, whichever is excluded.
pub(super) fn is_clock(encoding: Encoding) -> bool {
    [sys::PERF_COUNT_SW_CPU_CLOCK, sys::PERF_COUNT_SW_TASK_CLOCK].map(Encoding::software).contains(&encoding)
}

/// Whether a software event or tracepoint would count nothing with the kernel excluded.
pub fn happens_in_kernel(encoding: Encoding) -> bool {
    let of_scheduler =
        [sys::PERF_COUNT_SW_CONTEXT_SWITCHES, sys::PERF_COUNT_SW_CPU_MIGRATIONS, sys::PERF_COUNT_SW_CGROUP_SWITCHES];
    encoding.kind == sys::PERF_TYPE_TRACEPOINT || of_scheduler.map(Encoding::software).contains(&encoding)
}
