//! The commands that read recordings.

use std::fs;
use std::path::Path;

use anyhow::Result;
use memlat_fixtures::Server;

use crate::inputs::MILLION;
use crate::timing::{Bench, table_head};

const KEYS: &str = "cpu-node mem-node level locality reach op snoop tlb page-size cpu command process thread module function \
                    source-line mapping object page line time host rank pattern type field instruction offset";
const CHARTS: &str = "histogram cdf matrix timeline heatmap hotness flamegraph";

pub fn beside_perf(bench: &Bench) -> Result<()> {
    bench.generate("10m", &bench.usual(10 * MILLION)?)?;
    bench.generate("1m", &bench.usual(MILLION)?)?;
    let by_level = bench.perf("report -i 10m.data --mem-mode --sort mem --stdio")?;
    let by_symbol = bench.perf("report -i 10m.data --mem-mode --sort sym --stdio")?;
    bench.generate("sorted", &Server { is_sorted: true, ..bench.usual(10 * MILLION)? })?;
    let when_sorted = bench.perf("report -i sorted.data --mem-mode --sort mem --stdio")?;
    let c2c = bench.perf("c2c report -i 1m.data --stdio")?;
    let cases = [
        ("10M samples by node, from perf.data", "report 10m.data --by cpu-node,mem-node", &by_level),
        ("10M samples by level, from perf.data", "report 10m.data --by level", &by_level),
        ("The same, from a file that is in time order", "report sorted.data --by level", &when_sorted),
        ("By node, from .mlat", "report 10m.mlat --by cpu-node,mem-node", &by_level),
        ("By level, from .mlat", "report 10m.mlat --by level", &by_level),
        ("The whole summary, from perf.data", "report 10m.data", &by_symbol),
        ("The whole summary, from .mlat", "report 10m.mlat", &by_symbol),
        ("1M samples, `sharing`, from perf.data", "sharing 1m.data", &c2c),
    ];
    table_head("Reports", &["Work", "perf", "memlat", "Faster"]);
    for (work, line, perf) in cases {
        let memlat = bench.memlat(line)?;
        println!("| {work} | {perf} | {memlat} | {:.0}x |", perf.seconds / memlat.seconds);
    }
    bench.once(Path::new("zstd"), &["-3", "-q", "-f", "10m.data", "-o", "10m.zst"])?;
    table_head("Bytes a sample", &["perf.data", "After `zstd -3`", ".mlat"]);
    let size = |name: &str| fs::metadata(bench.folder.join(name)).map(|file| file.len() as f64 / 10e6);
    let zstd = size("10m.zst")?;
    println!("| {:.1} | {zstd:.1} | {:.1} |", size("10m.data")?, size("10m.mlat")?);
    Ok(())
}

pub fn every_command(bench: &Bench) -> Result<()> {
    bench.generate("10m", &bench.usual(10 * MILLION)?)?;
    bench.generate("tiny", &bench.usual(1000)?)?;
    let keys = KEYS.split_whitespace().map(|key| format!("report FILE --by {key}"));
    let charts = CHARTS.split(' ').map(|kind| format!("plot FILE --kind {kind} -o out.svg"));
    let exports = ["mlat", "parquet", "folded", "pprof"].map(|extension| format!("export FILE -o out.{extension}"));
    let others = [
        "report FILE",
        "report FILE -o out.html",
        "report FILE --by function --where latency>200 --where locality=remote",
        "report FILE --by page --format json",
        "sharing FILE",
        "annotate FILE",
        "diff FILE FILE",
    ];
    table_head("Every command, from .mlat", &["Command", "1,000 samples", "10M samples"]);
    for line in others.map(str::to_owned).into_iter().chain(keys).chain(charts).chain(exports) {
        let [tiny, large] = ["tiny.mlat", "10m.mlat"].map(|file| bench.memlat(&line.replace("FILE", file)));
        println!("| `{}` | {} | {} |", line.replace(" FILE", ""), tiny?, large?);
    }
    table_head("Commands without a recording", &["Command", "memlat", "perf"]);
    println!("| `stat -- true` | {} | {} |", bench.memlat("stat -- true")?, bench.perf("stat true")?);
    println!("| `list` | {} | {} |", bench.memlat("list")?, bench.perf("list")?);
    println!("| `doctor` | {} | |", bench.memlat("doctor")?);
    Ok(())
}
