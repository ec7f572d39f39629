//! Measures in some tens of milliseconds what cache and bandwidth this machine gives a program.
//!
//! A guest shares the cache that it is told about with other guests, so a recording keeps the measured figures. The
//! buffer is no larger than the cache, and is flushed from it to measure memory. Every figure is a median of short
//! timings, so a thread that is interrupted does not change it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use memlat_analysis::model::ids::{CpuId, LINE_BYTES};
use memlat_analysis::model::memory_speed::MemorySpeed;

use crate::machine::allowance::Allowance;
use crate::machine::numa::{self, Pages, Region};
use crate::machine::pinned;

const MIB_WORDS: usize = (1 << 20) / size_of::<u64>();
const LINE_WORDS: usize = LINE_BYTES as usize / size_of::<u64>();
/// The sizes in MiB that are tried, up to the advertised one. The first is taken for granted: below it, the
/// result changes from one moment to the next with what other guests do.
const CACHE_SIZES: [usize; 7] = [4, 8, 12, 16, 24, 32, 48];
/// What each thread reads from memory, and in what parts it is timed.
const STREAM_WORDS: usize = 4 * MIB_WORDS;
const BLOCK_WORDS: usize = MIB_WORDS / 16;
/// Many threads read less each, so that they take this much in all.
const ALL_STREAMS_WORDS: usize = 48 * MIB_WORDS;
/// The threads start to read together, once all have had this long to map and flush their part.
const PREPARATION: Duration = Duration::from_millis(15);
const CHAINS: usize = 15;
const CHAIN_LOADS: usize = 128;
/// Other guests push a line out as time passes, so data is walked for a lap, or this many loads, before it is timed.
const MAX_SETTLING_LOADS: usize = 1 << 16;

/// Returns `None` if memory is short, or if it is no slower than the cache, as in an emulator.
pub fn measure() -> Option<MemorySpeed> {
    let allowance = Allowance::read().ok()?;
    let cpus = numa::allowed_cpus().ok()?;
    let advertised = allowance.machine.topology.last_level_cache_bytes? as usize >> 20;
    let sizes = &CACHE_SIZES[..CACHE_SIZES.partition_point(|&size| size <= advertised).max(1)];
    let words = sizes[sizes.len() - 1] * MIB_WORDS;
    let node = allowance.machine.topology.node_of(*cpus.first()?)?;
    if allowance.spare_bytes(node) < (words.max(ALL_STREAMS_WORDS) * size_of::<u64>()) as u64 {
        return None;
    }
    let alone = pinned::on(cpus[0], || measure_alone(&filled(words)?, sizes)).ok()??;
    let together = bandwidth_together(&cpus)?;
    Some(MemorySpeed {
        // One thread's only reading may have been disturbed, and alone it is no slower than among others.
        one_thread_bytes_per_second: alone.one_thread_bytes_per_second.max(together / cpus.len() as f64),
        all_threads_bytes_per_second: together.max(alone.one_thread_bytes_per_second),
        threads: cpus.len() as u32,
        ..alone
    })
}

/// Zeros, with each page written so that it is one of its own.
fn filled(words: usize) -> Option<Region> {
    let bytes = words * size_of::<u64>();
    let mut region =
        Region::new(bytes, if bytes < STREAM_WORDS * size_of::<u64>() { Pages::Base } else { Pages::Huge }).ok()?;
    for page in region.words_mut().chunks_mut(64 * LINE_WORDS) {
        page[0] = black_box(0);
    }
    Some(region)
}

fn measure_alone(region: &Region, sizes: &[usize]) -> Option<MemorySpeed> {
    let words = region.words();
    let stream = &words[..STREAM_WORDS];
    flush(stream);
    let latency_nanos = latency(stream, 0);
    let is_cached = |words: &[u64]| {
        bandwidth(words);
        latency(words, (words.len() / LINE_WORDS).min(MAX_SETTLING_LOADS)) < latency_nanos / 2.0
    };
    if !is_cached(&words[..BLOCK_WORDS * 2]) {
        return None;
    }
    let cached = sizes[1..].iter().take_while(|&&size| is_cached(&words[..size * MIB_WORDS])).last();
    flush(stream);
    Some(MemorySpeed {
        cache_bytes: (*cached.unwrap_or(&sizes[0]) as u64) << 20,
        latency_nanos,
        one_thread_bytes_per_second: bandwidth(stream),
        ..MemorySpeed::default()
    })
}

fn bandwidth_together(cpus: &[CpuId]) -> Option<f64> {
    let words = (ALL_STREAMS_WORDS / cpus.len()).clamp(2 * BLOCK_WORDS, STREAM_WORDS);
    let start = Instant::now() + PREPARATION;
    let rates = pinned::on_each(cpus.iter().map(|&cpu| (cpu, ())), |()| {
        let region = filled(words)?;
        flush(region.words());
        while Instant::now() < start {
            std::hint::spin_loop();
        }
        Some(bandwidth(region.words()))
    });
    rates.ok()?.into_iter().sum()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Reads zeros once, and returns the bytes a second. Comparing the halves leaves the loop to the C library, which has
/// the widest loads that the processor takes.
fn bandwidth(zeros: &[u64]) -> f64 {
    let (low, high) = zeros.split_at(zeros.len() / 2);
    let rate = |(low, high): (&[u64], &[u64])| {
        let start = Instant::now();
        black_box(black_box(low) == black_box(high));
        (2 * size_of_val(low)) as f64 / start.elapsed().as_secs_f64()
    };
    median(low.chunks(BLOCK_WORDS).zip(high.chunks(BLOCK_WORDS)).map(rate).collect())
}

/// Nanoseconds for a load at a random line, after `settling` such loads. Each address takes in the zero that the load
/// before it read, so no two overlap.
fn latency(zeros: &[u64], settling: usize) -> f64 {
    let lines = (zeros.len() / LINE_WORDS) as u64;
    let (mut random, mut loaded) = (lines, 0);
    let mut chain = |loads: usize| {
        let start = Instant::now();
        for _ in 0..loads {
            random = random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            loaded = zeros[(((random >> 32) * lines) >> 32) as usize * LINE_WORDS + loaded as usize];
        }
        black_box(loaded);
        start.elapsed().as_nanos() as f64 / loads as f64
    };
    chain(settling);
    median((0..CHAINS).map(|_| chain(CHAIN_LOADS)).collect())
}

#[allow(unsafe_code)]
fn flush(words: &[u64]) {
    #[cfg(target_arch = "x86_64")]
    for line in words.chunks(LINE_WORDS) {
        // SAFETY: the line is borrowed, so it is mapped, and flushing does not change it.
        unsafe { std::arch::x86_64::_mm_clflush(line.as_ptr().cast()) };
    }
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}
