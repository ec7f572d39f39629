//! Does to a recording what the commands do, since a well-formed file with absurd content fails long after it is opened.

use std::io::{self, Write};
use std::sync::Once;

use memlat_analysis::Error;
use memlat_analysis::Recording;
use memlat_analysis::analyses::annotate::{FunctionAnnotation, SourceOptions, TypeAnnotation};
use memlat_analysis::analyses::diff::Diff;
use memlat_analysis::analyses::sharing::Sharing;
use memlat_analysis::analyses::summary::{About, Summary};
use memlat_analysis::query::table::Table;
use memlat_analysis::query::{Breakdown, Key, Scan};
use memlat_reports::charts::{Chart, MatrixColour};
use memlat_reports::text::{self, Page};
use memlat_reports::{csv, export, html, json};

use crate::STORY;

/// More would only make each run slow.
const MAX_SAMPLES: u64 = 20_000;

pub fn open(bytes: &[u8]) -> Result<Recording, Error> {
    // The fuzzer needs the same coverage from every run of an input.
    static ONE_THREAD: Once = Once::new();
    ONE_THREAD
        .call_once(|| rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap());
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Recording::from_file(file)
}

/// Opens the file and runs one of the commands on it. The input chooses which, so that runs stay short.
pub fn run_commands(bytes: &[u8], choice: u32) {
    let recording = match open(bytes) {
        Ok(recording) if recording.samples() <= MAX_SAMPLES => recording,
        Ok(_) => return,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let scan = &Scan::of(&recording);
    let page = &mut Page::new([None, Some(60), Some(1)][choice as usize / 256 % 3]);
    let keys: Vec<Key> = Key::names().split(", ").map(|name| name.parse().unwrap()).collect();
    let key = keys[choice as usize / 16 % keys.len()];
    match choice % 16 {
        0..4 => text::summary::write(page, &Summary::new(scan)),
        4 => annotate(page, scan),
        5..8 => breakdown(page, scan, &[key]),
        8 => breakdown(page, scan, &[key, keys[choice as usize / 1024 % keys.len()]]),
        9 => sharing(page, scan),
        10 | 11 => plot(scan, key),
        12 => web_page(scan),
        13 => {
            let story = Scan::of(&STORY);
            let diff = if choice & 16 == 0 { Diff::new(&story, scan) } else { Diff::new(scan, scan) };
            text::diff::write(page, &diff, 6);
            Chart::diff(&diff).draw();
            json::rows(memlat_reports::schema::diff::table(&diff));
        }
        14 => convert(scan),
        _ => {
            export::csv(&mut io::sink(), scan).unwrap();
            export::folded(&mut io::sink(), &memlat_analysis::query::stack_costs(scan).0).unwrap();
            export::pprof(&mut io::sink(), scan).unwrap();
            export::parquet(&mut io::sink(), scan).unwrap();
        }
    }
    assert!(!page.to_string().contains('\x1b'), "the recording drives the terminal");
}

fn write_data<'a>(table: impl Fn() -> Table<'a>) {
    json::write(&mut io::sink(), table(), &Vec::new()).unwrap();
    csv::write(&mut io::sink(), table()).unwrap();
}

fn breakdown(page: &mut Page, scan: &Scan, keys: &[Key]) {
    let breakdown = Breakdown::new(scan, keys, Some(20));
    text::breakdown::write(page, &breakdown, &About::new(scan));
    write_data(|| breakdown.table());
}

fn sharing(page: &mut Page, scan: &Scan) {
    let sharing = Sharing::new(scan, 20);
    text::sharing::write(page, &sharing, &About::new(scan), 20);
    write_data(|| sharing.table());
    write_data(|| sharing.offset_table(&sharing.lines));
}

fn annotate(page: &mut Page, scan: &Scan) {
    if let Ok(function) = FunctionAnnotation::new(scan, None, &SourceOptions::default()) {
        text::annotate::function(page, &function, &About::new(scan));
        write_data(|| function.table());
        write_data(|| function.line_table());
    }
    if let Ok(layout) = TypeAnnotation::new(scan, None) {
        text::annotate::layout(page, &layout, &About::new(scan));
        write_data(|| layout.table());
    }
}

fn plot(scan: &Scan, key: Key) {
    let always = [
        Chart::histogram(scan, &[key]),
        Chart::cdf(scan, &[]),
        Chart::matrix(scan, MatrixColour::Latency),
        Chart::flamegraph(scan),
        Chart::hotness(scan),
    ];
    let over_time = [Chart::timeline(scan, None), Chart::heatmap(scan, Some(key), None)];
    for chart in always.into_iter().chain(over_time.into_iter().flatten()) {
        chart.draw();
    }
}

fn web_page(scan: &Scan) {
    let page = html::page(scan, &html::Options::default()).unwrap_or_default();
    assert!(page.len() < 5_000_000 && page.matches("</script").count() <= 2);
}

fn convert(scan: &Scan) {
    let mut bytes = Vec::new();
    memlat_analysis::analyses::convert::convert(scan, &mut bytes).unwrap();
    assert_eq!(open(&bytes).unwrap().samples(), scan.samples());
}
