//! `memlat doctor`.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use memlat_analysis::model::header::Source;
use memlat_analysis::model::quantity::counted;
use memlat_analysis::query::table::{Table, Value};
use memlat_reports::text::Page;
use serde_json::json;

use crate::doctor::{self, Check, self_test};
use crate::kernel::{Linux, Subject};
use crate::machine::{Folder, Machine};
use crate::output::{OutputArgs, Sink};
use crate::record::setup::plan::Planner;
use crate::record::sources::Request;

const EXAMPLES: &str = "\
Examples:
  memlat doctor
  # Prove the sampling path, for a bug report
  memlat doctor --self-test";

/// Show this machine's nodes, what works here, and how to get the rest
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Record built-in workloads with known answers, and check the results
    #[arg(long)]
    self_test: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args, sysroot: &Path) -> Result<()> {
    let machine = Machine::read(sysroot)?;
    let sink = args.output.open()?;
    if args.self_test {
        return run_self_test(args, &machine, sink);
    }
    let (checks, layout) = (doctor::checks(&machine), doctor::describe_layout(&machine.topology));
    let text = |page: &mut Page| {
        page.heading(&describe(&machine));
        page.blank();
        page.table(without_empty_columns(|| doctor::node_table(&machine)));
        layout.iter().for_each(|line| page.paragraph(line));
        for (title, (_, checks)) in
            ["Sources for `record`", "What this user may see", "Counters for `stat`"].into_iter().zip(&checks)
        {
            page.heading(title);
            write_checks(page, checks);
        }
    };
    let about =
        [("processor", json!(machine.processor)), ("virtual", json!(machine.is_virtual)), ("layout", json!(layout))];
    let extras = about.into_iter().chain(checks.iter().map(|(name, checks)| (*name, json!(checks)))).collect();
    sink.emit(args.output.format(), text, || (doctor::node_table(&machine), extras))
}

fn describe(machine: &Machine) -> String {
    let signature = machine
        .processor
        .signature
        .as_ref()
        .map(|id| format!("family {} model {:#x} stepping {}", id.family, id.model, id.stepping));
    let sockets = machine.topology.cpus.iter().filter_map(|cpu| cpu.socket).unique().count() as u64;
    let parts = [
        machine.processor.name.clone(),
        signature,
        (sockets > 0).then(|| counted(sockets, "socket")),
        Some(counted(machine.topology.cpus.len() as u64, "CPU")),
        Some(counted(machine.topology.nodes.len() as u64, "node")),
        machine.is_virtual.then(|| "a virtual machine".to_owned()),
    ];
    parts.into_iter().flatten().join(", ")
}

fn without_empty_columns<'a>(table: impl Fn() -> Table<'a>) -> Table<'a> {
    let Table { fields, rows } = table();
    let known = rows
        .flat_map(|row| row.into_iter().positions(|value| value != Value::Null))
        .map(|at| fields[at].name.clone())
        .unique()
        .collect_vec();
    table().select(|field| known.contains(&field.name))
}

fn write_checks(page: &mut Page, checks: &[Check]) {
    for (index, check) in checks.iter().enumerate() {
        let verdict = check.works.map_or("?", |works| if works { "yes" } else { "no" });
        page.labelled(&format!("{:<12} {verdict:<3} ", check.name), &check.detail);
        // One cause often stops several, and its remedy is the same.
        if checks[..index].iter().all(|earlier| earlier.detail != check.detail) {
            check.evidence.iter().for_each(|evidence| page.labelled(&" ".repeat(17), evidence));
            check.remedies.iter().enumerate().for_each(|(at, remedy)| {
                page.labelled(&format!("{:>22}", if at == 0 { "try:" } else { "or:" }), remedy)
            });
        }
    }
}

fn run_self_test(args: &Args, machine: &Machine, sink: Sink) -> Result<()> {
    let planner = Planner { kernel: &Linux, machine, subject: Subject::Thread(std::process::id()) };
    let (plan, obstacle) = planner.choose(&Request::default())?;
    let source = plan.design.source;
    let can_sample_stores =
        source != Source::Timer && planner.fit(source, &Request { stores: true, ..Request::default() }).is_ok();
    let outcomes = self_test::run(source, machine, can_sample_stores)?;

    let kernel = Folder::new("/proc/sys/kernel").text("osrelease").unwrap_or_default();
    let events = plan.sampling_events().map(|event| &event.name).join(", ");
    let setting = format!("memlat {}, Linux {kernel}, source {source} ({events})", env!("CARGO_PKG_VERSION"));
    let text = |page: &mut Page| {
        page.heading(&describe(machine));
        page.paragraph(&setting);
        obstacle.iter().for_each(|problem| page.paragraph(&format!("The PMU path was not tested: {}.", problem.cause)));
        page.blank();
        page.table(self_test::table(&outcomes));
    };
    let about =
        json!({"machine": describe(machine), "setting": setting, "source": source, "tested_pmu": obstacle.is_none()});
    sink.emit(args.output.format(), text, || (self_test::table(&outcomes), vec![("self_test", about)]))?;
    let failed = outcomes.iter().filter(|outcome| outcome.passed == Some(false)).count();
    ensure!(failed == 0, "{} failed; on a busy machine, try again when it is quiet", counted(failed as u64, "check"));
    Ok(())
}
