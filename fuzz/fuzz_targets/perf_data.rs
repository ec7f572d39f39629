//! Any file as a recording: perf.data (plain, piped or compressed), and the frames of `.mlat`.
#![no_main]

libfuzzer_sys::fuzz_target!(init: memlat_fuzz::seed("perf_data", &memlat_fuzz::recordings()), |bytes: &[u8]| {
    memlat_fuzz::run_commands(bytes, crc32fast::hash(bytes));
});
