//! Tests that drive the real binary.

mod doctor;
mod findings;
mod guest;
mod probe;
mod record;
mod report;
mod scenario;
mod stat;
#[allow(dead_code)]
mod support;
mod timer;
