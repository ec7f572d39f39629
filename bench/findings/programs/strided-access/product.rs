//! Multiplies a vector by a matrix, one column at a time. The change: the matrix is stored transposed.

use std::hint::black_box;

#[path = "../common.rs"]
mod common;

const COLUMNS: usize = 600;

#[inline(never)]
fn dot<'a>(vector: &[u64], column: impl Iterator<Item = &'a u64>) -> u64 {
    vector.iter().zip(column).map(|(a, b)| a * b).sum()
}

fn main() {
    let run = common::variant();
    let rows = 32768 / run.shrink;
    let vector: Vec<u64> = (0..rows as u64).collect();
    let column_of = |index: usize| if run.fixed { index / rows } else { index % COLUMNS };
    let matrix: Vec<u64> = (0..rows * COLUMNS).map(|index| column_of(index) as u64).collect();
    let product = |column: usize| match run.fixed {
        true => dot(&vector, black_box(&matrix)[column * rows..].iter()),
        false => dot(&vector, black_box(&matrix)[column..].iter().step_by(COLUMNS)),
    };
    println!("{}", (0..10 * run.shrink).flat_map(|_| 0..COLUMNS).map(product).sum::<u64>());
}
