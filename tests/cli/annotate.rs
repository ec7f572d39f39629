//! The keys `type` and `field`, and `memlat annotate`. The faults source samples every fault, so the counts are exact.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::{Sandbox, may_sample, project, succeeded};

/// Builds a copy of ledger.c, and records it.
fn recorded(flags: &[&str]) -> Option<Sandbox> {
    let sandbox = may_sample().then(Sandbox::new)?;
    fs::copy(project("fixtures/programs/ledger.c"), sandbox.path("ledger.c")).unwrap();
    succeeded(sandbox.command("cc").args(["-O2", "ledger.c", "-o", "ledger"]).args(flags).output().unwrap());
    sandbox.text(&["record", "--source", "faults", "--", "./ledger"]);
    Some(sandbox)
}

fn pick(row: &Value, names: &[&str]) -> Value {
    names.iter().map(|&name| row[name].clone()).collect()
}

fn sampled(rows: &Value, names: &[&str]) -> Value {
    rows.as_array().unwrap().iter().filter(|row| row["samples"] != 0).map(|row| pick(row, names)).collect()
}

#[test]
fn fields_and_layouts_outlast_the_binary() {
    let Some(sandbox) = recorded(&["-g"]) else { return };
    let by_field = ["report", "--by", "field,type", "--where", "type=account"];
    let before = (sandbox.json(&by_field), sandbox.json(&["annotate", "--type"]));
    fs::remove_file(sandbox.path("ledger")).unwrap();
    assert_eq!(before, (sandbox.json(&by_field), sandbox.json(&["annotate", "--type", "account"])));

    let by_object = sandbox.rows(&["report", "--by", "object", "--where", "function=open_accounts"]);
    assert_eq!(by_object[0]["main_type"], "account");

    let (fields, layout) = before;
    assert_eq!(
        sampled(&fields["rows"], &["type_size", "field", "field_offset", "field_size", "samples"]),
        json!([[4096, "balance", 8, 8, 300], [4096, "history.last", 80, 8, 100]])
    );
    assert_eq!(sampled(&layout["rows"], &["field", "cache_line"]), json!([["balance", 0], ["history.last", 1]]));
    assert_eq!(pick(&layout["rows"][0], &["field", "field_type", "hole"]), json!(["kind", "char", 7]));
    let text = sandbox.text(&["annotate", "--type", "account"]);
    assert!(text.contains("(hole)") && text.contains("--- cache line 1 ---"), "{text}");
    sandbox.refuses(&["annotate", "--type", "acount"], 1, "the costliest are: account");
}

#[test]
fn a_function_is_shown_with_its_source_while_that_can_be_trusted() {
    let Some(sandbox) = recorded(&["-g"]) else { return };
    let whole = sandbox.json(&["annotate"]);
    assert_eq!(pick(&whole, &["function", "has_binary"]), json!(["open_accounts", true]));
    let line = "        accounts[i].balance = i; // the costliest line";
    assert_eq!(sampled(&whole["lines"], &["line", "text", "field", "samples"]), json!([[10, line, "balance", 300]]));
    assert!(whole["rows"].as_array().unwrap().iter().any(|row| row["disassembly"] == "ret"));
    assert_eq!(sandbox.json(&["annotate", "--function", "close_*"])["function"], "close_accounts");
    sandbox.refuses(&["annotate", "--function", "*_accounts"], 1, "name one of: open_accounts, close_accounts");

    let state = |more: &[&str]| sandbox.json(&[&["annotate"], more].concat())["sources"][0]["state"].clone();
    let source = sandbox.path("ledger.c");
    File::options()
        .write(true)
        .open(&source)
        .unwrap()
        .set_modified(SystemTime::now() + Duration::from_secs(60))
        .unwrap();
    fs::remove_file(sandbox.path("ledger")).unwrap();
    assert_eq!(state(&[]), "current");
    assert_eq!(
        sampled(&sandbox.json(&["annotate"])["rows"], &["instruction"]),
        sampled(&whole["rows"], &["instruction"])
    );
    fs::write(&source, format!("// A new line\n{}", fs::read_to_string(&source).unwrap())).unwrap();
    let text = sandbox.text(&["annotate"]);
    assert!(text.contains("has changed") && text.contains("binary was not found") && !text.contains("for ("), "{text}");
    fs::remove_file(&source).unwrap();
    assert_eq!(state(&[]), "missing");
    assert_eq!(state(&["--source-dir", project("fixtures/programs").to_str().unwrap()]), "current");
}

#[test]
fn a_stripped_binary_has_instructions_and_no_types() {
    let Some(sandbox) = recorded(&["-s"]) else { return };
    let found = sandbox.json(&["annotate"]);
    assert_eq!(pick(&found, &["function", "module"]), json!([null, "ledger"]));
    assert_eq!(sampled(&found["rows"], &["samples", "type"]), json!([[300, null]]));
    sandbox.refuses(&["annotate", "--type"], 1, "build with -g");
}
