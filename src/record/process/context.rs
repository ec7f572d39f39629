//! A thread that notes what explains the samples: each sampled process's placement, and what the kernel migrates.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use itertools::{Itertools, izip};
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::{Count, Placement, Sideband};

use super::budget::{Budget, thread_cpu_time};
use super::placement;
use crate::machine::{Folder, field};
use crate::record::clock::now;

const COUNT_INTERVAL: Nanos = 1_000_000_000;
const KERNEL_COUNTERS: [&str; 3] = ["numa_hint_faults", "numa_pages_migrated", "pgmigrate_success"];
/// A process is first looked at this long after its first sample. Many do not live so long.
const FIRST_LOOK: Nanos = 50_000_000;
/// Later looks are apart by one part in this many of its age, so their number grows only with the logarithm of that.
const AGE_SHARE: u64 = 3;
/// With many processes, this thread rests this many times as long as it works.
const OWN_REST_FACTOR: u64 = 50;
/// The CPU time for looking at processes in one go.
const LONGEST_TURN: Nanos = 100_000_000;

/// The machine's NUMA faults and migrated pages.
struct KernelCounters {
    last: [Option<u64>; KERNEL_COUNTERS.len()],
    /// The last reading was 0 throughout, and was left out. This is its time.
    quiet_until: Option<Nanos>,
}

impl KernelCounters {
    fn read() -> [Option<u64>; KERNEL_COUNTERS.len()] {
        let vmstat = Folder::new("/proc").text("vmstat").unwrap_or_default();
        KERNEL_COUNTERS.map(|name| field(&vmstat, name)?.parse().ok())
    }

    /// Adds the counts since the last call. Seconds in which nothing happened become one long interval.
    fn add(&mut self, is_last: bool, out: &mut Vec<Sideband>) {
        let (time, after) = (now(), Self::read());
        let before = std::mem::replace(&mut self.last, after);
        if before == after && !is_last {
            self.quiet_until = Some(time);
            return;
        }
        let counts = |time, before: [Option<u64>; KERNEL_COUNTERS.len()]| {
            let count = |(name, before, after): (&str, Option<u64>, Option<u64>)| {
                let value = Some(after?.saturating_sub(before?) as f64);
                Some(Count { name: name.to_owned(), socket: None, value, unit: "pages".to_owned() })
            };
            Sideband::Counts { time, values: izip!(KERNEL_COUNTERS, before, after).filter_map(count).collect() }
        };
        out.extend(self.quiet_until.take().map(|time| counts(time, after)));
        out.push(counts(time, before));
    }
}

struct Watched {
    since: Nanos,
    budget: Budget,
    /// Whether it has had samples since the last look.
    is_sampled: bool,
    last: Option<Placement>,
}

impl Watched {
    fn new() -> Self {
        let mut budget = Budget::default();
        budget.rest_until(now() + FIRST_LOOK);
        Self { since: now(), budget, is_sampled: true, last: None }
    }
}

/// Runs until `sampled`, which brings the processes that have had samples, is closed.
pub fn watch(sampled: Receiver<HashSet<Pid>>, found: Sender<Sideband>) {
    let mut counters = KernelCounters { last: KernelCounters::read(), quiet_until: None };
    let mut next_counts = now() + COUNT_INTERVAL;
    let mut next_turn = 0;
    let mut watched: HashMap<Pid, Watched> = HashMap::default();
    loop {
        let received = sampled.recv_timeout(Duration::from_nanos(next_counts.saturating_sub(now())));
        let is_last = received == Err(RecvTimeoutError::Disconnected);
        for pid in received.unwrap_or_default() {
            watched.entry(pid).or_insert_with(Watched::new).is_sampled = true;
        }
        let mut records = Vec::new();
        if is_last || now() >= next_counts {
            next_counts = now() + COUNT_INTERVAL;
            counters.add(is_last, &mut records);
            watched.retain(|&pid, _| crate::machine::processes::exists(pid));
        }
        if is_last || now() >= next_turn {
            let before = thread_cpu_time();
            take_turn(&mut watched, is_last, &mut records);
            next_turn = now() + (thread_cpu_time() - before) * OWN_REST_FACTOR;
        }
        if records.into_iter().any(|record| found.send(record).is_err()) || is_last {
            return;
        }
    }
}

/// Looks at the processes that are due. In the last turn all are, since where pages ended up matters most.
fn take_turn(watched: &mut HashMap<Pid, Watched>, is_last: bool, out: &mut Vec<Sideband>) {
    let (time, until) = (now(), thread_cpu_time() + LONGEST_TURN);
    let due = watched.iter_mut().filter(|(_, process)| process.is_sampled && (is_last || process.budget.allows(time)));
    // The longest unseen go first, so that none starves when there is no time for all.
    let in_order = due.sorted_by_key(|(_, process)| process.last.as_ref().map_or(process.since, |last| last.time));
    for (&pid, process) in in_order.take_while(|_| thread_cpu_time() < until) {
        process.is_sampled = false;
        let Some(placement) = placement::look(pid, process.last.as_ref(), &mut process.budget) else { continue };
        process.budget.rest_until(placement.time + (placement.time - process.since) / AGE_SHARE);
        out.push(Sideband::Placement(placement.clone()));
        process.last = Some(placement);
    }
}
