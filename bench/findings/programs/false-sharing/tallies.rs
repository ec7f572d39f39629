//! Each worker adds up its bytes in its own element of a vector. The change: the elements lie a cache line apart.

#[path = "../common.rs"]
mod common;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[repr(align(128))]
struct Tallies([AtomicUsize; 32]);

#[inline(never)]
fn receive(tally: &AtomicUsize) {
    let mut state = 1;
    for _ in 0..40_000_000 {
        tally.fetch_add(common::next_random(&mut state) % 1500, Relaxed);
    }
}

fn main() {
    let run = common::variant();
    let tallies = Box::new(Tallies(Default::default()));
    let apart = if run.fixed { 16 } else { 1 };
    run.on_two_threads(|worker| receive(&tallies.0[worker * apart]));
    println!("{}", tallies.0.iter().map(|tally| tally.load(Relaxed)).sum::<usize>());
}
