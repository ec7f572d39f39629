//! Measures how fast a set of CPUs can read a buffer together.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use memlat_analysis::model::ids::CpuId;

use crate::pinned;

/// Words read between two looks at the clock.
const BLOCK_WORDS: usize = 16 << 10;
const START_UP: Duration = Duration::from_millis(5);
const START_UP_PER_THREAD: Duration = Duration::from_micros(100);

pub fn read(words: &[u64]) {
    black_box(black_box(words).iter().fold(0, |sum, word| sum ^ word));
}

/// Each CPU reads its own part over and over. Only blocks that end within one common window count.
/// The result is unknown if a thread did not get to run in it.
pub fn bytes_per_second(words: &[u64], cpus: &[CpuId], window: Duration) -> Result<Option<f64>> {
    let start = Instant::now() + START_UP + START_UP_PER_THREAD * cpus.len() as u32;
    let parts = cpus.iter().copied().zip(words.chunks(words.len().div_ceil(cpus.len())));
    let bytes = pinned::on_each(parts, |part| {
        let finished = part.chunks(BLOCK_WORDS).cycle().map(|block| {
            read(block);
            (Instant::now(), size_of_val(block))
        });
        let in_window = finished.skip_while(|block| block.0 < start).take_while(|block| block.0 < start + window);
        in_window.map(|block| block.1).sum::<usize>()
    })?;
    Ok((!bytes.contains(&0)).then(|| bytes.iter().sum::<usize>() as f64 / window.as_secs_f64()))
}
