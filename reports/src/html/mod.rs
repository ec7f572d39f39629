//! The whole report as one page that needs nothing beside it.
//!
//! The findings are plain HTML. Every table and chart is drawn by the page's script from a [`Cube`], so that it can be
//! narrowed by any combination of choices. Text from the recording reaches the page through `maud`, which escapes it,
//! or as JSON, which the script makes only text of.

mod cells;
mod data;
mod findings;
mod lists;
mod packed;
mod report;
mod sections;

use std::path::PathBuf;

use itertools::Itertools;
use maud::{DOCTYPE, PreEscaped, html};
use memlat_analysis::analyses::cube::{self, Cube};
use memlat_analysis::analyses::sharing::Sharing;
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::query::{Scan, Steps, TooManySteps};
use report::Report;

use crate::escape::printable;
use crate::text::shortened;
use crate::wording;

const MAX_PAGE_BYTES: usize = 4_900_000;
/// About as many as fit such a page.
const MAX_CELLS: usize = 300_000;
const MAX_STEPS: u64 = 100;
const SAMPLES_PER_STEP: u64 = 50;
const LONGEST_TITLE: usize = 90;
/// The page may run its own script and style, and fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// The script's modules. Each comes after those whose constants it needs while it loads.
const MODULES: [&str; 18] = [
    include_str!("script/data.js"),
    include_str!("script/format.js"),
    include_str!("script/choices.js"),
    include_str!("script/figures.js"),
    include_str!("script/dom.js"),
    include_str!("script/table.js"),
    include_str!("script/plot.js"),
    include_str!("script/layers.js"),
    include_str!("script/latency.js"),
    include_str!("script/overview.js"),
    include_str!("script/timeline.js"),
    include_str!("script/nodes.js"),
    include_str!("script/objects.js"),
    include_str!("script/code.js"),
    include_str!("script/types.js"),
    include_str!("script/flames.js"),
    include_str!("script/sharing.js"),
    include_str!("script/main.js"),
];

/// How to make a page.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The step of time. By default it is a round one that suits the recording.
    pub interval: Option<Nanos>,
    /// If it is given, the page holds the source text around the sampled lines. A file is looked for under these
    /// folders, and then at its own path.
    pub source_folders: Option<Vec<PathBuf>>,
}

/// Reads the samples and returns the document, which is smaller than 5 MB.
pub fn page(scan: &Scan, options: &Options) -> Result<String, TooManySteps> {
    let report = Report {
        scan,
        steps: Steps::new(scan, options.interval, MAX_STEPS, SAMPLES_PER_STEP)?,
        summary: Summary::new(scan),
        sharing: Sharing::new(scan, cube::MAX_CONTENDED_LINES),
        source_folders: options.source_folders.as_deref(),
    };
    let mut cube = Cube::new(scan, report.steps.clone(), &report.sharing.lines, MAX_CELLS);
    loop {
        let page = document(&report, &cube);
        if page.len() <= MAX_PAGE_BYTES || !cube.coarsen() {
            return Ok(page);
        }
    }
}

/// One module made of all, since a page that is one file has nothing to import from.
fn script() -> String {
    let mut is_in_import = false;
    let mut lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| {
        let is_import = is_in_import || line.starts_with("import ");
        is_in_import = is_import && !line.ends_with(';');
        !is_import
    });
    lines.join("\n")
}

fn document(report: &Report, cube: &Cube) -> String {
    let summary = &report.summary;
    let about = &summary.about;
    let subject = about.target.as_deref().or(about.hosts.first().map(String::as_str)).unwrap_or("a recording");
    let subject = shortened(&printable(subject), LONGEST_TITLE);
    let sections = sections::all(report, cube);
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
                    @for section in &sections { a.link href={ "#" (section.id) } { (section.title) } }
                    button.link #theme type="button" aria-label="Switch between the light and the dark theme" { "◐" }
                }
                main {
                    header {
                        p.kicker { "Memory report" }
                        h1 { (subject) }
                        p.verdict { (findings::sentence(&wording::verdict::sentence(summary))) }
                        div data-view="tiles" {}
                        (findings::facts(summary))
                        noscript { p.conclusion { "The tables and charts need JavaScript." } }
                    }
                    div.choices data-view="choices" role="group" aria-label="Choices" {}
                    @for section in &sections {
                        section id=(section.id) tabindex="-1" { h2 { (section.title) } (section.body) }
                    }
                    footer { "Made by memlat " (env!("CARGO_PKG_VERSION")) ". " (wording::page::FOOTNOTE) }
                }
                div #tip role="tooltip" hidden {}
                script #data type="application/json" { (PreEscaped(data::json(report, cube))) }
                script type="module" { (PreEscaped(script())) }
            }
        }
    };
    page.into_string()
}
