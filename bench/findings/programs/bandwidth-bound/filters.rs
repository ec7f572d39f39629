//! Applies a chain of filters to a signal, each in a pass of its own. The change: the chain runs block by block.

#[path = "../common.rs"]
mod common;

#[inline(never)]
fn offset(signal: &mut [u32], by: u32) {
    signal.iter_mut().for_each(|value| *value = value.wrapping_add(by));
}

fn main() {
    let run = common::variant();
    let mut signal = vec![1_u32; (1 << 26) / run.shrink];
    let block = if run.fixed { 1 << 12 } else { signal.len() };
    for part in signal.chunks_mut(block) {
        (0..100 * run.shrink).for_each(|filter| offset(part, filter as u32));
    }
    println!("{}", signal[5]);
}
