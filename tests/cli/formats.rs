//! Recordings of every released format still open, whole, and say what they said.

use crate::support::{Sandbox, project};

#[test]
fn files_of_format_1_read_as_they_did() {
    let sandbox = Sandbox::new();
    for source in ["pebs", "ibs", "timer", "faults"] {
        let file = project(&format!("fixtures/format-1/{source}.mlat"));
        let file = file.to_str().unwrap();
        let about = &sandbox.json(&["report", file])["recording"];
        assert_eq!((about["source"].as_str(), about["complete"].as_bool()), (Some(source), Some(true)));
        let tables =
            ["op", "cpu-node,mem-node,level,tlb,page-size", "thread,mapping,time", "function,source-line,object"]
                .map(|keys| sandbox.text(&["report", file, "--by", keys, "--limit", "6", "--format", "csv"]));
        insta::assert_snapshot!(source, tables.concat());
    }
}
