//! Reports beside the two marks: a bare loop over the file, and DuckDB on memlat's own Parquet export.

use std::path::Path;

use anyhow::{Context, Result};

use crate::inputs::MILLION;
use crate::timing::{Bench, Run, repeat, table_head};

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

/// The time is the statement's alone, without starting Python. The memory is the whole process's.
fn duckdb(bench: &Bench, sql: &str) -> Result<Run> {
    repeat(|| {
        let run = bench.once(&bench.python, &[&format!("{FOLDER}/duckdb_query.py"), sql])?;
        Ok(Run { seconds: run.stderr.trim().parse().context("DuckDB gave no time")?, ..run })
    })
}

/// What `report --by KEY` shows, but for the percentiles, which would cost DuckDB much more.
fn first_rows(key: &str) -> String {
    format!(
        "select {key}, process, count(*), sum(period), sum(latency), max(latency), sum(latency * period) as cost \
         from '10m.parquet' where op = 'load' group by all order by cost desc limit 20"
    )
}

pub fn beside_loop_and_duckdb(bench: &Bench) -> Result<()> {
    bench.generate("10m", &bench.usual(10 * MILLION)?)?;
    bench.once(&bench.memlat, &["export", "10m.mlat", "-o", "10m.parquet"])?;
    let source = format!("{FOLDER}/bare_loop.c");
    bench.once(Path::new("cc"), &["-O2", "-Wall", "-Wextra", "-Werror", &source, "-o", "bare_loop"])?;

    table_head("Beside a bare loop and DuckDB", &["Work", "Beside", "Its figures", "memlat", "Faster"]);
    let row = |work: &str, name: &str, other: Run, line: &str| {
        let memlat = bench.memlat(line)?;
        println!("| {work} | {name} | {other} | {memlat} | {:.1}x |", other.seconds / memlat.seconds);
        anyhow::Ok(())
    };
    let bare = repeat(|| bench.once(&bench.folder.join("bare_loop"), &["10m.data"]))?;
    row("By node, from perf.data", "A loop in C", bare, "report 10m.data --by cpu-node,mem-node")?;
    for key in ["page", "line"] {
        let line = format!("report 10m.mlat --by {key}");
        row(&format!("`--by {key}`"), "DuckDB", duckdb(bench, &first_rows(key))?, &line)?;
    }
    // On a disk, both would mostly measure how fast the kernel finds pages for 3 GB.
    let copied = duckdb(bench, "copy (from '10m.parquet') to '/dev/null' (format csv, use_tmp_file false)")?;
    row("CSV export, to /dev/null", "DuckDB", copied, "export 10m.mlat --format csv -o /dev/null")
}
