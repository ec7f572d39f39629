//! Access patterns of real loops, each in a function of its own.

use serde_json::{Value, json};

use crate::support::{Sandbox, may_sample, sum};

/// The row with most of the time at the loads and stores that a term selects.
fn costliest(sandbox: &Sandbox, keys: &str, term: &str) -> Value {
    sandbox.rows(&["report", "--by", keys, "--where", "op=load,store", "--where", term]).remove(0)
}

#[test]
fn each_loop_has_its_pattern_also_once_the_binary_is_gone() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("patterns.c", &["-O2"]);
    sandbox.text(&["record", "--source", "timer", "--", &program]);
    std::fs::remove_file(&program).unwrap();
    for (term, pattern, stride) in [
        ("function=one_field", "strided", json!(256)),
        ("function=column", "strided", json!(8000)),
        ("function=gather", "random", Value::Null),
        ("function=scatter", "random", Value::Null),
        ("function=chase", "chase", Value::Null),
        ("function=slow_scan", "sequential", json!(8)),
        ("module=[jit]", "strided", json!(512)),
    ] {
        let row = costliest(&sandbox, "pattern", term);
        assert_eq!((&row["pattern"], &row["stride"]), (&json!(pattern), &stride), "{term}");
    }

    let load = costliest(&sandbox, "instruction,object,reach", "function=chase");
    assert!(load["instruction"].as_str().unwrap().contains("+0x"), "{load}");
    assert!(load["disassembly"].as_str().unwrap().starts_with("mov (%"), "{load}");
    assert_eq!((&load["object"], &load["reach"]), (&json!("table"), &json!("memory")));

    let memory_bound = |function: &str| {
        let summary = sandbox.json(&["report", "--where", &format!("function={function}")]);
        summary["memory_bound"].as_f64().unwrap()
    };
    let slow_scan = memory_bound("slow_scan");
    assert!(slow_scan < 0.3, "{slow_scan}");
    for function in ["gather", "chase"] {
        assert!(memory_bound(function) > 0.3, "{function}");
    }
}

#[test]
fn a_stripped_binarys_large_variable_is_not_called_cached() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("patterns.c", &["-O2", "-s"]);
    sandbox.text(&["record", "--source", "timer", "--", &program]);
    let rows = sandbox.rows(&["report", "--by", "reach", "--where", "pattern=chase"]);
    assert!(!rows.is_empty() && sum(&rows, "share", |row| row["reach"] == "cached") < 0.3, "{rows:?}");
}
