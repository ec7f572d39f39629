//! The general charts, on generated figures.

use std::collections::BTreeSet;

use memlat_reports::charts::{Cell, Chart, Histogram, Labels, Matrix, Series};

const MARKUP: &str = "<script>&\x1b\u{ffff}";

fn histogram(series: impl IntoIterator<Item = (String, Option<(String, String)>)>) -> String {
    let series = series.into_iter().map(|(name, pair)| Series { name, pair, points: vec![0.25, 0.75] }).collect();
    Chart::Histogram(Histogram { labels: Labels::default(), edges: vec![10.0, 100.0, 1000.0], series }).draw()
}

fn matrix(nodes: usize, cell: Cell) -> String {
    let names: Vec<String> = (0..nodes).map(|node| node.to_string()).collect();
    Chart::Matrix(Matrix {
        labels: Labels { title: MARKUP.into(), caption: MARKUP.into(), x: MARKUP.into(), y: MARKUP.into() },
        rows: names.clone(),
        columns: names,
        cells: vec![vec![cell; nodes]; nodes],
        colour_label: "cycles".into(),
        colour_is_share: false,
    })
    .draw()
}

#[test]
fn names_stay_text() {
    for svg in [
        histogram([(MARKUP.to_owned(), None)]),
        matrix(1, Cell { value: None, lines: vec![MARKUP.into()], is_local: true }),
    ] {
        assert!(svg.contains("&lt;script&gt;&amp;\\u{1b}"), "{svg}");
        assert!(!svg.contains("<script") && !svg.contains(['\x1b', '\u{ffff}']));
        assert!(svg.trim_end().ends_with("</svg>"));
    }
}

#[test]
fn a_long_name_keeps_both_ends() {
    let svg = histogram([(format!("std::{}::find", "x".repeat(5000)), None)]);
    assert!(svg.contains("std::xx") && svg.contains("x…x") && svg.contains("xx::find"));
}

#[test]
fn series_beyond_the_distinct_strokes_are_counted() {
    let svg = histogram((0..20).map(|index| (format!("f{index}"), None)));
    assert!(svg.contains("f13") && !svg.contains("f14") && svg.contains("6 not shown"));
}

#[test]
fn every_one_of_256_pairs_is_drawn_in_node_order() {
    let pair = |index| Some((format!("CPU {}", index / 16), format!("mem {}", index % 16)));
    let svg = histogram((0..256).rev().map(|index| (String::new(), pair(index))));
    assert_eq!(svg.matches("#0072B2").count(), 256);
    assert!(svg.find("CPU 2\n").unwrap() < svg.find("CPU 10\n").unwrap());
}

#[test]
fn cell_text_thins_out_as_the_matrix_grows() {
    let cell = Cell { value: Some(1.0), lines: vec!["one".into(), "two".into(), "three".into()], is_local: false };
    let lines = |nodes| {
        let svg = matrix(nodes, cell.clone());
        cell.lines.iter().filter(|line| svg.contains(&format!("\n{line}\n"))).count()
    };
    assert_eq!([2, 8, 16, 40].map(lines), [3, 2, 1, 0]);
}

#[test]
fn an_empty_cell_is_not_coloured_as_zero() {
    let colour_of_zero = "#440154";
    assert!(matrix(1, Cell { value: Some(0.0), ..Cell::default() }).contains(colour_of_zero));
    assert!(!matrix(1, Cell::default()).contains(colour_of_zero));
}

#[test]
fn nothing_to_draw_is_said() {
    assert!(histogram([]).contains("No data") && matrix(0, Cell::default()).contains("No data"));
}

#[test]
fn every_series_has_a_stroke_of_its_own_without_colour() {
    let svg = histogram((0..14).map(|index| (format!("f{index}"), None)));
    let lines = svg.split("<polyline").skip(1).map(|line| line.split_once("stroke-width=").unwrap().1);
    let strokes: BTreeSet<&str> = lines.map(|line| line.split_once(" points=").unwrap().0).collect();
    // The grid and the axes have one more.
    assert_eq!(strokes.len(), 14 + 1, "{strokes:?}");
}
