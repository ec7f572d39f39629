//! What the Rust programs share. They take the argument that common.h describes.
#![allow(dead_code)]

pub struct Variant {
    pub fixed: bool,
    /// The data is this many times smaller, and is gone through this many times more often.
    pub shrink: usize,
}

impl Variant {
    /// Calls `work` with 0 and with 1.
    pub fn on_two_threads(&self, work: impl Fn(usize) + Sync) {
        std::thread::scope(|scope| {
            let other = scope.spawn(|| work(1));
            if self.shrink > 1 {
                other.join().expect("the work does not panic");
            }
            work(0);
        });
    }
}

pub fn variant() -> Variant {
    let name = std::env::args().nth(1).unwrap_or_default();
    Variant { fixed: name == "after", shrink: if name == "small" { 1024 } else { 1 } }
}

/// 32 random bits, from Knuth's MMIX generator.
pub fn next_random(state: &mut u64) -> usize {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    (*state >> 32) as usize
}
