//! The expressions of metrics.
#![no_main]

use memlat::events::expression::{parse_expression, split_metrics};

const SEEDS: &[&str] =
    &["max(a, -2e-3) if #smt_on > 0 else d_ratio(page-faults, cpu@x\\,y\\=1@k)", "a,b=has_event(c) % 2"];

libfuzzer_sys::fuzz_target!(init: memlat_fuzz::seed("expression", SEEDS), |text: &str| {
    for part in split_metrics(text).chain([text]) {
        match parse_expression(part) {
            Ok(parsed) => assert!(parsed.evaluate(&|_| Some(3.0)).is_none_or(f64::is_finite)),
            Err(error) => assert!(!error.to_string().is_empty()),
        }
    }
});
