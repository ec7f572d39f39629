//! Who writes the data of each scenario, who reads it, and from where.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memlat_analysis::model::ids::{CpuId, NodeId};
use memlat_analysis::model::quantity;

use super::loops::{COUNTERS, Positions, bump_counter, fill_grid, look_up_table, sum_grid};
use super::{Scenario, Seats};
use crate::numa::{HUGE_PAGE_BYTES, Pages, Region};
use crate::pinned;

const GRID_BYTES: (u64, u64) = (256 << 20, 4 << 30);
/// Each node's part of the grid is this many times its last-level cache.
const CACHE_MULTIPLE: u64 = 4;
/// Half of the smallest L1.
const TABLE_BYTES: usize = 16 << 10;
const HOP_INTERVAL: Duration = Duration::from_millis(100);
/// How long a healthy thread reads its grid, then its table.
const HEALTHY_TURNS: (Duration, Duration) = (Duration::from_millis(16), Duration::from_millis(4));

pub struct Stage {
    pub seats: Seats,
    pub time: Duration,
    pub bytes: Option<u64>,
}

impl Stage {
    pub fn play(&self, scenario: Scenario) -> Result<()> {
        let (home, home_cpus) = &self.seats.nodes[0];
        let (everywhere, first) = (self.seats.cpus(), home_cpus[0]);
        match scenario {
            Scenario::Healthy => self.healthy(&everywhere),
            Scenario::SerialFirstTouch => {
                let mut grid = self.first_touch_grid(Pages::Huge)?;
                fill(&mut grid, &[first])?;
                self.read(parts(&mut grid, &everywhere).map(|(cpu, part)| (cpu, &*part)))
            }
            Scenario::SharedByAll => {
                let mut grid = self.first_touch_grid(Pages::Huge)?;
                fill(&mut grid, home_cpus)?;
                self.read(everywhere.iter().map(|&cpu| (cpu, grid.words())))
            }
            Scenario::Misplaced => {
                self.alone(self.first_touch_grid(Pages::Huge)?, first, &self.seats.first_cpus()[1..2])
            }
            Scenario::WanderingThread => {
                self.alone(self.first_touch_grid(Pages::Huge)?, first, &self.seats.first_cpus())
            }
            Scenario::TlbMisses => self.alone(self.first_touch_grid(Pages::Base)?, first, &[first]),
            Scenario::Dram => self.alone(self.bound_grid(*home)?, first, &[first]),
            Scenario::RemoteDram => self.alone(self.bound_grid(self.seats.nodes[1].0)?, first, &[first]),
            Scenario::SlowTier => {
                self.alone(self.bound_grid(self.seats.cpuless_node.context("every node has CPUs")?)?, first, &[first])
            }
            Scenario::FalseSharing => self.count(&everywhere, |thread| thread),
            Scenario::TrueSharing => self.count(&everywhere, |_| 0),
            Scenario::L1 => pinned::on(first, || {
                let table = table();
                repeat_for(self.time, || look_up_table(&table, Positions::new()));
            }),
        }
    }

    fn healthy(&self, cpus: &[CpuId]) -> Result<()> {
        let mut grid = self.first_touch_grid(Pages::Huge)?;
        let work = |part: &mut [u64]| {
            fill_grid(part);
            let table = table();
            repeat_for(self.time, || {
                repeat_for(HEALTHY_TURNS.0, || sum_grid(part, Positions::new()));
                repeat_for(HEALTHY_TURNS.1, || look_up_table(&table, Positions::new()));
            });
        };
        pinned::on_each(parts(&mut grid, cpus), work).map(drop)
    }

    /// One thread fills the grid on `filler`, then reads it from each CPU of `route` in turn.
    fn alone(&self, mut grid: Region, filler: CpuId, route: &[CpuId]) -> Result<()> {
        pinned::on(filler, || {
            fill_grid(grid.words_mut());
            let start = Instant::now();
            for &cpu in route.iter().cycle() {
                let Some(left) = self.time.checked_sub(start.elapsed()) else { break };
                pinned::move_to(cpu)?;
                repeat_for(left.min(HOP_INTERVAL), || sum_grid(grid.words(), Positions::new()));
            }
            Ok(())
        })?
    }

    fn read<'a>(&self, readers: impl IntoIterator<Item = (CpuId, &'a [u64])>) -> Result<()> {
        pinned::on_each(readers, |words| repeat_for(self.time, || sum_grid(words, Positions::new()))).map(drop)
    }

    fn count(&self, cpus: &[CpuId], counter_of: fn(usize) -> usize) -> Result<()> {
        let counters = (0..COUNTERS.0.len()).map(|thread| &COUNTERS.0[counter_of(thread)]);
        let work = |counter| repeat_for(self.time, || bump_counter(counter));
        pinned::on_each(cpus.iter().copied().zip(counters), work).map(drop)
    }

    /// A grid that lands where it is filled, and that automatic balancing leaves there.
    fn first_touch_grid(&self, pages: Pages) -> Result<Region> {
        let grid = self.grid(self.seats.nodes[0].0, pages)?;
        // A policy from numactl stands, so that a remedy can be tried on a scenario.
        let maps = self.seats.allowance.machine.root.text("proc/self/numa_maps").unwrap_or_default();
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
            ensure!(node == self.seats.nodes[0].0, "cannot put memory on node {node}: mbind is refused ({errno})");
        }
        Ok(grid)
    }

    /// A grid that `node` has room for.
    fn grid(&self, node: NodeId, pages: Pages) -> Result<Region> {
        let allowance = &self.seats.allowance;
        let memory_nodes = allowance.machine.topology.nodes.iter().map(|node| node.id);
        // The CPUs of a node without memory take it from another.
        let node = [node].into_iter().chain(memory_nodes).find(|&node| allowance.has_memory_on(node)).unwrap_or(node);
        let spare = allowance.spare_bytes(node);
        let caches = allowance.machine.topology.last_level_cache_bytes.unwrap_or(0) * self.seats.nodes.len() as u64;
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

fn repeat_for(time: Duration, mut round: impl FnMut()) {
    let start = Instant::now();
    while start.elapsed() < time {
        round();
    }
}
