//! `record` leaves the workload and its caller alone, and accounts for all of its time.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::time::Duration;

use memlat_analysis::Recording;
use memlat_analysis::model::sideband::Sideband;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};

use crate::support::{MEMLAT, Sandbox, may_sample, succeeded, sum};

const TIMER: [&str; 3] = ["record", "--source", "timer"];

fn start(sandbox: &Sandbox, arguments: &[&str], script: &str) -> Child {
    let mut command = sandbox.command(MEMLAT);
    command.args(arguments).args(["--", "sh", "-c", script]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let mut tries = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
    assert!(tries.any(|_| is_done()), "gave up waiting for {what}");
}

#[test]
fn a_closed_output_ends_the_pipe_and_a_signal_for_the_workload_spares_memlat() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    for arguments in [&TIMER[..], &["stat", "-e", "minor-faults"]] {
        let mut child = start(&sandbox, arguments, "echo ready; exec >&-; read line; exit 5");
        let mut output = child.stdout.take().unwrap();
        let reader = std::thread::spawn(move || output.read_to_end(&mut Vec::new()).unwrap());
        wait_until("the end of the pipe", || reader.is_finished());
        signal(&child, Signal::SIGUSR1);
        signal(&child, Signal::SIGALRM);
        drop(child.stdin.take());
        assert_eq!(child.wait().unwrap().code(), Some(5));
    }
}

#[test]
fn waiting_for_a_fifo_ends_on_a_signal() {
    let sandbox = Sandbox::new();
    mkfifo(&sandbox.path("fifo"), Mode::S_IRWXU).unwrap();
    let mut child = start(&sandbox, &["record", "-o", "fifo"], "touch ran");
    std::thread::sleep(Duration::from_millis(200));
    signal(&child, Signal::SIGTERM);
    wait_until("memlat's end", || child.try_wait().unwrap().is_some());
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_deleted_binary_is_let_go_and_its_successor_gets_its_own_names() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    fs::rename(sandbox.compile("short_lived.c", &["-Dserve=second"]), sandbox.path("next")).unwrap();
    fs::rename(sandbox.compile("short_lived.c", &["-Dserve=first"]), sandbox.path("job")).unwrap();
    let script = "./job leader 100; echo; read line; ./job leader 100; echo; read line";
    let mut child = start(&sandbox, &TIMER, script);
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let descriptors = format!("/proc/{}/fd", child.id());
    let holds_deleted = || {
        let mut targets = fs::read_dir(&descriptors).unwrap().filter_map(|entry| entry.ok()?.path().read_link().ok());
        targets.any(|target| target.ends_with("job (deleted)"))
    };
    let build_ids = || {
        let Ok(recording) = Recording::open(sandbox.path("memlat.mlat")) else { return 0 };
        let is_of_job =
            |record: &&Sideband| matches!(record, Sideband::BuildId { file, .. } if file.base_name() == "job");
        recording.sideband().iter().filter(is_of_job).count()
    };
    for run in 1..=2 {
        lines.next().unwrap().unwrap();
        wait_until("the binary's samples", || build_ids() == run);
        fs::remove_file(sandbox.path("job")).unwrap();
        wait_until("the binary's release", || !holds_deleted());
        // On most file systems the new file gets the inode of the old one.
        succeeded(sandbox.command("cp").args(["next", "job"]).output().unwrap());
        writeln!(child.stdin.as_ref().unwrap()).unwrap();
    }
    assert!(child.wait().unwrap().success());
    let rows = sandbox.rows(&["report", "--by", "function", "--where", "op!=spin"]);
    for function in ["first", "second"] {
        assert!(sum(&rows, "samples", |row| row["function"] == function) > 0.0, "{function}: {rows:?}");
    }
}

#[test]
fn mappings_without_samples_do_not_fill_the_recording() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("short_lived.c", &[]);
    sandbox.text(&[&TIMER[..], &["--", &program, "mappings", "45000"]].concat());
    let records = Recording::open(sandbox.path("memlat.mlat")).unwrap().sideband().len();
    assert!(records < 22_000, "{records}");
}

#[test]
fn threads_that_are_shorter_than_a_period_get_samples_and_all_cpu_time_is_known() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("short_lived.c", &[]);
    for source in ["faults", "timer"] {
        sandbox.text(&["record", "--source", source, "--", &program, "threads", "1000"]);
        let about = &sandbox.json(&["report"])["recording"];
        assert!(about["cpu_seconds"].as_f64() >= Some(0.39), "{about}");
        assert_eq!(about["unsampled_cpu_seconds"].is_number(), source == "timer");
    }
    let rows = sandbox.rows(&["report", "--by", "function", "--where", "op!=spin"]);
    assert!(sum(&rows, "samples", |row| row["function"] == "serve") >= 20.0, "{rows:?}");
    sandbox.refuses(&[&TIMER[..], &["--period", "1000", "--", "true"]].concat(), 125, "every 10,000 ns");
}

#[test]
fn residency_is_kept_after_the_first_thread_has_exited() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("short_lived.c", &[]);
    let mut workload = sandbox.command(program).args(["leader", "60000"]).spawn().unwrap();
    let pid = workload.id().to_string();
    wait_until("a recording with the filled block", || {
        sandbox.text(&[&TIMER[..], &["-p", &pid, "--duration", "100ms"]].concat());
        let summary = sandbox.json(&["report"]);
        sum(summary["residency"].as_array().unwrap(), "bytes", |_| true) >= f64::from(15 << 20)
    });
    workload.kill().and_then(|()| workload.wait()).unwrap();
}

#[test]
fn memory_that_moves_to_where_a_file_was_is_not_named_after_it() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("short_lived.c", &["-O2"]);
    sandbox.text(&[&TIMER[..], &["--", &program, "moved", "600"]].concat());
    let rows = sandbox.rows(&["report", "--by", "mapping"]);
    assert_eq!(rows[0]["mapping"], "[anon]", "{rows:?}");
}

#[test]
fn ranks_do_not_overwrite_each_other() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    for rank in ["0", "1"] {
        for arguments in [&["record"][..], &["stat", "-e", "minor-faults", "-o", "counts-%r.json"]] {
            let mut command = sandbox.command(MEMLAT);
            succeeded(command.args(arguments).args(["--", "true"]).env("OMPI_COMM_WORLD_RANK", rank).output().unwrap());
        }
    }
    for name in ["memlat.mlat", "memlat-1.mlat", "counts-0.json", "counts-1.json"] {
        assert!(sandbox.path(name).exists(), "{name}");
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_cpu_that_returns_is_sampled_again_and_a_program_started_meanwhile_has_its_name() {
    let sandbox = Sandbox::new();
    let script = "online=/sys/devices/system/cpu/cpu3/online
        memlat record --source timer -F 99 -a -o /out/memlat.mlat -- \\
            sh -c \"echo 0 > $online; echo 1 > $online; taskset -c 3 short_lived moved 4000\"";
    sandbox.in_guest(&[&sandbox.compile("short_lived.c", &["-O2"])], script);
    let rows = sandbox.rows(&["report", "--by", "cpu,command", "--where", "op!=spin"]);
    assert!(sum(&rows, "samples", |row| row["cpu"] == 3 && row["command"] == "short_lived") > 0.0, "{rows:?}");
    assert!(sandbox.text(&["report"]).contains("CPU 3 went offline"));
}
