//! `memlat probe`. Timings vary, so these check what is measured and how it is written, never a figure.

use std::fs;

use assert_cmd::Command;
use serde_json::Value;

use crate::support::{MEMLAT, Sandbox};

fn probe(args: &[&str]) -> Command {
    let mut command = Command::new(MEMLAT);
    command.args(["probe", "--quick", "--size", "2MiB"]).args(args);
    command
}

fn stdout(args: &[&str]) -> String {
    String::from_utf8_lossy(&probe(args).assert().success().get_output().stdout).into_owned()
}

fn json(args: &[&str]) -> Value {
    serde_json::from_str(&stdout(&[args, &["--format", "json"]].concat())).unwrap()
}

/// A generated machine whose nodes each have memory and one CPU.
fn sysroot(nodes: &[u64]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let system = root.path().join("sys/devices/system");
    for (cpu, node) in nodes.iter().enumerate() {
        fs::create_dir_all(system.join(format!("cpu/cpu{cpu}"))).unwrap();
        fs::create_dir_all(system.join(format!("node/node{node}"))).unwrap();
        fs::write(system.join(format!("node/node{node}/cpulist")), cpu.to_string()).unwrap();
    }
    root
}

#[test]
fn json_has_pairs_sizes_and_the_warning_of_a_small_buffer() {
    let result = json(&[]);
    let row = result["rows"].as_array().unwrap().iter().find(|row| row["reason"].is_null()).unwrap();
    let percentiles = ["p10_ns", "p50_ns", "p90_ns", "p99_ns"].map(|name| row[name].as_f64().unwrap());
    assert!(percentiles.is_sorted() && percentiles[0] > 0.0, "{row}");
    // A busy machine leaves them null.
    for name in ["read_gb_per_s", "write_gb_per_s", "loaded_p50_ns", "load_gb_per_s"] {
        assert!(row.get(name).is_some_and(|figure| figure.is_null() || figure.as_f64() > Some(0.0)), "{row}");
    }
    assert_eq!(row["buffer_bytes"], 2 << 20);
    let sizes: Vec<u64> =
        result["sizes"].as_array().unwrap().iter().map(|row| row["bytes"].as_u64().unwrap()).collect();
    assert_eq!(sizes, (12..=21).map(|bit| 1 << bit).collect::<Vec<u64>>());
    assert!(result["probe"]["warnings"][0].as_str().unwrap().contains("A buffer of 2 MiB"));
}

#[test]
fn nodes_that_the_live_machine_lacks_are_null_with_a_reason() {
    let live = json(&[])["sizes"][0]["cpu_node"].as_u64().unwrap();
    let root = sysroot(&[live, 1000]);
    let result = json(&["--sysroot", root.path().to_str().unwrap()]);
    let rows = result["rows"].as_array().unwrap();
    assert_eq!(rows.iter().map(|row| row["p50_ns"].is_null()).collect::<Vec<_>>(), [false, true, true, true]);
    assert_eq!(rows[1]["reason"], "the live machine has no memory on node 1000");
    assert_eq!(rows[2]["reason"], "the live machine has no CPUs on node 1000");
}

#[test]
fn measuring_nothing_fails_and_keeps_the_old_file() {
    let root = sysroot(&[1000]);
    let out = root.path().join("old.csv");
    fs::write(&out, "old").unwrap();
    probe(&["--sysroot", root.path().to_str().unwrap(), "-o", out.to_str().unwrap()]).assert().code(1);
    assert_eq!(fs::read_to_string(out).unwrap(), "old");
}

#[test]
fn the_extension_and_the_kind_pick_the_output() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("chart.SVG");
    probe(&["--kind", "CDF", "-o", out.to_str().unwrap()]).assert().success().stdout("");
    assert!(fs::read_to_string(out).unwrap().contains("Share of chains at or below"));
    assert!(stdout(&["--format", "csv", "--kind", "sizes"]).starts_with("cpu_node,mem_node,bytes,p50_ns\n"));
    probe(&["--kind", "cdf"]).assert().code(2);
}

#[test]
#[ignore = "needs the three-node guest"]
fn the_guest_is_measured_within_its_affinity_and_cpuset() {
    let script = "su user -c 'memlat probe --quick --format csv' 2>/dev/null
        cd /sys/fs/cgroup; echo +cpuset >cgroup.subtree_control
        mkdir a; echo 2-3 >a/cpuset.cpus; echo 1-2 >a/cpuset.mems; echo $$ >a/cgroup.procs
        memlat probe --quick --format csv 2>/dev/null";
    let measured: Vec<String> = Sandbox::new()
        .in_guest(&[], script)
        .lines()
        .filter(|row| row.split(',').nth(3).is_some_and(|median| median.parse::<f64>().is_ok()))
        .map(|row| row[..3].to_owned())
        .collect();
    assert_eq!(measured, ["0,0", "0,1", "0,2", "1,0", "1,1", "1,2", "1,1", "1,2"]);
}
