//! The `memlat` command: everything that touches the live machine.
//!
//! This is a library only so that tests and fuzzers can reach it. To read recordings from a program, use
//! `memlat-analysis`.

pub mod cli;
pub mod commands;
pub mod count;
pub mod doctor;
pub mod error;
pub mod events;
pub mod kernel;
pub mod machine;
pub mod output;
pub mod probe;
mod record;
pub mod scenarios;
mod shrunk_files;
pub mod top;
pub mod trial;
pub mod workload;
