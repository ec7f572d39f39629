//! The findings for one node, on live recordings of programs from bench/findings.

use serde_json::{Value, json};

use crate::support::{Sandbox, may_sample, project, stdout, succeeded};

/// Compiles a program and records one of its variants into memlat.mlat.
fn record(source: &str, variant: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let source = project("bench/findings/programs").join(source);
    succeeded(sandbox.command("cc").arg(source).args(["-O2", "-g", "-o", "program"]).output().unwrap());
    succeeded(sandbox.run(&["record", "--source", "timer", "--", "./program", variant]));
    sandbox
}

fn finding(sandbox: &Sandbox, kind: &str) -> Option<Value> {
    let report = sandbox.json(&["report"]);
    report["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind).cloned()
}

#[test]
fn cold_fields_are_named_in_a_summary_of_one_screen() {
    if !may_sample() {
        return;
    }
    let sandbox = record("cold-fields/accounts.c", "before");
    let text = sandbox.text(&["report"]);
    let found = finding(&sandbox, "cold-fields").unwrap_or_else(|| panic!("{text}"));
    let facts = ["function", "type", "fields", "element_bytes", "used_bytes"].map(|name| found[name].clone());
    assert_eq!(facts, [json!("overdrawn"), json!("Account"), json!(["balance"]), json!(192), json!(4)], "{text}");
    assert!(
        text.lines().next().unwrap().contains("waits for memory") && text.contains("`overdrawn` (accounts.c:"),
        "{text}"
    );
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
    if text.contains(", 1 node") {
        assert!(text.lines().count() <= 45 && !text.contains("node 0") && !text.contains("Placement"), "{text}");
    }
}

#[test]
fn the_same_loop_on_cached_data_gets_no_finding() {
    if may_sample() {
        let sandbox = record("cold-fields/accounts.c", "small");
        assert_eq!(sandbox.json(&["report"])["findings"], json!([]), "{}", sandbox.text(&["report"]));
    }
}

#[test]
fn scattered_loads_in_base_pages_get_a_switch_to_try() {
    let mode = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").unwrap_or_default();
    if !may_sample() {
        return;
    }
    let sandbox = record("random-access/members.c", "before");
    assert!(finding(&sandbox, "random-access").is_some(), "{}", sandbox.text(&["report"]));
    // Where the kernel gives huge pages unasked, it depends on its free memory whether the program has them.
    if mode.contains("[madvise]") {
        let change = finding(&sandbox, "small-pages").unwrap()["change"].to_string();
        assert!(
            change.contains("glibc.malloc.hugetlb=1") && change.ends_with("memlat try -- ./program before\""),
            "{change}"
        );
    }
}

#[test]
fn churn_is_found_and_goes_with_its_fix() {
    if may_sample() {
        let found = finding(&record("page-fault-churn/frames.c", "before"), "page-fault-churn").unwrap();
        assert!(found["function"] == "render" && found["bytes"].as_u64() >= Some(48 << 20), "{found}");
        assert_eq!(finding(&record("page-fault-churn/frames.c", "after"), "page-fault-churn"), None);
    }
}

#[test]
fn demo_reports_then_times_the_fix_and_draws_a_chart() {
    let sandbox = Sandbox::new();
    let printed = stdout(&succeeded(sandbox.run(&["demo", "page-fault-churn"])));
    assert_eq!(printed.contains("\nFindings\n"), may_sample(), "{printed}");
    assert!(
        printed.contains("The fix: keep one buffer") && printed.contains("ns of CPU time for each access"),
        "{printed}"
    );
    assert!(std::fs::read_to_string(sandbox.path("memlat-demo.svg")).unwrap().contains("<svg"));
}
