//! The recorder's own cost, and what it costs the workload.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::timing::{Bench, Run, median, table_head};
use crate::workloads::{FAULTS, Workload};

const LEAN: &str = "-B -N --no-bpf-event";
const RUNS: usize = 9;

fn record(bench: &Bench, recorder: &Path, options: &str, workload: &str) -> Result<Run> {
    let own = std::env::current_exe()?.display().to_string();
    bench.once(recorder, &options.split(' ').chain(["--", &own, "--workload", workload]).collect::<Vec<_>>())
}

/// Nanoseconds of the recorder's own CPU time for each fault, and its last words.
fn cost_per_sample(bench: &Bench, recorder: &Path, options: &str) -> Result<(f64, String)> {
    let measure = |_| {
        let run = record(bench, recorder, options, "faults")?;
        Ok(((run.cpu_seconds - Workload::reported(&run.stderr)?.1) * 1e9 / FAULTS as f64, run.stderr))
    };
    Ok(median((0..5).map(measure).collect::<Result<_>>()?, |(cost, _)| *cost))
}

/// The median over pairs of runs, so that a drifting machine affects both sides alike.
fn slowdown(bench: &Bench, options: &str, workload: &str) -> Result<f64> {
    let pair = |_| {
        let alone = bench.once(&std::env::current_exe()?, &["--workload", workload])?;
        let recorded = record(bench, &bench.memlat, options, workload)?;
        Ok(Workload::reported(&recorded.stderr)?.0 / Workload::reported(&alone.stderr)?.0 - 1.0)
    };
    Ok(median((0..RUNS).map(pair).collect::<Result<_>>()?, |&slowdown| slowdown))
}

pub fn beside_perf(bench: &Bench) -> Result<()> {
    table_head("The recorder", &["Work", "perf", "memlat", "Ratio"]);
    let (perf, _) = cost_per_sample(
        bench,
        &bench.perf,
        &format!("record {LEAN} -z -e minor-faults -c 1 -d --sample-cpu -m 4M -o out.data"),
    )?;
    let (memlat, said) = cost_per_sample(bench, &bench.memlat, "record --source faults -o out.mlat")?;
    ensure!(said.contains(", 0 lost"), "memlat lost samples: {said}");
    println!("| Own CPU for each fault, against `record -z` | {perf:.0} ns | {memlat:.0} ns | {:.2} |", memlat / perf);
    let (perf, memlat) =
        (bench.perf(&format!("record {LEAN} -o out.data -- true"))?, bench.memlat("record -o out.mlat -- true")?);
    println!("| `record -- true`, against `{LEAN}` | {perf} | {memlat} | {:.2} |", memlat.seconds / perf.seconds);

    table_head("The workload's slowdown", &["Workload", "Slowdown"]);
    let cases = [
        ("Random loads", "record -o out.mlat", "steady"),
        ("Only page faults", "record -o out.mlat", "faults"),
        ("python3 building and parsing JSON, with `--heap`", "record --heap -o out.mlat", "allocating"),
    ];
    for (name, options, workload) in cases {
        println!("| {name} | {:.1}% |", 100.0 * slowdown(bench, options, workload)?);
    }
    Ok(())
}
