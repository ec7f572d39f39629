//! The view on a terminal: reads keys, refreshes and draws.

use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use memlat_analysis::Recording;
use memlat_analysis::analyses::convert::convert;
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::query::Key;
use memlat_reports::escape::printable;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{Signal, killpg};
use ratatui::Terminal;
use ratatui::backend::TermionBackend;
use ratatui::termion::event::Key as KeyPress;
use ratatui::termion::input::TermRead;
use ratatui::termion::raw::IntoRawMode;
use ratatui::termion::screen::IntoAlternateScreen;

use super::draw::{Screen, draw};
use super::live::{Live, Pace, TICK};
use super::navigation::{Action, GROUPINGS, Navigation, Pane};
use super::screen::{Overview, narrowed};
use super::table::TopTable;
use crate::output::{self, PRIVATE};

/// The first screen with samples comes this soon, whatever the interval.
const FIRST_REFRESH: Duration = Duration::from_millis(500);

/// Why the view ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    ByUser,
    RecordingEnded,
}

fn action(key: KeyPress) -> Option<Action> {
    Some(match key {
        KeyPress::Up | KeyPress::Char('k') => Action::Up,
        KeyPress::Down | KeyPress::Char('j') => Action::Down,
        KeyPress::PageUp => Action::PageUp,
        KeyPress::PageDown => Action::PageDown,
        KeyPress::Char('\n') => Action::Narrow,
        KeyPress::Esc | KeyPress::Backspace => Action::Back,
        KeyPress::Char('\t') | KeyPress::Right => Action::NextGrouping,
        KeyPress::BackTab | KeyPress::Left => Action::PreviousGrouping,
        KeyPress::Char(digit @ '1'..='9') => Action::Group(*GROUPINGS.get(digit as usize - '1' as usize)?),
        KeyPress::Char('s') => Action::NextSort,
        KeyPress::Char('f') => Action::Show(Pane::Findings),
        KeyPress::Char('?' | 'h') => Action::Show(Pane::Help),
        KeyPress::Char(' ') => Action::Pause,
        _ => return None,
    })
}

pub fn screen(recording: &Recording, navigation: &Navigation) -> Screen {
    let scan = narrowed(recording, &navigation.path);
    let summary = Summary::new(&scan);
    Screen {
        overview: Overview::new(&summary),
        table: TopTable::new(&scan, &summary, navigation.grouping, navigation.sort),
    }
}

/// The terminal's modes, its screen and its cursor come back when `terminal` is dropped, however this ends.
pub fn run(live: &Live, mut pace: Pace, mut screens: Option<u64>, grouping: Key) -> Result<Exit> {
    let output = BufWriter::new(io::stdout().into_raw_mode()?).into_alternate_screen()?;
    let mut terminal = Terminal::new(TermionBackend::new(output))?;
    let mut navigation = Navigation::new(grouping);
    let mut recording = live.recording();
    let mut shown = screen(&recording, &navigation);
    let mut message: Option<String> = None;
    let mut due = Instant::now() + pace.interval().min(FIRST_REFRESH);
    let mut drawn_size = None;
    while !live.is_over() {
        if !navigation.is_paused && Instant::now() >= due {
            if screens == Some(0) {
                return Ok(Exit::ByUser);
            }
            screens = screens.map(|left| left - 1);
            drop(recording);
            (shown, recording) = pace.time(|| {
                let recording = live.recording();
                (screen(&recording, &navigation), recording)
            });
            message = live.take_message().or(message);
            due = Instant::now() + pace.interval();
            drawn_size = None;
        }
        let size = Some(terminal.size()?);
        if drawn_size != size {
            let message = message.as_deref().map(printable);
            terminal.draw(|frame| draw(frame, &shown, &navigation, message.as_deref()))?;
            drawn_size = size;
        }
        let Some(keys) = read_keys()? else { return Ok(Exit::ByUser) };
        for key in keys {
            message = None;
            drawn_size = None;
            match key {
                KeyPress::Char('q') => return Ok(Exit::ByUser),
                // In raw mode the terminal does not send this itself. The recorder then ends, and with it this loop.
                KeyPress::Ctrl('c') => killpg(nix::unistd::getpgrp(), Signal::SIGINT)?,
                KeyPress::Char('w') => message = Some(save(&recording, Path::new("")).unwrap_or_else(cannot_save)),
                _ => {}
            }
            let question = |navigation: &Navigation| (navigation.path.len(), navigation.grouping, navigation.sort);
            let asked = question(&navigation);
            if let Some(action) = action(key) {
                navigation.apply(action, &shown.table.rows);
            }
            if question(&navigation) != asked {
                shown = screen(&recording, &navigation);
            }
        }
    }
    Ok(Exit::RecordingEnded)
}

/// Waits a moment for keys. `None` means that the terminal is gone.
fn read_keys() -> io::Result<Option<Vec<KeyPress>>> {
    let input = io::stdin();
    if ppoll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], Some(TICK.into()), None) != Ok(1) {
        return Ok(Some(Vec::new()));
    }
    let mut bytes = [0; 256];
    let length = nix::unistd::read(&input, &mut bytes)?;
    Ok((length > 0).then(|| bytes[..length].keys().flatten().collect()))
}

fn cannot_save(error: io::Error) -> String {
    format!("cannot save the window: {error}")
}

/// Writes the whole window under a name that no file has, and says so.
pub fn save(recording: &Recording, folder: &Path) -> io::Result<String> {
    let mut file = output::create_beside(&folder.join("memlat-top.mlat"), PRIVATE)?;
    let mut out = BufWriter::new(&mut file);
    convert(&memlat_analysis::query::Scan::of(recording), &mut out)?;
    out.flush()?;
    drop(out);
    let mut number = 1;
    loop {
        let name = format!("memlat-top-{number}.mlat");
        match file.persist_noclobber(folder.join(&name)) {
            Ok(_) => return Ok(format!("saved; next: memlat report {name}")),
            Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => file = taken.file,
            Err(failure) => return Err(failure.error),
        }
        number += 1;
    }
}
