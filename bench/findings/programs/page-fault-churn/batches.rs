//! Collects each batch of rows into a new vector. The change: one vector is cleared and filled again.

use std::hint::black_box;

#[path = "../common.rs"]
mod common;

#[inline(never)]
fn load(rows: &mut Vec<u64>, batch: usize, count: usize) {
    rows.extend((0..count).map(|row| (row ^ batch) as u64));
}

fn main() {
    let run = common::variant();
    let (mut rows, mut total) = (Vec::new(), 0);
    for batch in 0..30 * run.shrink * if run.shrink > 1 { 8 } else { 1 } {
        if run.fixed {
            rows.clear();
        } else {
            rows = Vec::new();
        }
        load(&mut rows, batch, (1 << 23) / run.shrink);
        total += black_box(&rows)[5];
    }
    println!("{total}");
}
