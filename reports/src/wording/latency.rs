//! What a latency is.

use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::header::LatencyKind;

/// What the hardware timed.
pub fn meaning(kind: LatencyKind) -> &'static str {
    match kind {
        LatencyKind::WholeLoad => "core cycles from the load's dispatch until its data arrives, queueing included",
        LatencyKind::CacheAccess => {
            "core cycles of the cache access alone, so not comparable with Ice Lake and older; the threshold tests \
            the whole instruction, so a latency can lie below it"
        }
        LatencyKind::L1Miss => "core cycles from the load's L1 miss until its data arrives; L1 hits have none",
        LatencyKind::Unidentified => "core cycles, as the unidentified processor reported them",
    }
}

/// The same, and how long a cycle was.
pub fn line(about: &About) -> Option<String> {
    let meaning = meaning(about.latency_kind?);
    Some(match about.core_gigahertz {
        Some(gigahertz) => {
            format!("{meaning}; at the measured {gigahertz:.2} GHz, 100 cycles are {:.0} ns", 100.0 / gigahertz)
        }
        None => meaning.to_owned(),
    })
}
