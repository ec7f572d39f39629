//! `memlat report --format html`.

mod browser;
mod investigation;

use std::fs;

use memlat_fixtures::{Format, Machine, Sample, source};

use crate::plot::{with_solver, write_faults, write_without_homes};
use crate::support::Sandbox;

/// Writes report.html and returns it.
#[track_caller]
fn page(sandbox: &Sandbox, arguments: &[&str]) -> String {
    sandbox.text(&[&["report", "-o", "report.html"], arguments].concat());
    fs::read_to_string(sandbox.path("report.html")).unwrap()
}

/// What a page says without its script.
fn prose(page: &str) -> &str {
    page.split_once("<main>").unwrap().1.split_once("</main>").unwrap().0
}

#[test]
fn the_page_has_what_the_text_has() {
    let sandbox = with_solver();
    let page = page(&sandbox, &["solver.data", "--where", "time<4s"]);
    assert!(page == sandbox.text(&["report", "solver.data", "--where", "time<4s", "--format", "HTML"]));
    let report = sandbox.json(&["report", "solver.data", "--where", "time<4s"]);
    let evidence = report["findings"][0]["evidence"].as_str().unwrap();
    assert!(page.contains(evidence.split(['`', '<']).next().unwrap()), "{evidence}");
    let sections =
        ["findings", "timeline", "matrix", "objects", "code", "distribution", "levels", "addresses", "lines"];
    assert!(sections.map(|id| page.find(&format!("<section id=\"{id}\"")).unwrap()).is_sorted());
    sandbox.refuses(&["report", "solver.data", "--by", "level", "-o", "levels.html"], 2, "--by");
    sandbox.refuses(&["report", "solver.data", "--embed-source"], 2, "HTML");
}

#[test]
fn what_is_missing_is_said() {
    let sandbox = with_solver();
    write_without_homes(&sandbox, "plain.data");
    write_faults(&sandbox, "faults.mlat", &[]);
    assert!(prose(&page(&sandbox, &["plain.data"])).contains("--phys-data"));
    assert!(!prose(&page(&sandbox, &["faults.mlat"])).contains("cycles"));
    assert!(prose(&page(&sandbox, &["solver.data", "--where", "cpu=99"])).contains("No sampled load meets"));
}

/// Writes wide.data: 64 objects with long names of markup, read at random from and on each of 32 nodes.
fn write_wide(sandbox: &Sandbox, samples: u64) {
    let machine = Machine::regular(32, 32);
    let mut file = sandbox.perf_data("wide.data", machine.clone(), Format::default());
    file.exec(1, 70, "</style><b>");
    for object in 1..=64 {
        let path = format!("/{object}{}", "</script><img src=x>\"&\x1b".repeat(150));
        file.map(2, 70, object << 20..(object + 1) << 20, "rw-p", (&path, object, 0));
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for time in 0..samples {
        let address = rng.u64(1 << 20..65 << 20) >> rng.u8(..2) | 1 << 20;
        file.sample(&Sample {
            time: 10 + time * 1000,
            cpu: rng.u32(..32),
            pid: 70,
            tid: 70,
            address,
            physical: machine.physical(rng.u32(..32), address),
            latency: rng.u32(30..60) << rng.u8(..12),
            period: rng.u64(1..1 << 20),
            source: if time % 50 == 0 { source::REMOTE_HITM } else { source::REMOTE_DRAM },
            ..Sample::default()
        });
    }
    drop(file.finish());
}

#[test]
fn many_nodes_and_long_names_of_markup_stay_under_5_mb() {
    let sandbox = Sandbox::new();
    // At the finest resolution, these would take more than that.
    write_wide(&sandbox, 100_000);
    let page = page(&sandbox, &["wide.data"]);
    assert!((1_000_000..5_000_000).contains(&page.len()), "{} bytes", page.len());
    assert!(page.matches("</script").count() == 2 && page.matches("</style>").count() == 1);
    assert!(!page.contains('\x1b') && !page.contains("<img"));
}
