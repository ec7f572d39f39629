//! `memlat export`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use memlat_fixtures::{Format, Machine, Sample, Server, bits, source};
use serde_json::Value;

use crate::plot::with_solver;
use crate::support::{MEMLAT, Sandbox, project, shared, stdout, succeeded, sum};

fn records(csv: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn a_converted_recording_reports_the_same() {
    let sandbox = with_solver();
    sandbox.text(&["export", "solver.data", "-o", "solver.MLAT"]);
    let rows = |file| sandbox.rows(&["report", file, "--by", "cpu-node,mem-node,level,object"]);
    assert_eq!(rows("solver.MLAT"), rows("solver.data"));
}

#[test]
fn files_with_addresses_are_private() {
    let sandbox = with_solver();
    for name in ["out.mlat", "out.parquet", "out.csv"] {
        sandbox.text(&["export", "solver.data", "-o", name]);
        assert_eq!(sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{name}");
    }
}

#[test]
fn a_sample_keeps_its_values_and_its_names_stay_text() {
    let (sandbox, machine) = (Sandbox::new(), Machine::with_nodes(vec![(0, vec![0]), (8, vec![1])]));
    let mut file = sandbox.perf_data("two.data", machine.clone(), Format::default());
    file.exec(1, 70, "=1+\"a\",\x1b[2J");
    let load = Sample {
        time: 10,
        cpu: 1,
        pid: 70,
        tid: 70,
        address: 0xffff_8000_0000_1048,
        latency: 321,
        period: 9,
        ..Sample::default()
    };
    file.sample(&Sample { source: source::REMOTE_DRAM, physical: machine.physical(0, load.address), ..load });
    file.sample(&Sample { source: source::STORE, latency: 0, ..load });
    drop(file.finish());
    let rows = records(&sandbox.text(&["export", "two.data", "--format", "csv", "-o", "-"]));
    let row = |index: usize| {
        ["op", "cpu_node", "mem_node", "latency", "period", "line", "rank"].map(|name| &*rows[index][name])
    };
    assert_eq!(row(0), ["load", "8", "0", "321", "9", "0xffff800000001040", ""]);
    assert_eq!(row(1), ["store", "8", "", "", "9", "0xffff800000001040", ""]);
    assert_eq!(rows[0]["command"], "'=1+\"a\",\\u{1b}[2J");
}

#[test]
fn tables_are_narrowed_and_do_not_depend_on_threads() {
    let sandbox = Sandbox::new();
    Server { samples: 70_000, ..Server::default() }.write(sandbox.create("server.data"));
    let export = |format, threads| {
        let mut export = sandbox.command(MEMLAT);
        export.args(["export", "server.data", "--where", "level=l2", "--format", format, "-o", "-"]);
        succeeded(export.env("RAYON_NUM_THREADS", threads).output().unwrap())
    };
    assert!(export("parquet", "1").stdout == export("parquet", "3").stdout);
    let csv = stdout(&export("csv", "3"));
    assert!(csv == stdout(&export("csv", "1")));
    let reported = sandbox.rows(&["report", "server.data", "--by", "level", "--where", "level=l2"]);
    let latency: f64 = records(&csv).iter().map(|row| row["latency"].parse::<f64>().unwrap()).sum();
    assert_eq!(latency, sum(&reported, "latency_sum", |_| true));
}

/// A folder with stacks.data: loads of 800 cycles in all in lib.so, called from app, and of 400 in app.
fn with_stacks() -> Sandbox {
    let sandbox = Sandbox::new();
    let format = Format { sample_type: bits::USUAL | bits::CALLCHAIN, ..Format::default() };
    let mut file = sandbox.perf_data("stacks.data", Machine::regular(1, 1), format);
    file.exec(1, 70, "app");
    file.map(2, 70, 0x1000..0x2000, "r-xp", ("/generated/app", 1, 0));
    file.map(2, 70, 0x2000..0x3000, "r-xp", ("/generated/lib.so", 2, 0));
    let load = Sample {
        time: 10,
        pid: 70,
        tid: 70,
        ip: 0x2100,
        source: source::L3,
        period: 10,
        callers: &[0x1100],
        ..Sample::default()
    };
    file.sample(&Sample { latency: 70, ..load });
    file.sample(&Sample { latency: 50, period: 2, ..load });
    file.sample(&Sample { latency: 40, ip: 0x1200, callers: &[], ..load });
    file.sample(&Sample { latency: 99, source: source::STORE, ..load });
    drop(file.finish());
    sandbox
}

#[test]
fn folded_stacks_are_weighted_by_cost() {
    let sandbox = with_stacks();
    sandbox.text(&["export", "stacks.data", "-o", "out.folded"]);
    assert_eq!(fs::read_to_string(sandbox.path("out.folded")).unwrap(), "[app] 400\n[app];[lib.so] 800\n");
    let flames = sandbox.text(&["plot", "stacks.data", "--kind", "flamegraph", "-o", "-"]);
    assert!(flames.contains("[app] 100.0%") && flames.contains("[lib.so] 66.7%") && !flames.contains("with -g"));
}

#[test]
#[ignore = "needs Go"]
fn pprof_reads_the_stacks_and_their_tags() {
    let sandbox = with_stacks();
    sandbox.text(&["export", "stacks.data", "-o", "out.pprof"]);
    let pprof = |view: &str| {
        let output = succeeded(sandbox.command("go").args(["tool", "pprof", view, "out.pprof"]).output().unwrap());
        String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let top = pprof("-top");
    assert!(top.contains("Type: latency") && top.contains("800cycles 66.67% [lib.so]"), "{top}");
    assert!(top.contains("400cycles 33.33% 100% 1200cycles 100% [app]"), "{top}");
    let tags = pprof("-tags");
    assert!(tags.contains("level:") && tags.contains("l3"), "{tags}");
}

#[test]
fn mistakes_are_named_and_nothing_is_lost() {
    let sandbox = with_solver();
    sandbox.text(&["export", "solver.data", "-o", "run.mlat"]);
    let before = fs::read(sandbox.path("run.mlat")).unwrap();
    std::os::unix::fs::symlink("run.mlat", sandbox.path("link.mlat")).unwrap();
    sandbox.refuses(&["export", "link.mlat", "-o", "run.mlat"], 2, "is an input too");
    sandbox.refuses(&["report", "run.mlat", "-o", "run.mlat"], 2, "is an input too");
    sandbox.refuses(&["export", "solver.data", "--where", "cpu=0", "-o", "run.mlat"], 2, "--where");
    sandbox.refuses(&["export", "solver.data", "solver.data", "-o", "run.mlat"], 2, "holds one recording");
    sandbox.refuses(&["export", "absent.data", "-o", "run.mlat"], 1, "cannot read absent.data");
    sandbox.refuses(&["export", "solver.data", "-o", "run.xlsx"], 2, ".parquet");
    sandbox.refuses(&["export", "solver.data", "--format", "parquet", "-o", "/dev/full"], 1, "No space left");
    assert!(fs::read(sandbox.path("run.mlat")).unwrap() == before);
}

/// The rows of a query. `MEMLAT_TEST_PYTHON` names an interpreter that has the duckdb package.
#[track_caller]
fn duckdb(sandbox: &Sandbox, query: &str) -> Vec<Value> {
    let python = std::env::var("MEMLAT_TEST_PYTHON").unwrap_or("python3".to_owned());
    let copy = format!("COPY ({query}) TO 'rows.json' (ARRAY true)");
    succeeded(
        sandbox.command(python).args(["-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", &copy]).output().unwrap(),
    );
    serde_json::from_slice(&fs::read(sandbox.path("rows.json")).unwrap()).unwrap()
}

#[track_caller]
fn assert_same_groups(ours: &[Value], theirs: &[Value], keys: &[&str]) {
    let key = |row: &Value| keys.iter().map(|key| row[key].to_string()).collect::<Vec<_>>();
    let ours: BTreeMap<_, _> = ours.iter().map(|row| (key(row), row)).collect();
    assert!(ours.len() > 1 && ours.len() == theirs.len(), "{keys:?}: {} and {} rows", ours.len(), theirs.len());
    for row in theirs {
        for (name, value) in row.as_object().unwrap() {
            let expected = &ours[&key(row)][name];
            let is_close = value.is_f64()
                && value.as_f64().zip(expected.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-12 * b);
            assert!(value == expected || is_close, "{name} of {row} should be {expected}");
        }
    }
}

#[test]
#[ignore = "needs DuckDB and ../shared"]
fn duckdb_agrees_with_report() {
    let sandbox = Sandbox::new();
    for host in ["east", "west"] {
        let machine = Machine {
            host: host.to_owned(),
            ..Machine::with_nodes(vec![(0, vec![0, 1]), (8, vec![2, 3]), (9, vec![])])
        };
        Server { machine, samples: 150_000, seed: host.as_bytes()[0].into(), ..Server::default() }
            .write(sandbox.create(host));
    }
    let manual = fs::read_to_string(project("docs/exports.md")).unwrap();
    let node_matrix = manual.split("```sql").nth(1).unwrap().split(';').next().unwrap();
    let real = shared("data/recordings/memory/c2c-comet-lake.data");
    for (files, by) in [(&["east", "west"][..], "host,locality,thread"), (&[&*real], "level,module,object,tlb,process")]
    {
        sandbox.text(&[&["export", "-o", "job.parquet"], files].concat());
        let report = |more: &[&str]| sandbox.rows(&[&["report"], files, more].concat());
        let pairs = report(&["--by", "cpu-node,mem-node", "--where", "reach=memory"]);
        assert_same_groups(&pairs, &duckdb(&sandbox, node_matrix), &["cpu_node", "mem_node"]);

        let columns =
            format!("op,{}", by.replace("thread", "thread,thread_name").replace("process", "process,process_name"));
        let query = format!(
            "SELECT {columns}, count(*) AS samples, sum(latency)::BIGINT AS latency_sum, max(latency) AS latency_max \
             FROM 'job.parquet' GROUP BY ALL"
        );
        assert_same_groups(
            &report(&["--by", &format!("op,{by}")]),
            &duckdb(&sandbox, &query),
            &columns.split(',').collect::<Vec<_>>(),
        );
    }
    let kernel = duckdb(&sandbox, "SELECT min(address) >> 63 AS half FROM 'job.parquet' WHERE object = '[kernel]'");
    assert_eq!(kernel[0]["half"], 1);
    sandbox.text(&["export", "east", "--where", "cpu=99", "-o", "none.parquet"]);
    assert_eq!(duckdb(&sandbox, "SELECT count(*) AS samples FROM 'none.parquet'")[0]["samples"], 0);
}
