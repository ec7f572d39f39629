//! Finds a PostgreSQL server that keeps reading its own pages back from the kernel.
//!
//! No load waits for long in such a server, so this is seen only in what the kernel does for it.

use super::baseline::{Baseline, MIN_SAMPLES};
use super::details::Details;
use super::finding::{Finding, Kind};
use crate::analyses::runtime::Platform;
use crate::model::name::Name;
use crate::model::sample::{Column, Op};
use crate::query::{Condition, Query, Sums, Task};

/// Reading files must take this part of the CPU time. Finding a buffer to reuse takes about as much again.
const MIN_COST: f64 = 0.06;
/// How the names of the kernel's functions start that only reading a file runs.
const FILE_READS: [&str; 5] =
    ["filemap_read", "filemap_get_read", "filemap_get_pages", "xas_load", "copy_page_to_iter"];
/// Those that do the copying, for sockets too.
const COPIES: [&str; 3] = ["_copy_to_iter", "rep_movs", "copy_user_"];

crate::group_key! {
    struct KernelWork {
        process: Task = Process,
        function: Option<Name> = Function,
    }
}

pub(super) fn finding(baseline: &Baseline) -> Option<Finding> {
    let names = baseline.scan.names;
    let runtime =
        baseline.cpu_nanos.map(|_| baseline.runtime(0, None)).filter(|it| it.platform == Platform::Postgres)?;
    let in_kernel = Query::of::<KernelWork>().only(Condition::one_of(Column::Op, [Op::Kernel as u64]));
    let [groups] = baseline.scan.run([in_kernel]);
    let of_server =
        groups.typed::<KernelWork>().filter(|(work, _)| work.process.name == Some(names.intern("postgres")));
    let time_in = |prefixes: &[&str]| -> Sums {
        let is_listed = |name| prefixes.iter().any(|prefix| names.text(name).starts_with(prefix));
        of_server.clone().filter(|(work, _)| work.function.is_some_and(is_listed)).map(|(_, sums)| sums).sum()
    };
    let look_ups = time_in(&FILE_READS);
    let reading: Sums = [look_ups, time_in(&COPIES)].iter().sum();
    // Copying alone can be a server that takes in much data from its clients.
    if look_ups.effective_samples() < MIN_SAMPLES
        || 4 * look_ups.weight < reading.weight
        || baseline.share(&reading) < MIN_COST
    {
        return None;
    }
    Some(Finding {
        kind: Kind::BufferPoolMisses,
        data: None,
        code: None,
        process: None,
        runtime,
        measure: baseline.measure(&reading),
        // The system calls and the waits for the disk go too, and they cannot be told from the kernel's other work.
        saving: baseline.saving(&of_server.map(|(_, sums)| sums).sum(), None),
        details: Details::BufferPoolMisses,
    })
}
