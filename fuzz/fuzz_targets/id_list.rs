//! Lists of CPUs and nodes.
#![no_main]

use memlat_analysis::id_list;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(ids) = id_list::parse(text) {
        assert_eq!(id_list::parse(&id_list::format(ids.iter().copied())), Ok(ids));
    }
});
