//! `memlat try`. What depends on timings is tested on generated ones, in src/trial/race.rs.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;

use crate::support::{MEMLAT, Sandbox, stderr, succeeded};

#[test]
fn each_change_is_in_effect_as_its_line_says_and_one_that_fails_never_wins() {
    let sandbox = Sandbox::new();
    let script = r#"echo "$MODE" >> seen; [ "$MODE" != bad ] || { echo no such mode >&2; exit 3; }"#;
    let changes = ["--changes", "none", "--with", "MODE='a b'", "--with", "MODE=bad", "--with", "./missing"];
    let output =
        sandbox.run(&[&["try", "--runs", "2", "--format", "json"], &changes[..], &["sh", "-c", script]].concat());
    assert!(stderr(&output).starts_with("memlat: this runs the command many times"));
    let trial: serde_json::Value = serde_json::from_slice(&succeeded(output).stdout).unwrap();
    let [good, bad, missing] = &trial["rows"].as_array().unwrap()[..] else { panic!("{trial}") };
    assert!(good["runs"] == 2 && good["speedup_low"].is_f64() && good["peak_bytes"].as_u64() > Some(0), "{good}");
    assert_eq!(bad["failure"], "exited with status 3: no such mode");
    assert!(bad["clear"] == false && bad["speedup"].is_null() && missing["verdict"] == "failed");

    succeeded(sandbox.command("sh").args(["-c", good["command"].as_str().unwrap()]).output().unwrap());
    let seen = fs::read_to_string(sandbox.path("seen")).unwrap();
    let runs_with = |mode| seen.lines().filter(|line| *line == mode).count();
    // A warm-up and two timed runs each. The fourth is the first check of the command, or the pasted line.
    assert_eq!([runs_with(""), runs_with("a b"), runs_with("bad")], [4, 4, 1]);
}

#[test]
fn a_command_that_fails_unchanged_stops_it() {
    let sandbox = Sandbox::new();
    sandbox.refuses(&["try", "sh", "-c", "echo run >> runs; exit 7"], 1, "exited with status 7");
    assert_eq!(fs::read_to_string(sandbox.path("runs")).unwrap(), "run\n");
    sandbox.refuses(&["try", "./missing"], 1, "could not be started");
    sandbox.refuses(&["try", "A=1"], 2, "names no program");
}

#[test]
fn every_run_reads_all_of_a_redirected_file() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("input"), "needle\n").unwrap();
    let mut command = sandbox.command(MEMLAT);
    command.args(["try", "--runs", "2", "--changes", "keep-memory", "--format", "csv", "grep", "needle"]);
    let output = succeeded(command.stdin(File::open(sandbox.path("input")).unwrap()).output().unwrap());
    assert!(!String::from_utf8_lossy(&output.stdout).contains("failed"));
}

#[test]
fn an_interrupt_ends_the_run_and_its_children() {
    let sandbox = Sandbox::new();
    let output = sandbox.run(&["try", "sh", "-c", "sleep 600 & echo $! > child; kill -TERM $PPID; wait"]);
    assert_eq!(output.status.signal(), Some(libc::SIGTERM));
    let child = fs::read_to_string(sandbox.path("child")).unwrap();
    let state = fs::read_to_string(format!("/proc/{}/stat", child.trim()));
    assert!(state.is_err() || state.is_ok_and(|state| state.contains(") Z ")));
}
