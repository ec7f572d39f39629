//! `memlat demo`: the whole job on a built-in workload.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use memlat_analysis::query::Scan;
use memlat_reports::charts::Chart;

use super::input::Selection;
use super::{probe, report};
use crate::output::{Format, ORDINARY, Sink, say};
use crate::scenarios::{Resources, Scenario, Variant};

const EXAMPLES: &str = "\
Examples:
  memlat demo
  memlat demo pointer-chasing";
/// How long each side of the fix is timed.
const TIMED: Duration = Duration::from_millis(500);
/// One run of each side can differ by this factor by chance.
const NOISE: f64 = 1.15;

/// Find the fault in a built-in workload, fix it, and measure the gain
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The workload [default: serial-first-touch if there are two nodes with CPUs, else cold-fields]
    #[arg(ignore_case = true)]
    scenario: Option<Scenario>,
    /// The chart to write. The recording goes beside it, as .mlat
    #[arg(short, long, value_name = "OUT.svg", default_value = "memlat-demo.svg")]
    output: PathBuf,
}

pub fn run(args: &Args, sysroot: &Path) -> Result<()> {
    let resources = Resources::find()?;
    let has_nodes = resources.meet(Scenario::SerialFirstTouch.requirement());
    let scenario = args.scenario.unwrap_or(if has_nodes { Scenario::SerialFirstTouch } else { Scenario::ColdFields });
    let requirement = scenario.requirement();
    ensure!(
        resources.meet(requirement),
        "the {scenario} workload needs {requirement}, which this machine does not offer"
    );
    let (sink, recording) = (Sink::open(Some(&args.output), ORDINARY)?, args.output.with_extension("mlat"));
    ensure!(recording != args.output, "the chart cannot be named .mlat, which is the recording's name");

    say(format_args!("memlat: recording the built-in workload {scenario}"));
    let is_about_sharing = matches!(scenario, Scenario::FalseSharing | Scenario::TrueSharing);
    let record = |options: &[&str]| scenario.record(sysroot, &recording, options, &[]);
    // The oldest processors cannot sample stores.
    let recorded = if is_about_sharing { record(&["--stores"]).or_else(|_| record(&[])) } else { record(&[]) };
    let sampled_chart = match &recorded {
        Ok(said) => {
            say(format_args!("{said}\n"));
            Selection::default().with_scan(&[recording], show)?
        }
        Err(_) => None,
    };
    if let Some(fix) = scenario.fix() {
        measure_fix(scenario, fix)?;
    }
    let (chart, subject) = match sampled_chart {
        Some(chart) => (chart, "the sampled loads' latency"),
        None => (probed_chart()?, "this machine's own memory latency, from `memlat probe`"),
    };
    sink.write(|out| out.write_all(chart.as_bytes()))?;
    say(format_args!("\nmemlat: wrote {}: {subject}", args.output.display()));
    if let Err(error) = recorded {
        say(format_args!("memlat: there is no report, because memlat {error:#}"));
    }
    Ok(())
}

/// Prints the report, and returns the histogram if the source measures latency.
fn show(scan: &Scan) -> Result<Option<String>> {
    report::summary(scan, Sink::open(None, ORDINARY)?, Format::Text, None)?;
    let has_latency = scan.source().tells_latency();
    Ok(has_latency.then(|| Chart::histogram(scan, &[]).draw()))
}

/// Times the workload with its fault and without, unsampled.
fn measure_fix(scenario: Scenario, fix: &str) -> Result<()> {
    let before = scenario.run(Variant::Faulty, Some(TIMED), None)?;
    let after = scenario.run(Variant::Fixed, Some(TIMED), None)?;
    let outcome = match before / after {
        gain if gain > NOISE => format!("{gain:.1} times as fast"),
        gain if gain < 1.0 / NOISE => "slower on this machine".to_owned(),
        _ => "no clear gain on this machine".to_owned(),
    };
    let lines = format!(
        "\nThe fix: {fix}\n  Before: {before:.2} ns of CPU time for each access\n  After:  {after:.2} ns, which is {outcome}\n"
    );
    Sink::open(None, ORDINARY)?.write(|out| out.write_all(lines.as_bytes()))
}

fn probed_chart() -> Result<String> {
    let measured = crate::probe::quick()?;
    ensure!(
        measured.measured().next().is_some(),
        "cannot measure this machine's latency: {}",
        itertools::join(measured.reasons(), "; ")
    );
    Ok(probe::chart(&measured, None))
}
