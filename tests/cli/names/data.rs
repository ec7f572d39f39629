//! Objects without `--heap`: variables, stacks, files, shared memory and first touches.

use std::collections::BTreeSet;

use super::{RECORDING, objects, only_object, record};
use crate::support::{Sandbox, may_sample};

#[test]
fn each_kind_of_data_has_its_name() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    record(&sandbox, &[&sandbox.compile("data.c", &["-O2", "-g"])]);
    for (function, name) in [("data", "filled"), ("bss", "zeroed"), ("huge_bss", "vast"), ("main_stack", "[stack]")] {
        assert_eq!(only_object(&sandbox, &format!("in_{function}")), name);
    }
    assert!(only_object(&sandbox, "in_thread_stack").starts_with("[stack of thread "));
    assert!(only_object(&sandbox, "in_file").ends_with("/table.bin"));
    for function in ["in_left", "in_right", "in_remapped", "in_grown", "in_parent", "in_child"] {
        // A few pages at the ends can lie beyond the last sampled fault.
        let mut found = objects(&sandbox, RECORDING, function);
        assert!(found.remove("[anon]") < Some(100), "{function}");
        assert_eq!(Vec::from_iter(found.into_keys()), [format!("[anon] first touched by {function}")]);
    }
    let binary = sandbox.rows(&["report", "--by", "object", "--where", "object=data"]);
    assert!(binary[0]["size"].as_u64() < Some(2 << 20), "its zeroed variables are not in the file: {binary:?}");
    let neighbours = sandbox.rows(&["report", "--by", "mapping", "--where", "function=in_left,in_right"]);
    assert_eq!(neighbours.len(), 2, "{neighbours:?}");

    let shared = [
        ("in_posix", "/dev/shm/memlat-test-"),
        ("in_memfd", "[memfd pool "),
        ("in_sysv", "[SysV shared memory "),
        ("in_shared", "[shared memory "),
        ("in_other_shared", "[shared memory "),
    ];
    let mut names = BTreeSet::new();
    for (function, start) in shared {
        // Two processes touch it, and its size counts once.
        let rows = sandbox.rows(&["report", "--by", "object", "--where", &format!("function={function}")]);
        assert_eq!(
            (rows.len(), &rows[0]["samples"], &rows[0]["size"]),
            (1, &508.into(), &(1 << 20).into()),
            "{rows:?}"
        );
        let name = rows[0]["object"].as_str().unwrap();
        assert!(name.starts_with(start) && names.insert(name.to_owned()), "{name}");
    }
}

#[test]
fn offsets_count_from_the_start_of_a_variable_or_a_block() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let offsets = |options: &[&str]| {
        let rows = sandbox.rows(&[&["report", "--by", "offset"], options].concat());
        BTreeSet::from_iter(rows.iter().map(|row| (row["offset"].as_u64().unwrap(), row["samples"].as_u64().unwrap())))
    };
    record(&sandbox, &[&sandbox.compile("code.c", &["-O2"])]);
    let of_outer =
        |options: &[&str]| offsets(&[&["--where", "object=table", "--where", "function=outer"], options].concat());
    assert_eq!(of_outer(&["--step", "512k"]), [(0, 127), (512 << 10, 73)].into());
    assert_eq!(of_outer(&["--where", "offset=8k-12k"]), [(8192, 1), (12288, 1)].into());
    // glibc maps a large block 16 bytes into a page, and the program uses the next page.
    record(&sandbox, &["--heap", &sandbox.compile("blocks.c", &["-O2"]), "wrapped"]);
    assert_eq!(offsets(&["--where", "function=use_index", "--step", "1"]), [(4080, 1)].into());
    sandbox.refuses(&["report", "--by", "offset", "--step", "0"], 2, "--step");
}

/// The arrays that fill.c rewrites after its fork must each have their filler's name, and no other.
#[track_caller]
fn check_fillers(sandbox: &Sandbox, file: &str, fillers: &[&str]) {
    let mut found = objects(sandbox, file, "rewrite");
    for filler in fillers {
        assert!(found.remove(&format!("[anon] first touched by {filler}")) >= Some(16), "{file}, {filler}: {found:?}");
    }
    // Those who may not sample the kernel do not see what it fills, and balancing can make the stack fault on return.
    assert!(found.keys().all(|name| name == "[anon]" || name == "[stack]"), "{file}: {found:?}");
}

#[test]
fn first_touches_lead_past_the_c_library_and_survive_a_fork() {
    if !may_sample() {
        return;
    }
    for flags in [&["-O2", "-fomit-frame-pointer"][..], &["-O2", "-static"]] {
        let sandbox = Sandbox::new();
        record(&sandbox, &[&sandbox.compile("fill.c", flags)]);
        let sees_kernel = !sandbox.rows(&["report", "--by", "module", "--where", "module=[kernel]"]).is_empty();
        check_fillers(&sandbox, RECORDING, &FILLERS[..if sees_kernel { 4 } else { 2 }]);
    }
}

const FILLERS: [&str; 4] = ["by_loop", "by_memset", "by_read", "by_fread"];

#[test]
fn first_touches_lead_past_standard_libraries_inside_the_program() {
    if !may_sample() {
        return;
    }
    for flags in [&["-O0"][..], &["-O2", "-g"]] {
        let sandbox = Sandbox::new();
        record(&sandbox, &[&sandbox.compile("reuse.cpp", flags)]);
        let rows = sandbox.rows(&["report", "--by", "object"]);
        let fillers = Vec::from_iter(rows.iter().filter_map(|row| row["object"].as_str()?.split("touched by ").nth(1)));
        assert!(fillers.iter().any(|name| name.starts_with("grid::make_first")), "{fillers:?}");
        assert!(fillers.iter().all(|name| name.starts_with("grid::") || name.starts_with("run")), "{fillers:?}");
    }
}

#[test]
#[ignore = "needs the guest"]
fn huge_pages_and_balancing_faults_leave_first_touches_right() {
    let sandbox = Sandbox::new();
    let script = "
        echo always > /sys/kernel/mm/transparent_hugepage/enabled
        memlat record --source faults -o /out/unaligned.mlat fill linger
        memlat record --source faults -o /out/aligned.mlat fill huge
        echo never > /sys/kernel/mm/transparent_hugepage/enabled
        memlat record --source faults -c 97 -o /out/small.mlat fill linger
        grep 'numa_hint_faults [1-9]' /proc/vmstat";
    sandbox.in_guest(&[&sandbox.compile("fill.c", &["-O2", "-g"])], script);
    for file in ["unaligned.mlat", "aligned.mlat", "small.mlat"] {
        check_fillers(&sandbox, file, &FILLERS);
    }
}
