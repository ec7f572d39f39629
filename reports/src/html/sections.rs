//! Which sections a recording gets. Each has its heading and its notes here, and a view that the script fills.

use maud::{Markup, html};
use memlat_analysis::analyses::cube::Cube;

use super::findings::{self, sentence};
use super::report::{MAX_NODES, Report};
use crate::wording::{self, page};

pub struct Section {
    /// Also the name of its view in script/main.js.
    pub id: &'static str,
    pub title: &'static str,
    pub body: Markup,
}

/// `hint` says what a reader can do there, which is of no use on paper.
fn view(id: &'static str, title: &'static str, note: &str, hint: &str) -> Section {
    let body = html! {
        p.note { (sentence(note)) " " span.hint { (hint) } }
        div data-view=(id) {}
    };
    Section { id, title, body }
}

pub fn all(report: &Report, cube: &Cube) -> Vec<Section> {
    let Report { scan, summary, .. } = report;
    let lists = &cube.lists;
    let has_times = scan.recordings.iter().any(|recording| recording.header.start.is_some());
    let mut sections = vec![Section { id: "findings", title: "Findings", body: findings::findings(summary) }];
    let has_loads = summary.loads.samples > 0;
    if has_loads && has_times {
        sections.push(view("timeline", "Timeline", "", "Drag across a chart to choose a range of time."));
    }
    if summary.cpu_time.is_some() {
        sections.push(view("cpu-time", "CPU time", "", ""));
    }
    if !has_loads {
        return sections;
    }

    let hint = if summary.has_homes || summary.levels.is_empty() { "Click a cell to choose it." } else { "" };
    let nodes = view("matrix", "Nodes", &page::matrix(scan, summary, MAX_NODES), hint);
    let has_one_node = summary.about.nodes.len() == 1;
    let (early_nodes, late_nodes) = if has_one_node { (None, Some(nodes)) } else { (Some(nodes), None) };
    sections.extend(early_nodes.filter(|_| cube.has_nodes()));
    sections.push(view("objects", "Objects", &page::objects(summary), "Click an object to choose it."));
    let naming = summary.unnamed.as_ref().map(|unnamed| wording::names::hint(unnamed, &summary.about));
    let note = page::ranked("functions", summary) + " " + &naming.unwrap_or_default();
    sections.push(view("code", "Functions", &note, "Click a function to choose it and to open its lines."));
    if lists.lines.items.iter().any(Option::is_some) {
        sections.push(view("source", "Source lines", &page::ranked("source lines", summary), ""));
    }
    if lists.types.items.iter().any(Option::is_some) {
        sections.push(view("types", "Types", &page::ranked("types", summary), "Click a type to open its layout."));
    }
    if !lists.calls.is_empty() {
        sections.push(view("stacks", "Stacks", &page::stacks(summary), "Click a function to zoom in on it."));
    }
    if summary.loads.has_latency() {
        sections.push(view("distribution", "Latency", "", ""));
    }
    if !summary.levels.is_empty() {
        sections.push(view("levels", "Levels", page::LEVELS, ""));
    }
    if has_times && !lists.strips.is_empty() {
        sections.push(view("addresses", "Addresses", page::ADDRESSES, ""));
    }
    sections.extend(late_nodes.filter(|_| cube.has_nodes()));
    sections.push(shared_lines(report));
    sections
}

fn shared_lines(Report { summary, sharing, .. }: &Report) -> Section {
    let (id, title) = ("lines", "Shared lines");
    let limits = wording::sharing::limits(sharing, &summary.about).unwrap_or_default();
    if !sharing.lines.is_empty() {
        return view(id, title, limits, "Click a line to see who reads and writes each of its bytes.");
    }
    let none = if summary.about.source.tells_use() { wording::sharing::NO_LINES } else { "" };
    Section { id, title, body: html! { p.note { (none) " " (limits) } } }
}
