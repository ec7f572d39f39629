//! What newer processors put into a sample, on generated files, and the machine's own counters wherever it has any.

use std::path::Path;

use memlat_fixtures::{Format, Machine, Sample, bits, source};
use serde_json::Value;

use crate::support::{Sandbox, may_sample, stderr, stdout, succeeded};

const SKYLAKE: &str = "GenuineIntel,6,85,4";
const SAPPHIRE_RAPIDS: &str = "GenuineIntel,6,143,8";

/// The generator makes each instruction's latency 9 cycles more than its cache's.
fn rows_by_level(cpuid: &str) -> Vec<Value> {
    let sandbox = Sandbox::new();
    let machine = Machine { cpuid: cpuid.to_owned(), ..Machine::regular(1, 2) };
    let mut file = sandbox.perf_data("perf.data", machine, Format::default());
    for (source, latency, period) in [(source::L3, 50, 1), (source::L3, 90, 3), (source::LOCAL_DRAM, 200, 1)] {
        file.sample(&Sample { time: 9, address: 0x7000, source, latency, period, ..Sample::default() });
    }
    file.finish();
    sandbox.text(&["export", "perf.data", "-o", "converted.mlat"]);
    let [direct, converted] =
        ["perf.data", "converted.mlat"].map(|file| sandbox.rows(&["report", file, "--by", "level"]));
    assert_eq!(direct, converted);
    direct
}

#[test]
fn the_instructions_latency_is_shown_where_the_processor_has_two() {
    let means: Vec<_> =
        rows_by_level(SAPPHIRE_RAPIDS).iter().map(|row| row["instruction_latency_mean"].as_f64()).collect();
    assert_eq!(means, [Some(89.0), Some(209.0)]);
    assert!(rows_by_level(SKYLAKE)[0].get("instruction_latency_mean").is_none());
}

#[test]
fn a_stack_is_right_wherever_the_interrupt_came() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("grid.c", &["-O0", "-no-pie", "-Wl,--build-id=0x0102030405060708"]);
    let symbols = stdout(&succeeded(sandbox.command("nm").arg(&program).output().unwrap()));
    let inside = |function: &str| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {function}"))).unwrap();
        u64::from_str_radix(&line[..16], 16).unwrap() + 8
    };
    let [main, work, step, now] = ["main", "work", "step", "now"].map(inside);
    let format = Format { sample_type: bits::USUAL | bits::CALLCHAIN, ..Format::default() };
    let mut file = sandbox.perf_data("perf.data", Machine::regular(1, 2), format);
    file.map(1, 10, 0x40_0000..0x41_0000, "r-xp", (&program, 7, 0));
    file.build_id(&program, &[1, 2, 3, 4, 5, 6, 7, 8]);
    // The sample is in `step`. The interrupt comes in it, after its return, or in a function that it has called.
    let chains: [&[u64]; 3] = [&[step + 4, work, main], &[work, main], &[now, step + 4, work, main]];
    for chain in chains {
        let sample = Sample { time: 9, pid: 10, tid: 10, ip: step, address: 0x7000, latency: 1, ..Sample::default() };
        file.sample(&Sample { source: source::L3, interrupted_at: Some(chain[0]), callers: &chain[1..], ..sample });
    }
    file.finish();
    sandbox.text(&["export", "perf.data", "-o", "stacks.folded"]);
    let stacks = std::fs::read_to_string(sandbox.path("stacks.folded")).unwrap();
    assert!(stacks.lines().count() == 1 && stacks.contains("main;work;step "), "{stacks}");
}

fn has_counters() -> bool {
    ["cpu", "cpu_core"].iter().any(|pmu| Path::new("/sys/bus/event_source/devices").join(pmu).exists())
}

/// Without a PMU only the page faults are compared.
#[test]
#[ignore = "needs perf"]
fn stat_counts_what_perf_stat_counts() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("known_counts.c", &["-O1"]);
    let workload = ["--", &program, "20000", "1"];
    let events = ["page-faults:u", "instructions:u", "branches:u"];
    for event in &events[..if has_counters() { events.len() } else { 1 }] {
        let perf = sandbox.command("perf").args(["stat", "--no-scale", "-x", ",", "-e", event]).args(workload).output();
        // A hybrid processor has a line for each core type, and one that was never used has no number.
        let lines = stderr(&succeeded(perf.unwrap()));
        let theirs: f64 = lines.lines().filter_map(|line| line.split(',').next()?.parse::<f64>().ok()).sum();
        if theirs == 0.0 {
            assert_ne!(*event, events[0], "{lines}");
            eprintln!("perf cannot count {event} here: {lines}");
            continue;
        }
        sandbox.text(&[&["stat", "-o", "counts.json", "-e", event], &workload[..]].concat());
        let counts: Value = serde_json::from_slice(&std::fs::read(sandbox.path("counts.json")).unwrap()).unwrap();
        let ours = counts["rows"][0]["value"].as_f64().unwrap_or(f64::NAN);
        assert!((ours / theirs - 1.0).abs() < 0.1, "{event}: perf has {theirs}, and memlat {counts}");
    }
}
