//! The terms of `--where`, parsed and then applied.
#![no_main]

use memlat_analysis::query::{Breakdown, Key, Scan, Term};
use memlat_fuzz::STORY;

const SEEDS: &[&str] =
    &["level=l1,unknown", "latency>=2k", "time<5s", "cpu!=0-2", "mapping=*a?,/b", "line=0x400000", "page-size=4k"];

libfuzzer_sys::fuzz_target!(init: memlat_fuzz::seed("term", SEEDS), |text: &str| {
    match text.parse::<Term>() {
        Ok(term) => {
            let scan = Scan { filter: [term].into_iter().collect(), ..Scan::of(&STORY) };
            assert!(Breakdown::new(&scan, &[Key::Op], None).total.samples <= STORY.samples());
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
