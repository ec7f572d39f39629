//! One look at a process: where it may run, under which policies, and where its large mappings lie.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;

use itertools::Itertools;
use memlat_analysis::model::id_list;
use memlat_analysis::model::ids::{CpuId, Nanos, NodeId, Pid};
use memlat_analysis::model::quantity::parse_size;
use memlat_analysis::model::sideband::{MmapRecord, Origin, Placement, Protection, Residency};

use super::budget::{Budget, thread_cpu_time};
use super::pages::{PageEstimate, PageQueries};
use super::{existing, numa_maps};
use crate::machine::field;
use crate::machine::processes;
use crate::record::clock::now;

const LARGE_MAPPING_BYTES: u64 = 4 << 20;
/// So many bytes of base pages are walked in about a millisecond and a half.
const LIGHT_BYTES: u64 = 128 << 20;
/// A page of page tables maps this many pages.
const ENTRIES_PER_TABLE: u64 = 512;
/// The CPU time for each of a look's two parts: probing pages, and reading `numa_maps`.
const PART_TIME: Nanos = 5_000_000;

/// `earlier` is the last look. A mapping that has since grown too heavy to ask keeps the policy that it had then.
pub fn look(pid: Pid, earlier: Option<&Placement>, budget: &mut Budget) -> Option<Placement> {
    // Once the first thread has exited, only another one can answer.
    let tid = processes::live_thread(pid)?;
    let status = processes::folder(tid).text("status")?;
    let ids = |status: &str, name| id_list::parse(field(status, name)?).ok();
    let nodes = ids(&status, "Mems_allowed_list").unwrap_or_default().into_iter().map(NodeId).collect_vec();
    let statuses = processes::threads(pid)
        .into_iter()
        .filter_map(|tid| processes::folder(pid).text(&format!("task/{tid}/status")));
    let cpus: BTreeSet<CpuId> =
        statuses.filter_map(|status| ids(&status, "Cpus_allowed_list")).flatten().map(CpuId).collect();
    let mapped_bytes =
        field(&status, "VmPTE").and_then(|size| parse_size(size).ok()).map(|bytes| bytes * ENTRIES_PER_TABLE);

    let (maps, mut estimates, mut lines) = budget.spend(|| {
        let maps = existing::maps(pid, 0, Origin::Existing);
        let estimates = probe(&maps, &PageQueries::of(tid, nodes.iter().copied().exactly_one().ok()));
        let is_light = |map: &&MmapRecord| {
            let most_bytes = estimates.get(&map.start).map_or(map.end - map.start, |estimate| estimate.most_base_bytes);
            most_bytes.min(mapped_bytes.unwrap_or(u64::MAX)) <= LIGHT_BYTES || map.protection == Protection::NONE
        };
        let light = maps.iter().take_while(is_light).map(|map| map.start).collect_vec();
        let until = thread_cpu_time() + PART_TIME;
        let read = |file| numa_maps::read(file, &light, light.len() == maps.len(), || thread_cpu_time() < until);
        let lines = File::open(processes::folder(tid).path().join("numa_maps")).map(read).unwrap_or_default();
        (maps, estimates, lines)
    });

    // Nobody gives a binary's read-only parts a policy of their own, so they show the process's.
    let of_binaries = maps.iter().filter(|map| map.file.is_file() && !map.shared && !map.protection.is_writable());
    let policy = of_binaries.filter_map(|map| lines.get(&map.start)).map(|line| line.policy.clone()).next();
    let mut mappings = Vec::new();
    for map in maps.iter().filter(|map| is_large(map)) {
        let (line, estimate) = (lines.remove(&map.start), estimates.remove(&map.start));
        let huge_share = if line.as_ref().is_some_and(|line| line.is_huge) {
            Some(1.0)
        } else {
            estimate.as_ref().and_then(|it| it.huge_share)
        };
        let (policy, resident_bytes) = match (line, estimate) {
            (Some(line), _) => (Some(line.policy), line.resident_bytes),
            (None, Some(estimate)) => {
                let before = earlier.and_then(|earlier| earlier.mappings.iter().find(|old| old.start == map.start));
                (before.and_then(|before| before.policy.clone()), estimate.resident_bytes)
            }
            (None, None) => continue,
        };
        let bytes: u64 = resident_bytes.values().sum();
        if bytes > 0 {
            let huge_bytes = huge_share.map(|share| (bytes as f64 * share) as u64);
            mappings.push(Residency { start: map.start, end: map.end, policy, resident_bytes, huge_bytes });
        }
    }
    // A process that exits meanwhile gives a truncated answer.
    if maps.is_empty() || processes::live_thread(pid).is_none() {
        return None;
    }
    let policy = policy.or_else(|| earlier?.policy.clone());
    Some(Placement { time: now(), pid, cpus: cpus.into_iter().collect(), nodes, policy, mappings })
}

fn is_large(map: &MmapRecord) -> bool {
    map.end - map.start >= LARGE_MAPPING_BYTES && map.protection != Protection::NONE
}

/// By the mappings' starts. The largest go first, in case there is no time for all.
fn probe(maps: &[MmapRecord], pages: &PageQueries) -> BTreeMap<u64, PageEstimate> {
    let until = thread_cpu_time() + PART_TIME;
    let ranges = maps.iter().filter(|map| is_large(map)).map(|map| map.start..map.end);
    let largest_first = ranges.sorted_by_key(|range: &Range<u64>| Reverse(range.end - range.start));
    let in_time = largest_first.take_while(|_| thread_cpu_time() < until);
    in_time.filter_map(|range| Some((range.start, pages.estimate(&range)?))).collect()
}
