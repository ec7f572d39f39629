//! The tables. Each has a body for all loads and a hidden one for each slice, so that the script only swaps them.

use std::sync::Arc;

use itertools::Itertools;
use maud::{Markup, html};
use memlat_analysis::analyses::sharing::Line;
use memlat_analysis::analyses::summary::{Choice, CodeRow, CpuTime, Slice};
use memlat_analysis::model::header::Source;
use memlat_analysis::model::quantity::percent;
use memlat_analysis::model::sample::Level;
use memlat_analysis::query::ObjectUse;
use memlat_analysis::query::table::{Unit, Value};
use memlat_analysis::query::{Spread, Sums};

use super::{Report, plain};
use crate::text::summary::node_shares;
use crate::text::{cell, shortened};
use crate::wording;

const LONGEST_NAME: usize = 140;
const MAX_LINES: usize = 20;

/// Rows for the tables of objects, code, levels and lines. A table that a choice does not narrow has none.
type Bodies = [Option<Markup>; 4];

/// The slices that fit in the page.
pub struct Views<'a> {
    report: &'a Report<'a>,
    slices: Vec<&'a Slice>,
    bodies: Vec<Bodies>,
}

pub fn choice_name(choice: &Choice) -> String {
    match choice {
        &Choice::Nodes(from, home) => format!("CPU node {} → memory node {}", Value::from(from), Value::from(home)),
        Choice::Object(name) => shortened(&plain(name.as_deref().unwrap_or("unknown object")), LONGEST_NAME),
    }
}

impl<'a> Views<'a> {
    pub fn new(report: &'a Report, mut room: usize) -> Self {
        // Rows link only to slices that fit, so sizes are taken with every link in place.
        let mut views = Self { report, slices: report.slices.iter().collect(), bodies: Vec::new() };
        let sizes = report
            .slices
            .iter()
            .map(|slice| views.bodies_of(slice).into_iter().flatten().map(|body| body.0.len()).sum());
        let fitting = sizes.map_while(|size: usize| room.checked_sub(size).map(|left| room = left)).count();
        views.slices.truncate(fitting);
        views.bodies = views.slices.iter().map(|slice| views.bodies_of(slice)).collect();
        views
    }

    /// What `data-choose` must be for a click to narrow the tables to this.
    pub fn id(&self, choice: &Choice) -> Option<usize> {
        self.slices.iter().position(|slice| slice.choice == *choice)
    }

    fn bodies_of(&self, slice: &Slice) -> Bodies {
        let levels = slice.levels.iter().map(|(level, sums, spread)| (*level, sums, spread));
        let lines = match &slice.choice {
            Choice::Nodes(..) => None,
            Choice::Object(name) => {
                Some(self.line_rows(|line| name.as_ref().is_some_and(|name| line.objects.contains(name))))
            }
        };
        [
            Some(self.object_rows(&slice.objects, &slice.loads)),
            Some(self.code_rows(&slice.code, &slice.loads)),
            Some(self.level_rows(levels, &slice.loads)),
            lines,
        ]
    }

    fn has_latency(&self) -> bool {
        self.report.summary.loads.has_latency()
    }

    fn has_nodes(&self) -> bool {
        self.report.summary.about.nodes.len() > 1
    }

    fn table(&self, index: usize, names: &[&str], figures: &[&str], all: Markup) -> Markup {
        let bodies = self.slices.iter().zip(&self.bodies).enumerate();
        html! {
            .scroll { table.rows {
                thead { tr {
                    @for name in names { th.name { button type="button" { (name) } } }
                    @for figure in figures { th { button type="button" { (figure) } } }
                } }
                tbody data-view="all" { (all) }
                @for (id, (slice, bodies)) in bodies {
                    @if let Some(rows) = &bodies[index] {
                        tbody data-view=(id) data-name=(choice_name(&slice.choice)) hidden { (rows) }
                    }
                }
            } }
        }
    }

    /// The heads of [`Self::cost_cells`].
    fn cost_heads(&self) -> Vec<&'static str> {
        if self.has_latency() {
            vec!["Share of latency", "Share of loads", "Samples", "Mean cycles"]
        } else {
            vec!["Share", "Samples"]
        }
    }

    fn cost_cells(&self, sums: &Sums, total: &Sums) -> Markup {
        html! {
            @if sums.has_latency() == self.has_latency() { (bar(sums.cost_share(total), sums.is_thin())) } @else { (figure(Value::Null, Unit::Share)) }
            @if self.has_latency() { (figure(sums.share(total), Unit::Share)) }
            (figure(sums.samples, Unit::Number))
            @if self.has_latency() { (figure(sums.mean(), Unit::Cycles)) }
        }
    }

    fn note(&self, rows: &str, more: &str) -> Markup {
        let measure = if self.has_latency() { "latency" } else { wording::about::share_of(&self.report.summary.about) };
        html! { p.note { (rows) ", by their share of the " (measure) ". * marks few samples. " (more) } }
    }

    pub fn objects(&self) -> Markup {
        let summary = self.report.summary;
        let nodes: &[&str] = if self.has_nodes() { &["Homes", "Read from"] } else { &[] };
        let figures = [&self.cost_heads(), &["Size"][..], nodes].concat();
        html! {
            (self.note("The costliest data", "Click an object to narrow the tables to it."))
            (self.table(0, &["Object"], &figures, self.object_rows(&summary.objects, &summary.loads)))
        }
    }

    fn object_rows(&self, objects: &[(Option<Arc<str>>, ObjectUse)], total: &Sums) -> Markup {
        html! {
            @for (object, used) in objects {
                tr {
                    (name(object.as_deref(), self.id(&Choice::Object(object.clone()))))
                    (self.cost_cells(&used.sums, total))
                    (figure(used.bytes, Unit::Bytes))
                    @if self.has_nodes() { td { (node_shares(&used.homes)) } td { (node_shares(&used.readers)) } }
                }
            }
        }
    }

    pub fn code(&self) -> Markup {
        let summary = self.report.summary;
        html! {
            (self.note("The costliest functions", ""))
            (self.table(1, &["Function", "Module"], &self.cost_heads(), self.code_rows(&summary.code, &summary.loads)))
        }
    }

    fn code_rows(&self, code: &[CodeRow], total: &Sums) -> Markup {
        html! {
            @for row in code {
                tr { (name(row.function.as_deref(), None)) (name(row.module.as_deref(), None)) (self.cost_cells(&row.sums, total)) }
            }
        }
    }

    pub fn levels(&self) -> Markup {
        let summary = self.report.summary;
        let percentiles: &[&str] = if self.has_latency() { &["p50", "p90", "p99"] } else { &[] };
        let rows =
            self.level_rows(summary.levels.iter().map(|row| (row.level, &row.sums, &row.spread)), &summary.loads);
        html! {
            p.note { "Who served the loads, from the nearest to the farthest." }
            (self.table(2, &["Level"], &[&self.cost_heads(), percentiles].concat(), rows))
        }
    }

    fn level_rows<'b>(
        &self,
        levels: impl Iterator<Item = (Option<Level>, &'b Sums, &'b Spread)>,
        total: &Sums,
    ) -> Markup {
        html! {
            @for (level, sums, spread) in levels.filter(|_| !self.report.summary.levels.is_empty()) {
                tr {
                    (name(level.map(<&str>::from), None))
                    (self.cost_cells(sums, total))
                    @if self.has_latency() { @for cycles in spread.percentiles([50, 90, 99]) { (figure(cycles, Unit::Cycles)) } }
                }
            }
        }
    }

    pub fn lines(&self) -> Markup {
        let sharing = self.report.sharing;
        let figures = ["Sharing", "Share", "Contended", "Remote HITM", "Threads", "Mean cycles"];
        html! {
            @if self.report.summary.about.source == Source::Faults {
                p.note { "Faults cannot show contention." }
            } @else if sharing.lines.is_empty() {
                p.note { "No sample shows a contended cache line." }
            } @else {
                p.note {
                    "The worst of " (memlat_analysis::model::quantity::counted(sharing.lines.len() as u64, "contended cache line"))
                    ". Sharing is false where the threads use different bytes. " code { "memlat sharing" } " looks inside each."
                }
                (self.table(3, &["Line", "Object"], &figures, self.line_rows(|_| true)))
            }
            @if !sharing.sees_snoops { p.note { "The timer sees only atomic instructions at a line that another CPU was at too." } }
        }
    }

    fn line_rows(&self, keep: impl Fn(&Line) -> bool) -> Markup {
        let sharing = self.report.sharing;
        let lines = sharing.lines.iter().filter(|line| keep(line)).take(MAX_LINES).collect_vec();
        html! {
            @for line in &lines {
                tr {
                    (name(Some(&line.address.to_string()), None))
                    (name(line.object_names().as_deref(), None))
                    td { (line.verdict) }
                    (bar(line.contended.share(&sharing.contended).unwrap_or(0.0), line.contended.is_thin()))
                    (figure(line.contended.samples, Unit::Number))
                    (figure(sharing.sees_snoops.then_some(line.hitm[1]), Unit::Number))
                    (figure(line.threads, Unit::Number))
                    (figure(line.contended.mean(), Unit::Cycles))
                }
            }
            @if lines.is_empty() { tr { td.name.unknown colspan="8" { "none in this object" } } }
        }
    }
}

pub fn cpu_time(time: &CpuTime) -> Markup {
    let whole = wording::cpu_time::whole(time);
    html! {
        p.note { "Where the " (format!("{:.2}", time.nanos as f64 / 1e9)) " s of " (whole) " went." }
        table.rows { tbody { @for (class, share) in wording::cpu_time::classes(time) { tr { td.words { (class) } (bar(share, false)) } } } }
    }
}

fn name(text: Option<&str>, view: Option<usize>) -> Markup {
    let whole = plain(text.unwrap_or("unknown"));
    let short = shortened(&whole, LONGEST_NAME);
    html! {
        td.name.unknown[text.is_none()] title=[(short != whole).then_some(&whole)] {
            @match view {
                Some(view) => button type="button" data-choose=(view) { (short) },
                None => (short),
            }
        }
    }
}

/// `data-sort` has the number that the text rounds.
fn figure(value: impl Into<Value>, unit: Unit) -> Markup {
    let value = value.into();
    let number = match value {
        Value::Float(number) => format!("{number:.4e}"),
        Value::Int(number) => number.to_string(),
        _ => "-1".to_owned(),
    };
    html! { td data-sort=(number) { (cell(&value, unit)) } }
}

fn bar(share: f64, is_thin: bool) -> Markup {
    html! {
        td.bar data-sort=(format!("{share:.4e}")) style=(format!("--share:{share:.3}")) { @if is_thin { "*" } (percent(share)) }
    }
}
