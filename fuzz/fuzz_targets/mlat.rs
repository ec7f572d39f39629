//! Valid `.mlat` files with any content.
#![no_main]

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    if let Some(file) = memlat_fuzz::edited_mlat(edits) {
        memlat_fuzz::run_commands(&file, crc32fast::hash(edits));
    }
});
