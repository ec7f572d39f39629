//! Runs work on threads that are pinned to CPUs, leaving the caller's affinity alone.

use std::thread;

use anyhow::{Context, Result};
use memlat_analysis::model::ids::CpuId;

use crate::machine::numa;

/// Moves the calling thread to a CPU and keeps it there.
pub fn move_to(cpu: CpuId) -> Result<()> {
    numa::pin_this_thread(&[cpu]).with_context(|| format!("cannot run a thread on CPU {cpu}"))
}

/// Does `work` on every input at once, each on its CPU, and returns the results in order.
pub fn on_each<I: Send, O: Send>(
    inputs: impl IntoIterator<Item = (CpuId, I)>,
    work: impl Fn(I) -> O + Sync,
) -> Result<Vec<O>> {
    let work = &work;
    thread::scope(|scope| {
        let start = |(index, (cpu, input))| {
            let thread = thread::Builder::new().name(format!("worker-{index}"));
            thread.spawn_scoped(scope, move || move_to(cpu).map(|()| work(input))).context("cannot start a thread")
        };
        let threads = inputs.into_iter().enumerate().map(start).collect::<Result<Vec<_>>>()?;
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Does `work` on one CPU.
pub fn on<O: Send>(cpu: CpuId, work: impl FnOnce() -> O + Send) -> Result<O> {
    Ok(on_each([(cpu, work)], |work| work())?.remove(0))
}
