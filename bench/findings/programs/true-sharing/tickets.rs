//! Workers draw each item's number from one counter. The change: they draw a thousand numbers at a time.

#[path = "../common.rs"]
mod common;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const ITEMS: usize = 80_000_000;

#[inline(never)]
fn work(next: &AtomicUsize, at_a_time: usize) -> usize {
    let mut total = 0;
    loop {
        let first = next.fetch_add(at_a_time, Relaxed);
        if first >= ITEMS {
            return total;
        }
        total += (first..first + at_a_time).map(|item| common::next_random(&mut (item as u64)) % 7).sum::<usize>();
    }
}

fn main() {
    let run = common::variant();
    let (next, total) = (Box::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    run.on_two_threads(|_| _ = total.fetch_add(work(&next, if run.fixed { 1000 } else { 1 }), Relaxed));
    println!("{}", total.into_inner());
}
