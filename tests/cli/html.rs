//! `memlat report --format html`.

use std::fs;

use memlat_fixtures::{Format, Machine, Sample, Solver, source};
use serde_json::{Value, json};

use crate::plot::{with_solver, write_faults, write_without_homes};
use crate::support::{Sandbox, may_sample, shared, stderr, stdout, succeeded};

const CHROMIUM_FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --user-data-dir=profile --enable-logging=stderr --dump-dom";

fn page(sandbox: &Sandbox, arguments: &[&str]) -> String {
    sandbox.text(&[&["report", "-o", "report.html"], arguments].concat());
    fs::read_to_string(sandbox.path("report.html")).unwrap()
}

#[test]
fn the_page_has_what_the_text_has() {
    let sandbox = with_solver();
    let page = page(&sandbox, &["solver.data", "--where", "time<4s"]);
    assert_eq!(page, sandbox.text(&["report", "solver.data", "--where", "time<4s", "--format", "HTML"]));
    let report = sandbox.json(&["report", "solver.data", "--where", "time<4s"]);
    assert!(page.contains(report["findings"][0]["evidence"].as_str().unwrap()));
    let sections = ["findings", "machine", "matrix", "distribution", "timeline", "objects", "code", "lines"];
    assert!(sections.map(|id| page.find(&format!("<section id=\"{id}\"")).unwrap()).is_sorted());
    sandbox.refuses(&["report", "solver.data", "--by", "level", "-o", "levels.html"], 2, "--by");
}

#[test]
fn what_is_missing_is_said() {
    let sandbox = with_solver();
    write_without_homes(&sandbox, "plain.data");
    write_faults(&sandbox, "faults.mlat", &[]);
    assert!(page(&sandbox, &["plain.data"]).contains("<code>--phys-data</code>"));
    assert!(!page(&sandbox, &["solver.data", "--where", "level=l3"]).contains("asks 0.0%"));
    assert!(!page(&sandbox, &["faults.mlat"]).contains("cycles"));
    assert!(page(&sandbox, &["solver.data", "--where", "cpu=99"]).contains("No sampled load meets"));
}

#[test]
fn many_nodes_and_long_names_of_markup_stay_under_5_mb() {
    let (sandbox, machine) = (Sandbox::new(), Machine::regular(32, 32));
    let mut file = sandbox.perf_data("wide.data", machine.clone(), Format::default());
    file.exec(1, 70, "</style><b>");
    for object in 1..=64 {
        let path = format!("/{object}{}", "<script>\"&\x1b".repeat(300));
        file.map(2, 70, object << 20..(object + 1) << 20, "rw-p", (&path, object, 0));
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for time in 0..60_000 {
        let address = rng.u64(1 << 20..65 << 20) >> rng.u8(..2) | 1 << 20;
        let (cpu, physical, latency) = (rng.u32(..32), machine.physical(rng.u32(..32), address), 30 << rng.u8(..12));
        let (source, time) = (source::REMOTE_HITM, 10 + time * 1000);
        file.sample(&Sample {
            time,
            cpu,
            pid: 70,
            tid: 70,
            address,
            physical,
            latency,
            period: 1,
            source,
            ..Sample::default()
        });
    }
    drop(file.finish());
    let page = page(&sandbox, &["wide.data"]);
    assert!(page.len() < 5_000_000, "{} bytes", page.len());
    assert!(page.matches("<script").count() == 1 && page.matches("</style>").count() == 1 && !page.contains('\x1b'));
    assert!(page.contains("&lt;script&gt;&quot;&amp;\\u{1b}"));
}

/// Opens the page in Chromium, checks what holds for every page, and returns what html_probe.js saw.
#[track_caller]
fn browse(sandbox: &Sandbox, recording: &str) -> Value {
    let probe = format!("<script type=\"module\">{}</script></body>", include_str!("html_probe.js"));
    fs::write(sandbox.path("probed.html"), page(sandbox, &[recording]).replace("</body>", &probe)).unwrap();
    let mut chromium = sandbox.command(std::env::var("MEMLAT_TEST_CHROMIUM").unwrap_or("chromium".to_owned()));
    chromium.args(CHROMIUM_FLAGS.split_whitespace()).args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    let output = succeeded(chromium.arg(sandbox.path("probed.html")).output().unwrap());
    // The page's policy turns any request into a message here.
    assert!(!stderr(&output).contains(":CONSOLE"), "{}", stderr(&output));
    let document = stdout(&output);
    let seen: Value =
        serde_json::from_str(document.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0).unwrap();
    assert_eq!((&seen["requests"], &seen["scripts"]), (&json!(0), &json!(2)));

    let samples = |rows: Vec<Value>| -> Value {
        rows.iter()
            .take(12)
            .map(|row| memlat_analysis::model::quantity::count(row["samples"].as_u64().unwrap()))
            .collect()
    };
    let in_cell = ["--where", "cpu-node=0", "--where", "mem-node=0", "--where", "reach=memory"];
    let in_cell = sandbox.rows(&[&["report", recording, "--by", "object"], &in_cell[..]].concat());
    assert_eq!(seen["cell"]["samples"], samples(in_cell));
    assert_eq!(seen["cell"]["chosen"], json!(["CPU node 0 → memory node 0"]));
    assert_eq!(seen["widened"], seen["whole"]);
    let costliest = &seen["whole"]["objects"][0];
    assert_eq!(seen["object"]["objects"], json!([costliest]));
    assert_eq!(seen["sorted"]["objects"].as_array().unwrap().last(), Some(costliest));
    assert!(seen["tip"][0].as_str().unwrap().contains("samples"));
    seen
}

#[test]
#[ignore = "needs Chromium"]
fn a_generated_machine_of_eight_nodes_in_chromium() {
    let sandbox = Sandbox::new();
    Solver { machine: Machine::regular(8, 64), samples: 50_000, ..Solver::default() }
        .write(sandbox.create("eight.data"));
    let seen = browse(&sandbox, "eight.data");
    assert_eq!(seen["sorted"]["objects"], json!(["/generated/totals", "/generated/index", "/generated/grid"]));
}

#[test]
#[ignore = "needs Chromium and ../shared"]
fn a_real_pebs_recording_in_chromium() {
    let seen = browse(&Sandbox::new(), &shared("data/recordings/memory/c2c-comet-lake.data"));
    assert_ne!(seen["cell"]["objects"], seen["whole"]["objects"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_timer_recording_with_a_function_named_script_in_chromium() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("markup.c", &["-O1"]);
    sandbox.text(&["record", "--source", "timer", "--", &program]);
    assert_eq!(browse(&sandbox, "memlat.mlat")["whole"]["functions"][0], "<script>");
}
