//! `stat` and `list` on the real kernel.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{MEMLAT, Sandbox, may_sample, shared, stderr, stdout, succeeded, sum};

/// The rows that `stat` wrote to standard error.
fn rows(sandbox: &Sandbox, arguments: &[&str]) -> Vec<Value> {
    parse(&stderr(&succeeded(sandbox.run(&[&["stat", "--format", "json"], arguments].concat()))))
}

fn parse(json: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(json).unwrap()["rows"].as_array().unwrap().clone()
}

fn total(rows: &[Value], name: &str) -> f64 {
    sum(rows, "value", |row| row["name"] == name)
}

/// A generated machine with an Intel core PMU that is really the kernel's software PMU, and a list for it.
fn write_machine_and_list(sandbox: &Sandbox, events: &str) {
    let files = [
        ("root/proc/cpuinfo", "vendor_id : GenuineIntel\ncpu family : 6\nmodel : 85\nstepping : 4\n"),
        ("root/sys/devices/system/cpu/online", "0"),
        ("root/sys/bus/event_source/devices/cpu/type", "1"),
        ("root/sys/bus/event_source/devices/cpu/format/event", "config:0-7"),
        (
            "lists/mapfile.csv",
            "Family-model,Version,Filename,EventType\nGenuineIntel-6-5[0-9],1,own,core\nGenuineIntel-6-55,1,later,core\n",
        ),
        ("lists/own/events.json", events),
    ];
    for (name, text) in files {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        fs::write(sandbox.path(name), text).unwrap();
    }
}

const LISTED: [&str; 4] = ["--sysroot", "root", "--events-dir", "lists"];

#[test]
fn page_faults_of_running_threads_and_children_are_exact() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("known_counts.c", &[]);
    let ((orders, mut give_order), (mut answers, answer)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let mut workload = sandbox.command(program).args(["1000", "3"]).stdin(orders).stdout(answer).spawn().unwrap();
    answers.read_exact(&mut [0]).unwrap();
    for split in [&[][..], &["--per", "cpu"]] {
        // The command lets one more round run, and ends when that has.
        let mut stat = sandbox.command(MEMLAT);
        stat.args(["stat", "-e", "page-faults", "--format", "json", "-p", &workload.id().to_string()]).args(split);
        stat.args(["--", "sh", "-c", "echo; read line"])
            .stdin(answers.try_clone().unwrap())
            .stdout(give_order.try_clone().unwrap());
        let rows = parse(&stderr(&succeeded(stat.output().unwrap())));
        assert_eq!(total(&rows, "page-faults"), 4000.0);
        assert!(rows.iter().all(|row| row["exact"] == true));
    }
    io::Write::write_all(&mut give_order, b"\n").unwrap();
    assert!(workload.wait().unwrap().success());
}

#[test]
#[ignore = "needs the guest"]
fn tracepoints_the_machine_and_a_cgroup_are_counted_exactly() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("known_counts.c", &[]);
    let script = "
        exec </dev/null
        stat() { out=$1; shift; memlat stat -o /out/$out.json -e Syscalls:SYS_ENTER_GETPPID \"$@\"; }
        stat none -- true 2>/out/unmounted || true
        mount -t tracefs tracefs /sys/kernel/tracing
        stat command -e 'syscalls:*_getppid' -- known_counts 500 2
        stat nodes --per node -a -- numactl --cpunodebind=1 known_counts 500 1
        echo +pids >/sys/fs/cgroup/cgroup.subtree_control
        mkdir /sys/fs/cgroup/job
        stat cgroup --cgroup job -- sh -c 'known_counts 7 1; echo $$ >/sys/fs/cgroup/job/cgroup.procs; known_counts 300 1'
        su user -c 'memlat stat -- true' 2>/out/forbidden || true
        sysctl kernel.perf_event_paranoid=2
        su user -c 'memlat stat --format json -- true' 2>/out/user.json";
    sandbox.in_guest(&[&program], script);
    let text = |name| fs::read_to_string(sandbox.path(name)).unwrap();
    let values = |name| parse(&text(name)).iter().map(|row| row["value"].clone()).collect::<Value>();
    assert!(text("unmounted").contains("mount -t tracefs"));
    assert_eq!(values("command.json"), json!([4000, 4000, 4000]));
    assert_eq!(values("nodes.json"), json!([0, 2000]));
    assert_eq!(values("cgroup.json"), json!([1200]));
    assert!(text("forbidden").contains("perf_event_paranoid is 3"));
    let user = parse(&text("user.json"));
    assert!(total(&user, "page-faults") > 0.0);
    assert!(user.iter().any(|row| row["name"] == "cpu-migrations" && row["value"].is_null()));
}

#[test]
fn the_command_keeps_its_output_and_its_status() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let output = sandbox.run(&["stat", "--", "sh", "-c", "echo mine; exit 7"]);
    assert_eq!((stdout(&output).as_str(), output.status.code()), ("mine\n", Some(7)));
    assert!(
        ["duration_time", "page-faults", "cpu-migrations", "numa_hit"]
            .iter()
            .all(|name| stderr(&output).contains(name))
    );
    assert_eq!(sandbox.run(&["stat", "sh", "-c", "kill -TERM $$"]).status.signal(), Some(15));
    sandbox.refuses(&["stat", "--", "./absent"], 127, "command not found");
}

#[test]
fn the_workload_does_not_start_after_a_mistake() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let mistakes: [(&[&str], &str); 11] = [
        (&["-e", "task-clock:u"], "cannot tell user from kernel"),
        (&["-e", "read"], "unknown event"),
        (&["-e", "page-fault"], "similar names: page-faults"),
        (&["-e", "cpu/event=1"], "expected '/' at character 12"),
        (&["-m", "x=(faults"], "cannot read the metric x: expected ')' at character 8"),
        (&["-m", "x=#nothing"], "unknown constant #nothing"),
        (&["-m", "topdwon"], "similar names: topdown"),
        (&["-o", "absent/out.json"], "cannot write absent/out.json"),
        (&["--events-dir", "."], "no mapfile.csv"),
        (&["-I", "1000"], "1000ms or 1000s"),
        (&["--cgroup", "absent"], "not a cgroup"),
    ];
    for (arguments, cause) in mistakes {
        sandbox.refuses(&[&["stat"], arguments, &["--", "touch", "ran"]].concat(), 125, cause);
        assert!(!sandbox.path("ran").exists(), "{arguments:?}");
    }
}

#[test]
fn own_metrics_use_the_same_counts_and_never_divide_by_zero() {
    if !may_sample() {
        return;
    }
    let rows = rows(
        &Sandbox::new(),
        &["-e", "FAULTS", "-m", "twice=max(page-faults, 1)*2,none=twice/(faults-faults)", "true"],
    );
    assert_eq!(total(&rows, "twice"), 2.0 * total(&rows, "FAULTS"));
    assert_eq!((&rows[2]["value"], &rows[2]["status"]), (&Value::Null, &json!("undefined")));
}

#[test]
fn a_memory_bound_result_gives_the_command_to_run_next() {
    if !may_sample() {
        return;
    }
    let text = |share| stderr(&succeeded(Sandbox::new().run(&["stat", "-m", share, "true", "a b"])));
    assert!(text("memory_bound=0.5").ends_with("  memlat record -- true 'a b'\n"));
    assert!(!text("memory_bound=0.1").contains("memlat record"));
}

#[test]
fn repeats_show_the_spread_and_stop_at_a_failure() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let row = &rows(&sandbox, &["-e", "faults", "-r", "3", "sh", "-c", "echo >>runs"])[0];
    assert_eq!(fs::read_to_string(sandbox.path("runs")).unwrap(), "\n\n\n");
    assert!(
        row["min"].as_f64() <= row["value"].as_f64()
            && row["value"].as_f64() <= row["max"].as_f64()
            && row["stddev"].is_number()
    );
    sandbox.refuses(&["stat", "-r", "3", "sh", "-c", "echo >>runs; exit 3"], 3, "not run again");
    assert_eq!(fs::read_to_string(sandbox.path("runs")).unwrap().len(), 4);
    for times in ["2", "3"] {
        let fails_second = format!("mkdir once-{times}");
        sandbox.refuses(&["stat", "-r", times, "-o", "out.json", "sh", "-c", &fails_second], 1, "this run is left out");
        assert!(fs::read_to_string(sandbox.path("out.json")).unwrap().contains("\"runs\":1,"));
    }
}

#[test]
fn a_program_that_the_kernel_would_stop_measuring_is_refused() {
    let sandbox = Sandbox::new();
    fs::copy("/bin/true", sandbox.path("program")).unwrap();
    if !may_sample() || std::os::unix::fs::chown(sandbox.path("program"), None, Some(4321)).is_err() {
        return eprintln!("skipped: only root can give a file to another group");
    }
    fs::set_permissions(sandbox.path("program"), fs::Permissions::from_mode(0o2755)).unwrap();
    for command in ["stat", "record"] {
        sandbox.refuses(&[command, "--", "./program"], 125, "set-group-ID");
    }
}

#[test]
fn a_child_that_the_kernel_stops_measuring_makes_the_counts_incomplete() {
    let sandbox = Sandbox::new();
    fs::copy("/usr/bin/awk", sandbox.path("awk")).unwrap();
    if !may_sample() || std::os::unix::fs::chown(sandbox.path("awk"), None, Some(4321)).is_err() {
        return eprintln!("skipped: only root can give a file to another group");
    }
    let status = |mode| {
        fs::set_permissions(sandbox.path("awk"), fs::Permissions::from_mode(mode)).unwrap();
        let script = "./awk 'BEGIN { while (n < 2e7) n++ }'; true";
        sandbox.text(&["stat", "-e", "faults", "-o", "out.csv", "sh", "-c", script]);
        fs::read_to_string(sandbox.path("out.csv")).unwrap()
    };
    assert!(status(0o755).contains(",true,exact,") && status(0o2755).contains(",incomplete,"));
}

#[test]
fn intervals_reach_their_file_while_the_command_runs() {
    if !may_sample() {
        return;
    }
    let wait = "until grep -qs faults out.csv; do sleep 0.01; done";
    Sandbox::new().text(&["stat", "-I", "10ms", "-e", "faults", "-o", "out.csv", "timeout", "60", "sh", "-c", wait]);
}

#[test]
fn intervals_lose_nothing_and_have_one_header() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("known_counts.c", &[]);
    let mut stat = sandbox.command(MEMLAT);
    stat.args(["stat", "-I", "1ms", "-e", "faults", "-o", "out.csv", &program, "2000", "3"]).stdin(Stdio::null());
    succeeded(stat.output().unwrap());
    let csv = fs::read_to_string(sandbox.path("out.csv")).unwrap();
    assert!(csv.starts_with("time,name,value,unit,exact,"));
    let faults: u64 = csv.lines().skip(1).map(|line| line.split(',').nth(2).unwrap().parse::<u64>().unwrap()).sum();
    // Starting the program, its threads and its children takes the rest.
    assert!((24_000..24_500).contains(&faults), "{faults}");
}

#[test]
fn a_list_names_events_and_metrics_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let list = "\u{feff}[{\"EventName\": \"OWN.FAULTS\", \"EventCode\": 5, \"BriefDescription\": \"Soft ones\"},\r\n\
        {\"MetricName\": \"half\", \"MetricGroup\": \"A;Mine\", \"ScaleUnit\": \"100%\", \"MetricExpr\": \"OWN.FAULTS / (2 * minor\\\\-faults)\"}]";
    write_machine_and_list(&sandbox, list);
    for pattern in ["own.f", "O*N.FAULTS", "soft ones"] {
        let row = &sandbox.rows(&[&["list", pattern][..], &LISTED].concat())[0];
        assert_eq!(
            json!([row["name"], row["pmu"], row["config"], row["config1"]]),
            json!(["OWN.FAULTS", "cpu", "0x5", "0x0"])
        );
    }
    if may_sample() {
        let row = &rows(&sandbox, &[&LISTED[..], &["-m", "mine", "true"]].concat())[0];
        assert_eq!(json!([row["name"], row["value"], row["unit"], row["exact"]]), json!(["half", 0.5, "share", true]));
    }
}

#[test]
fn a_broken_list_says_where() {
    let faults = [
        ("[{\"EventName\": \"A\",\n}]", "events.json: trailing comma at line 2"),
        ("{}", "missing field `Events`"),
        (r#"[{}, {"EventName": "A.B", "EventCode": "0xZZ"}]"#, "entry 2, A.B: EventCode is \"0xZZ\""),
        (r#"[{"MetricName": "m", "MetricExpr": "1 +"}]"#, "the metric m of lists/own/events.json: expected a number"),
    ];
    for (list, cause) in faults {
        let sandbox = Sandbox::new();
        write_machine_and_list(&sandbox, list);
        sandbox.refuses(&[&["list"][..], &LISTED].concat(), 1, cause);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn list_prints_the_encodings_that_perf_uses() {
    let encodings: Value =
        serde_json::from_slice(&fs::read(shared("data/events/perf-encodings.json")).unwrap()).unwrap();
    let mut compared = 0;
    for (model, expected) in encodings.as_object().unwrap() {
        let sandbox = Sandbox::new();
        sandbox.model_machine(model);
        let rows = sandbox.rows(&["list", "--sysroot", "model", "--events-dir", &shared("data/events")]);
        for (name, words) in expected.as_object().unwrap() {
            let listed =
                rows.iter().filter(|row| row["name"] == *name).map(|row| json!([row["config"], row["config1"]]));
            assert_eq!(listed.collect::<Value>(), json!([words]), "{model} {name}");
            compared += 1;
        }
    }
    assert_eq!(compared, 934);
}
