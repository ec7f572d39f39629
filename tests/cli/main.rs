//! Tests that drive the real binary.

mod advice;
mod annotate;
mod diff;
mod doctor;
mod export;
mod findings;
mod formats;
mod guest;
mod html;
mod inputs;
mod install;
mod limits;
mod names;
mod patterns;
mod plot;
mod probe;
mod ranks;
mod record;
mod report;
mod scenario;
mod stat;
mod support;
mod timer;
mod top;
mod trial;
mod workload;
