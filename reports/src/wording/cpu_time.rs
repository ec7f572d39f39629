//! The classes of CPU time.

use memlat_analysis::analyses::summary::{CpuTime, TimeClass};

/// What the shares are of.
pub fn whole(time: &CpuTime) -> &'static str {
    if time.kernel.is_some() { "CPU time" } else { "user CPU time" }
}

/// Where the time of a class goes. It reads on from "40% of the CPU time is".
pub fn class(class: TimeClass) -> &'static str {
    match class {
        TimeClass::MemoryLoads => "at loads that wait for memory",
        TimeClass::MemoryStores => "at stores that wait for memory",
        TimeClass::MemoryAtomics => "at atomic instructions that wait for memory",
        TimeClass::MemoryArithmetic => "at arithmetic on large data, which may be waiting for it",
        TimeClass::UnclearLoads => "at loads that may or may not miss the caches",
        TimeClass::PrefetchedLoads => "at loads of large data, while other work went on",
        TimeClass::CachedLoads => "at loads of cached data",
        TimeClass::UnaddressedLoads => "at loads with no known address",
        TimeClass::Atomics => "at atomic instructions",
        TimeClass::Stores => "at stores",
        TimeClass::Spinning => "spinning",
        TimeClass::Other => "at other instructions",
        TimeClass::Undecoded => "in code that could not be decoded",
        TimeClass::Kernel => "in the kernel",
    }
}

/// Each class that has any time, with its share. The kernel's is in parts where those are known.
pub fn classes(time: &CpuTime) -> Vec<(&'static str, f64)> {
    let user = [
        (TimeClass::MemoryLoads, time.memory_loads),
        (TimeClass::MemoryStores, time.memory_stores),
        (TimeClass::MemoryAtomics, time.memory_atomics),
        (TimeClass::MemoryArithmetic, time.memory_arithmetic),
        (TimeClass::UnclearLoads, time.unclear_loads),
        (TimeClass::PrefetchedLoads, time.prefetched_loads),
        (TimeClass::CachedLoads, time.cached_loads),
        (TimeClass::UnaddressedLoads, time.unaddressed_loads),
        (TimeClass::Atomics, time.atomics),
        (TimeClass::Stores, time.stores),
        (TimeClass::Spinning, time.spinning),
        (TimeClass::Other, time.other),
        (TimeClass::Undecoded, time.undecoded),
    ];
    let kernel = match time.kernel_parts {
        Some(parts) => vec![
            ("in the kernel, faulting in, zeroing and freeing pages", parts.page_faults),
            ("in the kernel, copying data", parts.copying),
            ("in the kernel, migrating pages", parts.migration),
            ("in the kernel, on other work", parts.other),
        ],
        None => vec![(class(TimeClass::Kernel), time.kernel.unwrap_or(0.0))],
    };
    let all = user.into_iter().map(|(of, share)| (class(of), share)).chain(kernel);
    all.filter(|(_, share)| *share > 0.0).collect()
}
