//! Functions and source lines, however the program was built and wherever its binary is by the time of the report.

use memlat_fixtures::{Format, Machine, Sample, source};
use serde_json::{Value, json};

use super::{RECORDING, record, shell};
use crate::support::{MEMLAT, Sandbox, may_sample, project, succeeded};

/// The function, line and object of the 200 faults in code.c.
#[track_caller]
fn names(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let rows = sandbox.rows(&[&["report", "--by", "function,source-line,object"], arguments].concat());
    let row = rows.iter().max_by_key(|row| row["samples"].as_u64()).unwrap();
    assert!(row["samples"].as_u64() >= Some(200), "{rows:?}");
    let line = row["source_line"].as_str().and_then(|line| line.rsplit('/').next());
    json!([row["function"], line, row["object"].as_str().filter(|name| !name.starts_with('['))])
}

fn all_names() -> Value {
    json!(["inner", "code.c:7", "table"])
}

fn no_names() -> Value {
    json!([null, null, null])
}

/// Builds code.c, runs a script, and records the program.
#[track_caller]
fn names_when_built(flags: &[&str], script: &str) -> Value {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("code.c", &[&["-O2"], flags].concat());
    shell(&sandbox, script);
    record(&sandbox, &[&program]);
    names(&sandbox, &[])
}

#[test]
fn inlined_frames_and_variables_are_named_in_every_kind_of_binary() {
    if !may_sample() {
        return;
    }
    for flag in ["-pie", "-no-pie", "-static", "-gz", "-gsplit-dwarf", "-Wl,--build-id=none"] {
        assert_eq!(names_when_built(&["-g", flag], ""), all_names(), "{flag}");
    }
    assert_eq!(names_when_built(&[], ""), json!(["outer", null, "table"]));
    assert_eq!(names_when_built(&["-s"], ""), no_names());
}

#[test]
#[ignore = "needs lld, dwp and dwz"]
fn other_linkers_and_packed_debug_information_give_the_same_names() {
    assert_eq!(names_when_built(&["-g", "-fuse-ld=lld"], ""), all_names());
    assert_eq!(names_when_built(&["-gdwarf-4", "-gsplit-dwarf"], "dwp -e code; rm *.dwo"), all_names());
    assert_eq!(names_when_built(&["-g"], "cp code twin; dwz -m common.debug code twin"), all_names());
}

#[test]
fn a_linked_debug_file_counts_only_if_it_belongs_to_the_binary() {
    if !may_sample() {
        return;
    }
    let split = "objcopy --only-keep-debug code code.dbg; strip code; objcopy --add-gnu-debuglink=code.dbg code";
    let other = format!("{split}; cc -g -O1 '{}' -o code.dbg", project("fixtures/programs/code.c").display());
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        assert_eq!(names_when_built(&["-g", build_id], split), all_names(), "{build_id}");
        assert_eq!(names_when_built(&["-g", build_id], &other), no_names(), "{build_id}");
    }
}

#[test]
fn a_debug_file_supplies_names_after_the_recording() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("code.c", &["-O2", "-g", "-Wl,--build-id=0xabcdef0123456789"]);
    let store = "mkdir -p debug/.build-id/ab; objcopy --only-keep-debug code debug/.build-id/ab/cdef0123456789.debug";
    shell(&sandbox, &format!("{store}; strip code"));
    record(&sandbox, &[&program]);
    assert_eq!(names(&sandbox, &[]), no_names());
    assert_eq!(names(&sandbox, &["--symbols", "debug"]), all_names());
}

#[test]
fn a_debug_file_alone_adds_lines_to_a_binary_that_had_only_symbols() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("code.c", &["-O2", "-g", "-Wl,--build-id"]);
    shell(&sandbox, "objcopy --only-keep-debug code later.debug; strip --strip-debug code");
    record(&sandbox, &[&program]);
    std::fs::remove_file(program).unwrap();
    let symbols_only = json!(["outer", null, "table"]);
    assert_eq!(names(&sandbox, &[]), symbols_only);
    assert_eq!(names(&sandbox, &["--symbols", "later.debug"]), all_names());
    assert_eq!(names(&sandbox, &["--symbols", RECORDING]), symbols_only);
}

#[test]
#[ignore = "needs xz"]
fn a_stripped_binary_has_the_functions_of_its_gnu_debugdata() {
    let script = "objcopy --only-keep-debug code mini; objcopy -S --keep-symbol=outer mini; xz mini
        strip code; objcopy --add-section .gnu_debugdata=mini.xz code";
    assert_eq!(names_when_built(&[], script), json!(["outer", null, null]));
}

#[test]
#[ignore = "needs debuginfod"]
fn debuginfod_is_asked_by_a_report_but_not_by_the_recorder() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("code.c", &["-O2", "-g", "-Wl,--build-id"]);
    shell(&sandbox, "mkdir served; objcopy --only-keep-debug code served/code.debug; strip code");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let script = format!(
        "debuginfod -d index -p {port} -F served 2>log & trap \"kill $!\" EXIT
        export DEBUGINFOD_URLS=http://127.0.0.1:{port} DEBUGINFOD_CACHE_PATH=$PWD/cache no_proxy=127.0.0.1
        until DEBUGINFOD_CACHE_PATH=$PWD/probe debuginfod-find debuginfo $PWD/code; do rm -rf probe; sleep 0.1; kill -0 $!; done
        {MEMLAT} record --source faults {program}
        test ! -e cache
        {MEMLAT} report --by function,source-line,object > first
        rm served/code.debug
        {MEMLAT} report --by function,source-line,object | cmp - first"
    );
    succeeded(
        sandbox.command("timeout").args(["120", "sh", "-ec", &script]).env_remove("DEBUGINFOD_URLS").output().unwrap(),
    );
    let table = std::fs::read_to_string(sandbox.path("first")).unwrap();
    assert!(["inner", "code.c:7", "table"].iter().all(|name| table.contains(name)), "{table}");
}

#[test]
fn a_program_that_runs_from_a_memfd_is_no_generated_code() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    // It waits at its end, since a file in memory can be opened only while a process has it.
    std::fs::write(
        sandbox.path("wait.c"),
        "#include <unistd.h>\n__attribute__((destructor)) void linger(void) { sleep(1); }",
    )
    .unwrap();
    record(&sandbox, &[&sandbox.compile("from_memory.c", &[]), &sandbox.compile("code.c", &["-O2", "-g", "wait.c"])]);
    assert_eq!(names(&sandbox, &[]), all_names());
}

#[test]
fn a_report_is_the_same_after_the_binary_is_rebuilt_or_deleted() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("reuse.c", &["-O2", "-g"]);
    record(&sandbox, &["--heap", "-g", &program]);
    let reports = || {
        let by_all = sandbox.text(&["report", "--by", "module,function,source-line,object", "--format", "csv"]);
        [by_all, sandbox.text(&["report"]), sandbox.text(&["report", "--format", "json"])]
    };
    let before = reports();
    assert!(before[0].contains("use_first") && before[0].contains("allocated by make_first (reuse.c:"));
    sandbox.compile("reuse.c", &["-O0", "-g"]);
    assert_eq!(reports(), before);
    std::fs::remove_file(program).unwrap();
    assert_eq!(reports(), before);
}

#[test]
fn call_stacks_name_callers_and_inlined_functions() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    record(&sandbox, &["-g", &sandbox.compile("code.c", &["-O0", "-g"])]);
    sandbox.text(&["export", RECORDING, "-o", "stacks.folded"]);
    let stacks = std::fs::read_to_string(sandbox.path("stacks.folded")).unwrap();
    assert!(stacks.contains(";main;outer;inner 200\n"), "{stacks}");
}

#[test]
fn call_stacks_need_no_frame_pointers() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    // A period of a page fault or two would get a small copy of the stack, and a signal's frame is large.
    record(&sandbox, &["-g", "-c", "100", &sandbox.compile("callers.c", &["-O2", "-fomit-frame-pointer"])]);
    sandbox.text(&["export", RECORDING, "-o", "stacks.folded"]);
    let stacks = std::fs::read_to_string(sandbox.path("stacks.folded")).unwrap();
    let stack = stacks.lines().find(|stack| stack.contains(";handler ")).unwrap_or_default();
    let own =
        Vec::from_iter(stack.split([';', ' ']).filter(|name| ["main", "compare", "aligned", "handler"].contains(name)));
    assert_eq!(own, ["main", "compare", "aligned", "handler"], "{stacks}");
}

#[test]
fn another_machines_file_gets_names_only_from_a_binary_with_its_build_id() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("code.c", &["-O2", "-g", "-Wl,--build-id=0x0102030405060708"]);
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let libc = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
    // A generated file with a sample at every 16th byte of the first pages, which hold all of the program's code.
    let functions = |path: &str, build_id: Option<&[u8]>, options: &[&str]| {
        let mut file = sandbox.perf_data("other.data", Machine::regular(2, 2), Format::default());
        file.map(1, 7, 0x40_0000..0x60_0000, "r-xp", (path, 99, 0));
        build_id.inspect(|id| file.build_id(path, id));
        for ip in (0x40_0000..0x44_0000).step_by(16) {
            let task = Sample { time: 2, pid: 7, tid: 7, period: 1, latency: 50, ..Sample::default() };
            file.sample(&Sample { ip, address: 0x1000, source: source::L3, ..task });
        }
        file.finish();
        let rows = sandbox.rows(&[&["report", "other.data", "--by", "function"], options].concat());
        Vec::from_iter(rows.iter().filter_map(|row| row["function"].as_str().map(str::to_owned)))
    };
    let own: &[u8] = &[1, 2, 3, 4, 5, 6, 7, 8];
    assert!(functions(&program, Some(own), &[]).contains(&"main".to_owned()));
    for (path, build_id) in [(libc, Some(&[9; 20][..])), (libc, None), (&program, Some(&[9; 20])), (&program, None)] {
        assert_eq!(functions(path, build_id, &[]), [""; 0], "{path}");
    }
    assert_eq!(functions("/srv/elsewhere", Some(own), &[]), [""; 0]);
    assert!(functions("/srv/elsewhere", Some(own), &["--symbols", "."]).contains(&"main".to_owned()));
}

#[test]
#[ignore = "needs perf"]
fn a_real_perf_file_gets_its_names_by_build_id() {
    for option in ["", "--buildid-mmap"] {
        let sandbox = Sandbox::new();
        sandbox.compile("code.c", &["-O2", "-g"]);
        shell(&sandbox, &format!("perf record -N {option} -d -e minor-faults -c 1 -o perf.data ./code"));
        assert_eq!(names(&sandbox, &["perf.data"]), all_names(), "{option}");
        shell(&sandbox, "mkdir kept; mv code kept/renamed");
        sandbox.compile("code.c", &["-O1", "-g"]);
        assert_eq!(names(&sandbox, &["perf.data"]), no_names(), "{option}");
        assert_eq!(names(&sandbox, &["perf.data", "--symbols", "kept"]), all_names(), "{option}");
    }
}

/// The function that generated.c's generated code is given.
fn generated_function(sandbox: &Sandbox, command: &[&str]) -> Value {
    record(sandbox, command);
    let rows = sandbox.rows(&["report", "--by", "function", "--where", "module=[jit]"]);
    assert_eq!(rows.len(), 1, "{rows:?}");
    rows[0]["function"].clone()
}

#[test]
fn generated_code_is_named_from_its_map_but_not_through_a_symbolic_link() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("generated.c", &[]);
    for (arguments, expected) in [(vec![&*program], json!("int Grid.fill(int)")), (vec![&program, "link"], json!(null))]
    {
        let found = generated_function(&sandbox, &arguments);
        shell(&sandbox, "rm /tmp/perf-$(cat pid).map");
        assert_eq!(found, expected);
    }
    // The user can vouch for the map afterwards, but not for another process's.
    shell(&sandbox, "mkdir maps; cp names maps/perf-$(cat pid).map; cp names jvm.map; cp names perf-0.map");
    for (path, expected) in
        [("maps", json!("int Grid.fill(int)")), ("jvm.map", json!("int Grid.fill(int)")), ("perf-0.map", json!(null))]
    {
        let rows = sandbox.rows(&["report", "--by", "function", "--where", "module=[jit]", "--symbols", path]);
        assert_eq!(rows[0]["function"], expected, "{path}");
    }
}

#[test]
#[ignore = "needs root, for namespaces and the kernel's symbols"]
fn containers_and_the_kernel_are_named() {
    let sandbox = Sandbox::new();
    sandbox.compile("generated.c", &["-g"]);
    // The binary and its map are in a /tmp that only the container has.
    let script = "exec 3<generated; mount -t tmpfs none /tmp; cd /tmp; cat <&3 >own; chmod +x own; ./own";
    let found = generated_function(&sandbox, &["unshare", "-mpf", "--mount-proc", "sh", "-ec", script]);
    assert_eq!(found, "int Grid.fill(int)");
    let in_binary = sandbox.rows(&["report", "--by", "function", "--where", "module=own"]);
    assert!(in_binary.iter().any(|row| row["function"] == "main"), "{in_binary:?}");

    record(&sandbox, &["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=1"]);
    let rows = sandbox.rows(&["report", "--by", "function", "--where", "module=[kernel]"]);
    let function = rows[0]["function"].as_str().unwrap();
    assert!(["zero", "clear_user", "rep_stos"].iter().any(|part| function.contains(part)), "{rows:?}");
}
