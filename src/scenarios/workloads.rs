//! Who writes the data of each scenario, who reads it, and from where.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memlat_analysis::model::ids::{CpuId, NodeId};
use memlat_analysis::model::quantity;

use super::loops::{self, COUNTERS, ORDER_WORDS, Positions, ROUND, bump_counter, fill_grid, look_up_table, sum_grid};
use super::resources::Resources;
use crate::machine::numa::{HUGE_PAGE_BYTES, Pages, Region};
use crate::machine::pinned;
use crate::probe::thread_cpu_time;

const GRID_BYTES: (u64, u64) = (256 << 20, 4 << 30);
/// Each node's part of the grid is this many times its last-level cache.
const CACHE_MULTIPLE: u64 = 4;
/// Half of the smallest L1.
const TABLE_BYTES: usize = 16 << 10;
const HOP_INTERVAL: Duration = Duration::from_millis(100);
/// For each round in its grid, a healthy thread makes this many in its table.
const HEALTHY_TABLE_ROUNDS: usize = 400;
/// Not a power of two, so that a column does not fall into a few sets of the cache.
const MATRIX_COLUMNS: usize = 520;
const BATCH_BYTES: usize = 8 << 20;
/// How long a scenario works if no time is given.
const LEAST_TIME: Duration = Duration::from_millis(1500);
const LINE_WORDS: usize = 8;

/// One run of a scenario. Each method is the scenario of its name.
pub struct Workload {
    resources: Resources,
    is_fixed: bool,
    time: Option<Duration>,
    started: Instant,
    bytes: Option<u64>,
    /// The accesses of all threads so far, and the CPU time that they took.
    done: Mutex<(usize, Duration)>,
}

impl Workload {
    pub fn new(resources: Resources, is_fixed: bool, time: Option<Duration>, bytes: Option<u64>) -> Self {
        Self { resources, is_fixed, time, started: Instant::now(), bytes, done: Mutex::default() }
    }

    pub fn nanos_per_access(self) -> f64 {
        let (accesses, time) = self.done.into_inner().expect("no thread panicked");
        time.as_nanos() as f64 / accesses as f64
    }

    pub fn healthy(&self) -> Result<()> {
        let mut grid = self.first_touch_grid(Pages::Huge)?;
        let work = |part: &mut [u64]| {
            fill_grid(part);
            let table = table();
            let mut rounds = 0;
            self.repeat(self.time(), ROUND, || {
                let in_grid = rounds % HEALTHY_TABLE_ROUNDS == 0;
                if in_grid {
                    sum_grid(part, Positions::new())
                } else {
                    look_up_table(&table, Positions::new())
                }
                rounds += 1;
            });
        };
        pinned::on_each(parts(&mut grid, &self.resources.cpus()), work).map(drop)
    }

    pub fn cold_fields(&self) -> Result<()> {
        self.on_filled_grid(|words| {
            let (orders, _) = words.as_chunks::<ORDER_WORDS>();
            let prices = &words[..orders.len()];
            let pass = || if self.is_fixed { loops::sum_every(prices, 1) } else { loops::total_price(orders) };
            self.repeat(self.time(), orders.len(), pass);
        })
    }

    pub fn strided_access(&self) -> Result<()> {
        self.on_filled_grid(|matrix| {
            let rows = matrix.len() / MATRIX_COLUMNS;
            // Coprime steps reach every column, and keep the last one's lines from being in the cache.
            let mut turns = (0..).map(|turn| turn * 67 % MATRIX_COLUMNS);
            self.repeat(self.time(), rows, || match turns.next().unwrap_or(0) {
                part if self.is_fixed => loops::sum_every(&matrix[part * rows..][..rows], 1),
                column => loops::sum_every(&matrix[column..], MATRIX_COLUMNS),
            });
        })
    }

    pub fn pointer_chasing(&self) -> Result<()> {
        self.on_filled_grid(|words| {
            let nodes = 1 << (words.len() / LINE_WORDS).ilog2();
            // With a power of two of nodes, either multiplier links them all into one ring.
            let multiplier = if self.is_fixed { 1 } else { 1_664_525_usize };
            for node in 0..nodes {
                words[node * LINE_WORDS] = ((node.wrapping_mul(multiplier) + 1) % nodes * LINE_WORDS) as u64;
            }
            let mut at = 0;
            self.repeat(self.time(), ROUND, || at = loops::walk_list(words, at));
        })
    }

    pub fn page_fault_churn(&self) -> Result<()> {
        let new_buffer = || Region::new(BATCH_BYTES, Pages::Base).context("cannot map a buffer");
        let mut buffer = new_buffer();
        self.repeat(self.time(), BATCH_BYTES / size_of::<u64>(), || {
            if let Ok(region) = &mut buffer {
                fill_grid(region.words_mut());
                if !self.is_fixed {
                    buffer = new_buffer();
                }
            }
        });
        buffer.map(drop)
    }

    pub fn serial_first_touch(&self) -> Result<()> {
        let (mut grid, cpus) = (self.first_touch_grid(Pages::Huge)?, self.resources.cpus());
        fill(&mut grid, if self.is_fixed { &cpus } else { &cpus[..1] })?;
        self.read(parts(&mut grid, &cpus).map(|(cpu, part)| (cpu, &*part)))
    }

    pub fn shared_by_all(&self) -> Result<()> {
        let (mut grid, cpus) = (self.first_touch_grid(Pages::Huge)?, self.resources.cpus());
        fill(&mut grid, if self.is_fixed { &cpus } else { &self.resources.nodes[0].1 })?;
        self.read(cpus.iter().map(|&cpu| (cpu, grid.words())))
    }

    pub fn misplaced(&self) -> Result<()> {
        let cpus = self.resources.first_cpus();
        self.alone(self.first_touch_grid(Pages::Huge)?, cpus[usize::from(self.is_fixed)], &cpus[1..2])
    }

    pub fn wandering_thread(&self) -> Result<()> {
        let cpus = self.resources.first_cpus();
        self.alone(self.first_touch_grid(Pages::Huge)?, cpus[0], if self.is_fixed { &cpus[..1] } else { &cpus })
    }

    pub fn slow_tier(&self) -> Result<()> {
        if self.is_fixed {
            return self.dram_of(0);
        }
        let grid = self.bound_grid(self.resources.cpuless_node.context("every node has CPUs")?)?;
        self.alone(grid, self.first_cpu(), &[self.first_cpu()])
    }

    pub fn tlb_misses(&self) -> Result<()> {
        let grid = self.first_touch_grid(if self.is_fixed { Pages::Huge } else { Pages::Base })?;
        self.alone(grid, self.first_cpu(), &[self.first_cpu()])
    }

    /// The first node's CPU reads the memory of the usable node at this position.
    pub fn dram_of(&self, position: usize) -> Result<()> {
        self.alone(self.bound_grid(self.resources.nodes[position].0)?, self.first_cpu(), &[self.first_cpu()])
    }

    pub fn l1(&self) -> Result<()> {
        pinned::on(self.first_cpu(), || {
            let table = table();
            self.repeat(self.time(), ROUND, || look_up_table(&table, Positions::new()));
        })
    }

    /// `counter_of` gives each thread its counter within the one line that they share.
    pub fn count(&self, counter_of: fn(usize) -> usize) -> Result<()> {
        let counter =
            |thread: usize| if self.is_fixed { &COUNTERS[thread].0[0] } else { &COUNTERS[0].0[counter_of(thread)] };
        let threads = self.resources.cpus().into_iter().zip((0..COUNTERS.len()).map(counter));
        pinned::on_each(threads, |counter| self.repeat(self.time(), ROUND, || bump_counter(counter))).map(drop)
    }

    fn first_cpu(&self) -> CpuId {
        self.resources.nodes[0].1[0]
    }

    /// How long to work, now that the data is set up. A large grid can take seconds to fill, and a report on the whole
    /// run would then be about the filling.
    fn time(&self) -> Duration {
        self.time.unwrap_or_else(|| LEAST_TIME.max(self.started.elapsed()))
    }

    /// Repeats a round of so many accesses, at least once, and adds them to what is done.
    fn repeat(&self, time: Duration, accesses: usize, mut round: impl FnMut()) {
        let (start, cpu_before, mut rounds) = (Instant::now(), thread_cpu_time(), 0);
        while rounds == 0 || start.elapsed() < time {
            round();
            rounds += 1;
        }
        let mut done = self.done.lock().expect("no thread panicked");
        *done = (done.0 + rounds * accesses, done.1 + (thread_cpu_time() - cpu_before));
    }

    fn on_filled_grid(&self, work: impl FnOnce(&mut [u64]) + Send) -> Result<()> {
        let mut grid = self.first_touch_grid(Pages::Huge)?;
        pinned::on(self.first_cpu(), || {
            fill_grid(grid.words_mut());
            work(grid.words_mut());
        })
    }

    /// One thread fills the grid on `filler`, then reads it from each CPU of `route` in turn.
    fn alone(&self, mut grid: Region, filler: CpuId, route: &[CpuId]) -> Result<()> {
        pinned::on(filler, || {
            fill_grid(grid.words_mut());
            let (start, time) = (Instant::now(), self.time());
            for &cpu in route.iter().cycle() {
                let Some(left) = time.checked_sub(start.elapsed()) else { break };
                pinned::move_to(cpu)?;
                self.repeat(left.min(HOP_INTERVAL), ROUND, || sum_grid(grid.words(), Positions::new()));
            }
            Ok(())
        })?
    }

    fn read<'a>(&self, readers: impl IntoIterator<Item = (CpuId, &'a [u64])>) -> Result<()> {
        pinned::on_each(readers, |words| self.repeat(self.time(), ROUND, || sum_grid(words, Positions::new())))
            .map(drop)
    }

    /// A grid that lands where it is filled, and that automatic balancing leaves there.
    fn first_touch_grid(&self, pages: Pages) -> Result<Region> {
        let grid = self.grid(self.resources.nodes[0].0, pages)?;
        // A policy from numactl stands, so that a remedy can be tried on a scenario.
        let maps = self.resources.allowance.machine.root.text("proc/self/numa_maps").unwrap_or_default();
        if maps.split_whitespace().nth(1) == Some("default") {
            // Where this is forbidden, the scenario still starts out as it should.
            let _ = grid.keep_where_first_touched();
        }
        Ok(grid)
    }

    fn bound_grid(&self, node: NodeId) -> Result<Region> {
        let grid = self.grid(node, Pages::Huge)?;
        // The first node's CPU fills the grid, which puts it there without a policy too.
        if let Err(errno) = grid.bind(node) {
            ensure!(node == self.resources.nodes[0].0, "cannot put memory on node {node}: mbind is refused ({errno})");
        }
        Ok(grid)
    }

    /// A grid that `node` has room for.
    fn grid(&self, node: NodeId, pages: Pages) -> Result<Region> {
        let allowance = &self.resources.allowance;
        let memory_nodes = allowance.machine.topology.nodes.iter().map(|node| node.id);
        // The CPUs of a node without memory take it from another.
        let node = [node].into_iter().chain(memory_nodes).find(|&node| allowance.has_memory_on(node)).unwrap_or(node);
        let spare = allowance.spare_bytes(node);
        let caches = allowance.machine.topology.last_level_cache_bytes.unwrap_or(0) * self.resources.nodes.len() as u64;
        let bytes = self.bytes.unwrap_or((CACHE_MULTIPLE * caches).clamp(GRID_BYTES.0, GRID_BYTES.1).min(spare));
        let (bytes_text, spare_text) = (quantity::size(bytes), quantity::size(spare));
        ensure!(bytes <= spare, "node {node} has {spare_text} to spare (half of what is free), not {bytes_text}");
        let bytes = (bytes as usize).max(1).next_multiple_of(HUGE_PAGE_BYTES);
        Region::new(bytes, pages).with_context(|| format!("cannot map {bytes_text}"))
    }
}

/// A part for each CPU, in whole huge pages, so that no page has two owners.
fn parts<'a>(grid: &'a mut Region, cpus: &[CpuId]) -> impl Iterator<Item = (CpuId, &'a mut [u64])> {
    let part_bytes = grid.bytes().div_ceil(cpus.len()).next_multiple_of(HUGE_PAGE_BYTES);
    cpus.iter().copied().zip(grid.words_mut().chunks_mut(part_bytes / size_of::<u64>()))
}

fn fill(grid: &mut Region, cpus: &[CpuId]) -> Result<()> {
    pinned::on_each(parts(grid, cpus), fill_grid).map(drop)
}

fn table() -> Vec<u64> {
    (0..(TABLE_BYTES / size_of::<u64>()) as u64).collect()
}
