//! What the Rust programs share. They take the argument that common.h describes.
#![allow(dead_code)]

pub struct Variant {
    pub fixed: bool,
    /// The data is this many times smaller, and is gone through this many times more often.
    pub shrink: usize,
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
