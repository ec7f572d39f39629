//! `memlat plot`, on generated recordings whose figures are known.

use std::fs;

use memlat_analysis::Recording;
use memlat_analysis::format::mlat;
use memlat_analysis::model::header::{Header, Source};
use memlat_analysis::model::sample::{Access, Batch, Column, Op};
use memlat_analysis::model::sideband::{Count, Sideband};
use memlat_analysis::query::{Key, Scan};
use memlat_fixtures::{Format, Machine, Sample, Server, Solver, bits, source};
use memlat_reports::charts::{Chart, MatrixColour, Paint};

use crate::support::{MEMLAT, Sandbox, project, shared, stderr, succeeded};

const KINDS: [&str; 7] = ["histogram", "cdf", "matrix", "timeline", "heatmap", "hotness", "flamegraph"];

/// A folder with a generated solver's recording, solver.data.
pub fn with_solver() -> Sandbox {
    let sandbox = Sandbox::new();
    Solver { samples: 40_000, ..Solver::default() }.write(sandbox.create("solver.data"));
    sandbox
}

/// Writes a recording as a plain `perf mem record` does, without physical addresses.
pub fn write_without_homes(sandbox: &Sandbox, name: &str) {
    let format = Format { sample_type: bits::USUAL & !bits::PHYS_ADDR, ..Format::default() };
    Server { samples: 5000, format, ..Server::default() }.write(sandbox.create(name));
}

/// Writes a fault of process 7 in each of the first 1,000 milliseconds.
pub fn write_faults(sandbox: &Sandbox, name: &str, sideband: &[Sideband]) {
    let header = Header { source: Source::Faults, start: Some(0), ..Header::default() };
    let mut writer = mlat::Writer::new(sandbox.create(name), &header).unwrap();
    let (mut batch, mut encoder) = (Batch::default(), mlat::Encoder::default());
    for page in 1..=1000 {
        let access = Access::new(Op::Fault).0;
        batch.push(&[
            (Column::Time, page * 1_000_000),
            (Column::Address, page << 12),
            (Column::Access, access),
            (Column::Pid, 7 + 1),
        ]);
    }
    encoder.push(&batch, &mut Vec::new());
    writer.block(&encoder.flush().unwrap()).unwrap();
    writer.sideband(sideband).unwrap();
    writer.finish().unwrap();
}

/// The words that a chart draws, as one line.
#[track_caller]
fn words(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let svg = sandbox.text(&[&["plot", "-o", "-"], arguments].concat());
    assert!(svg.starts_with("<svg") && svg.trim_end().ends_with("</svg>"));
    svg.lines().filter(|line| !line.starts_with('<')).collect::<Vec<_>>().join(" ")
}

fn chart(sandbox: &Sandbox, name: &str, plot: impl FnOnce(&Scan) -> Chart) -> Chart {
    plot(&Scan::of(&Recording::open(sandbox.path(name)).unwrap()))
}

#[test]
fn every_chart_names_its_source_and_is_the_same_on_any_number_of_threads() {
    let sandbox = with_solver();
    for kind in KINDS {
        let text = words(&sandbox, &["solver.data", "--kind", kind]);
        assert!(text.contains("PEBS samples with a threshold of 30 cycles, on generated processor"), "{text}");
        let on = |threads| {
            let mut plot = sandbox.command(MEMLAT);
            plot.args(["plot", "solver.data", "--kind", kind, "-o", "-"]).env("RAYON_NUM_THREADS", threads);
            succeeded(plot.output().unwrap()).stdout
        };
        assert!(on("1") == on("5"), "{kind}");
        assert!(words(&sandbox, &["solver.data", "--kind", kind, "--where", "cpu=99"]).contains(" 0 PEBS samples"));
    }
}

#[test]
fn series_are_pairs_of_nodes_unless_a_key_is_given() {
    let sandbox = with_solver();
    assert!(words(&sandbox, &["solver.data"]).contains("CPU node 1 → memory node 0"));
    assert!(words(&sandbox, &["solver.data", "--kind", "CDF", "--by", "object"]).contains("/generated/index"));
    let Chart::Histogram(histogram) = chart(&sandbox, "solver.data", |scan| Chart::histogram(scan, &[Key::Thread]))
    else {
        panic!()
    };
    assert!(histogram.series.last().unwrap().name.starts_with("20 others"));
    assert!((histogram.series.iter().flat_map(|series| &series.points).sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn the_matrix_leaves_out_cache_hits_and_shows_unknown_homes() {
    let (sandbox, machine) = (Sandbox::new(), Machine::regular(2, 2));
    let mut file = sandbox.perf_data("few.data", machine.clone(), Format::default());
    let loads = [
        (source::L1, Some(1), 500),
        (source::LOCAL_DRAM, Some(0), 60),
        (source::REMOTE_DRAM, Some(1), 30),
        (source::LOCAL_DRAM, None, 10),
    ];
    for (source, home, count) in loads {
        let physical = home.map_or(0, |home| machine.physical(home, 0x5000));
        (0..count).for_each(|time| {
            file.sample(&Sample {
                time,
                address: 0x5000,
                physical,
                source,
                latency: 200,
                period: 7,
                ..Sample::default()
            })
        });
    }
    drop(file.finish());
    let coloured_by = |colour| {
        let Chart::Matrix(matrix) = chart(&sandbox, "few.data", |scan| Chart::matrix(scan, colour)) else { panic!() };
        matrix
    };
    assert_eq!(coloured_by(MatrixColour::Latency).cells[0][1].value, Some(200.0));
    let matrix = coloured_by(MatrixColour::Share);
    let local: Vec<bool> = matrix.cells.iter().flatten().map(|cell| cell.is_local).collect();
    assert_eq!(local, [true, false, false, false, true, false]);
    assert_eq!(matrix.columns, ["0", "1", "unknown"]);
    assert_eq!(matrix.cells[0].iter().map(|cell| cell.value).collect::<Vec<_>>(), [0.6, 0.3, 0.1].map(Some));
    assert!(matrix.cells[1].iter().all(|cell| cell.value.is_none()));
    assert!(matrix.labels.caption.contains("left the local caches"));
}

#[test]
fn without_homes_charts_fall_back_to_levels() {
    let sandbox = Sandbox::new();
    write_without_homes(&sandbox, "plain.data");
    for kind in ["histogram", "cdf", "matrix"] {
        let text = words(&sandbox, &["plain.data", "--kind", kind]);
        assert!(text.contains("--phys-data") && text.contains("remote-dram"), "{text}");
    }
    assert!(!words(&sandbox, &["plain.data", "--kind", "timeline"]).contains("Remote share"));
}

#[test]
fn samples_without_latency_never_get_one() {
    let sandbox = Sandbox::new();
    write_faults(&sandbox, "faults.mlat", &[]);
    for kind in KINDS {
        let text = words(&sandbox, &["faults.mlat", "--kind", kind]);
        assert!(text.contains("minor faults") && !text.contains("cycles") && !text.contains("No data"), "{text}");
    }
}

#[test]
fn the_timeline_shows_the_phases() {
    let sandbox = with_solver();
    let plot = |scan: &Scan| Chart::timeline(scan, Some(1_000_000_000)).unwrap();
    let Chart::Timeline(timeline) = chart(&sandbox, "solver.data", plot) else { panic!() };
    let remote: Vec<f64> = timeline.panels[1].series[0].points.iter().map(|point| point.1.unwrap()).collect();
    assert!(remote.len() == 10 && remote[0] == 0.0 && (remote[3] - 0.5).abs() < 0.04 && remote[9] < 0.2, "{remote:?}");
    assert!(words(&sandbox, &["solver.data", "--kind", "timeline"]).contains("steps of 50ms"));
    assert!(words(&sandbox, &["solver.data", "--kind", "timeline", "--where", "time>9s"]).contains(" 9.4 "));
}

#[test]
fn the_timeline_stays_level_in_a_last_partial_step() {
    let sandbox = Sandbox::new();
    write_faults(&sandbox, "faults.mlat", &[]);
    // The faults end 80% into the last step of the first length, and 11% into that of the second.
    for (millis, drawn) in [(208, 5), (243, 4)] {
        let plot = |scan: &Scan| Chart::timeline(scan, Some(millis * 1_000_000)).unwrap();
        let Chart::Timeline(timeline) = chart(&sandbox, "faults.mlat", plot) else { panic!() };
        let shares: Vec<f64> = timeline.panels[0].series[0].points.iter().filter_map(|point| point.1).collect();
        let is_level = |share: &f64| (share * 1000.0 - millis as f64).abs() < 2.0;
        assert!(shares.len() == drawn && shares.iter().all(is_level), "{shares:?}");
    }
}

#[test]
fn the_timers_timeline_has_the_summarys_memory_bound_share() {
    let (sandbox, file) = (Sandbox::new(), project("fixtures/format-1/timer.mlat"));
    let file = file.to_str().unwrap();
    // With a term, the summary too leaves out the kernel's time, which was not sampled.
    let whole = sandbox.json(&["report", file, "--where", "time>=0s"])["memory_bound"].as_f64().unwrap();
    let in_one_step = |scan: &Scan| Chart::timeline(scan, Some(1000 * 1_000_000_000)).unwrap();
    let Chart::Timeline(timeline) = chart(&sandbox, file, in_one_step) else { panic!() };
    let panel = &timeline.panels[0];
    assert!(panel.title.starts_with("Memory-bound share") && whole > 0.0, "{}", panel.title);
    assert!((panel.series[0].points[0].1.unwrap() - whole).abs() < 1e-9, "{panel:?} against {whole}");
}

#[test]
fn steps_of_time_are_in_their_own_order() {
    let rows = with_solver().rows(&["report", "solver.data", "--by", "time", "--limit", "8"]);
    let times: Vec<f64> = rows.iter().map(|row| row["time"].as_f64().unwrap()).collect();
    // The last two seconds, in which the pages have migrated, are the cheapest.
    assert_eq!(times, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert!(rows[0]["latency_share"].as_f64() < rows[3]["latency_share"].as_f64());
}

#[test]
fn the_title_and_the_caption_can_be_set_or_left_out() {
    let sandbox = with_solver();
    let titled = words(&sandbox, &["solver.data", "--title", "Before <tuning>"]);
    assert!(titled.starts_with("Before &lt;tuning&gt;") && titled.contains("PEBS samples"), "{titled}");
    let bare = words(&sandbox, &["solver.data", "--no-title", "--no-caption"]);
    assert!(!bare.contains("Load latency by") && !bare.contains("PEBS") && bare.contains("core cycles"), "{bare}");
}

#[test]
fn the_timeline_draws_recorded_bandwidth() {
    let sandbox = Sandbox::new();
    let count =
        |name: &str, unit: &str| Count { name: name.into(), socket: Some(1), value: Some(9e3), unit: unit.into() };
    let values = vec![count("dram_read", "MiB/s"), count("numa_pages_migrated", "pages")];
    write_faults(&sandbox, "run.mlat", &[Sideband::Counts { time: 500_000_000, values }]);
    let text = words(&sandbox, &["run.mlat", "--kind", "timeline"]);
    assert!(text.contains("Bandwidth (MiB/s)") && text.contains("socket 1, dram_read") && !text.contains("migrated"));
}

#[test]
fn the_heatmap_shows_a_migration() {
    let sandbox = with_solver();
    let plot = |scan: &Scan| Chart::heatmap(scan, Some(Key::MemNode), Some(1_000_000_000)).unwrap();
    let Chart::Heatmap(heatmap) = chart(&sandbox, "solver.data", plot) else { panic!() };
    let grid = &heatmap.objects[0];
    assert!(grid.name.starts_with("/generated/grid") && grid.bytes >> 28 == 31, "{}", grid.bytes);
    assert_eq!(heatmap.categories, ["memory node 0", "memory node 1"]);
    let (bottom, top) = (&grid.bands[0], grid.bands.last().unwrap());
    assert_eq!([bottom[3], top[3], bottom[9], top[9]], [0, 0, 0, 1].map(|node| Some(Paint::Category(node))));
}

#[test]
fn thin_sampling_does_not_make_even_use_look_hot() {
    let sandbox = Sandbox::new();
    Server { samples: 20_000, heap_bytes: 4 << 30, ..Server::default() }.write(sandbox.create("even.data"));
    let Chart::Hotness(curve) = chart(&sandbox, "even.data", Chart::hotness) else { panic!() };
    let half = curve.series[0].points.iter().find(|point| point.1 >= 0.5).unwrap().0 / f64::from(1 << 30);
    assert!((1.6..2.2).contains(&half), "half of the cost is in {half} GiB");
}

#[test]
fn mistakes_are_named_and_nothing_is_lost() {
    let sandbox = with_solver();
    let before = fs::read(sandbox.path("solver.data")).unwrap();
    let plot = |more: &[&'static str]| [&["plot", "solver.data"], more].concat();
    sandbox.refuses(&plot(&["-o", "./solver.data"]), 2, "is an input too");
    sandbox.refuses(&plot(&["-o", "chart.PNG"]), 2, "charts are SVG");
    assert!(stderr(&succeeded(sandbox.run(&plot(&["-o", "chart.xyz"])))).contains("chart.xyz will hold SVG"));
    sandbox.refuses(&plot(&["-o", "c.svg", "--color", "latency"]), 2, "--kind matrix");
    sandbox.refuses(&plot(&["-o", "absent/chart.svg"]), 1, "cannot write absent/chart.svg");
    sandbox.refuses(&plot(&["-o", "c.svg", "--kind", "matrix", "--by", "level"]), 2, "--where");
    sandbox.refuses(&plot(&["-o", "c.svg", "--kind", "timeline", "--interval", "1us"]), 1, "try --interval 10ms");
    assert!(fs::read(sandbox.path("solver.data")).unwrap() == before && !sandbox.path("c.svg").exists());
}

#[test]
#[ignore = "needs ../shared"]
fn real_recordings_are_drawn() {
    for (file, threshold) in [("c2c-comet-lake.data", "threshold of 31"), ("loads-skylake-2s.data", "threshold of 64")]
    {
        for kind in KINDS {
            let text = words(&Sandbox::new(), &[&shared(&format!("data/recordings/memory/{file}")), "--kind", kind]);
            assert!(text.contains(threshold) && text.contains("Intel(R)"), "{text}");
        }
    }
}
