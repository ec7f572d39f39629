//! Prints the ten objects of a recording that cost the most.
//!
//! `cargo run -p memlat-analysis --example slowest_objects -- memlat.mlat`

use std::error::Error;

use memlat_analysis::Recording;
use memlat_analysis::model::quantity::percent;
use memlat_analysis::query::{Breakdown, Key, Scan};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("name a .mlat or perf.data file")?;
    let recording = Recording::open(path)?;
    let scan = Scan::of(&recording);
    let objects = Breakdown::new(&scan, &[Key::Object], Some(10));
    for (keys, sums, spread) in objects.rows() {
        // The timer and page faults have no latency.
        let [median] = spread.percentiles([50]).map(|cycles| cycles.map(|cycles| format!(", median {cycles} cycles")));
        let name = keys[0].to_string();
        println!(
            "{:>6} {}{}",
            percent(sums.cost_share(&objects.total)),
            name.escape_debug(),
            median.unwrap_or_default()
        );
    }
    scan.defects(&recording).iter().for_each(|defect| eprintln!("incomplete: {}", defect.escape_debug()));
    Ok(())
}
