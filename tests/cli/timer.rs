//! The timer source on real programs, which print where their data is.

use std::ops::Range;

use serde_json::Value;

use crate::support::{Sandbox, may_sample, sum};

fn address(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

fn places(output: &str) -> Vec<Range<u64>> {
    let place = |line: &str| {
        let mut words = line.split(' ');
        let start = address(words.next().unwrap());
        start..start + words.next().unwrap().parse::<u64>().unwrap()
    };
    output.lines().map(place).collect()
}

/// A recording's time at loads, by cache line, reach and function.
struct Loads {
    places: Vec<Range<u64>>,
    rows: Vec<Value>,
}

impl Loads {
    fn record(sandbox: &Sandbox, command: &[&str]) -> Self {
        let places = places(&sandbox.text(&[&["record", "--source", "timer", "--"], command].concat()));
        Self { places, rows: sandbox.rows(&["report", "--by", "line,mapping,reach,function"]) }
    }

    fn share(&self, keep: impl Fn(&Value) -> bool) -> f64 {
        sum(&self.rows, "share", keep)
    }

    fn is_in(&self, place: usize, row: &Value) -> bool {
        let Range { start, end } = self.places[place];
        // Where only the array's start is known, a sample has its mapping but no line.
        let place = row["line"].as_str().or(row["start"].as_str());
        place.is_some_and(|place| (start & !63..end).contains(&address(place)))
    }

    #[track_caller]
    fn expect(&self, place: usize, shares: Range<f64>) {
        let share = self.share(|row| self.is_in(place, row));
        assert!(
            shares.contains(&share),
            "{share} at {:x?}: {:#?}",
            self.places[place],
            &self.rows[..self.rows.len().min(5)]
        );
    }
}

fn check_walk(sandbox: &Sandbox, program: &str, kind: &str) {
    // With half as many samples, three pages that repeat by chance would make even this array unclear.
    let loads = Loads::record(sandbox, &[program, kind, "512", "0", "0.6"]);
    loads.expect(0, 0.7..1.01);
    assert!(loads.share(|row| loads.is_in(0, row) && row["reach"] != "memory") < 0.1, "{kind}");
    assert!(loads.share(|row| loads.is_in(1, row) && row["reach"] != "cached") < 0.05, "{kind}");
}

#[test]
fn a_large_array_gets_the_time_of_its_walk() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("walks.c", &["-O2", "-g"]);
    for kind in ["list", "gather", "chase"] {
        check_walk(&sandbox, &program, kind);
    }
    let top = &sandbox.rows(&["report", "--by", "function,source-line"])[0];
    let (_, line) = top["source_line"].as_str().unwrap().rsplit_once(':').unwrap();
    let source = include_str!("../../fixtures/programs/walks.c");
    assert!(source.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap().contains("at = words[at]"), "{top}");
    assert_eq!(top["function"], "chase");
}

#[test]
#[ignore = "needs a static C library and a minute"]
fn every_build_of_every_walk_is_attributed() {
    let sandbox = Sandbox::new();
    for flags in [&["-O1"][..], &["-O3", "-march=native"], &["-O2", "-static", "-s"], &["-O2", "-fno-pie", "-no-pie"]] {
        let program = sandbox.compile("walks.c", flags);
        for kind in
            ["chase", "unrolled-chase", "list", "unrolled-list", "summed-list", "gather", "indexed-gather", "pointers"]
        {
            check_walk(&sandbox, &program, kind);
        }
    }
}

#[test]
fn unoptimised_code_never_blames_the_target_of_a_pointer() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("walks.c", &["-O0"]);
    let loads = Loads::record(&sandbox, &[&program, "pointers", "128", "128", "0.2"]);
    let is_right = |row: &Value| loads.is_in(0, row) || loads.is_in(1, row) || row["mapping"].is_null();
    assert!(loads.share(is_right) > 0.5);
    assert!(loads.share(|row| row["mapping"] == program) < 0.2);
    check_walk(&sandbox, &program, "list");
    Loads::record(&sandbox, &[&program, "long-chase", "128", "0", "0.3"]).expect(0, 0.5..1.01);
}

#[test]
fn an_array_whose_index_is_lost_is_named_without_a_line() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("walks.c", &["-O2"]);
    let loads = Loads::record(&sandbox, &[&program, "called-gather", "128", "0", "0.3"]);
    let start = format!("{:#x}", loads.places[0].start);
    assert!(loads.share(|row| row["start"] == start && row["reach"] == "memory") > 0.6);
    assert!(loads.share(|row| row["line"] == start) < 0.05);
}

#[test]
fn thread_local_generated_and_string_operands_have_their_addresses() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("operands.c", &["-O2"]);
    for kind in ["thread-local", "generated"] {
        let loads = Loads::record(&sandbox, &[&program, kind, "0.3"]);
        loads.expect(0, 0.2..0.8);
        loads.expect(1, 0.2..0.8);
    }
    Loads::record(&sandbox, &[&program, "copy", "0.2"]).expect(0, 0.8..1.01);
}

#[test]
fn processes_that_are_gone_before_the_ring_is_drained_are_decoded() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("walks.c", &["-O2"]);
    let script = format!("for run in $(seq 40); do {program} chase 1 0 0.004; done");
    let loads = Loads::record(&sandbox, &["sh", "-c", &script]);
    let is_in_an_array = |row: &Value| (0..loads.places.len()).any(|place| loads.is_in(place, row));
    assert!(loads.share(|row| row["function"] == "chase" && is_in_an_array(row)) > 0.5);
    assert_eq!(loads.share(|row| row["reach"] == "memory"), 0.0);
}

#[test]
#[ignore = "needs the guest"]
fn the_guest_puts_a_remote_read_in_its_cell_and_follows_a_migration() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("walks.c", &["-O2"]);
    // Single steps are so slow that only the loops take them. A quick sampling rate would leave no time for anything else.
    let script = r#"sysctl -qw kernel.perf_event_paranoid=2 kernel.numa_balancing=0
        chmod 777 /out
        run() {
            rm -f /tmp/ready
            su $1 -c "$2 READY=/tmp/ready memlat record -F 100 -o /out/$4.mlat -- numactl -N 0 -m 2 walks $3 64 0 4" &
            until [ -e /tmp/ready ]; do sleep 0.1; done
            precise sh -c 'while [ -e /tmp/ready ]; do sleep 1; done'
            wait $!
        }
        run root "" chase root
        run user "" list user
        run root "" called-gather base
        run root MIGRATE_TO=1 chase moved"#;
    sandbox.in_guest(&[&program], script);
    let share = |file, node: u32| {
        let rows = sandbox.rows(&["report", file, "--by", "cpu-node,mem-node"]);
        sum(&rows, "share", |row| row["cpu_node"] == 0 && row["mem_node"] == node)
    };
    for file in ["root.mlat", "user.mlat", "base.mlat"] {
        assert!(share(file, 2) > 0.7, "{file}");
    }
    let (before, after) = (share("moved.mlat", 2), share("moved.mlat", 1));
    assert!(before > 0.1 && after > 0.1 && before + after > 0.7, "{before} and {after}");
}
