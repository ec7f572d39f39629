//! Measures how fast a set of CPUs can read or write a buffer together.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use memlat_analysis::model::ids::CpuId;
use memlat_reports::probe::Bandwidth;

use super::stopwatch::thread_cpu_time;
use crate::machine::pinned;

/// Words moved between two looks at the clock.
const BLOCK_WORDS: usize = 16 << 10;
const START_UP: Duration = Duration::from_millis(5);
const START_UP_PER_THREAD: Duration = Duration::from_micros(100);
/// Its bytes differ, so that the compiler does not call `memset`, which may bypass the caches.
const WRITTEN_WORD: u64 = 0x0123_4567_89ab_cdef;

/// The time in which all threads' work counts.
#[derive(Clone, Copy, Debug)]
pub struct TimeWindow {
    pub start: Instant,
    pub end: Instant,
}

impl TimeWindow {
    /// It opens once so many threads have had time to start.
    pub fn after_starting(threads: usize, length: Duration) -> Self {
        let start = Instant::now() + START_UP + START_UP_PER_THREAD * threads as u32;
        Self { start, end: start + length }
    }
}

pub fn read(words: &[u64]) {
    black_box(black_box(words).iter().fold(0, |sum, word| sum ^ word));
}

/// Each CPU reads its own part over and over. The result is unknown if a thread did not get to run in the window.
pub fn of_reads(words: &[u64], cpus: &[CpuId], window: TimeWindow) -> Result<Option<Bandwidth>> {
    let parts = cpus.iter().copied().zip(words.chunks(words.len().div_ceil(cpus.len())));
    let streams = pinned::on_each(parts, |part| stream(part.len(), window, |block| read(&part[block])))?;
    Ok(total(&streams, window))
}

/// The same with ordinary stores. It overwrites the buffer.
pub fn of_writes(words: &mut [u64], cpus: &[CpuId], window: TimeWindow) -> Result<Option<Bandwidth>> {
    let part_words = words.len().div_ceil(cpus.len());
    let parts = cpus.iter().copied().zip(words.chunks_mut(part_words));
    let streams = pinned::on_each(parts, |part| {
        stream(part.len(), window, |block| black_box(&mut part[block]).fill(WRITTEN_WORD))
    })?;
    Ok(total(&streams, window))
}

/// What one thread did.
struct Transfer {
    /// Of the blocks that ended within the window.
    bytes: usize,
    /// The part of its life in which it had its CPU.
    cpu_share: f64,
}

/// Hands out the blocks of so many words in order, over and over, until the window closes.
fn stream(words: usize, window: TimeWindow, mut transfer: impl FnMut(std::ops::Range<usize>)) -> Transfer {
    let (began, cpu_before) = (Instant::now(), thread_cpu_time());
    let mut bytes = 0;
    for first in (0..words).step_by(BLOCK_WORDS).cycle() {
        let block = first..words.min(first + BLOCK_WORDS);
        transfer(block.clone());
        let now = Instant::now();
        if now >= window.end {
            break;
        }
        if now >= window.start {
            bytes += block.len() * size_of::<u64>();
        }
    }
    Transfer { bytes, cpu_share: (thread_cpu_time() - cpu_before).div_duration_f64(began.elapsed()) }
}

fn total(streams: &[Transfer], window: TimeWindow) -> Option<Bandwidth> {
    let bytes: usize = streams.iter().map(|stream| stream.bytes).sum();
    let bandwidth = Bandwidth {
        bytes_per_second: bytes as f64 / (window.end - window.start).as_secs_f64(),
        cpu_share: streams.iter().map(|stream| stream.cpu_share).sum::<f64>() / streams.len() as f64,
    };
    streams.iter().all(|stream| stream.bytes > 0).then_some(bandwidth)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threads_add_up_unless_one_never_ran() {
        let window = TimeWindow::after_starting(2, Duration::from_millis(500));
        let stream = |bytes, cpu_share| Transfer { bytes, cpu_share };
        let both = total(&[stream(300, 1.0), stream(200, 0.5)], window);
        assert_eq!(both, Some(Bandwidth { bytes_per_second: 1000.0, cpu_share: 0.75 }));
        assert_eq!(total(&[stream(300, 1.0), stream(0, 0.0)], window), None);
    }
}
