//! The functions that reports name. Each touches its data itself, in a `while` loop, so that the loads are
//! in it even without optimisation. No two are alike, or the compiler would merge them.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

/// Accesses in one call: a millisecond or so.
pub const ROUND: usize = 1 << 16;

/// Random positions from a few instructions and no load (Knuth's MMIX generator).
pub struct Positions(u64);

impl Positions {
    pub fn new() -> Self {
        Self(fastrand::u64(..))
    }

    #[inline(always)]
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.0 as u128 * end as u128) >> 64) as usize
    }
}

#[inline(never)]
pub fn fill_grid(grid: &mut [u64]) {
    let mut index = 0;
    while index < grid.len() {
        grid[index] = index as u64;
        index += 1;
    }
}

/// The load adds into the sum, so its address is still in the registers when a timer interrupts it.
#[inline(never)]
pub fn sum_grid(grid: &[u64], mut positions: Positions) {
    let (mut sum, mut left) = (0_u64, ROUND);
    while left > 0 {
        sum = sum.wrapping_add(grid[positions.below(grid.len())]);
        left -= 1;
    }
    black_box(sum);
}

#[inline(never)]
pub fn look_up_table(table: &[u64], mut positions: Positions) {
    let (mut digest, mut left) = (0, ROUND);
    while left > 0 {
        digest ^= table[positions.below(table.len())];
        left -= 1;
    }
    black_box(digest);
}

/// The words in an order, and the one that is its price.
pub const ORDER_WORDS: usize = 32;
const PRICE: usize = 13;

#[inline(never)]
pub fn total_price(orders: &[[u64; ORDER_WORDS]]) {
    let (mut total, mut index) = (0_u64, 0);
    while index < orders.len() {
        total = total.wrapping_add(orders[index][PRICE]);
        index += 1;
    }
    black_box(total);
}

/// Adds up every `step`th word.
#[inline(never)]
pub fn sum_every(words: &[u64], step: usize) {
    let (mut sum, mut index) = (0_u64, 0);
    while index < words.len() {
        sum = sum.wrapping_add(words[index]);
        index += step;
    }
    black_box(sum);
}

/// Each node of the list is a word that holds the next one's index. Returns where it stopped.
#[inline(never)]
pub fn walk_list(nodes: &[u64], mut at: usize) -> usize {
    let mut left = ROUND;
    while left > 0 {
        at = nodes[at] as usize;
        left -= 1;
    }
    at
}

/// One cache line of counters.
#[repr(align(64))]
pub struct CounterLine(pub [AtomicU64; 8]);

pub static COUNTERS: [CounterLine; 8] = [const { CounterLine([const { AtomicU64::new(0) }; 8]) }; 8];

/// Reads before it adds, since not every processor samples a locked instruction as a load.
#[inline(never)]
pub fn bump_counter(counter: &AtomicU64) {
    let mut left = ROUND;
    while left > 0 {
        counter.fetch_add(1 + counter.load(Ordering::Relaxed) % 2, Ordering::Relaxed);
        left -= 1;
    }
}
