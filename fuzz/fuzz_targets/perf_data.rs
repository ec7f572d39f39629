//! Any file as a recording: perf.data (plain, piped or compressed), and the frames of `.mlat`.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| memlat_fuzz::run_commands(bytes, crc32fast::hash(bytes)));
