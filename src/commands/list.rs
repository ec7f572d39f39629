//! `memlat list`.

use std::path::Path;

use anyhow::Result;
use memlat_reports::text::Page;

use crate::events::listing::{self, ListedEvent};
use crate::events::{Catalog, EventsDir};
use crate::machine::Machine;
use crate::output::{OutputArgs, say};

const EXAMPLES: &str = "\
Examples:
  # Every event and metric that this machine has a name for
  memlat list
  # Search Intel's list for this processor
  memlat list --events-dir perfmon remote_dram
  # Tracepoints
  memlat list 'sched:*'
  # How an event is encoded
  memlat list cpu/event=0xd3,umask=2/";

/// Show the events and metrics that stat can count
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Part of a name, in any letter case, with * for anything; else part of a description
    pattern: Option<String>,
    #[command(flatten)]
    events_dir: EventsDir,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args, sysroot: &Path) -> Result<()> {
    let machine = &Machine::read(sysroot)?;
    let catalog = Catalog::new(machine, &args.events_dir)?;
    if let Some(reason) = catalog.missing_list() {
        say(format_args!("warning: {reason}"));
    }
    let entries = listing::search(&catalog, args.pattern.as_deref().unwrap_or_default())?;
    args.output.emit(|page| text(page, &entries), || (listing::table(&entries), Vec::new()))
}

fn text(page: &mut Page, entries: &[ListedEvent]) {
    if entries.is_empty() {
        page.heading("No event or metric matches.");
    }
    // Names are there to be copied, so each has a line that is never shortened.
    let (metrics, events): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.metric.is_some());
    for (title, entries) in [("Events, for -e", events), ("Metrics, for -m", metrics)] {
        for (index, entry) in entries.into_iter().enumerate() {
            if index == 0 {
                page.heading(title);
            }
            page.line(&format!("{:<46} {}", entry.name, details(entry)));
            if !entry.description.is_empty() {
                page.labelled("   ", &entry.description);
            }
        }
    }
}

/// The PMU and the encoding of an event, or the groups of a metric.
fn details(entry: &ListedEvent) -> String {
    let words =
        entry.encoding.iter().flat_map(|encoding| ["config", "config1", "config2"].into_iter().zip(encoding.config));
    let words =
        words.filter(|&(name, word)| word != 0 || name == "config").map(|(name, word)| format!("{name}={word:#x}"));
    let groups = entry.metric.iter().flat_map(|metric| metric.groups.iter().cloned());
    entry.pmu.iter().cloned().chain(words).chain(groups).collect::<Vec<_>>().join(" ")
}
