//! Tests that drive the real binary.

mod probe;
mod scenario;
#[allow(dead_code)]
mod support;
