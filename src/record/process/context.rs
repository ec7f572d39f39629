//! Notes what explains the samples: where processes may run, where their memory lies, and what the kernel migrates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use indexmap::IndexSet;
use memlat_analysis::model::id_list;
use memlat_analysis::model::ids::{CpuId, NodeId, Pid};
use memlat_analysis::model::quantity;
use memlat_analysis::model::sideband::{Count, Origin, Placement, Residency, Sideband};

use super::existing;
use crate::machine::{Folder, field};
use crate::processes;
use crate::record::clock::now;

const COUNT_INTERVAL: Duration = Duration::from_secs(1);
const KERNEL_COUNTERS: [&str; 3] = ["numa_hint_faults", "numa_pages_migrated", "pgmigrate_success"];
/// Placements are read early, for short programs, and then ever more rarely.
const FIRST_PLACEMENT: Duration = Duration::from_millis(50);
const RAREST_PLACEMENT: Duration = Duration::from_secs(30);
/// The kernel walks a process's page tables under its lock to answer, so this much quiet follows each moment of that.
const REST_FACTOR: u32 = 50;
const LONGEST_PLACEMENT: Duration = Duration::from_millis(200);
/// They map 32 GiB, and the process cannot map or unmap anything while they are walked.
const LARGEST_PAGE_TABLES: u64 = 64 << 20;
const LARGE_MAPPING_BYTES: u64 = 4 << 20;

/// Gives the machine's NUMA faults and migrated pages since it was last called.
fn kernel_counters() -> impl FnMut() -> Vec<Count> {
    let read = || {
        let vmstat = Folder::new("/proc").text("vmstat").unwrap_or_default();
        KERNEL_COUNTERS.map(|name| field(&vmstat, name).and_then(|count| count.parse::<u64>().ok()))
    };
    let mut last = read();
    move || {
        let before = std::mem::replace(&mut last, read());
        let count = |(name, before, after): (&str, Option<u64>, Option<u64>)| {
            Some(Count {
                name: name.to_owned(),
                socket: None,
                value: Some(after?.saturating_sub(before?) as f64),
                unit: "pages".to_owned(),
            })
        };
        itertools::izip!(KERNEL_COUNTERS, before, last).filter_map(count).collect()
    }
}

/// Runs until `sampled`, which brings the processes that have had samples, is closed.
pub fn watch(sampled: Receiver<HashSet<Pid>>, notes: Sender<Sideband>) {
    let mut read_counters = kernel_counters();
    let started = Instant::now();
    let (mut next_counts, mut next_placements) = (started + COUNT_INTERVAL, started + FIRST_PLACEMENT);
    // Oldest first, so that none starves when there is no time for all.
    let mut pids: IndexSet<Pid> = IndexSet::new();
    let mut has_warned = false;
    loop {
        let received = sampled.recv_timeout(next_counts.saturating_duration_since(Instant::now()));
        let is_last = received == Err(RecvTimeoutError::Disconnected);
        pids.extend(received.unwrap_or_default());
        let mut found = Vec::new();
        if is_last || Instant::now() >= next_counts {
            next_counts = Instant::now() + COUNT_INTERVAL;
            found.push(Sideband::Counts { time: now(), values: read_counters() });
        }
        if is_last || Instant::now() >= next_placements && !pids.is_empty() {
            let began = Instant::now();
            while let Some(pid) = (began.elapsed() < LONGEST_PLACEMENT).then(|| pids.shift_remove_index(0)).flatten() {
                let page_tables = processes::folder(pid)
                    .text("status")
                    .and_then(|status| quantity::parse_size(field(&status, "VmPTE")?).ok());
                let is_walkable = page_tables <= Some(LARGEST_PAGE_TABLES);
                found.extend(placement(pid, is_walkable).map(Sideband::Placement));
                if !is_walkable && !std::mem::replace(&mut has_warned, true) {
                    let text = format!(
                        "process {pid} has so much memory that asking for its policy and resident pages would have stalled it"
                    );
                    found.push(Sideband::Remark { text });
                }
            }
            next_placements =
                Instant::now() + started.elapsed().min(RAREST_PLACEMENT).max(began.elapsed() * REST_FACTOR);
        }
        if found.into_iter().any(|note| notes.send(note).is_err()) || is_last {
            return;
        }
    }
}

fn placement(pid: Pid, is_walkable: bool) -> Option<Placement> {
    let process = processes::folder(pid);
    let allowed = |task: Folder, name| id_list::parse(field(&task.text("status")?, name)?).ok();
    let cpus = processes::threads(pid)
        .into_iter()
        .filter_map(|tid| allowed(process.join(format!("task/{tid}")), "Cpus_allowed_list"));
    let cpus: BTreeSet<CpuId> = cpus.flatten().map(CpuId).collect();
    let ends: BTreeMap<u64, u64> =
        existing::maps(pid, 0, Origin::Existing).into_iter().map(|map| (map.start, map.end)).collect();
    let residencies = is_walkable.then(|| process.text("numa_maps")).flatten().unwrap_or_default();
    let large = residencies
        .lines()
        .filter_map(|line| residency(line, &ends))
        .filter(|mapping| mapping.end - mapping.start >= LARGE_MAPPING_BYTES);
    let nodes = allowed(process, "Mems_allowed_list").unwrap_or_default().into_iter().map(NodeId).collect();
    // Nobody gives the stack a policy of its own, so it shows the process's.
    let policy = residencies
        .lines()
        .filter(|line| line.contains(" stack "))
        .find_map(|line| residency(line, &ends))
        .map(|stack| stack.policy);
    // A process that exits meanwhile gives a truncated answer.
    Some(Placement { time: now(), pid, cpus: cpus.into_iter().collect(), nodes, policy, mappings: large.collect() })
        .filter(|_| !ends.is_empty() && processes::is_running(pid))
}

/// One line of `numa_maps`, if any of its pages are in memory.
fn residency(line: &str, ends: &BTreeMap<u64, u64>) -> Option<Residency> {
    let (start, rest) = line.split_once(' ')?;
    let start = u64::from_str_radix(start, 16).ok()?;
    let words = || rest.split(' ');
    let page_bytes = words().find_map(|word| word.strip_prefix("kernelpagesize_kB=")?.parse::<u64>().ok())? * 1024;
    let pages = words().filter_map(|word| word.strip_prefix('N')?.split_once('='));
    let resident =
        pages.filter_map(|(node, pages)| Some((NodeId(node.parse().ok()?), pages.parse::<u64>().ok()? * page_bytes)));
    // Two policies have a space in their names: `prefer (many):0-1` and `weighted interleave:0-1`.
    let policy_words = if rest.starts_with("prefer (") || rest.starts_with("weighted ") { 2 } else { 1 };
    let policy = words().take(policy_words).collect::<Vec<_>>().join(" ");
    Some(Residency { start, end: *ends.get(&start)?, policy, resident_bytes: resident.collect(), huge_bytes: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn residency_counts_in_the_mappings_own_page_size() {
        let line = "7f00 weighted interleave:0,8 file=/N9\\0751 huge dirty=3 N0=1 N8=2 kernelpagesize_kB=2048";
        let found = residency(line, &BTreeMap::from([(0x7f00, 0x9000)])).unwrap();
        assert_eq!(found.policy, "weighted interleave:0,8");
        assert_eq!(found.resident_bytes, BTreeMap::from([(NodeId(0), 2 << 20), (NodeId(8), 4 << 20)]));
    }
}
