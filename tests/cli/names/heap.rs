//! `record --heap`.

use super::{RECORDING, objects, only_object, record, shell};
use crate::support::{MEMLAT, Sandbox, may_sample, project, skip, stderr, stdout, succeeded};

/// `use_SITE` must have been sampled this often, and only in the blocks of `make_SITE`.
#[track_caller]
fn check_sites(sandbox: &Sandbox, prefix: &str, sites: &[(&str, u64)]) {
    for &(site, samples) in sites {
        let expected = [(format!("[heap] allocated by {prefix}make_{site}"), samples)];
        assert_eq!(objects(sandbox, RECORDING, &format!("{prefix}use_{site}")), expected.into());
    }
}

const TURNS: [(&str, u64); 2] = [("first", 640), ("second", 640)];

#[test]
fn c_sites_are_told_apart_across_reuse_threads_and_fork() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("reuse.c", &["-O2"]);
    let said = record(&sandbox, &["--heap", &program]);
    assert!(!said.contains("--heap"), "{said}");
    check_sites(&sandbox, "", &TURNS);
    check_sites(&sandbox, "", &[("inherited", 64), ("childs", 32)]);
    check_sites(&sandbox, "", &["zeroed", "grown", "aligned", "memaligned", "posix"].map(|site| (site, 32)));

    record(&sandbox, &["--heap-min", "300k", &program]);
    check_sites(&sandbox, "", &[("grown", 32)]);
    // One small block is too few to name anything.
    assert!(objects(&sandbox, RECORDING, "use_zeroed").keys().all(|name| !name.contains("allocated")));
}

#[track_caller]
fn check_cpp_sites(sandbox: &Sandbox) {
    check_sites(sandbox, "grid::", &[TURNS[0], TURNS[1], ("aligned", 640)]);
}

#[test]
fn cpp_sites_are_told_apart_and_new_still_throws() {
    if !may_sample() {
        return;
    }
    for flags in [&["-O0"][..], &["-O2", "-g"]] {
        let sandbox = Sandbox::new();
        record(&sandbox, &["--heap", &sandbox.compile("reuse.cpp", flags)]);
        check_cpp_sites(&sandbox);
    }
}

#[test]
fn rust_sites_are_told_apart() {
    if !may_sample() {
        return;
    }
    for flag in ["-g", "-O"] {
        let sandbox = Sandbox::new();
        shell(&sandbox, &format!("rustc --edition 2024 {flag} '{}'", project("fixtures/programs/reuse.rs").display()));
        record(&sandbox, &["--heap", "./reuse"]);
        check_sites(&sandbox, "reuse::", &TURNS);
    }
}

#[test]
fn programs_run_undisturbed_even_once_the_recorder_has_gone() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("strain.c", &["-O2"]);
    for strain in ["everywhere", "outlive", "kill"] {
        let output = sandbox.run(&["record", "--source", "faults", "--heap", &program, strain]);
        assert_eq!(stdout(&output), "done\n", "{strain}: {}", stderr(&output));
        assert!(stderr(&output).lines().all(|line| line.starts_with("memlat: ")), "{strain}: {}", stderr(&output));
    }
}

#[test]
fn programs_survive_their_own_seccomp_filter_and_mlockall() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("confined.c", &["-O2"]);
    for restriction in ["filter", "thread", "lock", "future"] {
        let bare = sandbox.command(&program).arg(restriction).output().unwrap();
        if !bare.status.success() {
            skip(&format!("this machine does not allow the restriction {restriction:?}"));
            continue;
        }
        let output = succeeded(sandbox.run(&["record", "--source", "faults", "--heap", &program, restriction]));
        assert_eq!(stdout(&output), "done\n", "{restriction}");
        assert_eq!(stderr(&output).contains("mlockall"), restriction == "lock", "{}", stderr(&output));
    }
}

#[test]
fn the_library_needs_no_symbol_version_and_no_later_process_has_its_path() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    record(&sandbox, &["--heap", "sh", "-ec", "cat $LD_PRELOAD > library; printf $LD_PRELOAD > path"]);
    let library = std::fs::read(sandbox.path("library")).unwrap();
    assert!(library.starts_with(b"\x7fELF") && !library.windows(6).any(|letters| letters == b"GLIBC_"));
    // Whatever a process with the recorder's id has open, it takes a folder with this very name in it.
    let path = std::fs::read_to_string(sandbox.path("path")).unwrap();
    record(&sandbox, &["--heap", "sh", "-ec", &format!("test ! -e $(dirname $LD_PRELOAD)/$(basename {path})")]);
}

#[test]
fn large_blocks_from_one_wrapper_are_separate_objects() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    record(&sandbox, &["--heap", &sandbox.compile("blocks.c", &["-O2"]), "wrapped"]);
    let names = ["prices", "weights", "index"].map(|array| only_object(&sandbox, &format!("use_{array}")));
    let expected = ["load_columns", "load_columns #2", "wrapped"];
    assert_eq!(names, expected.map(|via| format!("[heap] allocated by make_array from {via}")));

    record(&sandbox, &["--heap", &sandbox.compile("blocks.c", &["-O2", "-g"]), "wrapped"]);
    for (user, line) in [("use_left", 44), ("use_right", 45)] {
        let rows = sandbox.rows(&["report", "--by", "object", "--where", &format!("function={user}")]);
        assert_eq!(
            rows[0]["object"],
            format!("[heap] allocated by allocate (blocks.c:34) from wrapped (blocks.c:{line})")
        );
    }
}

#[test]
fn small_blocks_are_named_by_sampling_and_memlats_own_work_is_left_out() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    record(&sandbox, &["--heap-min", "16k", &sandbox.compile("blocks.c", &["-O2"]), "small"]);
    assert_eq!(objects(&sandbox, RECORDING, "use_nodes"), [("[heap] allocated by make_node".to_owned(), 3000)].into());
    assert!(objects(&sandbox, RECORDING, "use_either").keys().all(|name| !name.contains("allocated")));
    let table = sandbox.text(&["report", "--by", "module,object", "--format", "csv"]);
    assert!(!table.contains("memlat_heap_events") && !table.contains("\nmemfd:memlat_heap"), "{table}");
}

#[test]
fn a_block_that_a_deeply_bound_library_replaces_loses_its_name() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    std::fs::rename(sandbox.compile("blocks.c", &["-O2", "-shared", "-fPIC"]), sandbox.path("plug-in.so")).unwrap();
    let program = sandbox.compile("blocks.c", &["-O2"]);
    for bytes in ["65536", "67108864"] {
        record(&sandbox, &["--heap", &program, "bypassed", bytes]);
        assert!(!only_object(&sandbox, "use_replaced").contains("allocated"), "{bytes}");
        assert_eq!(only_object(&sandbox, "use_kept"), "[heap] allocated by make_kept");
    }
}

#[test]
fn dropped_reports_leave_no_name_standing_and_are_remarked() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let said = record(&sandbox, &["--heap-min", "64", &sandbox.compile("strain.c", &["-O2"]), "overflow"]);
    assert!(said.contains("could not keep up") && said.contains("lost their names"), "{said}");
    assert!(sandbox.text(&["report"]).contains("--heap missed"));
    assert!(only_object(&sandbox, "use_mapping").starts_with("[anon]"));
}

#[test]
fn blocks_without_a_sample_stay_out_of_the_file() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    record(&sandbox, &["--heap", &sandbox.compile("strain.c", &["-O2"]), "churn"]);
    let recording = memlat_analysis::Recording::open(sandbox.path(RECORDING)).unwrap();
    assert!(recording.sideband().len() < 1000, "{} records for 500,000 blocks", recording.sideband().len());
}

#[test]
fn it_says_when_it_cannot_apply() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.compile("code.c", &["-static"]);
    for command in [&["./code"][..], &["sh", "-c", "./code; true"]] {
        let said = record(&sandbox, &[&["--heap"], command].concat());
        assert!(said.contains("--heap had no effect on \"code\": a program that is static"), "{said}");
        assert!(sandbox.text(&["report"]).contains("--heap had no effect"));
    }
    let mut running = sandbox.command("sleep").arg("60").spawn().unwrap();
    let said = record(&sandbox, &["--heap", "-p", &running.id().to_string(), "true"]);
    running.kill().and_then(|()| running.wait()).unwrap();
    assert!(said.contains("already running"), "{said}");
}

#[test]
#[ignore = "needs jemalloc, python3, make and redis-server"]
fn other_allocators_and_real_programs_work() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(MEMLAT);
    command.args(["record", "--source", "faults", "--heap", &sandbox.compile("reuse.cpp", &["-O2", "-g"])]);
    succeeded(command.env("LD_PRELOAD", "libjemalloc.so.2").output().unwrap());
    check_cpp_sites(&sandbox);
    assert!(sandbox.text(&["report", "--by", "module", "--limit", "99"]).contains("libjemalloc"));

    // Python has no C++ runtime of its own, and closes its descriptors for a child.
    sandbox.compile("reuse.cpp", &["-O2", "-g", "-shared", "-fPIC"]);
    let child = "import ctypes; exit(ctypes.CDLL('./reuse').run())";
    let parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)";
    record(&sandbox, &["--heap", "python3", "-c", parent, child]);
    check_cpp_sites(&sandbox);

    let source = project("fixtures/programs/reuse.c");
    let rules = format!("all: a b c d\n\t./a\na b c d:\n\tcc -O2 -pthread '{}' -o $@\n", source.display());
    std::fs::write(sandbox.path("Makefile"), rules).unwrap();
    let said = record(&sandbox, &["--heap", "make", "-j4"]);
    assert!(!said.contains("no effect"), "{said}");
    check_sites(&sandbox, "", &TURNS);

    let script = "
        redis-server --port 0 --unixsocket socket & until redis-cli -s socket ping; do sleep 0.1; done
        redis-cli -s socket setrange large 9000000 end; redis-cli -s socket bgsave
        until test -f dump.rdb; do sleep 0.1; done
        test $(redis-cli -s socket getrange large 9000000 -1) = end
        redis-cli -s socket shutdown; wait $!";
    record(&sandbox, &["--heap", "timeout", "60", "sh", "-ec", script]);
    let rows = sandbox.rows(&["report", "--by", "object", "--where", "command=redis-server"]);
    assert!(
        rows.iter().any(|row| row["object"].as_str().is_some_and(|name| name.contains("allocated by"))),
        "{rows:?}"
    );
}
