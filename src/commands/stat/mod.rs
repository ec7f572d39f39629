//! `memlat stat`.

mod args;
mod results;
mod run;

use std::path::Path;

use anyhow::Result;
pub use args::Args;
use memlat_reports::counts::mean_of_runs;
use results::Results;
use run::StatRunner;

use crate::count::{CountPlan, CountSelection, Readout};
use crate::error::is_closed_pipe;
use crate::events::Catalog;
use crate::kernel::Linux;
use crate::machine::Machine;
use crate::output::say;
use crate::workload::{raise_own_limits, release_inherited_descriptors};

/// Returns the status to exit with.
pub fn run(args: &Args, sysroot: &Path) -> Result<u8> {
    let machine = &Machine::read(sysroot)?;
    raise_own_limits();
    let catalog = Catalog::new(machine, &args.events_dir)?;
    let selection = CountSelection::new(&catalog, args.options(machine), &args.events, &args.metrics)?;
    let plan = CountPlan::new(&Linux, machine, selection)?;
    // Opening a FIFO waits for its reader, so it comes before signals are caught.
    let sink = args.sink()?;
    let mut runner = StatRunner::new(args, &plan)?;
    let results = Results { args, plan: &plan };
    let written = if args.interval.is_some() {
        runner.start(0)?;
        release_inherited_descriptors();
        results.stream(
            sink,
            std::iter::from_fn(|| runner.next_reading().map(|(time, reading)| (time, plan.counts(&reading)))),
        )
    } else {
        let runs = repeat(&mut runner, &plan, args.repeat.unwrap_or(1))?;
        results.write(
            sink,
            runner.subject(),
            &mean_of_runs(&runs.iter().map(|reading| plan.counts(reading)).collect::<Vec<_>>()),
            runs.len(),
        )
    };
    let status = runner.finish();
    // Nobody is left to read the counts, but the caller still wants to know how the command ended.
    written.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) }).map(|()| status.pass_on())
}

/// One reading for each repetition. The last run of the command may still be going.
fn repeat(runner: &mut StatRunner, plan: &CountPlan, times: u32) -> Result<Vec<Readout>> {
    let mut readings: Vec<Readout> = Vec::new();
    for (time, pass) in itertools::iproduct!(0..times, 0..plan.passes()) {
        let is_last = (time + 1, pass + 1) == (times, plan.passes());
        runner.start(pass)?;
        if is_last {
            release_inherited_descriptors();
        }
        let (_, reading) = runner.next_reading().unwrap_or_default();
        match readings.last_mut() {
            Some(earlier) if pass > 0 => earlier.merge(reading),
            _ => readings.push(reading),
        }
        if !is_last {
            runner.finish();
        }
        if runner.has_failed() && (time > 0 || !is_last) {
            let left_out = if readings.pop_if(|_| time > 0).is_some() { "this run is left out and " } else { "" };
            say(format_args!("memlat: the command failed or was interrupted, so {left_out}it is not run again"));
            break;
        }
    }
    Ok(readings)
}
