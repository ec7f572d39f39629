//! Lists of CPUs and nodes.
#![no_main]

use memlat_analysis::model::id_list;

const SEEDS: &[&str] = &["0-3, 8,10-32767\n"];

libfuzzer_sys::fuzz_target!(init: memlat_fuzz::seed("id_list", SEEDS), |text: &str| {
    if let Ok(ids) = id_list::parse(text) {
        assert_eq!(id_list::parse(&id_list::format(ids.iter().copied())), Ok(ids));
    }
});
