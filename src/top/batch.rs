//! Plain screens, one after another, for logs.

use std::io::{self, Write};
use std::time::{Instant, SystemTime};

use memlat_analysis::Recording;
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::query::table::Value;
use memlat_analysis::query::{Key, Scan};
use memlat_reports::text::Page;

use super::live::{Live, Pace, TICK};
use super::screen::Overview;
use super::table::TopTable;

const TABLES: [Key; 4] = [Key::Process, Key::Object, Key::Function, Key::Field];
const ROWS: usize = 5;
const WIDTH: usize = 100;

/// Prints a screen at each interval, and a last one when the recording ends.
pub fn run(live: &Live, mut pace: Pace, screens: Option<u64>) -> io::Result<()> {
    for _ in 0..screens.unwrap_or(u64::MAX) {
        let due = Instant::now() + pace.interval();
        while !live.is_over() && Instant::now() < due {
            std::thread::sleep(due.saturating_duration_since(Instant::now()).min(TICK));
        }
        let is_last = live.is_over();
        pace.time(|| print(&live.recording()))?;
        if is_last {
            break;
        }
    }
    Ok(())
}

pub fn print(recording: &Recording) -> io::Result<()> {
    writeln!(io::stdout(), "{}", page(recording, SystemTime::now()))
}

pub fn page(recording: &Recording, time: SystemTime) -> Page {
    let scan = Scan::of(recording);
    let summary = Summary::new(&scan);
    let overview = Overview::new(&summary);
    let mut page = Page::new(Some(WIDTH));
    page.heading(&format!("{}  {}  ({})", humantime::format_rfc3339_seconds(time), overview.target, overview.sampling));
    page.paragraph(&overview.verdict);
    for finding in &overview.findings {
        page.labelled("finding:", &finding.headline);
    }
    if !overview.matrix.is_empty() {
        page.blank();
        page.line(&overview.matrix_title);
        page.grid(&overview.matrix, |column| column == 0);
    }
    for table in TABLES.map(|key| TopTable::new(&scan, &summary, key, 0)) {
        if table.rows.iter().flat_map(|row| &row.values).all(|value| *value == Value::Null) {
            continue;
        }
        let heads = table.figures.iter().map(|figure| figure.head().to_owned());
        let mut lines = vec![heads.chain([table.key.to_string()]).collect::<Vec<_>>()];
        for (row, cells) in table.rows.iter().zip(&table.cells).take(ROWS) {
            lines.push(cells.iter().chain([&row.label]).cloned().collect());
        }
        page.blank();
        page.grid(&lines, |column| column == table.figures.len());
    }
    page
}
