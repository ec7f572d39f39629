//! The classes of CPU time.

use memlat_analysis::analyses::summary::CpuTime;

/// What the shares are of.
pub fn whole(time: &CpuTime) -> &'static str {
    if time.kernel.is_some() { "CPU time" } else { "user CPU time" }
}

/// Each class that has any time, with its share.
pub fn classes(time: &CpuTime) -> Vec<(&'static str, f64)> {
    let classes = [
        ("at loads of data larger than the caches", time.memory_loads),
        ("at slow arithmetic on such data, which may or may not be waiting for it", time.memory_arithmetic),
        ("at loads of data that may or may not fit the caches", time.unclear_loads),
        ("at loads of cached data", time.cached_loads),
        ("at loads with no known address", time.unaddressed_loads),
        ("at atomic instructions", time.atomics),
        ("at stores", time.stores),
        ("spinning", time.spinning),
        ("at other instructions", time.other),
        ("in code that could not be decoded", time.undecoded),
        ("in the kernel", time.kernel.unwrap_or(0.0)),
    ];
    classes.into_iter().filter(|(_, share)| *share > 0.0).collect()
}
