//! Counts random values in a large histogram. The change: glibc's switch for huge pages, which check_findings.py sets.

#[path = "../common.rs"]
mod common;

#[inline(never)]
fn count(bins: &mut [u32], values: usize) {
    let mut state = 1;
    (0..values).for_each(|_| bins[common::next_random(&mut state) & (bins.len() - 1)] += 1);
}

fn main() {
    let run = common::variant();
    let mut bins = vec![1_u32; (1 << 25) / run.shrink];
    count(&mut bins, 300_000_000);
    println!("{}", bins[5]);
}
