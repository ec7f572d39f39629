//! Measures the live machine's latency and bandwidth with ordinary loads and stores, which needs no privileges.

mod bandwidth;
mod buffer;
mod chase;
mod stopwatch;

use std::time::Duration;
pub(crate) use stopwatch::thread_cpu_time;

use anyhow::{Context, Result, ensure};
use bandwidth::TimeWindow;
use buffer::NodeBuffer;
use itertools::{Itertools, izip};
use memlat_analysis::model::ids::{CpuId, NodeId};
use memlat_analysis::model::quantity;
use memlat_analysis::model::topology::{Node, Topology};
use memlat_reports::probe::{Loaded, Pair, PairResult, Probe, SizeCurve};

use crate::machine::allowance::Allowance;
use crate::machine::numa::HUGE_PAGE_BYTES;
use crate::machine::pinned;

/// Assumed where the kernel does not give the size of the last-level cache.
const USUAL_CACHE_BYTES: u64 = 32 << 20;
const BUFFER_BYTES: (u64, u64) = (128 << 20, 4 << 30);
/// Threads that had less of their CPUs than this have not shown what memory can do.
const UNDISTURBED_CPU_SHARE: f64 = 0.9;
const CURVE_BYTES: (usize, usize) = (4 << 10, 1 << 30);

/// How long the probe looks.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// The size of a node's buffer, in multiples of the last-level caches that one node's CPUs have.
    cache_multiple: u64,
    /// Whether the curve has a size between each two powers of two.
    has_half_steps: bool,
    per_size: Duration,
    /// The time for all pairs, for each of their four measurements.
    all_pairs: Duration,
    /// The least and most of that time that one pair gets.
    per_pair: (Duration, Duration),
}

impl Effort {
    /// A few seconds on one node.
    pub const FULL: Self = Self {
        cache_multiple: 8,
        has_half_steps: true,
        per_size: Duration::from_millis(30),
        all_pairs: Duration::from_secs(4),
        per_pair: (Duration::from_millis(25), Duration::from_millis(400)),
    };
    /// About a second on one node.
    pub const QUICK: Self = Self {
        cache_multiple: 4,
        has_half_steps: false,
        per_size: Duration::from_millis(10),
        all_pairs: Duration::from_millis(200),
        per_pair: (Duration::from_millis(10), Duration::from_millis(100)),
    };
}

/// Measures the live machine with [`Effort::QUICK`].
pub fn quick() -> Result<Probe> {
    measure(None, Effort::QUICK, None, |_| {})
}

/// Measures each pair of the `described` nodes (by default the live ones) that the live machine has too.
/// `starting` hears of each memory node in turn.
pub fn measure(
    described: Option<&Topology>,
    effort: Effort,
    buffer_bytes: Option<u64>,
    starting: impl Fn(NodeId),
) -> Result<Probe> {
    let allowance = Allowance::read()?;
    let topology = described.unwrap_or(&allowance.machine.topology);
    let readers = topology.cpu_nodes().map(|node| (node.id, usable_cpus(&allowance, node))).collect_vec();
    let pair_count = (readers.len() * topology.memory_nodes().count()).max(1) as u32;
    let mut run = Prober {
        cache_bytes: readers.iter().flat_map(|reader| &reader.1).map(|cpus| cache_bytes(&allowance, cpus)).max(),
        per_pair: (effort.all_pairs / pair_count).clamp(effort.per_pair.0, effort.per_pair.1),
        readers: readers.iter().filter_map(|(node, cpus)| Some((*node, cpus.as_ref().ok()?.clone()))).collect(),
        allowance: &allowance,
        effort,
        buffer_bytes,
        sizes: None,
    };
    let mut pairs = Vec::new();
    // A node that can be read locally goes first, since the first one gives the size curve.
    let memory_nodes = topology.memory_nodes().map(|node| node.id);
    for mem_node in memory_nodes.sorted_by_key(|&node| run.local_reader(node).is_none()) {
        starting(mem_node);
        let mut figures = run.measure_node(mem_node).map(Vec::into_iter);
        for (cpu_node, cpus) in &readers {
            let outcome = match (cpus, &mut figures) {
                (Ok(_), Ok(figures)) => Ok(figures.next().context("a reader has no figures")?),
                (Err(reason), _) => Err(format!("{reason:#}")),
                (_, Err(reason)) => Err(format!("{reason:#}")),
            };
            pairs.push(Pair { cpu_node: *cpu_node, mem_node, outcome });
        }
    }
    pairs.sort_by_key(|pair| (pair.cpu_node, pair.mem_node));
    let processor = allowance.machine.processor.name.clone();
    let mut probe = Probe { processor, pairs, sizes: run.sizes, warnings: Vec::new() };
    let smallest = probe.measured().map(|(_, measured)| measured.buffer_bytes).min();
    if let Some((buffer, cache)) = smallest.zip(run.cache_bytes).filter(|(buffer, cache)| *buffer < 3 * cache) {
        let (buffer, cache) = (quantity::size(buffer), quantity::size(cache));
        probe
            .warnings
            .push(format!("A buffer of {buffer} beside {cache} of cache makes memory look faster than it is"));
    }
    let bandwidths = probe.measured().flat_map(|(_, measured)| [measured.read, measured.write]).collect_vec();
    if bandwidths.contains(&None) {
        probe.warnings.push("Other work kept the CPUs too busy to measure every bandwidth".to_owned());
    } else if bandwidths.iter().flatten().any(|bandwidth| bandwidth.cpu_share < UNDISTURBED_CPU_SHARE) {
        probe.warnings.push("Other work shared the CPUs, so the memory can do more than these bandwidths".to_owned());
    }
    Ok(probe)
}

fn usable_cpus(allowance: &Allowance, node: &Node) -> Result<Vec<CpuId>> {
    let id = node.id;
    ensure!(
        allowance.machine.topology.cpu_nodes().any(|live| live.id == id),
        "the live machine has no CPUs on node {id}"
    );
    let cpus = allowance.cpus_of(id);
    ensure!(!cpus.is_empty(), "this process's affinity or cpuset has no CPU of node {id}");
    Ok(cpus)
}

/// All the last-level caches of these CPUs. A node of an EPYC has up to sixteen.
fn cache_bytes(allowance: &Allowance, cpus: &[CpuId]) -> u64 {
    let sharers = |cpu: &CpuId| {
        let caches = allowance.machine.root.join(format!("sys/devices/system/cpu/cpu{cpu}/cache"));
        caches.text(&format!("index{}/shared_cpu_list", caches.numbered("index").last()?))
    };
    let each = allowance.machine.topology.last_level_cache_bytes.unwrap_or(USUAL_CACHE_BYTES);
    each * cpus.iter().map(sharers).unique().count() as u64
}

struct Prober<'a> {
    allowance: &'a Allowance,
    effort: Effort,
    /// The nodes that have usable CPUs, with those CPUs.
    readers: Vec<(NodeId, Vec<CpuId>)>,
    /// The most cache that one reader has.
    cache_bytes: Option<u64>,
    buffer_bytes: Option<u64>,
    per_pair: Duration,
    sizes: Option<SizeCurve>,
}

impl Prober<'_> {
    fn local_reader(&self, node: NodeId) -> Option<&(NodeId, Vec<CpuId>)> {
        self.readers.iter().find(|reader| reader.0 == node)
    }

    /// The figures of each reader for one node's memory.
    fn measure_node(&mut self, node: NodeId) -> Result<Vec<PairResult>> {
        let (cpu_node, cpus) = self.local_reader(node).or(self.readers.first()).context("no CPU can be used")?;
        let (cpu_node, cpu) = (*cpu_node, quietest(cpus));
        let mut buffer = NodeBuffer::place(self.allowance, node, self.buffer_size(node)?, cpu)?;
        let (buffer_bytes, huge_page_share) = (buffer.region.bytes() as u64, buffer.huge_page_share);
        let words = buffer.region.words_mut();
        let curve = self.sizes.is_none().then(|| pinned::on(cpu, || size_curve(words, self.effort))).transpose()?;

        pinned::on(cpu, || chase::prepare(words))?;
        // Latency comes first: the bandwidth runs leave parts of the buffer in every cache.
        let latency = |cpus| pinned::on(quietest(cpus), || chase::memory_latency(words, self.per_pair));
        let latencies: Vec<_> = self.readers.iter().map(|(_, cpus)| latency(cpus)).try_collect()?;
        let loaded: Vec<_> = self.readers.iter().map(|(_, cpus)| self.under_load(words, cpus)).try_collect()?;
        let mut figures = Vec::new();
        for ((_, cpus), latencies, loaded) in izip!(&self.readers, latencies, loaded) {
            let window = || TimeWindow::after_starting(cpus.len(), self.per_pair);
            let read = bandwidth::of_reads(words, cpus, window())?;
            let write = bandwidth::of_writes(words, cpus, window())?;
            // Otherwise the next node's reads would find modified lines in these CPUs' caches.
            bandwidth::of_reads(words, cpus, TimeWindow::after_starting(cpus.len(), self.per_pair / 2))?;
            figures.push(PairResult {
                latencies: latencies.context("the clock is too coarse, or the CPU too busy, to time loads")?,
                loaded,
                read,
                write,
                threads: cpus.len() as u32,
                buffer_bytes,
                huge_page_share,
            });
        }
        buffer.check_placement()?;
        if let Some(points) = curve {
            self.sizes = Some(SizeCurve { cpu_node, mem_node: node, points });
        }
        Ok(figures)
    }

    /// The latency that one CPU sees while all the others of its node read the same memory as fast as they can.
    fn under_load(&self, words: &[u64], cpus: &[CpuId]) -> Result<Option<Loaded>> {
        let chaser = quietest(cpus);
        let others = cpus.iter().copied().filter(|&cpu| cpu != chaser).collect_vec();
        if others.is_empty() {
            return Ok(None);
        }
        let window = TimeWindow::after_starting(cpus.len(), self.per_pair);
        std::thread::scope(|scope| {
            let chase = || pinned::on(chaser, || chase::memory_latency_within(words, window));
            let chasing = std::thread::Builder::new().spawn_scoped(scope, chase).context("cannot start a thread")?;
            let load = bandwidth::of_reads(chase::sweep_of(words), &others, window)?;
            let latencies = chasing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok(latencies.zip(load).map(|(latencies, load)| Loaded { latencies, load }))
        })
    }

    fn buffer_size(&self, node: NodeId) -> Result<usize> {
        let is_live = self.allowance.machine.topology.memory_nodes().any(|live| live.id == node);
        ensure!(is_live, "the live machine has no memory on node {node}");
        ensure!(self.allowance.has_memory_on(node), "this process's cpuset has no memory of node {node}");
        let (cache, spare) = (self.cache_bytes.unwrap_or(USUAL_CACHE_BYTES), self.allowance.spare_bytes(node));
        let wanted = (cache * self.effort.cache_multiple).clamp(BUFFER_BYTES.0, BUFFER_BYTES.1);
        let (needed, wanted) = self.buffer_bytes.map_or(((2 * cache).min(wanted), wanted), |bytes| (bytes, bytes));
        let (needed_text, spare_text) = (quantity::size(needed), quantity::size(spare));
        ensure!(spare >= needed, "node {node} has {spare_text} to spare (half of what is free), not {needed_text}");
        Ok((wanted.min(spare) as usize / HUGE_PAGE_BYTES).max(1) * HUGE_PAGE_BYTES)
    }
}

/// The first CPU of a node tends to get its interrupts, and the last of a hybrid processor is a slow core.
fn quietest(cpus: &[CpuId]) -> CpuId {
    cpus[1.min(cpus.len() - 1)]
}

fn size_curve(words: &mut [u64], effort: Effort) -> Vec<(u64, f64)> {
    let largest = size_of_val(words).min(CURVE_BYTES.1);
    let powers = itertools::iterate(CURVE_BYTES.0, |bytes| bytes * 2);
    let sizes = powers.flat_map(|bytes| [Some(bytes), effort.has_half_steps.then_some(bytes * 3 / 2)]).flatten();
    let point = |bytes| Some((bytes as u64, chase::latency_within(words, bytes, effort.per_size)?));
    sizes.take_while(|&bytes| bytes <= largest).filter_map(point).collect()
}
