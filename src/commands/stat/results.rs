//! Writes the counts, at the end or as each interval is read.

use std::io::{self, Write};

use anyhow::Result;
use itertools::Itertools;
use memlat_analysis::model::quantity;
use memlat_reports::counts::{CountRow, OptionalColumns};
use memlat_reports::json::Extras;
use memlat_reports::text::{Page, stat};
use serde_json::json;

use super::Args;
use crate::count::{self, CountPlan};
use crate::output::{Format, Sink, say};
use crate::workload::target::Target;

pub(super) struct Results<'a> {
    pub args: &'a Args,
    pub plan: &'a CountPlan<'a>,
}

impl Results<'_> {
    pub fn write(&self, sink: Sink, subject: &str, counts: &[CountRow], runs: usize) -> Result<()> {
        let columns = OptionalColumns::of(counts, self.args.per, false);
        let text = |page: &mut Page| {
            let repeated = (runs > 1).then(|| format!(", {}", quantity::counted(runs as u64, "run")));
            let passes = (self.plan.passes() > 1)
                .then(|| format!(", in {}", quantity::counted(self.plan.passes() as u64, "pass")));
            page.heading(&format!(
                "Counts for {}{}{}",
                subject,
                repeated.unwrap_or_default(),
                passes.unwrap_or_default()
            ));
            stat::counts(page, &columns, 0.0, counts, true, self.args.target.all);
            self.write_notes(page, counts);
        };
        let data = || (columns.table(counts.iter().map(|count| (0.0, count))), self.extras(counts, runs));
        sink.emit(self.args.output.format(), text, data)?;
        self.say_notes_beside_csv(counts);
        Ok(())
    }

    /// Text and CSV appear as they are counted. JSON is one object, so it comes at the end.
    pub fn stream(&self, sink: Sink, intervals: impl Iterator<Item = (f64, Vec<CountRow>)>) -> Result<()> {
        let mut intervals = intervals.peekable();
        let columns = OptionalColumns::of(intervals.peek().map_or(&[], |first| &first.1), self.args.per, true);
        let (format, empty_page) = (self.args.output.format(), sink.page());
        // The highest value of each name and status is all that the notes need.
        let mut notable: Vec<CountRow> = Vec::new();
        let mut kept = Vec::new();
        let sink = if format == Format::Json { sink } else { sink.put_in_place()? };
        sink.write(|out| -> io::Result<()> {
            for (index, (time, counts)) in intervals.enumerate() {
                for count in &counts {
                    match notable.iter_mut().find(|known| known.name == count.name && known.status == count.status) {
                        Some(known) if known.number() < count.number() => *known = count.clone(),
                        Some(_) => {}
                        None => notable.push(count.clone()),
                    }
                }
                match format {
                    Format::Json => kept.extend(counts.into_iter().map(|count| (time, count))),
                    Format::Text => {
                        let mut page = empty_page.clone();
                        stat::counts(&mut page, &columns, time, &counts, index == 0, self.args.target.all);
                        write_lines(out, &page.to_string(), index == 0)?;
                    }
                    Format::Csv => {
                        let mut csv = Vec::new();
                        memlat_reports::csv::write(&mut csv, columns.table(counts.iter().map(|count| (time, count))))?;
                        write_lines(out, &String::from_utf8_lossy(&csv), index == 0)?;
                    }
                }
            }
            match format {
                Format::Json => {
                    let table = columns.table(kept.iter().map(|(time, count)| (*time, count)));
                    memlat_reports::json::write(out, table, &self.extras(&notable, 1))
                }
                Format::Text => {
                    let mut page = empty_page;
                    self.write_notes(&mut page, &notable);
                    write!(out, "{page}")
                }
                Format::Csv => Ok(()),
            }
        })?;
        self.say_notes_beside_csv(&notable);
        Ok(())
    }

    fn write_notes(&self, page: &mut Page, counts: &[CountRow]) {
        for (index, note) in count::notes(self.plan, counts).iter().enumerate() {
            if index == 0 {
                page.heading("Notes");
            }
            page.labelled("-", &note.cause);
            for (index, remedy) in note.remedies.iter().enumerate() {
                page.labelled(if index == 0 { "  try:" } else { "   or:" }, remedy);
            }
        }
        if let Some(command) = self.next_command(counts) {
            page.heading("TopDown points at memory. To see which loads wait, and for what data:");
            page.line(&command);
        }
    }

    /// CSV has no place for them, and they must not end up among its rows on standard error.
    fn say_notes_beside_csv(&self, counts: &[CountRow]) {
        let shares_stderr = self.args.output.output.is_none() && !self.args.target.command.is_empty();
        if self.args.output.format() == Format::Csv && !shares_stderr {
            count::notes(self.plan, counts).iter().for_each(|note| say(format_args!("note: {note}")));
        }
    }

    fn extras(&self, counts: &[CountRow], runs: usize) -> Extras {
        let notes =
            count::notes(self.plan, counts).into_iter().map(|note| json!({"text": note.cause, "try": note.remedies}));
        vec![
            ("runs", runs.into()),
            ("passes", self.plan.passes().into()),
            ("user_only", self.plan.is_user_only.into()),
            ("notes", notes.collect()),
            ("next", self.next_command(counts).into()),
        ]
    }

    fn next_command(&self, counts: &[CountRow]) -> Option<String> {
        let target = match self.args.target.target() {
            Target::Command => {
                format!("-- {}", shell_words::join(self.args.target.command.iter().map(|word| word.to_string_lossy())))
            }
            Target::Processes(pids) => format!("-p {}", pids.iter().join(",")),
            Target::Cgroup(path) => format!("--cgroup {}", shell_words::quote(&path.to_string_lossy())),
            Target::Machine => "-a".to_owned(),
        };
        count::is_memory_bound(counts).then(|| format!("memlat record {target}"))
    }
}

/// Writes a table's lines at once, with or without the first.
fn write_lines(out: &mut dyn Write, table: &str, with_head: bool) -> io::Result<()> {
    let rows = table.split_once('\n').map_or("", |(_, rows)| rows);
    out.write_all(if with_head { table } else { rows }.as_bytes())?;
    out.flush()
}
