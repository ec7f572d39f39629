//! `report` on generated and real perf.data files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Stdio;

use memlat_fixtures::{Format, Machine, Sample, Server, bits, source};
use serde_json::{Value, json};

use crate::support::{MEMLAT, Sandbox, shared, stderr, stdout, succeeded, sum};

/// Sparse ids, and a node without CPUs.
fn odd_machine() -> Machine {
    Machine::with_nodes(vec![(0, vec![0, 2]), (8, vec![1, 3]), (252, vec![])])
}

/// A few samples whose every figure can be worked out by hand.
fn small(sandbox: &Sandbox) {
    let mut file = sandbox.perf_data("perf.data", odd_machine(), Format::default());
    file.exec(1, 10, "solver");
    file.fork(2, 10, 10, 11);
    file.name(3, 10, 11, "\x1b[2J=evil");
    file.map(4, 10, 0x10000..0x90000, "rw-p", ("/data/table.bin", 5, 0));
    file.lost(5, 7);
    let samples = [
        (0, 0, 10, Some(0), source::L1, 40, 3),
        (1, 0, 10, Some(0), source::LOCAL_DRAM, 200, 1),
        (2, 1, 11, Some(0), source::REMOTE_DRAM, 400, 4),
        (6, 1, 11, Some(252), source::PMEM, 900, 1),
        (6, 1, 11, None, source::L3, 0, 1),
        (7, 0, 10, Some(8), source::STORE, 0, 50),
    ];
    for (index, (second, cpu, tid, home, source, latency, period)) in (0..).zip(samples) {
        let address = home.map_or(0, |_| 0x10008 + index * 0x1000);
        let physical = home.map_or(0, |home| file.machine.physical(home, address));
        file.sample(&Sample {
            time: 100 + second * 1_000_000_000,
            cpu,
            pid: 10,
            tid,
            address,
            physical,
            latency,
            period,
            source,
            ..Sample::default()
        });
    }
    file.finish();
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn counts_and_sums_are_exact_and_percentiles_within_one_percent() {
    let sandbox = Sandbox::new();
    let mut file = sandbox.perf_data("perf.data", odd_machine(), Format::default());
    let mut rng = fastrand::Rng::with_seed(4);
    let mut expected = BTreeMap::<_, Vec<(u64, u64)>>::new();
    for time in 1..40_000 {
        let (cpu, home, address) = (rng.u32(..4), [0, 8, 252][rng.usize(..3)], rng.u64(4096..1 << 40));
        let node = cpu % 2 * 8;
        let (source, level) = match home {
            252 => (source::PMEM, "pmem"),
            _ if home == node => (source::LOCAL_DRAM, "local-dram"),
            _ if rng.u8(..100) == 0 => (source::REMOTE_HITM, "remote-cache"),
            _ => (source::REMOTE_DRAM, "remote-dram"),
        };
        let (latency, period) = (rng.u32(100..300) * rng.u32(1..40), rng.u64(1..500));
        file.sample(&Sample {
            time,
            cpu,
            address,
            physical: file.machine.physical(home, address),
            latency,
            period,
            source,
            ..Sample::default()
        });
        expected.entry((node.into(), home.into(), level)).or_default().push((latency.into(), period));
    }
    file.finish();
    sandbox.text(&["export", "perf.data", "-o", "memlat.mlat"]);
    let rows = sandbox.rows(&["report", "perf.data", "--by", "cpu-node,mem-node,level"]);
    assert_eq!(rows, sandbox.rows(&["report", "--by", "cpu-node,mem-node,level"]));
    assert_eq!(rows.len(), expected.len());
    for row in &rows {
        let number = |name: &str| row[name].as_u64().unwrap();
        let mut samples = expected[&(number("cpu_node"), number("mem_node"), row["level"].as_str().unwrap())].clone();
        samples.sort_unstable();
        assert_eq!(number("samples"), samples.len() as u64);
        assert_eq!(number("latency_sum"), samples.iter().map(|(latency, _)| latency).sum::<u64>());
        assert_eq!(number("latency_max"), samples[samples.len() - 1].0);
        let total: u64 = samples.iter().map(|(_, period)| period).sum();
        for percent in [50, 90, 99] {
            let mut reached = 0;
            let (exact, _) = samples
                .iter()
                .find(|(_, period)| {
                    reached += period;
                    reached * 100 >= total * percent
                })
                .unwrap();
            assert!(number(&format!("latency_p{percent}")).abs_diff(*exact) * 100 <= *exact, "{row}");
        }
    }
    assert_eq!(sandbox.rows(&["report"]), sandbox.rows(&["report", "--by", "cpu-node,mem-node"]));
}

#[test]
fn shares_are_weighted_and_unknown_is_null() {
    let sandbox = Sandbox::new();
    small(&sandbox);
    let report = sandbox.json(&["report", "perf.data", "--by", "Locality"]);
    let rows = report["rows"].as_array().unwrap();
    assert_eq!(column(rows, "locality"), json!(["remote", "cpuless", "local", null]));
    assert_eq!(column(rows, "share"), json!([0.4, 0.1, 0.4, 0.1]));
    assert_eq!(column(rows, "latency_mean"), json!([400.0, 900.0, 80.0, null]));
    assert_eq!(column(rows, "latency_sum"), json!([400, 900, 240, null]));
    let about = ["source", "ldlat", "samples", "lost", "complete"].map(|name| report["recording"][name].clone());
    assert_eq!(about, [json!("pebs"), json!(30), json!(6), json!(7), json!(true)]);
    let csv = sandbox.text(&["report", "perf.data", "--by", "mem_node", "--format", "CSV"]);
    assert_eq!(csv.lines().last(), Some(",1,0.1,,,,,,,,true"));
}

#[test]
fn where_takes_lists_negation_unknown_and_comparisons() {
    let sandbox = Sandbox::new();
    small(&sandbox);
    let cases: [(&[&str], f64); 14] = [
        (&[], 5.0),
        (&["op=store"], 1.0),
        (&["op!=store"], 5.0),
        (&["level=L1, remote-dram"], 2.0),
        (&["mem-node!=0"], 2.0),
        (&["mem-node=unknown"], 1.0),
        (&["cpu-node=8", "latency>400"], 1.0),
        (&["latency <= 400"], 3.0),
        (&["time<2s"], 2.0),
        (&["time=6"], 2.0),
        (&["thread=solver"], 2.0),
        (&["process=10", "thread=11"], 3.0),
        (&["mapping=table.bin"], 4.0),
        (&["page=0x11fff"], 1.0),
    ];
    for (terms, samples) in cases {
        let terms = terms.iter().flat_map(|term| ["--where", term]);
        let arguments: Vec<&str> = ["report", "perf.data", "--by", "cpu"].into_iter().chain(terms).collect();
        let rows = sandbox.rows(&arguments);
        assert_eq!((sum(&rows, "samples", |_| true), sum(&rows, "share", |_| true)), (samples, 1.0), "{arguments:?}");
    }
}

#[test]
fn the_summary_says_what_where_has_done() {
    let sandbox = Sandbox::new();
    small(&sandbox);
    assert!(sandbox.text(&["report", "perf.data", "--where", "cpu=99"]).contains("No sampled load meets the terms"));
    let stores = sandbox.json(&["report", "perf.data", "--where", "op=store"]);
    assert_eq!(stores["recording"]["share_of"], "sampled operations");
}

#[test]
fn keys_bring_the_columns_of_the_contract() {
    let sandbox = Sandbox::new();
    small(&sandbox);
    let row =
        &sandbox.rows(&["report", "perf.data", "--by", "line,mapping,thread,time,host,rank", "--interval", "500ms"])[0];
    let expected = json!({
        "line": "0x12000", "process": 10, "process_name": "solver", "mapping": "/data/table.bin", "start": "0x10000", "end": "0x90000",
        "thread": 11, "thread_name": "\x1b[2J=evil", "time": 2.0, "host": "generated", "rank": null,
    });
    expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(row.get(name), Some(value), "{name}"));
    assert!(!sandbox.text(&["report", "perf.data", "--by", "command"]).contains('\x1b'));
}

#[test]
fn the_summary_reads_as_it_should() {
    let sandbox = Sandbox::new();
    Server { machine: odd_machine(), samples: 20_000, threads: 4, ..Server::default() }
        .write(sandbox.create("perf.data"));
    insta::assert_snapshot!(sandbox.text(&["report", "perf.data"]));
    let table = sandbox.text(&["report", "perf.data", "--by", "page"]);
    assert_eq!(table.lines().filter(|line| line.starts_with("  0x")).count(), 20);
    assert!(table.contains(" more)"));
}

#[test]
fn a_file_without_physical_addresses_shows_levels_by_node() {
    let sandbox = Sandbox::new();
    let format = Format { sample_type: bits::USUAL & !bits::PHYS_ADDR, ..Format::default() };
    Server { format, samples: 1000, ..Server::default() }.write(sandbox.create("perf.data"));
    let text = sandbox.text(&["report", "perf.data"]);
    assert!(text.contains("Loads by level and CPU node") && text.contains("--phys-data"), "{text}");
    assert!(sandbox.rows(&["report", "perf.data"]).iter().all(|row| row["mem_node"].is_null()));
}

#[test]
fn standard_input_can_be_a_file_or_a_pipe() {
    let sandbox = Sandbox::new();
    for is_pipe in [false, true] {
        Server { format: Format { is_pipe, ..Format::default() }, samples: 3000, ..Server::default() }
            .write(sandbox.create("perf.data"));
        let expected = sandbox.text(&["report", "perf.data"]);
        let redirected = sandbox
            .command(MEMLAT)
            .args(["report", "-"])
            .stdin(File::open(sandbox.path("perf.data")).unwrap())
            .output();
        let piped = sandbox.command("sh").args(["-c", "cat perf.data | \"$0\" report -", MEMLAT]).output();
        assert_eq!([redirected, piped].map(|output| stdout(&succeeded(output.unwrap()))), [expected.clone(), expected]);
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let sandbox = Sandbox::new();
    Server { samples: 5000, ..Server::default() }.write(sandbox.create("perf.data"));
    for format in ["json", "csv"] {
        let mut command = sandbox.command(MEMLAT);
        command
            .args(["report", "perf.data", "--by", "line", "--format", format])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        drop(child.stdout.take());
        assert_eq!(stderr(&succeeded(child.wait_with_output().unwrap())), "");
    }
}

#[test]
fn bad_input_names_its_cause() {
    let sandbox = Sandbox::new();
    small(&sandbox);
    fs::write(sandbox.path("empty"), "").unwrap();
    fs::write(sandbox.path("text"), "samples,latency\n1,2\n").unwrap();
    fs::write(sandbox.path("cut"), &fs::read(sandbox.path("perf.data")).unwrap()[..150]).unwrap();
    fs::write(sandbox.path("future"), b"\x89MLAT\r\n\x1a\x09\0\0\0").unwrap();
    fs::write(sandbox.path("kept.json"), "earlier").unwrap();
    sandbox.refuses(&["report"], 1, "memlat record");
    sandbox.refuses(&["report", "empty", "-o", "kept.json"], 1, "is empty");
    assert_eq!(fs::read(sandbox.path("kept.json")).unwrap(), b"earlier");
    sandbox.refuses(&["report", "text"], 1, "neither a .mlat recording nor a perf.data");
    sandbox.refuses(&["report", "cut"], 1, "cut off");
    sandbox.refuses(&["report", "future"], 1, "format version 9");
    sandbox.refuses(&["report", "."], 1, "directory");
    sandbox.refuses(&["report", "perf.data", "-o", "missing/out.txt"], 1, "cannot write missing/out.txt");
    sandbox.refuses(&["report", "perf.data", "-o", "/dev/full"], 1, "No space left");
    sandbox.refuses(&["report", "perf.data", "-o", "./perf.data"], 2, "is an input too");
    fs::copy(sandbox.path("perf.data"), sandbox.path("other")).unwrap();
    sandbox.refuses(&["report", "perf.data", "-o", "other"], 2, "is a recording, and would be lost");
    sandbox.refuses(&["report", "perf.data", "-o", "new.mlat"], 2, "writes text, json, csv, html, not .mlat");
    sandbox.refuses(&["sharing", "perf.data", "-o", "lines.HTML"], 2, "not .html");
    sandbox.refuses(&["report", "perf.data", "--by", "levle"], 2, "did you mean level");
    sandbox.refuses(&["report", "perf.data", "--where", "level=l9"], 2, "it takes l1, lfb");
    sandbox.refuses(&["report", "perf.data", "--where", "latency"], 2, "quote it");
    sandbox.refuses(&["report", "perf.data", "--where", "cpu>1"], 2, "only latency and time");
}

#[test]
#[ignore = "needs ../shared"]
fn real_recordings_have_the_counts_and_sums_that_perf_reads() {
    let sandbox = Sandbox::new();
    let expected: Value =
        serde_json::from_reader(File::open(shared("data/recordings/memory/expected.json")).unwrap()).unwrap();
    for (name, expected) in expected.as_object().unwrap() {
        let original = shared(&format!("data/recordings/memory/{name}"));
        sandbox.text(&["export", &original, "-o", "converted.mlat"]);
        assert_eq!(sandbox.text(&["report", &original]), sandbox.text(&["report", "converted.mlat"]));
        for file in [&original, "converted.mlat"] {
            let by = |key: &str, rows: Vec<Value>, value: fn(&Value) -> Value| -> Value {
                rows.iter().map(|row| (row[key].as_str().unwrap().to_owned(), value(row))).collect()
            };
            let levels = sandbox.rows(&["report", file, "--by", "level"]);
            assert_eq!(
                by("level", levels, |row| json!({"samples": row["samples"], "latency_sum": row["latency_sum"]})),
                expected["loads_by_level"]
            );
            assert_eq!(
                by("line", sandbox.rows(&["sharing", file]), |row| row["hitm"].clone()),
                expected["hitm_by_line"]
            );
            let stores = sum(&sandbox.rows(&["report", file, "--by", "op"]), "samples", |row| row["op"] == "store");
            assert_eq!(Some(stores), expected["stores"].as_f64());
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_other_recording_is_explained() {
    let files: Vec<_> =
        fs::read_dir(shared("data/recordings/other")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 20);
    for file in files {
        let output = Sandbox::new().run(&["report", file.to_str().unwrap()]);
        let said = stderr(&output);
        let names_events = said.contains("cycles") || said.contains("cache-references");
        assert!(
            output.status.code() == Some(1)
                && said.contains("no memory samples")
                && names_events
                && said.contains("perf mem record"),
            "{said}"
        );
    }
}
