//! A function's source and instructions, or a type's layout, with their cost.

use itertools::Itertools;
use memlat_analysis::analyses::annotate::{FieldUse, FunctionAnnotation, SampleUsage, SourceFile, TypeAnnotation};
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::ids::LINE_BYTES;
use memlat_analysis::model::quantity::{count, counted, percent};
use memlat_analysis::query::Sums;

use super::{Page, breakdown, shortened};
use crate::wording::{self, names};

/// A list of up to this many lines or instructions is shown whole. Of a longer one, only those near the costly ones are.
const SHOWN_WHOLE: usize = 50;
/// What is costly has this part of the function's cost.
const COSTLY: f64 = 0.01;
const CONTEXT: usize = 3;
/// Source text is cut to this many characters, so that the columns after it stay near.
const TEXT_WIDTH: usize = 72;
const GAP: &str = "...";

/// The cells of one listing, of which those columns are shown that say anything.
struct ListingCells<'a> {
    total: &'a Sums,
    has_nodes: bool,
    rows: Vec<Vec<String>>,
}

impl ListingCells<'_> {
    fn cost_heads(&self) -> [String; 2] {
        [if self.total.has_latency() { "latency share" } else { "share" }, "mean"].map(str::to_owned)
    }

    fn cost(&self, usage: &SampleUsage) -> [String; 2] {
        let share = (usage.cost.samples > 0).then(|| percent(usage.cost.cost_share(self.total)));
        [share, usage.cost.mean().map(|mean| count(mean.round() as u64))].map(Option::unwrap_or_default)
    }

    fn place(&self, usage: &SampleUsage) -> [String; 3] {
        let node = usage.mem_node.filter(|_| self.has_nodes).map(|node| node.to_string());
        [usage.pattern.map(|it| it.to_string()), usage.object.as_deref().map(names::short), node]
            .map(Option::unwrap_or_default)
    }

    /// The first `figures` columns go right.
    fn show(self, page: &mut Page, figures: usize) {
        let is_used =
            |&column: &usize| self.rows[1..].iter().any(|row| row.get(column).is_some_and(|it| !it.is_empty()));
        let used = (0..self.rows[0].len()).filter(is_used).collect_vec();
        let cells = |row: &Vec<String>| used.iter().map(|&at| row.get(at).cloned().unwrap_or_default()).collect();
        page.grid(&self.rows.iter().map(cells).collect_vec(), |column| used[column] >= figures);
    }
}

fn data(usage: &SampleUsage) -> String {
    let name = usage.type_name.as_deref().map(names::short);
    name.iter().map(String::as_str).chain(usage.field.as_deref()).join(".")
}

/// For each of some lines or instructions, whether it is shown.
fn shown(usages: &[&SampleUsage], annotation: &FunctionAnnotation) -> Vec<bool> {
    let whole = annotation.usage.cost.cost_share(&annotation.total);
    let is_costly =
        |usage: &&SampleUsage| usage.is_sampled() && usage.cost.cost_share(&annotation.total) >= COSTLY * whole;
    let is_near_costly =
        |at: usize| usages[at.saturating_sub(CONTEXT)..usages.len().min(at + CONTEXT + 1)].iter().any(is_costly);
    (0..usages.len()).map(|at| usages.len() <= SHOWN_WHOLE || is_near_costly(at)).collect()
}

fn heads<const N: usize>(heads: [&str; N]) -> impl Iterator<Item = String> {
    heads.into_iter().map(str::to_owned)
}

pub fn function(page: &mut Page, annotation: &FunctionAnnotation, about: &About) {
    breakdown::about(page, about);
    page.heading(&wording::annotate::function_headline(annotation, about));
    let has_nodes = about.nodes.len() > 1;
    let new_listing = |own: [&str; 3]| {
        let mut listing = ListingCells { total: &annotation.total, has_nodes, rows: Vec::new() };
        let data_heads = heads(["data", "pattern", "object", "node"]);
        listing.rows.push(listing.cost_heads().into_iter().chain(heads(own)).chain(data_heads).collect());
        listing
    };
    for file in annotation.sources.iter().filter(|file| file.lines.iter().any(|line| line.usage.is_sampled())) {
        source(page, file, annotation, new_listing(["", "line", "source"]));
    }
    page.heading("Instructions");
    if !annotation.has_binary {
        page.paragraph(wording::annotate::NO_BINARY);
    }
    let mut listing = new_listing(["offset", "line", "instruction"]);
    let is_shown = shown(&annotation.instructions.iter().map(|it| &it.usage).collect_vec(), annotation);
    let only_file = annotation.sources.first().map(|file| format!("{}:", file.path));
    for (at, instruction) in annotation.instructions.iter().enumerate().filter(|&(at, _)| is_shown[at]) {
        if listing.rows.len() > 1 && annotation.has_binary && !(instruction.follows_on && is_shown[at - 1]) {
            listing.rows.push(heads(["", "", GAP]).collect());
        }
        let line = instruction.source_line.as_deref().map(|line| {
            only_file.as_deref().and_then(|file| line.strip_prefix(file)).unwrap_or(names::short_line(line))
        });
        let offset = instruction.name.rsplit('+').next();
        let own = [offset, line, instruction.disassembly.as_deref()].map(|text| text.unwrap_or_default().to_owned());
        add_row(&mut listing, own, &instruction.usage);
    }
    listing.show(page, 4);
    if is_shown.contains(&false) {
        page.blank();
        page.paragraph("Only the code near the costly parts is shown. --format json has all of it.");
    }
}

fn add_row(listing: &mut ListingCells, own: [String; 3], usage: &SampleUsage) {
    let row = listing.cost(usage).into_iter().chain(own).chain([data(usage)]).chain(listing.place(usage));
    listing.rows.push(row.collect());
}

fn source(page: &mut Page, file: &SourceFile, annotation: &FunctionAnnotation, mut listing: ListingCells) {
    let is_shown = shown(&file.lines.iter().map(|line| &line.usage).collect_vec(), annotation);
    let lines = file
        .lines
        .iter()
        .zip(is_shown)
        .filter(|(line, is_shown)| *is_shown && (line.text.is_some() || line.usage.is_sampled()));
    let lines =
        lines.map(|(line, _)| (line, line.text.as_deref().unwrap_or_default().replace('\t', "    "))).collect_vec();
    if lines.is_empty() {
        return;
    }
    page.heading(&file.path);
    if let Some(warning) = wording::annotate::source_warning(file.state) {
        page.paragraph(warning);
    }
    let indents = lines.iter().filter(|(_, text)| !text.trim().is_empty());
    let indent = indents.map(|(_, text)| text.len() - text.trim_start_matches(' ').len()).min().unwrap_or(0);
    for (at, (line, text)) in lines.iter().enumerate() {
        if at > 0 && lines[at - 1].0.number + 1 != line.number && line.text.is_some() {
            listing.rows.push(heads(["", "", "", GAP]).collect());
        }
        let text = shortened(text.get(indent..).unwrap_or_default().trim_end(), TEXT_WIDTH);
        add_row(&mut listing, [String::new(), line.number.to_string(), text], &line.usage);
    }
    listing.show(page, 4);
}

pub fn layout(page: &mut Page, annotation: &TypeAnnotation, about: &About) {
    breakdown::about(page, about);
    page.heading(&wording::annotate::type_headline(annotation, about));
    let mut listing = ListingCells { total: &annotation.total, has_nodes: about.nodes.len() > 1, rows: Vec::new() };
    let own = heads(["loads", "stores", "offset", "size", "field", "type", "pattern", "object", "node"]);
    listing.rows.push(listing.cost_heads().into_iter().chain(own).collect());
    let add = |listing: &mut ListingCells, own: [String; 4], usage: &SampleUsage| {
        let counts =
            [usage.loads, usage.stores].map(|samples| if samples == 0 { String::new() } else { count(samples) });
        let row = listing.cost(usage).into_iter().chain(counts).chain(own).chain(listing.place(usage));
        listing.rows.push(row.collect());
    };
    let remark = |listing: &mut ListingCells, offset: u64, size: String, text: String| {
        add(listing, [offset.to_string(), size, text, String::new()], &SampleUsage::default());
    };
    // The holes that follow opened fields come after those fields' own.
    let (mut line, mut open): (u64, Vec<&FieldUse>) = (0, Vec::new());
    for next in annotation.fields.iter().map(Some).chain([None]) {
        while let Some(ended) = open.pop_if(|field| next.is_none_or(|next| next.layout.depth <= field.layout.depth)) {
            if let Some(size) = ended.layout.size.filter(|_| ended.hole > 0) {
                remark(
                    &mut listing,
                    ended.layout.offset.saturating_add(size),
                    ended.hole.to_string(),
                    indented(ended, "(hole)"),
                );
            }
        }
        let Some(field) = next else { break };
        if field.layout.offset / LINE_BYTES > line {
            line = field.layout.offset / LINE_BYTES;
            remark(&mut listing, line * LINE_BYTES, String::new(), format!("--- cache line {line} ---"));
        }
        let name = indented(field, field.layout.path.rsplit('.').next().unwrap_or_default());
        let size = field.layout.size.map(|size| size.to_string()).unwrap_or_default();
        add(
            &mut listing,
            [field.layout.offset.to_string(), size, name, names::short(&field.layout.type_name)],
            &field.usage,
        );
        open.push(field);
    }
    if annotation.unplaced.is_sampled() {
        let name = if annotation.fields.is_empty() { "(the value)" } else { "(unknown field)" };
        add(&mut listing, [String::new(), String::new(), name.to_owned(), String::new()], &annotation.unplaced);
    }
    listing.show(page, 6);
    if !annotation.fields.is_empty() {
        let leaves = annotation.fields.iter().filter(|field| !field.is_opened);
        let sampled = leaves.clone().filter(|field| field.usage.is_sampled());
        page.blank();
        page.paragraph(&format!(
            "Samples fell on {} of {}. Holes take {}. Cache lines are counted from the start of the type.",
            sampled.count(),
            counted(leaves.count() as u64, "field"),
            counted(annotation.fields.iter().map(|field| field.hole).fold(0, u64::saturating_add), "byte"),
        ));
    }
}

fn indented(field: &FieldUse, text: &str) -> String {
    format!("{}{text}", "  ".repeat(field.layout.depth.min(16) as usize))
}
