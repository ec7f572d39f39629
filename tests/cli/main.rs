//! Tests that drive the real binary.

mod probe;
mod scenario;
mod stat;
#[allow(dead_code)]
mod support;
