//! Recordings as people really hand them over.

use std::fs;

use memlat_fixtures::Server;
use serde_json::Value;

use crate::support::{Sandbox, stderr, succeeded};

fn with_perf_data() -> Sandbox {
    let sandbox = Sandbox::new();
    Server { samples: 20_000, ..Server::default() }.write(sandbox.create("perf.data"));
    sandbox
}

fn table(sandbox: &Sandbox, files: &[&str]) -> Vec<Value> {
    sandbox.rows(&[&["report", "--by", "level,thread"], files].concat())
}

fn gzip(sandbox: &Sandbox, name: &str) {
    succeeded(sandbox.command("gzip").args(["-1", "--keep", name]).output().unwrap());
}

#[test]
fn a_compressed_recording_reads_like_the_plain_one() {
    let sandbox = with_perf_data();
    sandbox.text(&["export", "perf.data", "-o", "run.mlat"]);
    for name in ["perf.data", "run.mlat"] {
        gzip(&sandbox, name);
        let packed = zstd::encode_all(fs::File::open(sandbox.path(name)).unwrap(), 1).unwrap();
        fs::write(sandbox.path(&format!("{name}.zst")), packed).unwrap();
        for extension in ["gz", "zst"] {
            assert_eq!(table(&sandbox, &[&format!("{name}.{extension}")]), table(&sandbox, &["perf.data"]));
        }
    }
    sandbox.refuses(&["report", "perf.data", "--format", "csv", "-o", "run.mlat.gz"], 2, "would be lost");
}

#[test]
fn a_cut_off_archive_gives_what_it_holds_and_says_so() {
    let sandbox = with_perf_data();
    gzip(&sandbox, "perf.data");
    let packed = fs::read(sandbox.path("perf.data.gz")).unwrap();
    fs::write(sandbox.path("cut.gz"), &packed[..packed.len() / 2]).unwrap();
    let about = &sandbox.json(&["report", "cut.gz", "--by", "level"])["recording"];
    assert!((5000..15_000).contains(&about["samples"].as_u64().unwrap()) && about["complete"] == false, "{about}");
    assert!(stderr(&sandbox.run(&["report", "cut.gz"])).contains("compressed data is cut off"));
}

#[test]
fn what_memlat_cannot_read_is_refused_by_name() {
    let sandbox = Sandbox::new();
    for (start, cause) in [(&b"PERFFILE"[..], "PERFFILE"), (b"\xfd7zXZ\0", "xz -d"), (b"\x1f\x8b", "decompressed")] {
        fs::write(sandbox.path("file"), [start, &[0; 200]].concat()).unwrap();
        sandbox.refuses(&["report", "file"], 1, cause);
    }
    fs::write(sandbox.path("text"), "no recording").unwrap();
    gzip(&sandbox, "text");
    sandbox.refuses(&["report", "text.gz"], 1, "neither a .mlat");
}

#[test]
fn a_folder_of_threads_reads_like_one_file() {
    let sandbox = with_perf_data();
    let whole = fs::read(sandbox.path("perf.data")).unwrap();
    let word = |at: usize| u64::from_le_bytes(whole[at..at + 8].try_into().unwrap()) as usize;
    let (mut at, end) = (word(40), word(40) + word(48));
    // The samples go to three files in turn, and leave padding that is a record of its own in the head.
    let (mut head, mut parts) = (whole.clone(), [Vec::new(), Vec::new(), Vec::new()]);
    while at < end {
        let (kind, size) = (word(at) as u32, word(at) >> 48);
        if kind == 9 {
            parts[at / 4096 % 3].extend(&whole[at..at + size]);
            head[at] = 68;
        }
        at += size;
    }
    fs::create_dir(sandbox.path("threads")).unwrap();
    fs::write(sandbox.path("threads/data"), head).unwrap();
    for (number, part) in parts.iter().enumerate() {
        fs::write(sandbox.path(&format!("threads/data.{number}")), part).unwrap();
    }
    for name in ["threads", "threads/data"] {
        assert_eq!(table(&sandbox, &[name]), table(&sandbox, &["perf.data"]));
    }
    fs::remove_file(sandbox.path("threads/data.1")).unwrap();
    assert_eq!(sandbox.json(&["report", "threads"])["recording"]["complete"], false);
}

#[test]
fn a_file_that_is_named_twice_counts_once() {
    let sandbox = with_perf_data();
    std::os::unix::fs::symlink("perf.data", sandbox.path("latest")).unwrap();
    assert_eq!(table(&sandbox, &["perf.data", "./perf.data", "latest"]), table(&sandbox, &["perf.data"]));
}

#[test]
fn an_output_is_not_written_silently_in_another_format_than_its_name_says() {
    let sandbox = with_perf_data();
    sandbox.refuses(&["report", "perf.data", "--by", "op", "-o", "table.xlsx"], 2, "not .xlsx");
    let said = |name| stderr(&succeeded(sandbox.run(&["report", "perf.data", "--by", "op", "-o", name])));
    assert!(said("table.jsn").contains("will hold text") && said("table.txt").is_empty());
}
