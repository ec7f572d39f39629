//! `record` on this machine's own kernel. Faults are the source, since their number is known.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{MEMLAT, Sandbox, may_sample, stderr, stdout, succeeded, sum};

const FAULTS: [&str; 3] = ["record", "--source", "faults"];

/// The samples in the pages that the test programs map for themselves.
pub fn own_faults(rows: &[Value], keep: impl Fn(&Value) -> bool) -> u64 {
    let is_own = |row: &Value| row["page"].as_str().is_some_and(|page| page.len() == 14 && page.starts_with("0x100"));
    sum(rows, "samples", |row| is_own(row) && keep(row)) as u64
}

fn count_own(sandbox: &Sandbox) -> u64 {
    own_faults(&sandbox.rows(&["report", "--by", "page"]), |_| true)
}

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

fn wait_until(what: &str, is_done: impl Fn() -> bool) {
    let mut tries = (0..3000).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
    assert!(tries.any(|_| is_done()), "gave up waiting for {what}");
}

/// A shell that says its pid, and then runs each line that it is given and answers when it has.
struct Shell {
    child: Child,
    pid: u32,
    input: std::process::ChildStdin,
    answers: std::io::Lines<BufReader<std::process::ChildStdout>>,
}

impl Shell {
    const COMMAND: [&str; 3] = ["sh", "-c", "echo $$; while read line; do $line; echo done; done; exit 7"];

    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
        Self {
            pid: answers.next().unwrap().unwrap().parse().unwrap(),
            input: child.stdin.take().unwrap(),
            answers,
            child,
        }
    }

    fn recorded(sandbox: &Sandbox, options: &[&str]) -> Self {
        let shell = Self::start(sandbox.command(MEMLAT).args(FAULTS).args(options).arg("--").args(Self::COMMAND));
        wait_until("the recording", || sandbox.path("memlat.mlat").exists());
        shell
    }

    fn run(&mut self, line: &str) {
        writeln!(self.input, "{line}").unwrap();
        assert_eq!(self.answers.next().unwrap().unwrap(), "done");
    }

    /// Ends the shell, and returns the status of the process that was started.
    fn finish(mut self) -> Option<i32> {
        drop(self.input);
        self.child.wait().unwrap().code()
    }
}

#[test]
fn no_fault_of_threads_children_or_execs_is_missed() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let churn = sandbox.compile("churn.c", &[]);
    for (kind, count) in [("threads", 2000), ("forks", 500), ("execs", 100)] {
        let output = succeeded(sandbox.run(&[&FAULTS[..], &["--", &churn, kind, &count.to_string()]].concat()));
        assert!(
            stderr(&output).trim_end().ends_with("in memlat.mlat; next: memlat report")
                && stderr(&output).contains(" 0 lost")
        );
        let rows = sandbox.rows(&["report", "--by", "page,mapping"]);
        assert_eq!(
            own_faults(&rows, |row| row["process_name"] == "churn" && row["mapping"] == "[anon]"),
            4 * count,
            "{kind}"
        );
        assert!(rows[0]["latency_p50"].is_null() && rows[0]["latency_share"].is_null());
    }
    assert_eq!(fs::metadata(sandbox.path("memlat.mlat")).unwrap().mode() & 0o777, 0o600);
}

#[test]
fn written_and_lost_samples_add_up_with_a_tiny_ring_and_a_stalled_recorder() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let touch = sandbox.compile("touch_pages.c", &[]);
    let total = |ring: &str| {
        let mut shell = Shell::recorded(&sandbox, &["--ring-size", ring, "--count", "faults=minor\\-faults"]);
        signal(shell.child.id(), Signal::SIGSTOP);
        shell.run(&format!("{touch} 0 20000"));
        signal(shell.child.id(), Signal::SIGCONT);
        assert_eq!(shell.finish(), Some(7));
        let about = sandbox.json(&["report"])["recording"].clone();
        let recording = memlat_analysis::Recording::open(sandbox.path("memlat.mlat")).unwrap();
        let counts = recording.sideband().iter().flat_map(|record| match record {
            memlat_analysis::model::sideband::Sideband::Counts { values, .. } => values.as_slice(),
            _ => &[],
        });
        let counted: f64 = counts.filter(|count| count.name == "faults").map(|count| count.value.unwrap()).sum();
        (about["samples"].as_u64().unwrap(), about["lost"].as_u64().unwrap(), counted as u64)
    };
    let (written, lost, happened) = total("4k");
    assert!(lost > 19_000);
    assert_eq!(written + lost, happened);
}

#[test]
fn the_workload_runs_as_it_would_alone() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let describe = "grep -E '^(Sig[BIC]|Cpus_allowed:|Umask)' /proc/self/status; cat /proc/self/limits; ls /proc/self/fd; env | grep -v ^_=; cat";
    let run = |prefix: &[&str]| {
        let mut command = sandbox.command("sh");
        command
            .args(["-c", "ulimit -Sn 99; trap '' HUP PIPE; echo input | \"$@\"", "sh"])
            .args(prefix)
            .args(["sh", "-c", describe]);
        stdout(&succeeded(command.output().unwrap()))
    };
    assert_eq!(run(&[MEMLAT, "record", "--"]), run(&[]));
    for (script, status) in [("exit 3", 3), ("(sleep 0.3 &); exit 0", 0)] {
        assert_eq!(sandbox.run(&["record", "--", "sh", "-c", script]).status.code(), Some(status), "{script}");
    }
    for signal in [libc::SIGPIPE, libc::SIGSEGV, 40] {
        let output = sandbox.run(&["record", "--", "sh", "-c", &format!("ulimit -c 0; kill -{signal} $$")]);
        assert_eq!((output.status.signal(), output.status.core_dumped()), (Some(signal), false));
        assert_eq!(stderr(&output).contains("the command was killed by"), signal != libc::SIGPIPE);
    }
}

#[test]
fn a_signal_gives_a_whole_file_and_leaves_the_workload_running() {
    if !may_sample() {
        return;
    }
    for sent in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let sandbox = Sandbox::new();
        let touch = sandbox.compile("touch_pages.c", &[]);
        let mut shell = Shell::recorded(&sandbox, &[]);
        shell.run(&format!("{touch} 0 300"));
        signal(shell.child.id(), sent);
        assert_eq!(shell.child.wait().unwrap().code(), Some(128 + sent as i32));
        shell.run("true");
        assert_eq!((count_own(&sandbox), &sandbox.json(&["report"])["recording"]["complete"]), (300, &true.into()));
    }
}

#[test]
fn a_killed_recorder_leaves_a_readable_file_and_a_running_workload() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let touch = sandbox.compile("touch_pages.c", &[]);
    let mut shell = Shell::recorded(&sandbox, &[]);
    shell.run(&format!("{touch} 0 300"));
    wait_until("a flush", || count_own(&sandbox) == 300);
    signal(shell.child.id(), Signal::SIGKILL);
    shell.child.wait().unwrap();
    shell.run("true");
    assert_eq!((count_own(&sandbox), &sandbox.json(&["report"])["recording"]["complete"]), (300, &false.into()));
    assert!(sandbox.text(&["report"]).contains("Incomplete"));
    assert_eq!(
        sandbox.rows(&["report", "--by", "function"]).iter().find(|row| row["function"] == "touch").unwrap()["samples"],
        300
    );
}

#[test]
fn a_full_disk_stops_the_recording_but_not_the_workload() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let touch = sandbox.compile("touch_pages.c", &[]);
    let script = format!(
        "ulimit -f 40; \"$0\" record --source faults -- sh -c '{touch} 0.7 100; {touch} 0.7 70000; echo finished'"
    );
    let output = sandbox.command("sh").args(["-c", &script, MEMLAT]).output().unwrap();
    assert_eq!((output.status.code(), stdout(&output).as_str()), (Some(125), "finished\n"), "{}", stderr(&output));
    assert!(stderr(&output).contains("cannot write memlat.mlat") && count_own(&sandbox) >= 100);
}

#[test]
fn attaching_covers_existing_and_new_descendants_and_harms_none() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let touch = sandbox.compile("touch_pages.c", &[]);
    // The shell that does the work is a child of the one that memlat attaches to.
    let mut shell = Shell::start(sandbox.command("sh").args(["-c", "\"$@\"; exit", "sh"]).args(Shell::COMMAND));
    assert_ne!(shell.pid, shell.child.id());
    let mut recorder = sandbox
        .command(MEMLAT)
        .args(FAULTS)
        .args(["-p", &shell.child.id().to_string()])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the recording", || sandbox.path("memlat.mlat").exists());
    shell.run(&format!("{touch} 0 700 50"));
    assert_eq!(shell.finish(), Some(7));
    assert!(recorder.wait().unwrap().success());
    assert_eq!(count_own(&sandbox), 750);
    assert!(
        sandbox
            .rows(&["report", "--by", "module", "--where", "command=sh"])
            .iter()
            .all(|row| row["module"].is_string())
    );
}

#[test]
fn threads_that_start_during_the_attach_are_counted_once() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let mut churn =
        sandbox.command(sandbox.compile("churn.c", &[])).args(["threads", "1000000", "50"]).spawn().unwrap();
    for _ in 0..5 {
        sandbox.text(&[&FAULTS[..], &["-p", &churn.id().to_string(), "--duration", "100ms"]].concat());
        let rows = sandbox.rows(&["report", "--by", "page"]);
        assert!(own_faults(&rows, |_| true) > 0 && own_faults(&rows, |row| row["samples"] != 1) == 0);
    }
    churn.kill().and_then(|()| churn.wait()).unwrap();
}

#[test]
fn delay_and_duration_pick_the_phase_and_kill_nothing() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let touch = sandbox.compile("touch_pages.c", &[]);
    let phases = format!("{touch} 1.5 100; {touch} 1.5 200; {touch} 0 400; exit 9");
    let output =
        sandbox.run(&[&FAULTS[..], &["--delay", "0.8", "--duration", "1.5s", "--", "sh", "-c", &phases]].concat());
    assert_eq!((output.status.code(), count_own(&sandbox)), (Some(9), 200));
}

#[test]
fn an_earlier_recording_is_kept_and_a_planted_link_is_not_followed() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let read = |name| fs::read(sandbox.path(name)).unwrap();
    sandbox.text(&["record", "--", "true"]);
    let earlier = read("memlat.mlat");
    fs::write(sandbox.path("plain"), "not a program").unwrap();
    sandbox.refuses(&["record", "--", "./missing"], 127, "command not found");
    sandbox.refuses(&["record", "--", "./plain"], 126, "Permission denied");
    assert_eq!((&read("memlat.mlat"), fs::read_dir(sandbox.path("")).unwrap().count()), (&earlier, 2));
    sandbox.text(&["record", "--", "true"]);
    assert_eq!(read("memlat.mlat.old"), earlier);
    for output in ["plain", "results/"] {
        sandbox.refuses(&["record", "-o", output, "--", "true"], 125, output);
    }
    ["link", "link.old"].into_iter().for_each(|name| symlink("plain", sandbox.path(name)).unwrap());
    succeeded(
        sandbox
            .command(MEMLAT)
            .args(["record", "-o", "link", "--", "true"])
            .envs([("SUDO_UID", "1234"), ("SUDO_GID", "56")])
            .output()
            .unwrap(),
    );
    assert_eq!(read("plain"), b"not a program");
    let (written, own) = (fs::symlink_metadata(sandbox.path("link")).unwrap(), nix::unistd::geteuid());
    assert!(written.is_file() && written.uid() == if own.is_root() { 1234 } else { own.as_raw() });
}

#[test]
fn misuse_fails_before_the_workload_starts() {
    let sandbox = Sandbox::new();
    let cases: [(&[&str], &str); 8] = [
        (&["--ldlat", "2"], "from 3 to 65,535"),
        (&["--ldlat", "65536"], "from 3 to 65,535"),
        (&["--period", "0"], "out of range"),
        (&["--period", "9", "--freq", "9"], "cannot be used with"),
        (&["--duration", "soon"], "is not a time"),
        (&["-o", "missing/x.mlat"], "cannot write missing/x.mlat"),
        (&["-o", "run-%r.mlat"], "%r needs a rank"),
        (&["-p", "4194999"], "no running process 4194999"),
    ];
    for (options, cause) in cases {
        sandbox.refuses(&[&["record"], options, &["--", "touch", "ran"]].concat(), 125, cause);
    }
    sandbox.refuses(&["record"], 125, "COMMAND");
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}

#[test]
fn a_low_limit_on_files_is_raised_or_named() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let under = |limit: &str| {
        sandbox
            .command("sh")
            .args(["-c", &format!("ulimit {limit}; \"$0\" record -- touch ran"), MEMLAT])
            .output()
            .unwrap()
    };
    let refused = under("-n 12");
    assert!(
        stderr(&refused).contains("EMFILE") && stderr(&refused).contains("ulimit -Hn") && !sandbox.path("ran").exists(),
        "{}",
        stderr(&refused)
    );
    succeeded(under("-Sn 12"));
}

#[test]
fn the_pebs_path_loses_no_fault_of_the_stand_in() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.model_machine("stand-in");
    let touch = sandbox.compile("touch_pages.c", &[]);
    let output = succeeded(sandbox.run(&[
        "record",
        "--sysroot",
        "model",
        "--source",
        "pebs",
        "--ldlat",
        "77",
        "--period",
        "1",
        "--",
        &touch,
        "0",
        "150000",
        "50000",
    ]));
    assert!(stderr(&output).contains("has a latency"), "{}", stderr(&output));
    let about = &sandbox.json(&["report"])["recording"];
    assert_eq!(
        (count_own(&sandbox), &about["lost"], &about["source"], &about["ldlat"]),
        (200_000, &0.into(), &"pebs".into(), &77.into())
    );
}

#[test]
fn an_event_that_has_no_latency_is_not_blamed_on_a_hypervisor() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.model_machine("stand-in");
    let touch = sandbox.compile("touch_pages.c", &[]);
    // On the stand-in, this is another event of page faults than the one that plays `mem-loads`.
    let options = ["record", "--sysroot", "model", "-e", "cpu/event=0x02/", "--period", "1", "--"];
    let said = stderr(&succeeded(sandbox.run(&[&options[..], &[&touch, "0", "5000"]].concat())));
    assert!(!said.contains("hypervisor"), "{said}");
    assert_eq!(count_own(&sandbox), 5000);
}
