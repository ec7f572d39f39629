//! The opening of a summary: how much memory matters, and where.

use memlat_analysis::analyses::findings::Code;
use memlat_analysis::analyses::remote::Counted;
use memlat_analysis::analyses::summary::{CodeRow, CpuTime, Summary};
use memlat_analysis::model::quantity::counted;

use super::{about, cpu_time, names};

/// Less than this share of the time is not worth a word.
const NOTABLE: f64 = 0.1;
/// An interval is shown where it is wider than this.
const WIDE: f64 = 0.15;
/// One function has most of a cost from this part on.
const MOST: f64 = 0.5;

fn rounded(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// How much of the run waits for memory and on what, as far as the source can tell.
pub fn sentence(summary: &Summary) -> String {
    match &summary.cpu_time {
        Some(time) => of_time(summary, time),
        None if summary.loads.samples == 0 => "There are no samples to judge by.".to_owned(),
        None => of_loads(summary),
    }
}

/// Names the costliest code if it has a real part of `whole`.
fn led_by(rows: &[CodeRow], whole: f64, share: impl Fn(&CodeRow) -> f64) -> String {
    let Some(row) = rows.first().filter(|row| row.function.is_some()) else { return String::new() };
    let code = Code { function: row.function.clone(), source_line: row.source_line.clone(), module: None };
    match share(row) / whole {
        MOST.. => format!(", mostly in {}", names::code(&code)),
        0.2.. => format!(", more in {} than anywhere else", names::code(&code)),
        _ => ", spread over many functions".to_owned(),
    }
}

fn of_time(summary: &Summary, time: &CpuTime) -> String {
    let [low, high] = time.memory_bound_interval;
    let amount = match time.memory_bound {
        share if high - low > WIDE => format!("About {} ({:.0} to {})", rounded(share), low * 100.0, rounded(high)),
        ..0.005 => "Under 1%".to_owned(),
        share => rounded(share),
    };
    let selected = if summary.about.terms.is_empty() { "" } else { " that --where keeps" };
    let whole = format!("{:.2} s of {}{selected}", time.nanos as f64 / 1e9, cpu_time::whole(time));
    let patterns = [
        (time.waiting.chase, "follows pointers"),
        (time.waiting.random, "accesses its data at random"),
        (time.waiting.strided, "strides through its data"),
        (time.waiting.sequential, "sweeps through its data"),
    ];
    let sure = patterns.iter().map(|(share, _)| share).sum::<f64>() + time.waiting.unknown;
    let cause = match &summary.waiting {
        Some(waiting) if sure >= NOTABLE && sure >= time.memory_bound / 2.0 => {
            let pattern = patterns.into_iter().find(|(share, _)| *share >= sure * 2.0 / 3.0);
            let share = |row: &CodeRow| row.sums.weight as f64 / time.nanos as f64;
            let is_one_function =
                waiting.code.first().is_some_and(|row| row.function.is_some() && share(row) >= MOST * sure);
            let place = led_by(&waiting.code, sure, share);
            match pattern {
                Some((_, pattern)) if is_one_function => format!("{place}, which {pattern}"),
                Some((_, pattern)) => format!(", mostly in code that {pattern}"),
                None => place,
            }
        }
        _ => String::new(),
    };
    format!("{amount} of the {whole} waits for memory{cause}.{}", other_memory_costs(time))
}

/// The largest other cost that comes from memory or from sharing it.
fn other_memory_costs(time: &CpuTime) -> String {
    let parts = time.kernel_parts.unwrap_or_default();
    let costs = [
        (parts.page_faults, "page faults"),
        (parts.copying, "copying in the kernel"),
        (parts.migration, "moving pages between nodes"),
        (time.atomics, "atomic instructions"),
        (time.spinning, "spin loops"),
    ];
    match costs.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((share, cost)) if share >= NOTABLE => format!(" Another {} goes to {cost}.", rounded(share)),
        _ => String::new(),
    }
}

/// Sampled latencies overlap, and so are no share of the time.
fn of_loads(summary: &Summary) -> String {
    let Summary { loads, matrix, .. } = summary;
    let place = led_by(&summary.code, 1.0, |row| row.sums.cost_share(loads));
    let what = about::share_of(&summary.about);
    if matrix.counted() == Counted::All || !loads.has_latency() {
        return format!(
            "The recording has {} of {}{place}.",
            counted(loads.samples, "sample"),
            what.trim_start_matches("sampled ")
        );
    }
    let remote = matrix.remote_share().filter(|_| summary.about.nodes.len() > 1);
    format!(
        "{} of the {what} left the caches, and they have {} of the latency.{}",
        rounded(matrix.total.share(loads).unwrap_or(0.0)),
        rounded(matrix.total.cost_share(loads)),
        remote.map(|share| format!(" {} of those are remote.", rounded(share))).unwrap_or_default()
    )
}
