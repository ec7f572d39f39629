//! Recordings unlike the usual one.

use anyhow::Result;
use memlat_fixtures::{Format, Machine, Server, bits};

use crate::inputs::{self, MILLION};
use crate::timing::{Bench, table_head};

fn row(bench: &Bench, shape: &str, name: &str, key: &str) -> Result<()> {
    let [data, mlat] = ["data", "mlat"].map(|extension| bench.memlat(&format!("report {name}.{extension}")));
    println!(
        "| {shape} | {} | {} | `{key}`: {} |",
        data?,
        mlat?,
        bench.memlat(&format!("report {name}.mlat --by {key}"))?
    );
    Ok(())
}

const COLUMNS: [&str; 4] = ["Shape", "Summary from perf.data", "Summary from .mlat", "`--by`, from .mlat"];

pub fn unusual(bench: &Bench) -> Result<()> {
    let large = inputs::binary(&match &bench.large_binary {
        Some(path) => path.canonicalize()?,
        None => crate::build_memlat("dev", "debug")?,
    })?;
    let usual = bench.usual(10 * MILLION)?;
    let format = |format| Server { format, ..usual.clone() };
    let shapes = [
        (
            "512 CPUs on 16 nodes",
            "cpu-node,mem-node",
            Server { machine: Machine::regular(16, 512), threads: 512, ..usual.clone() },
        ),
        ("10,000 threads", "thread", Server { threads: 10_000, ..usual.clone() }),
        ("12 mappings", "object", Server { mappings: 12, ..usual.clone() }),
        ("100,000 mappings", "mapping", Server { mappings: 100_000, ..usual.clone() }),
        ("A binary with DWARF", "source-line", Server { binary: large.clone(), ..usual.clone() }),
        (
            "A million code addresses in it",
            "function",
            Server { code_addresses: MILLION, binary: large, ..usual.clone() },
        ),
        ("Every sample on its own line", "line", Server { has_distinct_lines: true, ..usual.clone() }),
        (
            "Call stacks of 12 frames",
            "function",
            format(Format { sample_type: bits::USUAL | bits::CALLCHAIN, ..Format::default() }),
        ),
        ("Compressed perf.data", "level", format(Format { is_compressed: true, ..Format::default() })),
        ("Pipe-mode perf.data", "level", format(Format { is_pipe: true, ..Format::default() })),
    ];
    table_head("Other shapes, 10M samples", &COLUMNS);
    for (shape, key, server) in shapes {
        bench.generate("shape", &server)?;
        row(bench, shape, "shape", key)?;
    }
    Ok(())
}

pub fn scale(bench: &Bench) -> Result<()> {
    table_head("Scale", &COLUMNS);
    for millions in [10, 100] {
        let name = format!("{millions}m");
        bench.generate(&name, &bench.usual(millions * MILLION)?)?;
        row(bench, &format!("{millions}M samples"), &name, "level")?;
    }
    Ok(())
}
