//! The view of a generated program with two phases, without a terminal.

use std::time::SystemTime;

use itertools::Itertools;
use memlat_analysis::Recording;
use memlat_analysis::model::header::{Header, Source};
use memlat_analysis::model::ids::{CpuId, Nanos, NodeId};
use memlat_analysis::model::sample::{Access, Batch, Column, Level, Op, from_id};
use memlat_analysis::model::sideband::{FileId, MmapRecord, Origin, Protection, Sideband};
use memlat_analysis::model::topology::{Cpu, Node, Topology};
use memlat_analysis::query::Key;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::batch;
use super::draw::draw;
use super::interactive::{save, screen};
use super::navigation::{Action, Navigation, Pane};
use super::window::TopWindow;

const SLICE: Nanos = 500_000_000;
const PID: u32 = 7;
/// Each file with its node and the latency of its loads.
const FILES: [(&str, u32, u64); 2] = [("/generated/near", 0, 200), ("/generated/far\x1b[2J", 1, 400)];

/// A window of two seconds, after a CPU of node 0 has read these files for half a second each.
fn window(phases: &[usize]) -> Recording {
    let nodes = [0, 1].map(|id| Node::new(NodeId(id), vec![CpuId(id)])).into();
    let cpus = [0, 1].map(|id| Cpu { id: CpuId(id), socket: Some(id) }).into();
    let topology = Topology { nodes, cpus, ..Topology::default() };
    let mut window =
        TopWindow::new(Header { source: Source::Pebs, start: Some(0), topology, ..Header::default() }, 4 * SLICE);
    let start_of = |file: usize| (file as u64 + 1) << 32;
    let mapping = |file: usize| {
        Sideband::Mmap(MmapRecord {
            time: 0,
            pid: PID,
            start: start_of(file),
            end: start_of(file + 1),
            offset: 0,
            file: FileId::named(FILES[file].0),
            build_id: None,
            protection: Protection::DATA,
            shared: false,
            origin: Origin::Existing,
        })
    };
    window.add(&Batch::default(), vec![mapping(0), mapping(1)], 0);
    for (slice, &file) in (0..).zip(phases) {
        let (_, home, latency) = FILES[file];
        let level = if home == 0 { Level::LocalDram } else { Level::RemoteDram };
        let mut batch = Batch::default();
        for sample in 0..100 {
            batch.push(&[
                (Column::Time, slice * SLICE + sample + 1),
                (Column::Cpu, from_id(Some(0_u32))),
                (Column::Pid, from_id(Some(PID))),
                (Column::Tid, from_id(Some(PID))),
                (Column::Address, start_of(file) + (sample << 20)),
                (Column::Latency, latency),
                (Column::Access, Access::new(Op::Load).with_level(Some(level)).0),
                (Column::Home, from_id(Some(home))),
            ]);
        }
        window.add(&batch, vec![Sideband::Lost { records: 1 }], (slice + 1) * SLICE);
        window.advance(|_| true);
    }
    window.recording()
}

fn drawn(recording: &Recording, navigation: &Navigation, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw(frame, &screen(recording, navigation), navigation, None)).unwrap();
    let lines = terminal.backend().buffer().content.chunks(width.max(1).into());
    lines.map(|line| line.iter().map(|cell| cell.symbol()).join("").split_whitespace().join(" ")).join("\n")
}

#[test]
fn the_first_phase_leaves_the_window_and_its_names_stay_known() {
    let recording = window(&[&[0; 40][..], &[1; 4]].concat());
    assert_eq!((recording.samples(), recording.lost(), recording.duration()), (400, 4, Some(4 * SLICE)));
    let text = batch::page(&recording, SystemTime::UNIX_EPOCH).to_string();
    assert!(text.contains(r"far\u{1b}[2J") && !text.contains("near") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_screen_has_the_matrix_and_the_rows_and_narrows_across_windows() {
    let mut navigation = Navigation::new(Key::Object);
    let recording = window(&[0, 0, 0, 1]);
    let text = drawn(&recording, &navigation, 80, 24);
    for line in ["CPUs of node 0 75.0% 25.0%", "> 60.0% 75.0% 200 200 0.0% 300 /generated/near", "q quit"] {
        assert!(text.contains(line), "{line}\n{text}");
    }
    // The fourth column is the 99th percentile.
    for action in [Action::NextSort, Action::NextSort, Action::NextSort, Action::Narrow] {
        navigation.apply(action, &screen(&recording, &navigation).table.rows);
    }
    let text = drawn(&window(&[1, 1, 0, 0]), &navigation, 80, 24);
    assert!(text.contains("Only object /generated/far") && text.contains("CPUs of node 0 - 100.0%"), "{text}");
}

#[test]
fn every_panel_can_be_drawn_at_any_size_and_with_no_samples() {
    for recording in [window(&[]), window(&[1])] {
        for panel in [Pane::Table, Pane::Findings, Pane::Help] {
            let mut navigation = Navigation::new(Key::Field);
            navigation.panel = panel;
            for (width, height) in [(0, 0), (1, 1), (20, 5), (200, 60)] {
                assert_eq!(drawn(&recording, &navigation, width, height).contains("memlat top"), width == 200);
            }
        }
    }
}

#[test]
fn a_saved_window_opens_and_replaces_no_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("memlat-top-1.mlat"), "taken").unwrap();
    assert!(save(&window(&[0, 1]), folder.path()).unwrap().ends_with("memlat-top-2.mlat"));
    assert_eq!(Recording::open(folder.path().join("memlat-top-2.mlat")).unwrap().samples(), 200);
}
