//! The whole report as one page that needs nothing beside it. `maud` escapes everything that it is given.

mod findings;
mod matrix;
mod tables;
mod topology;

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use memlat_analysis::analyses::sharing::Sharing;
use memlat_analysis::analyses::summary::{Slice, Summary};
use memlat_analysis::model::topology::Topology;
use tables::Views;

use crate::charts::Chart;
use crate::text::{printable, shortened};

/// With these limits on its parts, a page stays under 5 MB.
const CHART_BYTES: usize = 2_200_000;
const SLICE_BYTES: usize = 1_400_000;
/// In characters. A C++ name can have tens of thousands.
const LONGEST_TEXT: usize = 600;
/// The page may run its own script and style, and fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// What a page shows.
pub struct Report<'a> {
    /// As the text report has it.
    pub summary: &'a Summary,
    /// What a click narrows the tables to, costliest first.
    pub slices: &'a [Slice],
    /// The contended lines.
    pub sharing: &'a Sharing,
    /// The first recording's machine.
    pub topology: &'a Topology,
    /// How the cost is distributed.
    pub distributions: &'a [Chart],
    /// How it went over time.
    pub histories: &'a [Chart],
}

/// Text from a recording, with nothing hidden in it and no longer than a page can afford.
fn plain(text: &str) -> String {
    shortened(&printable(text), LONGEST_TEXT)
}

/// The document.
pub fn page(report: &Report) -> String {
    let about = &report.summary.about;
    let subject = about.target.as_deref().or(about.hosts.first().map(String::as_str)).unwrap_or("a recording");
    let subject = shortened(&printable(subject), 90);
    let sections = sections(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { "memlat: " (subject) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                nav {
                    b { "memlat" }
                    @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } }
                    button #widen type="button" hidden { span {} " · show all" }
                }
                main {
                    header { p.kicker { "Memory report" } h1 { (subject) } (findings::overview(report.summary)) }
                    @for (id, title, body) in &sections { section id=(id) { h2 { (title) } (body) } }
                    footer { "Made by memlat " (env!("CARGO_PKG_VERSION")) ". Shares and percentiles are weighted by each sample's period." }
                }
                div #tip role="tooltip" hidden {}
                script type="module" { (PreEscaped(include_str!("report.js"))) }
            }
        }
    };
    page.into_string()
}

/// Each with its anchor and its title.
fn sections(report: &Report) -> Vec<(&'static str, &'static str, Markup)> {
    let summary = report.summary;
    let mut room = CHART_BYTES;
    let [distributions, histories] = [report.distributions, report.histories].map(|charts| figures(charts, &mut room));
    let views = Views::new(report, SLICE_BYTES);
    let has_loads = summary.loads.samples > 0;
    let sections = [
        ("findings", "Findings", Some(findings::findings(summary))),
        ("cpu-time", "CPU time", summary.cpu_time.as_ref().map(tables::cpu_time)),
        ("machine", "Machine", topology::topology(report.topology, summary, &views)),
        ("matrix", "Node matrix", has_loads.then(|| matrix::matrix(summary, &views))),
        (
            "distribution",
            if summary.loads.has_latency() { "Latency" } else { "Shares" },
            has_loads.then_some(distributions),
        ),
        ("timeline", "Timeline", has_loads.then_some(histories)),
        ("objects", "Objects", has_loads.then(|| views.objects())),
        (
            "code",
            "Code",
            has_loads.then(
                || html! { (views.code()) @for unnamed in summary.unnamed.iter() { p.note { (plain(&crate::wording::names::hint(unnamed, &summary.about))) } } },
            ),
        ),
        ("levels", "Levels", (!summary.levels.is_empty()).then(|| views.levels())),
        ("lines", "Shared lines", has_loads.then(|| views.lines())),
    ];
    sections.into_iter().filter_map(|(id, title, body)| Some((id, title, body?))).collect()
}

/// The charts that fit in `room`.
fn figures(charts: &[Chart], room: &mut usize) -> Markup {
    let fitting = charts.iter().map(Chart::draw).map(|svg| {
        *room = room.checked_sub(svg.len())?;
        Some(svg)
    });
    html! {
        @for svg in fitting.collect_vec() {
            @match svg {
                Some(svg) => figure { (PreEscaped(svg)) },
                None => p.note { "A chart is too large for this page. " code { "memlat plot" } " draws it." },
            }
        }
    }
}
