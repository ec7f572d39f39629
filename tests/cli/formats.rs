//! Recordings of every released format still open, whole, and say what they said.

use std::sync::Arc;

use itertools::Itertools;
use memlat_analysis::Recording;
use memlat_analysis::query::{Breakdown, Key, Scan};
use memlat_analysis::resolve::symbols::{Binaries, Binary, Module};

use crate::support::{Sandbox, project};

const KEYS: [&str; 4] =
    ["op", "cpu-node,mem-node,level,tlb,page-size", "thread,mapping,time", "function,source-line,object"];

/// Leaves a recording with the names that it holds itself. A binary on this machine could add others.
struct NoBinaries;

impl Binaries for NoBinaries {
    fn open(&self, _: &Module) -> Option<Binary> {
        None
    }
}

/// The first rows of a table, with the figures that come straight from the file.
fn table(recording: &Recording, keys: &str) -> String {
    let parsed: Vec<Key> = keys.split(',').map(|key| key.parse().unwrap()).collect();
    let breakdown = Breakdown::new(&Scan::of(recording), &parsed, Some(6));
    let mut rows = breakdown.rows().map(|(values, sums, _)| {
        let values = values.iter().join(" | ");
        format!("  {values}: {} samples, weight {}, latency {}\n", sums.samples, sums.weight, sums.latency)
    });
    format!("{keys}\n{}", rows.join(""))
}

fn check_files_of(version: u32) {
    let sandbox = Sandbox::new();
    for source in ["pebs", "ibs", "timer", "faults"] {
        let file = project(&format!("fixtures/format-{version}/{source}.mlat"));
        let about = &sandbox.json(&["report", file.to_str().unwrap()])["recording"];
        assert_eq!((about["source"].as_str(), about["complete"].as_bool()), (Some(source), Some(true)));
        let recording = Recording::open(file).unwrap().with_binaries(Arc::new(NoBinaries));
        insta::assert_snapshot!(format!("{version}_{source}"), KEYS.map(|keys| table(&recording, keys)).concat());
    }
}

#[test]
fn files_of_format_1_read_as_they_did() {
    check_files_of(1);
}

#[test]
fn files_of_format_2_read_as_they_did() {
    check_files_of(2);
    let timer = Recording::open(project("fixtures/format-2/timer.mlat")).unwrap().with_binaries(Arc::new(NoBinaries));
    let costliest = table(&timer, "pattern,field");
    assert!(costliest.lines().nth(1).unwrap().starts_with("  strided | 192 | balance | Account |"), "{costliest}");
}
