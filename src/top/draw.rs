//! Lays one screen out. It uses no colours, so it reads the same on any terminal.

use itertools::Itertools;
use memlat_reports::text::shortened;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, Paragraph, Row, TableState, Tabs, Wrap};

use super::navigation::{GROUPINGS, Navigation, Pane};
use super::screen::Overview;
use super::table::TopTable;

const FIGURE_WIDTH: u16 = 8;
const BAR_WIDTH: usize = 40;
const MAX_HEADLINES: usize = 3;
const KEYS: &str = "Enter narrow  Esc back  Tab group  s sort  f findings  w save  ? help  q quit";
const HELP: &str = "\
Up, Down      move in the table; so do j, k, PageUp and PageDown
Enter         narrow everything to the row under the cursor
Esc           step back
Tab, 1 to 7   group by something else; so do Left and Right
s             sort by the next column
f             show the findings in full
Space         pause, to explore one window
w             save the window as a recording, for memlat report
q             quit, and leave a command that memlat started running
Ctrl-C        quit, and interrupt that command

waiting, CPU  time that surely waits for memory, and all time; 100% is one CPU
latency       share of the load latency; mean and p99 are in core cycles
remote        of the loads that left the caches, those served by another node";

pub struct Screen {
    pub overview: Overview,
    pub table: TopTable,
}

/// `message` takes the place of the list of keys.
pub fn draw(frame: &mut Frame, screen: &Screen, navigation: &Navigation, message: Option<&str>) {
    let overview = &screen.overview;
    let is_table = navigation.panel == Pane::Table;
    // The table keeps at least half of a small terminal.
    let matrix_rows = if is_table && !overview.matrix.is_empty() { overview.matrix.len() + 1 } else { 0 };
    let matrix_rows = (matrix_rows as u16).min(frame.area().height / 4);
    let [title, path, bar, verdict, matrix, body, footer] = Layout::vertical([
        Length(1),
        Length(u16::from(!navigation.path.is_empty())),
        Length(u16::from(overview.memory_bound.is_some())),
        Length(3),
        Length(matrix_rows),
        Fill(1),
        Length(1),
    ])
    .areas(frame.area());

    let state = format!(" {}{} ", if navigation.is_paused { "PAUSED, " } else { "" }, overview.sampling);
    let [name, sampling] = Layout::horizontal([Fill(1), Length(state.len() as u16)]).areas(title);
    frame.render_widget(Line::from(format!(" memlat top: {}", overview.target)).reversed(), name);
    frame.render_widget(Line::from(state).reversed(), sampling);
    let step_width = (usize::from(path.width) / navigation.path.len().max(1)).saturating_sub(5);
    let steps =
        navigation.path.iter().map(|row| shortened(&format!("{} {}", row.key, row.label), step_width)).join(" > ");
    frame.render_widget(Line::from(format!("Only {steps}")).bold(), path);
    if let Some(share) = overview.memory_bound {
        let filled = "|".repeat((share * BAR_WIDTH as f64).round() as usize);
        frame.render_widget(format!("Memory-bound [{filled:BAR_WIDTH$}] {:.0}%", share * 100.0), bar);
    }
    frame.render_widget(Paragraph::new(overview.verdict.as_str()).wrap(Wrap { trim: true }), verdict);
    draw_matrix(frame, overview, matrix);
    match navigation.panel {
        Pane::Table => draw_table(frame, screen, navigation, body),
        Pane::Findings => frame.render_widget(findings(overview).scroll((navigation.scroll, 0)), body),
        Pane::Help => frame.render_widget(Paragraph::new(HELP).scroll((navigation.scroll, 0)), body),
    }
    frame.render_widget(Line::from(format!(" {}", message.unwrap_or(KEYS))).reversed(), footer);
}

fn right_aligned(text: &str) -> Line<'_> {
    Line::from(text).right_aligned()
}

fn draw_matrix(frame: &mut Frame, overview: &Overview, area: Rect) {
    let Some(head) = overview.matrix.first() else { return };
    let [title, grid] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    let (columns, rows) = ((grid.width.saturating_sub(16) / FIGURE_WIDTH) as usize, grid.height as usize);
    let is_cut = head.len() - 1 > columns || overview.matrix.len() > rows;
    let remark = if is_cut { " (cut to fit)" } else { "" };
    frame.render_widget(Line::from(format!("{}{remark}", overview.matrix_title)).bold(), title);
    let widths = [Length(16)].into_iter().chain(vec![Length(FIGURE_WIDTH - 1); columns.min(head.len() - 1)]);
    let lines = overview.matrix.iter().map(|line| Row::new(line.iter().map(|text| right_aligned(text))));
    frame.render_widget(widgets::Table::new(lines, widths), grid);
}

fn draw_table(frame: &mut Frame, Screen { overview, table }: &Screen, navigation: &Navigation, area: Rect) {
    let headlines = overview.findings.len().min(MAX_HEADLINES) as u16;
    let [tabs, grid, findings] = Layout::vertical([Length(1), Fill(1), Length(headlines + 1)]).areas(area);
    let titles = (1..).zip(GROUPINGS).map(|(number, key)| format!("{number} {key}"));
    let selected = GROUPINGS.iter().position(|key| *key == table.key);
    frame.render_widget(Tabs::new(titles).select(selected).padding("", "").divider("  "), tabs);

    let heads = table.figures.iter().enumerate().map(|(column, figure)| {
        let mark = if column == table.sorted_by { "▼" } else { "" };
        Line::from(format!("{mark}{}", figure.head())).right_aligned()
    });
    let head = Row::new(heads.chain([format!(" {}", table.key).into()])).bold();
    // Each column has a space after it, the cursor takes one more, and so does the gap before the name.
    let name_width = usize::from(grid.width).saturating_sub(table.figures.len() * usize::from(FIGURE_WIDTH + 1) + 2);
    let rows = table.rows.iter().zip(&table.cells).map(|(row, cells)| {
        Row::new(
            cells
                .iter()
                .map(|text| right_aligned(text))
                .chain([format!(" {}", shortened(&row.label, name_width)).into()]),
        )
    });
    let widths = table.figures.iter().map(|_| Length(FIGURE_WIDTH)).chain([Fill(1)]);
    let widget = widgets::Table::new(rows, widths).header(head).row_highlight_style(Style::new().reversed());
    let mut state = TableState::new().with_selected(navigation.cursor(&table.rows));
    frame.render_stateful_widget(widget.highlight_symbol(">"), grid, &mut state);

    let title = match overview.findings.len() {
        0 if !navigation.path.is_empty() => "No findings in this selection".to_owned(),
        0 => "No findings in this window".to_owned(),
        count => format!("Findings: {count} (f shows what to change)"),
    };
    let mut lines = vec![Line::from(title).bold()];
    lines.extend(overview.findings.iter().map(|finding| Line::from(format!("  {}", finding.headline))));
    frame.render_widget(Paragraph::new(lines), findings);
}

fn findings(overview: &Overview) -> Paragraph<'_> {
    let mut lines = Vec::new();
    for finding in &overview.findings {
        lines.push(Line::from(finding.headline.as_str()).bold());
        lines.extend(finding.paragraphs.iter().map(|text| Line::from(text.as_str())));
        lines.push(Line::default());
    }
    if lines.is_empty() {
        lines.push("No findings in this window. A longer --window gives them more samples.".into());
    }
    Paragraph::new(lines).wrap(Wrap { trim: true })
}
