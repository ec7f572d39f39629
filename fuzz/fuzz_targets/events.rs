//! The syntax of `-e`.
#![no_main]

use memlat::events::syntax::{parse_event, parse_events};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match (parse_event(text), parse_events(text)) {
        (Ok(event), list) => assert_eq!(list.unwrap(), [[event]]),
        (_, Ok(groups)) => assert!(groups.iter().all(|group| !group.is_empty())),
        (_, Err(error)) => assert!(!error.to_string().is_empty()),
    }
});
