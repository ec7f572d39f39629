//! `memlat diff`.

use std::fs;

use memlat_analysis::model::ids::CpuId;
use memlat_analysis::model::sideband::{FileId, MmapRecord, Origin, Protection, Sideband, Touch};
use memlat_fixtures::{Format, Server, Solver};
use serde_json::Value;

use crate::plot::{with_solver, write_faults, write_without_homes};
use crate::support::{MEMLAT, Sandbox, may_sample, stderr, succeeded};

/// With solver.data, and fixed.data from after its fix.
fn with_fix() -> Sandbox {
    let sandbox = with_solver();
    Solver { samples: 30_000, fills_in_parallel: true, seed: 2, ..Solver::default() }
        .write(sandbox.create("fixed.data"));
    sandbox
}

fn overall<'a>(diff: &'a Value, figure: &str) -> &'a Value {
    diff["rows"].as_array().unwrap().iter().find(|row| row["by"] == "overall" && row["figure"] == figure).unwrap()
}

#[track_caller]
fn assert_no_alarm(sandbox: &Sandbox, before: &str, after: &str) {
    let text = sandbox.text(&["diff", before, after, "--fail-if", "remote_share>+0.05"]);
    assert!(text.contains("no clear change"), "{text}");
}

/// For live runs, whose seconds really differ when the machine is busy or emulated.
#[track_caller]
fn assert_no_alarm_but_in_seconds(sandbox: &Sandbox, before: &str, after: &str) {
    let rows = sandbox.rows(&["diff", before, after, "--fail-if", "remote_share>+0.05"]);
    let is_time = |row: &&Value| row["figure"] == "cpu_seconds" || row["figure"] == "wall_seconds";
    let judged: Vec<&Value> = rows.iter().filter(|row| !is_time(row)).collect();
    assert!(!judged.is_empty());
    judged.iter().for_each(|row| assert_ne!(row["clear"], true, "{row}"));
}

#[test]
fn a_fix_shows_and_objects_match_across_addresses() {
    let sandbox = with_fix();
    let diff = sandbox.json(&["diff", "solver.data", "fixed.data", "--chart", "both.svg"]);
    let remote = overall(&diff, "remote_share");
    assert!(remote["clear"] == true && remote["change_high"].as_f64().unwrap() < -0.05, "{remote}");
    assert_eq!(overall(&diff, "memory_share")["clear"], false);

    let by_locality = sandbox.rows(&["report", "solver.data", "--by", "locality", "--where", "reach=memory"]);
    assert_eq!(remote["before"], by_locality.iter().find(|row| row["locality"] == "remote").unwrap()["share"]);

    let rows = diff["rows"].as_array().unwrap().iter();
    let means = rows.filter(|row| row["by"] == "object" && row["figure"] == "latency_mean");
    let clear: Vec<_> = means.map(|row| (row["object"].as_str().unwrap(), row["clear"] == true)).collect();
    assert_eq!(clear, [("grid", true), ("index", false), ("totals", false)]);
    let chart = fs::read_to_string(sandbox.path("both.svg")).unwrap();
    assert!(chart.contains("\nbefore\n") && chart.contains("\nafter\n"));
    assert!(sandbox.text(&["diff", "solver.data", "fixed.data", "--format", "csv"]).starts_with("by,cpu_node,"));
}

#[test]
fn other_samples_of_the_same_program_raise_no_alarm() {
    let sandbox = with_solver();
    for (seed, samples) in (2..).zip([100, 300, 1000, 3000, 10_000]) {
        Solver { samples, seed, ..Solver::default() }.write(sandbox.create("again.data"));
        assert_no_alarm(&sandbox, "solver.data", "again.data");
    }
}

#[test]
fn a_gate_fails_only_in_its_direction_and_past_its_limit() {
    let sandbox = with_fix();
    let worse = |rule| ["diff", "fixed.data", "solver.data", "--fail-if", rule];
    for rule in ["remote_share>+0.05", " Remote-Share > +5% ", "latency_p90>+20%", "latency_mean>=+10"] {
        sandbox.refuses(&worse(rule), 1, "fails: ");
    }
    for rule in ["remote_share>+0.3", "remote_share<-0.05", "latency_p90>+80%"] {
        assert_eq!(stderr(&succeeded(sandbox.run(&worse(rule)))), "");
    }
    sandbox.refuses(&worse("latency_p50>+0"), 0, "identical runs can differ by as much");
    for (rule, cause) in [
        ("remote_share>0.05", "takes a +"),
        ("remote>+1", "latency_p99"),
        ("remote_share>+5", "+0.05"),
        ("remote_share", "quote"),
    ] {
        sandbox.refuses(&worse(rule), 2, cause);
    }
}

#[test]
fn a_closed_pipe_does_not_open_the_gate() {
    let (sandbox, (reader, writer)) = (with_fix(), std::io::pipe().unwrap());
    drop(reader);
    let mut diff = sandbox.command(MEMLAT);
    diff.args(["diff", "fixed.data", "solver.data", "--fail-if", "remote_share>+0.05"]).stdout(writer);
    assert_eq!(diff.output().unwrap().status.code(), Some(1));
}

#[test]
fn a_gate_on_an_unknown_figure_fails() {
    let sandbox = with_solver();
    write_without_homes(&sandbox, "plain.data");
    write_faults(&sandbox, "faults.mlat", &[]);
    Solver { samples: 10, ..Solver::default() }.write(sandbox.create("short.data"));
    let gate = |before, after, rule| ["diff", before, after, "--fail-if", rule];
    sandbox.refuses(&gate("solver.data", "plain.data", "remote_share>+0.05"), 1, "--phys-data");
    sandbox.refuses(&gate("solver.data", "short.data", "remote_share>+0.05"), 1, "too few samples");
    sandbox.refuses(&gate("faults.mlat", "faults.mlat", "latency_p50>+5%"), 1, "does not measure it");
}

#[test]
fn homes_that_one_side_lacks_are_no_change() {
    let sandbox = Sandbox::new();
    write_without_homes(&sandbox, "plain.data");
    Server { samples: 5000, ..Server::default() }.write(sandbox.create("homes.data"));
    let diff = sandbox.json(&["diff", "homes.data", "plain.data"]);
    assert!(overall(&diff, "remote_share")["after"].is_null());
    assert_eq!(diff["clear_changes"], 0);
}

#[test]
fn how_far_first_touches_happen_to_reach_is_no_change() {
    let sandbox = Sandbox::new();
    for (name, touched_pages) in [("most.mlat", 900), ("half.mlat", 500)] {
        let map = |start, end, path, protection| {
            let (file, origin) = (FileId::named(path), Origin::Kernel);
            Sideband::Mmap(MmapRecord {
                time: 1,
                pid: 7,
                start,
                end,
                offset: 0,
                file,
                build_id: None,
                protection,
                shared: false,
                origin,
            })
        };
        let touch = |page: u64| {
            let (cpu, page_size, frames) = (CpuId(0), Some(4096), vec![1 << 30]);
            Sideband::Touch(Touch { time: 2, pid: 7, tid: 7, cpu, address: page << 12, period: 1, page_size, frames })
        };
        let maps = [
            map(0, 8 << 20, FileId::ANONYMOUS, Protection::DATA),
            map(1 << 30, 2 << 30, "/generated/app", Protection::CODE),
        ];
        write_faults(&sandbox, name, &Vec::from_iter(maps.into_iter().chain((1..=touched_pages).map(touch))));
    }
    let diff = sandbox.json(&["diff", "most.mlat", "half.mlat", "--work", "1,1"]);
    let rest = diff["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["object"] == "[anon]" && row["figure"] == "share")
        .unwrap();
    assert!(rest["change"].as_f64() > Some(0.39) && diff["clear_changes"] == 0, "{diff}");
}

#[test]
fn totals_are_compared_once_the_work_is_given() {
    let sandbox = Sandbox::new();
    for (name, seed) in [("a.data", 2), ("b.data", 3), ("c.data", 4), ("d.data", 5)] {
        Solver { samples: 5000, seed, ..Solver::default() }.write(sandbox.create(name));
    }
    let gate = ["diff", "a.data", "b.data", "--vs", "c.data", "d.data", "--fail-if", "latency_cycles>+10%"];
    let with_work = |work| [&gate[..], &["--work", work]].concat();
    sandbox.refuses(&gate, 1, "--work N,M");
    sandbox.refuses(&with_work("2k,1k"), 1, "fails: latency_cycles");
    sandbox.refuses(&with_work("1,2,3"), 2, "each of the 4 runs");
    sandbox.refuses(&with_work("1,0"), 2, "above 0");
    sandbox.refuses(&["diff", "a.data", "b.data", "c.data"], 2, "--vs");
    let diff = sandbox.json(&with_work("5,5,5,5"));
    assert!(diff["after"]["runs"] == 2 && overall(&diff, "cpu_seconds")["before"].is_null(), "{diff}");
}

#[test]
fn a_finding_that_the_fix_cured_is_gone() {
    let sandbox = with_fix();
    let status = |before, after| {
        let diff = sandbox.json(&["diff", before, after]);
        diff["findings"].as_array().unwrap().iter().find(|found| found["object"] == "/generated/grid").unwrap()["status"].clone()
    };
    assert_eq!(status("solver.data", "fixed.data"), "gone");
    assert_eq!(status("fixed.data", "solver.data"), "new");
    assert_eq!(status("solver.data", "solver.data"), "remains");
}

#[test]
fn a_recorded_command_is_a_whole_run_with_its_seconds() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.text(&["record", "--source", "faults", "-o", "whole.mlat", "--", "true"]);
    sandbox.text(&["record", "--source", "faults", "-o", "part.mlat", "--delay", "1ms", "--", "sleep", "0.05"]);
    let diff = sandbox.json(&["diff", "whole.mlat", "whole.mlat"]);
    assert!(diff["basis"] == "whole-runs" && overall(&diff, "cpu_seconds")["change_high"].is_f64(), "{diff}");
    assert!(sandbox.json(&["diff", "whole.mlat", "part.mlat"])["basis"].is_null());
}

#[test]
fn unlike_recordings_are_refused() {
    let sandbox = with_solver();
    write_faults(&sandbox, "faults.mlat", &[]);
    let format = Format { event: ("cpu/mem-loads,ldlat=200/P", 4, 0x1cd, 200), ..Format::default() };
    Server { samples: 100, format, ..Server::default() }.write(sandbox.create("slow.data"));
    sandbox.refuses(&["diff", "solver.data", "faults.mlat"], 1, "the source faults");
    sandbox.refuses(&["diff", "solver.data", "slow.data"], 1, "a threshold of 200");
}

#[test]
#[ignore = "needs a minute"]
fn identical_real_runs_raise_no_alarm() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    for _ in 0..10 {
        for name in ["a.mlat", "b.mlat"] {
            sandbox.text(&[
                "record",
                "--source",
                "timer",
                "-o",
                name,
                "--",
                MEMLAT,
                "scenario",
                "healthy",
                "--seconds",
                "1",
            ]);
        }
        assert_no_alarm_but_in_seconds(&sandbox, "a.mlat", "b.mlat");
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_fixed_first_touch_shows_in_the_guest_and_identical_runs_do_not() {
    let sandbox = Sandbox::new();
    let grid = sandbox.compile("grid.c", &["-O2", "-g"]);
    // Exact interrupts make the emulator slow, so the timer attaches once the grid is filled, and ticks seldom.
    let script = "
        echo 0 > /proc/sys/kernel/numa_balancing
        for fill in serial parallel; do
            grid $fill 100 &
            until [ $(cut -d' ' -f2 /proc/$!/statm) -gt 32768 ]; do sleep 0.2; done
            memlat record --source timer --freq 20 -o /out/$fill.mlat -p $! -- precise sleep 15
            kill $!; wait $! || true
        done
        # With huge pages, most faults are at the grid's unaligned end, which falls to either thread.
        echo never > /sys/kernel/mm/transparent_hugepage/enabled
        for run in 0 1 2 3 4; do memlat record --source faults -o /out/$run.mlat -- grid parallel 0; done";
    sandbox.in_guest(&[&grid], script);
    sandbox.refuses(
        &["diff", "parallel.mlat", "serial.mlat", "--fail-if", "remote_share>+0.2"],
        1,
        "fails: remote_share",
    );
    for (first, second) in (0..5).flat_map(|first| (first + 1..5).map(move |second| (first, second))) {
        assert_no_alarm_but_in_seconds(&sandbox, &format!("{first}.mlat"), &format!("{second}.mlat"));
    }
}
