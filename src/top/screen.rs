//! What the live view says of a window above and below its tables, as plain text.

use itertools::Itertools;
use memlat_analysis::Recording;
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::model::quantity::{count, counted, percent};
use memlat_analysis::query::table::Value;
use memlat_analysis::query::{Condition, Scan};
use memlat_reports::escape::printable;
use memlat_reports::wording::shares;
use memlat_reports::wording::{findings, verdict};

use super::navigation::RowId;

/// The samples that are in all these rows.
pub fn narrowed<'a>(recording: &'a Recording, path: &[RowId]) -> Scan<'a> {
    let mut scan = Scan::of(recording);
    for row in path {
        let conditions = row.key.parts().iter().zip(row.values.clone()).map(|(&part, value)| {
            Condition::with_names(part.column, move |raw, names| part.value(raw, names) == value)
        });
        scan.filter = scan.filter.and(conditions);
        scan.filter.terms.push(format!("{}={}", row.key, row.label));
    }
    scan
}

pub struct Overview {
    pub target: String,
    /// The source, the length of the window and its samples.
    pub sampling: String,
    /// The share of the CPU time that waits for memory, if the source can tell.
    pub memory_bound: Option<f64>,
    pub verdict: String,
    /// What the node matrix holds.
    pub matrix_title: String,
    /// Its head and its rows. It is empty on one node.
    pub matrix: Vec<Vec<String>>,
    pub findings: Vec<Advice>,
}

pub struct Advice {
    pub headline: String,
    /// What is wrong, how that is known, what to change, and what that could save.
    pub paragraphs: [String; 4],
}

/// The sentences are those of the reports, where `--where` is what narrows.
fn plain(text: &str) -> String {
    printable(&text.replace(" that --where keeps", " in this selection")).into_owned()
}

impl Overview {
    pub fn new(summary: &Summary) -> Self {
        let about = &summary.about;
        let lost = if about.lost > 0 { format!(", {} lost", count(about.lost)) } else { String::new() };
        let advice = |finding| {
            let words = findings::words(finding, summary);
            let saving = format!("It could save {}.", findings::saving(finding, summary));
            Advice {
                headline: plain(&format!("up to {:.0}%: {}", finding.saving * 100.0, findings::headline(finding))),
                paragraphs: [words.summary, words.evidence, words.change, saving].map(|text| plain(&text)),
            }
        };
        Self {
            target: plain(about.target.as_deref().unwrap_or_default()),
            sampling: format!(
                "{}, last {:.1} s, {}{lost}",
                about.source,
                about.seconds.unwrap_or(0.0),
                counted(about.samples, "sample")
            ),
            memory_bound: summary.cpu_time.map(|time| time.memory_bound),
            verdict: plain(&verdict::sentence(summary)),
            matrix_title: format!("Share of {}", shares::counted(summary.matrix.counted(), about.source)),
            matrix: if about.nodes.len() > 1 { matrix(summary) } else { Vec::new() },
            findings: summary.findings.list.iter().map(advice).collect(),
        }
    }
}

fn matrix(summary: &Summary) -> Vec<Vec<String>> {
    let matrix = &summary.matrix;
    let [cpu_nodes, mem_nodes] = matrix.shown();
    let head = mem_nodes.iter().map(|&node| Value::from(node).to_string());
    let mut lines = vec![["memory on node".to_owned()].into_iter().chain(head).collect_vec()];
    for &from in cpu_nodes {
        let share = |&home| matrix.cells.get(&(from, home)).and_then(|(sums, _)| sums.share(&matrix.total));
        let cells = mem_nodes.iter().map(|home| share(home).map_or("-".to_owned(), percent));
        lines.push([format!("CPUs of node {}", Value::from(from))].into_iter().chain(cells).collect());
    }
    lines
}
