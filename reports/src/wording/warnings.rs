//! What went wrong while recording: what was seen, what follows from it, and what to try.

use memlat_analysis::model::quantity::{counted, percent};
use memlat_analysis::model::warning::Warning;

/// The warning in one line.
pub fn warning(warning: &Warning) -> String {
    match *warning {
        Warning::SidebandLost { records } => format!(
            "the rings lost {} of mappings and threads, so some names may be missing or stale; try a larger --ring-size",
            counted(records, "record")
        ),
        Warning::FirstTouchesLost { samples } => format!(
            "the rings lost {} of first touches, so some memory has no name; try a larger --ring-size",
            counted(samples, "sample")
        ),
        Warning::EmptySamples { samples, any_address, any_latency } => {
            let missing = match (any_address, any_latency) {
                (true, _) => "a latency",
                (false, true) => "an address",
                (false, false) => "an address or a latency",
            };
            format!(
                "none of the {} has {missing}, as happens under some hypervisors and older kernels; try --source timer",
                counted(samples, "sample")
            )
        }
        Warning::CounterTaken { running_percent } => format!(
            "the sampling event had a counter for only {running_percent}% of the time, so samples are missing that do not \
            count as lost; stop other profilers, also a memlat with another --ldlat, or leave out --count"
        ),
        Warning::Unsampled { nanos, of_nanos, short_threads } => {
            let cause = match short_threads {
                0 => String::new(),
                _ => format!(
                    ": {} ended soon after starting, and a thread's last timer period has no sample; \
                     --cgroup and -a sample each CPU instead",
                    counted(short_threads, "thread")
                ),
            };
            format!(
                "{:.2} s of {:.2} s of CPU time ({}) has no samples{cause}",
                nanos as f64 / 1e9,
                of_nanos as f64 / 1e9,
                percent(nanos as f64 / of_nanos.max(1) as f64)
            )
        }
        Warning::ShortProcessesThinned { processes } => format!(
            "the first samples of {} were left out to keep the recording small; those of others like them weigh more, \
             so shares hold and sample counts do not",
            counted(processes, "new process")
        ),
        Warning::CpuWasOffline { cpu } => {
            format!("CPU {cpu} went offline, and up to half a second after its return was not sampled")
        }
        Warning::CpuNotSampled { cpu } => {
            format!("CPU {cpu} was offline at the start, so what ran on it was not sampled")
        }
    }
}
