//! Lays out headings, paragraphs and tables within a width.

use std::cell::Cell;
use std::fmt;

use itertools::Itertools;
use memlat_analysis::query::table::{Table, Unit};
use textwrap::core::display_width;

use super::cell;
use crate::escape::printable;

const INDENT: &str = "  ";
const GAP: &str = "  ";
/// A name is not shortened below this, even if the row then overflows.
const NARROWEST_NAME: usize = 18;

/// Text being laid out. Everything that enters it is made [`printable`].
#[derive(Clone)]
pub struct Page {
    text: String,
    width: usize,
    has_thin_mark: Cell<bool>,
}

impl Page {
    /// An empty page for a terminal of `width` columns, or for a file.
    pub fn new(width: Option<usize>) -> Self {
        Self { text: String::new(), width: width.unwrap_or(usize::MAX).max(40), has_thin_mark: Cell::new(false) }
    }

    /// The width that prose and bars keep to.
    pub fn prose_width(&self) -> usize {
        self.width.min(100)
    }

    /// Starts a section.
    pub fn heading(&mut self, title: &str) {
        self.blank();
        self.wrapped(title, "", INDENT);
    }

    /// An empty line, unless one is there already.
    pub fn blank(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// A paragraph within a section.
    pub fn paragraph(&mut self, text: &str) {
        self.wrapped(text, INDENT, INDENT);
    }

    /// A paragraph that hangs from its label.
    pub fn labelled(&mut self, label: &str, text: &str) {
        let first = format!("{INDENT}{} ", printable(label));
        self.wrapped(text, &first, &" ".repeat(display_width(&first)));
    }

    /// A line that is never wrapped, such as a command to copy.
    pub fn line(&mut self, text: &str) {
        self.text += format!("{INDENT}{}", printable(text)).trim_end();
        self.text.push('\n');
    }

    fn wrapped(&mut self, text: &str, first: &str, rest: &str) {
        let options = textwrap::Options::new(self.prose_width())
            .initial_indent(first)
            .subsequent_indent(rest)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        self.text += &textwrap::fill(&printable(text), options);
        self.text.push('\n');
    }

    /// The figure, with a mark if it rests on too few samples.
    pub(super) fn marked(&self, figure: String, is_thin: bool) -> String {
        self.has_thin_mark.update(|has| has || is_thin);
        if is_thin { format!("*{figure}") } else { figure }
    }

    pub(super) fn explain_thin_mark(&mut self) {
        if self.has_thin_mark.take() {
            self.paragraph("* marks too few samples to rely on.");
        }
    }

    /// A table under its column names.
    pub fn table(&mut self, table: Table) {
        let units = table.fields.iter().map(|field| field.unit).collect_vec();
        let mut lines = vec![table.fields.iter().map(|field| field.name.replace('_', " ")).collect_vec()];
        lines.extend(table.rows.map(|row| row.iter().zip(&units).map(|(value, &unit)| cell(value, unit)).collect()));
        self.grid(&lines, |column| units[column] == Unit::Label);
    }

    /// Cells in columns. Names go left and are shortened to fit; figures go right and never are. Columns that still do
    /// not fit follow below, beside the first names again.
    pub fn grid(&mut self, lines: &[Vec<String>], is_name: impl Fn(usize) -> bool) {
        let columns = lines.iter().map(Vec::len).max().unwrap_or(0);
        let widest =
            |column: usize| lines.iter().filter_map(|line| line.get(column)).map(|text| display_width(text)).max();
        let mut widths = (0..columns).map(|column| widest(column).unwrap_or(0)).collect_vec();
        let total = widths.iter().sum::<usize>() + GAP.len() * columns;
        for _ in self.width..total {
            let shrinkable = (0..columns).filter(|&column| is_name(column) && widths[column] > NARROWEST_NAME);
            let Some(column) = shrinkable.max_by_key(|&column| widths[column]) else { break };
            widths[column] -= 1;
        }
        let key = (0..columns).find(|&column| is_name(column)).unwrap_or(0);
        let (mut shown, mut used) = (Vec::new(), 0);
        for (column, width) in widths.iter().enumerate() {
            if used + GAP.len() + width > self.width && column > key + 1 {
                self.columns(lines, &shown, &widths, &is_name);
                self.blank();
                (shown, used) = (vec![key], GAP.len() + widths[key]);
            }
            shown.push(column);
            used += GAP.len() + width;
        }
        self.columns(lines, &shown, &widths, &is_name);
    }

    fn columns(&mut self, lines: &[Vec<String>], shown: &[usize], widths: &[usize], is_name: impl Fn(usize) -> bool) {
        for line in lines {
            let mut cells = shown.iter().filter(|&&column| column < line.len()).map(|&column| {
                let (whole, width) = (&line[column], widths[column]);
                // A character can take no column, or two.
                let mut cuts = [usize::MAX].into_iter().chain((1..=width).rev()).map(|length| shortened(whole, length));
                let text = cuts.find(|text| display_width(text) <= width).unwrap_or_default();
                let padding = " ".repeat(width.saturating_sub(display_width(&text)));
                if is_name(column) { text + &padding } else { padding + &text }
            });
            let line = cells.join(GAP);
            self.line(&line);
        }
    }
}

/// Cuts the middle out, since both ends of a path or a qualified name tell the most.
pub fn shortened(text: &str, width: usize) -> String {
    let characters = text.chars().collect_vec();
    if characters.len() <= width {
        return text.to_owned();
    }
    if width == 0 {
        return String::new();
    }
    let head = (width - 1) / 2;
    let tail = characters.len() - (width - 1 - head);
    characters[..head].iter().chain(&['…']).chain(&characters[tail..]).collect()
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use memlat_analysis::query::table::{Field, Value};

    use super::*;

    #[test]
    fn names_are_cut_by_the_room_that_they_take() {
        let mut page = Page::new(Some(40));
        page.grid(&[vec!["e\u{301}".repeat(30)], vec!["語".repeat(30)]], |_| true);
        let lines = page.to_string();
        assert!(lines.matches('…').count() == 1 && lines.lines().all(|line| display_width(line) <= 40), "{lines}");
    }

    #[test]
    fn names_give_way_to_figures_in_a_narrow_terminal() {
        let fields = [Field::new("function", Unit::Label), Field::new("latency_sum", Unit::Cycles)];
        let long = format!("std::{}::find", "x".repeat(60));
        let rows = [vec![long.into(), 1_234_567_u64.into()], vec!["\x1b[2J".into(), Value::Null]];
        let mut page = Page::new(Some(40));
        page.table(Table::new(fields, rows));
        let expected = [
            "  function                   latency sum",
            "  std::xxxxxxx…xxxxxx::find    1,234,567",
            "  \\u{1b}[2J                            -",
        ];
        assert_eq!(page.to_string().lines().collect_vec(), expected);
    }
}
