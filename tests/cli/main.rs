//! Tests that drive the real binary.

mod probe;
mod scenario;
