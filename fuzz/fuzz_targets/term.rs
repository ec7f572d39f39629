//! The terms of `--where`, parsed and then applied.
#![no_main]

use memlat_analysis::query::{Breakdown, Key, Scan, Term};
use memlat_fuzz::STORY;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<Term>() {
        Ok(term) => {
            let scan = Scan { filter: [term].into_iter().collect(), ..Scan::new(std::slice::from_ref(&STORY)) };
            assert!(Breakdown::new(&scan, &[Key::Op], None).total.samples <= STORY.samples());
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
