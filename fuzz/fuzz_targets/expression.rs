//! The expressions of metrics.
#![no_main]

use memlat::events::expression::{parse_expression, split_metrics};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for part in split_metrics(text).chain([text]) {
        match parse_expression(part) {
            Ok(parsed) => assert!(parsed.evaluate(&|_| Some(3.0)).is_none_or(f64::is_finite)),
            Err(error) => assert!(!error.to_string().is_empty()),
        }
    }
});
