//! What the recorders record. Each measures itself, so that a recorder's start and end do not count against it.

use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use memmap2::{Advice, MmapMut};
use nix::time::ClockId;

pub const FAULTS: usize = 2_000_000;
const PAGE: usize = 4096;
const MARK: &str = "workload:";
/// Builds, encodes and parses nested containers.
const ALLOCATING: &str = "
import json
for round in range(12):
    rows = [{'id': n, 'tags': [str(n)] * (n % 40), 'blob': 'x' * (n % 6000)} for n in range(12000)]
    json.loads(json.dumps(rows))";

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// Random loads from 256 MiB
    Steady,
    /// Nothing but minor faults
    Faults,
    /// python3, building and parsing JSON
    Allocating,
}

impl Workload {
    pub fn run(self) -> Result<()> {
        let mut started = Instant::now();
        match self {
            Self::Steady => {
                let (table, mut rng) = (vec![1_u64; 32 << 20], fastrand::Rng::with_seed(1));
                started = Instant::now();
                black_box((0..200_000_000).map(|_| black_box(&table)[rng.usize(..table.len())]).sum::<u64>());
            }
            Self::Faults => {
                for _ in 0..FAULTS / 10_000 {
                    let mut pages = MmapMut::map_anon(10_000 * PAGE)?;
                    pages.advise(Advice::NoHugePage)?;
                    black_box(&mut pages).iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
                }
            }
            Self::Allocating => ensure!(
                Command::new("python3").args(["-c", ALLOCATING]).env("PYTHONMALLOC", "malloc").status()?.success()
            ),
        }
        let cpu = Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?);
        eprintln!("{MARK} {} {}", started.elapsed().as_secs_f64(), cpu.as_secs_f64());
        Ok(())
    }

    /// The seconds and CPU seconds that a workload has written to stderr.
    pub fn reported(stderr: &str) -> Result<(f64, f64)> {
        let figures = stderr.lines().find_map(|line| line.strip_prefix(MARK)?.trim().split_once(' '));
        let (seconds, cpu_seconds) = figures.context("the workload did not finish")?;
        Ok((seconds.parse()?, cpu_seconds.parse()?))
    }
}
