//! Findings and `sharing`, on generated PEBS files with known causes and on the real three-node kernel.

use std::fs::File;
use std::io::BufWriter;

use memlat_fixtures::{Format, Machine, PerfData, Sample, source};
use serde_json::Value;

use crate::support::Sandbox;

const GRID: u64 = 0x7000_0000_0000;
type Writer = PerfData<BufWriter<File>>;

/// CPU 0 is on node 0 and CPU 1 on node 1. Node 2 has none. Process 10 has a 1 GiB grid.
fn generate(fill: impl FnOnce(&mut Writer)) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut file = sandbox.perf_data(
        "perf.data",
        Machine::with_nodes(vec![(0, vec![0]), (1, vec![1]), (2, vec![])]),
        Format::default(),
    );
    file.exec(1, 10, "solver");
    file.map(2, 10, GRID..GRID + (1 << 30), "rw-p", ("//anon", 0, 0));
    fill(&mut file);
    file.finish();
    sandbox
}

/// Loads of a thread on a CPU, from pages on a node.
fn loads(file: &mut Writer, count: u64, (tid, cpu, home): (u32, u32, u32), source: u64) {
    for index in 0..count {
        let address = GRID + (index * 7919 * 4096 + u64::from(tid) * 64) % (1 << 30);
        let (physical, latency) = (file.machine.physical(home, address), if cpu == home { 200 } else { 400 });
        file.sample(&Sample {
            time: 10 + index,
            cpu,
            pid: 10,
            tid,
            address,
            physical,
            latency,
            period: 100,
            source,
            ..Sample::default()
        });
    }
}

fn dram(file: &mut Writer, count: u64, flows: &[(u32, u32, u32)]) {
    for &(tid, cpu, home) in flows {
        loads(file, count, (tid, cpu, home), if cpu == home { source::LOCAL_DRAM } else { source::REMOTE_DRAM });
    }
}

/// Contended loads, and as many stores if `writes`.
fn fight(file: &mut Writer, count: u64, (pid, tid): (u32, u32), address: u64, writes: bool) {
    for time in 10..10 + count {
        let sample = Sample {
            time,
            cpu: tid % 2,
            pid,
            tid,
            address,
            latency: 300,
            period: 100,
            source: source::REMOTE_HITM,
            ..Sample::default()
        };
        file.sample(&sample);
        if writes {
            file.sample(&Sample { source: source::STORE, latency: 0, ..sample });
        }
    }
}

fn kinds(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[track_caller]
fn expect(fill: impl FnOnce(&mut Writer), expected: &[&str], words: &str) -> Value {
    let report = generate(fill).json(&["report", "perf.data"]);
    assert_eq!(kinds(&report), expected, "{report}");
    assert!(report.to_string().contains(words), "{report}");
    report["findings"][0].clone()
}

#[test]
fn each_wrong_placement_gets_its_own_finding() {
    let misplaced = |file: &mut Writer| dram(file, 500, &[(10, 1, 0), (11, 1, 0)]);
    expect(misplaced, &["misplaced"], "--cpunodebind=1 --membind=1");
    expect(|file| dram(file, 200, &[(10, 1, 0), (11, 1, 0), (12, 1, 1)]), &["misplaced"], "lives elsewhere");
    let finding = expect(|file| dram(file, 500, &[(10, 0, 0), (11, 1, 0)]), &["shared-by-all"], "--interleave=0-1");
    // Half the loads take 400 cycles and would take 200, of a mean of 300.
    assert!((finding["saving"].as_f64().unwrap() - 1.0 / 3.0).abs() < 1e-9 && finding["share"] == 0.5, "{finding}");
    expect(|file| dram(file, 500, &[(10, 0, 0), (10, 1, 0)]), &["wandering-thread"], "Thread 10");
    expect(|file| loads(file, 500, (10, 0, 2), source::PMEM), &["slow-tier"], "--membind=0");
    expect(
        |file| loads(file, 500, (10, 0, 0), source::with_tlb_miss(source::LOCAL_DRAM)),
        &["tlb-misses"],
        "MADV_HUGEPAGE",
    );
    let jvm = |file: &mut Writer| {
        file.map(3, 10, 0x1000..0x2000, "r-xp", ("/opt/jdk/lib/server/libjvm.so", 4, 0));
        dram(file, 500, &[(10, 0, 0), (11, 1, 0)]);
    };
    expect(jvm, &["shared-by-all"], "-XX:+UseNUMA");
}

#[test]
fn healthy_cached_thin_and_spread_data_get_none() {
    expect(|file| dram(file, 500, &[(10, 0, 0), (11, 1, 1)]), &[], "Placement looks fine");
    expect(|file| loads(file, 500, (10, 1, 0), source::L3), &[], "Placement looks fine");
    expect(|file| dram(file, 12, &[(10, 1, 0)]), &[], "too few for a finding");
    expect(|file| dram(file, 12, &[(10, 1, 1)]), &[], "fine as far as 12 samples can tell");
    // Zen 3 reports another socket's cache without a snoop.
    expect(|file| loads(file, 500, (10, 1, 0), source::REMOTE_HITM & !(0x1f << 19)), &[], "stands out");
    expect(|file| dram(file, 500, &[(10, 0, 0), (10, 0, 1), (11, 1, 0), (11, 1, 1)]), &[], "each node reads all of it");
}

fn verdicts(fill: impl FnOnce(&mut Writer)) -> Vec<(String, u64)> {
    let rows = generate(fill).rows(&["sharing", "perf.data"]);
    rows.iter().map(|row| (row["verdict"].as_str().unwrap().to_owned(), row["hitm"].as_u64().unwrap())).collect()
}

#[test]
fn each_kind_of_sharing_gets_its_verdict() {
    let lines = |file: &mut Writer| {
        // The line, a thread, its offset, its samples, and whether it writes.
        let uses = [
            (0, 10, 0, 90, true),
            (0, 11, 4, 90, true),
            (1, 10, 8, 80, true),
            (1, 11, 8, 80, true),
            (2, 10, 0, 35, true),
            (2, 11, 0, 35, true),
            (2, 12, 32, 70, true),
            (3, 10, 0, 60, true),
            (3, 11, 16, 60, false),
            (4, 10, 0, 50, true),
            (4, 11, 0, 50, false),
            (5, 10, 0, 40, false),
            (5, 11, 0, 40, false),
            (6, 10, 0, 2, true),
            (6, 11, 8, 2, true),
        ];
        uses.into_iter().for_each(|(line, tid, offset, count, writes)| {
            fight(file, count, (10, tid), GRID + line * 64 + offset, writes)
        });
        dram(file, 50, &[(13, 0, 0)]);
    };
    let expected =
        [("false", 180), ("true", 160), ("mixed", 140), ("false", 120), ("true", 100), ("unclear", 80), ("unclear", 4)];
    assert_eq!(verdicts(lines), expected.map(|(verdict, hitm)| (verdict.to_owned(), hitm)));
    expect(lines, &["false-sharing", "true-sharing"], "Record with --stores");
    let offsets = generate(lines).json(&["sharing", "perf.data", "--limit", "1"])["offsets"].clone();
    assert_eq!(
        (&offsets[1]["offset"], &offsets[1]["writers"][0], &offsets[1]["cpu_nodes"][0]),
        (&4.into(), &11.into(), &1.into())
    );
}

#[test]
fn equal_addresses_of_two_processes_are_one_line_only_in_shared_memory() {
    let private = |file: &mut Writer| {
        file.fork(3, 10, 20, 20);
        [(10, 0), (20, 8)]
            .into_iter()
            .for_each(|(pid, offset)| fight(file, 30 + offset, (pid, pid), GRID + offset, true));
    };
    assert_eq!(verdicts(private), [("unclear".to_owned(), 38), ("unclear".to_owned(), 30)]);
    let shared = |file: &mut Writer| {
        file.map(3, 10, 0x10000..0x20000, "rw-s", ("/dev/shm/ring", 7, 0));
        file.map(3, 20, 0x50000..0x58000, "rw-s", ("/dev/shm/ring", 7, 0x8000));
        fight(file, 30, (10, 10), 0x18040, true);
        fight(file, 30, (20, 20), 0x50048, true);
    };
    assert_eq!(verdicts(shared), [("false".to_owned(), 60)]);
}

#[test]
#[ignore = "needs the guest"]
fn the_timer_finds_each_cause_on_a_real_kernel() {
    let sandbox = Sandbox::new();
    let grid = sandbox.compile("grid.c", &["-O2", "-g"]);
    // In single steps, the default rate of interrupts would leave the program almost no time. The recorder is
    // slow too, and the programs must outlast its delay for their pages to be found.
    let script = "
        echo 0 > /proc/sys/kernel/numa_balancing
        echo 2 > /proc/sys/kernel/perf_event_paranoid
        record() { name=$1; shift; su user -c \"precise memlat record -F 200 -o /out/$name.mlat -- $*\"; }
        record serial grid serial 6
        record parallel grid parallel 6
        record tier numactl --membind=2 grid parallel 6
        record bound numactl --membind=0 grid serial 6
        record interleaved numactl --interleave=0,1 grid serial 6
        record misplaced memlat scenario misplaced --size 64M --seconds 6
        record wandering memlat scenario wandering-thread --size 64M --seconds 6
        grid serial 30 & sleep 2; precise memlat record -o /out/attached.mlat -p $! --duration 5s";
    sandbox.in_guest(&[&grid], script);
    // These programs walk large arrays, which is a finding wherever the arrays lie.
    const OF_WALKS: [&str; 6] =
        ["random-access", "pointer-chasing", "small-pages", "strided-access", "cold-fields", "bandwidth-bound"];
    let cases: [(&str, &[&str]); 8] = [
        ("serial", &["serial-first-touch"]),
        ("parallel", &[]),
        ("tier", &["slow-tier"]),
        ("bound", &["shared-by-all"]),
        ("interleaved", &[]),
        ("misplaced", &["misplaced"]),
        ("wandering", &["wandering-thread"]),
        ("attached", &["shared-by-all"]),
    ];
    for (name, expected) in cases {
        let file = format!("{name}.mlat");
        let report = sandbox.json(&["report", &file]);
        let of_placement: Vec<&str> = kinds(&report).into_iter().filter(|kind| !OF_WALKS.contains(kind)).collect();
        assert_eq!(of_placement, expected, "{}", sandbox.text(&["report", &file]));
    }
    let serial = sandbox.json(&["report", "serial.mlat"]);
    let finding = &serial["findings"][kinds(&serial).iter().position(|&kind| kind == "serial-first-touch").unwrap()];
    assert!(finding["first_touch"].as_str().unwrap().starts_with("init") && finding["function"] == "step", "{finding}");
    assert!(sandbox.text(&["report", "parallel.mlat"]).contains("Placement looks fine"));
    assert!(sandbox.json(&["report", "interleaved.mlat"]).to_string().contains("interleaved over 2 nodes"));
    assert!(sandbox.text(&["report", "bound.mlat"]).contains("bind:0"));
}
