//! What the user has chosen to look at, and how each key changes that.

use memlat_analysis::query::Key;
use memlat_analysis::query::table::Value;

/// The tables, in the order of their number keys.
pub const GROUPINGS: [Key; 7] =
    [Key::Process, Key::Object, Key::Function, Key::Field, Key::SourceLine, Key::Thread, Key::Pattern];
const PAGE_ROWS: isize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Up,
    Down,
    PageUp,
    PageDown,
    Narrow,
    Back,
    NextGrouping,
    PreviousGrouping,
    Group(Key),
    NextSort,
    Show(Pane),
    Pause,
}

/// What fills the middle of the screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pane {
    #[default]
    Table,
    Findings,
    Help,
}

/// A row of a table. It is told by its values, since every window numbers its names anew.
#[derive(Clone, Debug, PartialEq)]
pub struct RowId {
    pub key: Key,
    /// One for each of the key's parts.
    pub values: Vec<Value>,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Navigation {
    /// The rows that were narrowed to, outermost first.
    pub path: Vec<RowId>,
    pub grouping: Key,
    /// How often the sort has moved on by a column.
    pub sort: usize,
    /// The cursor stays on its row while rows change places. Until it is moved, it stays at the top.
    selected: Option<RowId>,
    pub panel: Pane,
    /// The first shown line of a panel of text.
    pub scroll: u16,
    pub is_paused: bool,
}

impl Navigation {
    pub fn new(grouping: Key) -> Self {
        Self { path: Vec::new(), grouping, sort: 0, selected: None, panel: Pane::Table, scroll: 0, is_paused: false }
    }

    /// The position of the cursor among the rows on the screen.
    pub fn cursor(&self, rows: &[RowId]) -> usize {
        rows.iter().position(|row| Some(row) == self.selected.as_ref()).unwrap_or(0)
    }

    /// `rows` are those on the screen.
    pub fn apply(&mut self, action: Action, rows: &[RowId]) {
        match action {
            Action::Up => self.move_by(-1, rows),
            Action::Down => self.move_by(1, rows),
            Action::PageUp => self.move_by(-PAGE_ROWS, rows),
            Action::PageDown => self.move_by(PAGE_ROWS, rows),
            Action::Narrow | Action::Back if self.panel != Pane::Table => self.panel = Pane::Table,
            Action::Narrow => self.narrow(rows),
            Action::Back => {
                if let Some(row) = self.path.pop() {
                    self.grouping = row.key;
                    self.selected = Some(row);
                }
            }
            Action::NextGrouping => self.group_by(self.grouping_after(1)),
            Action::PreviousGrouping => self.group_by(self.grouping_after(GROUPINGS.len() - 1)),
            Action::Group(key) => self.group_by(key),
            Action::NextSort => {
                self.sort += 1;
                self.selected = None;
            }
            Action::Show(panel) => {
                self.panel = if self.panel == panel { Pane::Table } else { panel };
                self.scroll = 0;
            }
            Action::Pause => self.is_paused = !self.is_paused,
        }
    }

    fn move_by(&mut self, distance: isize, rows: &[RowId]) {
        if self.panel == Pane::Table {
            let position = self.cursor(rows).saturating_add_signed(distance);
            self.selected = rows.get(position).or(rows.last()).cloned();
        } else {
            self.scroll = self.scroll.saturating_add_signed(distance as i16);
        }
    }

    /// Narrows to the row under the cursor, and goes on to a table that can still tell something new.
    fn narrow(&mut self, rows: &[RowId]) {
        let Some(row) = rows.get(self.cursor(rows)).filter(|row| !self.path.contains(row)) else { return };
        self.path.push(row.clone());
        let mut later = (1..=GROUPINGS.len()).map(|steps| self.grouping_after(steps));
        let next = later.find(|key| self.path.iter().all(|row| row.key != *key));
        self.group_by(next.unwrap_or(self.grouping));
    }

    fn grouping_after(&self, steps: usize) -> Key {
        let position = GROUPINGS.iter().position(|key| *key == self.grouping).unwrap_or(0);
        GROUPINGS[(position + steps) % GROUPINGS.len()]
    }

    fn group_by(&mut self, key: Key) {
        self.grouping = key;
        self.selected = None;
        self.panel = Pane::Table;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn objects(names: &[&str]) -> Vec<RowId> {
        names
            .iter()
            .map(|&name| RowId { key: Key::Object, values: vec![name.into()], label: name.to_owned() })
            .collect()
    }

    #[test]
    fn the_cursor_follows_its_row_and_stays_within_the_table() {
        let mut navigation = Navigation::new(Key::Object);
        navigation.apply(Action::Down, &objects(&["grid", "index", "totals"]));
        assert_eq!(navigation.cursor(&objects(&["totals", "grid", "index"])), 2);
        assert_eq!(navigation.cursor(&objects(&["grid"])), 0);
        navigation.apply(Action::PageDown, &objects(&["index", "grid"]));
        assert_eq!(navigation.cursor(&objects(&["index", "grid"])), 1);
        navigation.apply(Action::Down, &[]);
        navigation.apply(Action::Narrow, &[]);
        assert!(navigation.path.is_empty());
    }

    #[test]
    fn escape_closes_a_panel_and_then_undoes_enter() {
        let (mut navigation, rows) = (Navigation::new(Key::Object), objects(&["grid", "index"]));
        navigation.apply(Action::Down, &rows);
        let before = navigation.clone();
        navigation.apply(Action::Narrow, &rows);
        assert_eq!((&navigation.path[..], navigation.grouping), (&rows[1..], Key::Function));
        navigation.apply(Action::Show(Pane::Help), &[]);
        navigation.apply(Action::Back, &[]);
        assert_eq!((navigation.panel, navigation.path.len()), (Pane::Table, 1));
        navigation.apply(Action::Back, &[]);
        assert_eq!(navigation, before);
    }
}
