//! `memlat demo`: the whole job on a built-in workload.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use memlat_analysis::query::Scan;
use memlat_reports::charts::Chart;

use super::input::Selection;
use super::{probe, report};
use crate::output::{Format, ORDINARY, Sink, say};
use crate::scenarios::{Scenario, Seats};

const EXAMPLES: &str = "\
Examples:
  memlat demo
  memlat demo false-sharing";

/// Record a built-in workload, print the report and draw a latency chart
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The workload [default: serial-first-touch if there are two nodes with CPUs, else healthy]
    #[arg(ignore_case = true)]
    scenario: Option<Scenario>,
    /// The chart to write. The recording goes beside it, as .mlat
    #[arg(short, long, value_name = "OUT.svg", default_value = "memlat-demo.svg")]
    output: PathBuf,
}

pub fn run(args: &Args, sysroot: &Path) -> Result<()> {
    let seats = Seats::find()?;
    let telling = Some(Scenario::SerialFirstTouch).filter(|scenario| seats.meet(scenario.needs()));
    let scenario = args.scenario.or(telling).unwrap_or(Scenario::Healthy);
    ensure!(
        seats.meet(scenario.needs()),
        "the {scenario} workload needs {}, which this machine does not offer",
        scenario.needs()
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
            Selection::default().with_scan(&[recording], |scan| show(scan, scenario))?
        }
        Err(_) => None,
    };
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
fn show(scan: &Scan, scenario: Scenario) -> Result<Option<String>> {
    report::summary(scan, Sink::open(None, ORDINARY)?, Format::Text, None)?;
    let has_latency = scan.recordings[0].header.source.is_hardware();
    if scenario == Scenario::TlbMisses && !has_latency {
        say("\nmemlat: only a PMU can see TLB misses, so this source cannot make that finding");
    }
    Ok(has_latency.then(|| Chart::histogram(scan, &[]).draw()))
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
