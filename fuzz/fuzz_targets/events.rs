//! The syntax of `-e`.
#![no_main]

use memlat::events::syntax::{parse_event, parse_events};

const SEEDS: &[&str] = &["cycles:u,{r81d0,sched:wake:k}:pp", "cpu/event=0xb7,umask=1k,edge,name='a b'/P"];

libfuzzer_sys::fuzz_target!(init: memlat_fuzz::seed("events", SEEDS), |text: &str| {
    match (parse_event(text), parse_events(text)) {
        (Ok(event), list) => assert_eq!(list.unwrap(), [[event]]),
        (_, Ok(groups)) => assert!(groups.iter().all(|group| !group.is_empty())),
        (_, Err(error)) => assert!(!error.to_string().is_empty()),
    }
});
