//! Counts, sizes and times.
#![no_main]

use memlat_analysis::model::quantity;

const SEEDS: &[&str] = &["1.5 KiB", "0x1f", "1m 30s", "18446744073709551615.999999999s 1ns"];

libfuzzer_sys::fuzz_target!(init: memlat_fuzz::seed("quantity", SEEDS), |text: &str| {
    for number in [quantity::parse_count(text), quantity::parse_size(text)].into_iter().flatten() {
        assert_eq!(quantity::parse_count(&quantity::count(number).replace(',', "_")), Ok(number));
        assert!(quantity::size(number).ends_with('B'));
    }
    if let Ok(time) = quantity::parse_time(text) {
        assert!(u64::try_from(time.as_nanos()).is_ok());
    }
});
