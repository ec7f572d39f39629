//! Names for code and data, on real programs. The faults source samples every fault, so the counts are exact.

mod code;
mod data;
mod heap;
mod runtimes;

use std::collections::BTreeMap;

use crate::support::{Sandbox, stderr, succeeded};

/// Records a command with the faults source, and returns what memlat and the command said.
#[track_caller]
fn record(sandbox: &Sandbox, arguments: &[&str]) -> String {
    stderr(&succeeded(sandbox.run(&[&["record", "--source", "faults", "--ring-size", "64M"], arguments].concat())))
}

/// The objects that a function was sampled at, each with its samples. Source lines are left off their names.
#[track_caller]
fn objects(sandbox: &Sandbox, file: &str, function: &str) -> BTreeMap<String, u64> {
    let mut objects = BTreeMap::new();
    for row in sandbox.rows(&["report", file, "--by", "object", "--where", &format!("function={function}")]) {
        let name = row["object"].as_str().unwrap_or("unknown").split(" (").next().unwrap();
        *objects.entry(name.to_owned()).or_default() += row["samples"].as_u64().unwrap();
    }
    objects
}

/// The one object that a function was sampled at.
#[track_caller]
fn only_object(sandbox: &Sandbox, function: &str) -> String {
    let objects = objects(sandbox, RECORDING, function);
    assert_eq!(objects.len(), 1, "{function}: {objects:?}");
    objects.into_keys().next().unwrap()
}

#[track_caller]
fn shell(sandbox: &Sandbox, script: &str) {
    succeeded(sandbox.command("sh").args(["-ec", script]).output().unwrap());
}

const RECORDING: &str = "memlat.mlat";
