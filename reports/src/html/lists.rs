//! The names and descriptions that the keys of the page's tables refer to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use memlat_analysis::analyses::annotate;
use memlat_analysis::analyses::cube::{Costliest, Cube, DataType, Detail, ListedField, ListedFunction};
use memlat_analysis::analyses::sharing::Line;
use memlat_analysis::analyses::strips::Strip;
use memlat_analysis::model::quantity::size;
use memlat_analysis::query::table::Table;
use serde_json::{Value, json};

use super::report::{Report, plain};
use crate::escape::printable;
use crate::text::{cell, shortened};
use crate::wording::{self, names};

/// In characters: what fits a table's cell.
const LONGEST_CELL: usize = 120;
const LONGEST_SOURCE_LINE: usize = 200;
const MAX_LAYOUTS: usize = 50;
const MAX_LAYOUT_FIELDS: usize = 200;
/// The columns of `memlat sharing` that describe an offset, and their heads. Its counts come from the cube.
const OFFSET_COLUMNS: [(&str, &str); 6] = [
    ("readers", "Readers"),
    ("writers", "Writers"),
    ("cpu_nodes", "CPU nodes"),
    ("object", "Object"),
    ("field", "Field"),
    ("code", "Code"),
];

fn brief(text: &str) -> String {
    shortened(&printable(text), LONGEST_CELL)
}

/// A name in full, for `--where` and for a tip, and as a table shows it. `more` has any other members.
fn named(name: Option<&str>, without_name: &str, mut more: Value) -> Value {
    more["name"] = json!(name.map(plain));
    more["short"] = json!(brief(&names::short(name.unwrap_or(without_name))));
    more
}

fn list<T>(list: &Costliest<T>, describe: impl FnMut(&T) -> Value) -> Value {
    json!({ "items": list.items.iter().map(describe).collect_vec(), "distinct": list.distinct })
}

/// Each list, with its member's name.
pub fn all(report: &Report, cube: &Cube) -> Vec<(&'static str, Value)> {
    let lists = &cube.lists;
    let text = |text: &Option<Arc<str>>| json!(text.as_deref().map(plain));
    let calls =
        lists.calls.iter().map(|call| named(Some(&call.function), "", json!({ "caller": call.caller.index() })));
    let mut layouts = MAX_LAYOUTS;
    let types = list(&lists.types, |known| {
        layouts = layouts.saturating_sub(1);
        json!(known.as_ref().map(|known| data_type(report, known, layouts > 0)))
    });
    let instructions =
        list(&lists.instructions, |it| json!({ "address": text(&it.address), "disassembly": text(&it.disassembly) }));
    let mut all = vec![
        ("objects", list(&lists.objects, |name| object(report, name))),
        ("functions", list(&lists.functions, function)),
        ("lines", list(&lists.lines, text)),
        ("instructions", instructions),
        ("types", types),
        ("fields", lists.fields.items.iter().map(|known| json!(known.as_ref().map(field))).collect()),
        ("calls", calls.collect()),
        ("strips", lists.strips.iter().map(|it| strip(report, cube, it)).collect()),
        ("sources", sources(report, cube)),
    ];
    all.extend(contended(report, cube));
    all
}

fn object(report: &Report, name: &Option<Arc<str>>) -> Value {
    let bytes = report.summary.objects.iter().find(|(known, _)| known == name).and_then(|(_, used)| used.bytes);
    named(name.as_deref(), "unknown", json!({ "size": bytes.map(size) }))
}

fn function(ListedFunction { name, module }: &ListedFunction) -> Value {
    let without_name = module.as_ref().map_or("unknown".to_owned(), |module| format!("unnamed code of {module}"));
    named(name.as_deref(), &without_name, json!({ "module": module.as_deref().map(plain) }))
}

fn data_type(report: &Report, DataType { name, size }: &DataType, has_layout: bool) -> Value {
    let layout = report.scan.recordings.iter().find_map(|recording| recording.layout(name, (*size)?));
    let fields = layout.filter(|_| has_layout).map_or(&[][..], |layout| &layout.fields);
    let shown = fields.iter().take(MAX_LAYOUT_FIELDS).map(|field| {
        let type_name = brief(&names::short(&field.type_name));
        json!({ "path": brief(&field.path), "type": type_name, "offset": field.offset, "size": field.size, "depth": field.depth })
    });
    let omitted = fields.len().saturating_sub(MAX_LAYOUT_FIELDS);
    named(Some(name), "", json!({ "size": size, "layout": shown.collect_vec(), "omittedFields": omitted }))
}

fn field(ListedField { of, path }: &ListedField) -> Value {
    json!({ "path": brief(path), "label": brief(&format!("{}.{path}", names::short(&of.name))) })
}

fn strip(report: &Report, cube: &Cube, strip: &Strip) -> Value {
    let name = report.scan.names.text_of(strip.of.object);
    json!({
        "object": cube.lists.objects.items.iter().position(|known| *known == name),
        "label": wording::captions::owner_of_strip(report.scan, &cube.lists.strips, strip),
        "size": size(strip.bytes),
        "bands": cube.bands(strip),
    })
}

/// The lines, and the heads of the cells that their offsets have.
fn contended(Report { sharing, .. }: &Report, cube: &Cube) -> [(&'static str, Value); 2] {
    let lines = &sharing.lines[..sharing.lines.len().min(cube.contended_lines())];
    let has_fields = lines.iter().flat_map(|line| &line.offsets).any(|offset| offset.field().is_some());
    let columns = OFFSET_COLUMNS.into_iter().filter(|&(name, _)| has_fields || name != "field").collect_vec();
    let describe = |line: &Line| {
        let Table { fields, rows } = sharing.offset_table(std::slice::from_ref(line));
        let offsets = line.offsets.iter().zip(rows).map(|(offset, row)| {
            let found = columns.iter().map(|(name, _)| fields.iter().zip(&row).find(|(field, _)| field.name == *name));
            let cells = found.map(|found| found.map(|(field, value)| brief(&cell(value, field.unit))));
            json!({ "offset": offset.offset, "cells": cells.collect_vec() })
        });
        json!({
            "address": line.address.to_string(),
            "objects": brief(&line.objects.iter().map(|name| names::short(name)).join(", ")),
            "verdict": wording::sharing::verdict(line.verdict),
            "meaning": wording::sharing::meaning(line, sharing),
            "threads": line.threads,
            "offsets": offsets.collect_vec(),
        })
    };
    [
        ("contended", json!({ "items": lines.iter().map(describe).collect_vec(), "distinct": sharing.lines.len() })),
        ("offsetHeads", columns.iter().map(|&(_, head)| head).collect()),
    ]
}

/// By file, the text around the listed lines. It is empty unless it was asked for.
fn sources(report: &Report, cube: &Cube) -> Value {
    let (Some(folders), Some(recording)) = (report.source_folders, report.scan.recordings.first()) else {
        return json!({});
    };
    let mut by_module: BTreeMap<&str, BTreeSet<Arc<str>>> = BTreeMap::new();
    for (scope, detail, _) in cube.cells() {
        if let Detail::Code(code) = detail
            && let (Some(function), Some(line)) = (scope.function.index(), code.line.index())
            && let (Some(module), Some(line)) =
                (&cube.lists.functions.items[function].module, &cube.lists.lines.items[line])
        {
            by_module.entry(module).or_default().insert(line.clone());
        }
    }
    let mut files = json!({});
    for file in
        by_module.into_iter().flat_map(|(module, lines)| annotate::source_text(recording, module, lines, folders))
    {
        let entry = &mut files[plain(&file.path)];
        entry["warning"] = json!(wording::annotate::source_warning(file.state));
        for line in &file.lines {
            if let Some(text) = &line.text {
                let text = shortened(&printable(&text.replace('\t', "    ")), LONGEST_SOURCE_LINE);
                entry["lines"][line.number.to_string()] = json!(text);
            }
        }
    }
    files
}
