//! The words of a comparison.

use memlat_analysis::analyses::diff::{Basis, Diff, DiffSubject, Figure, Obstacle, StableCode};
use memlat_analysis::model::quantity::counted;
use memlat_analysis::query::table::Value;

use super::cpu_time;

/// The first line.
pub fn result(diff: &Diff, mark: &str) -> String {
    match diff.clear_changes() {
        0 if diff.changes.iter().all(|change| change.interval.is_none()) => "Too few samples to compare".to_owned(),
        0 if diff.basis == Basis::Unknown => {
            "Result: no clear change in the profile; the speed is not compared".to_owned()
        }
        0 => "Result: no clear change".to_owned(),
        count => format!("Result: {}{}, marked {mark}", speed(diff), counted(count as u64, "clear change")),
    }
}

/// `5.9 times as fast, 83% less CPU time; `, with whichever of the two is clear.
fn speed(diff: &Diff) -> String {
    let ratio = |figure| {
        let change = diff.overall(figure).filter(|change| change.is_clear())?;
        Some(change.after? / change.before?).filter(|ratio| ratio.is_normal())
    };
    let wall = ratio(Figure::WallSeconds).map(|ratio| {
        if ratio < 1.0 { format!("{:.2} times as fast", 1.0 / ratio) } else { format!("{ratio:.2} times as long") }
    });
    let cpu = ratio(Figure::CpuSeconds).map(|ratio| {
        format!("{:.0}% {} CPU time", (ratio - 1.0).abs() * 100.0, if ratio < 1.0 { "less" } else { "more" })
    });
    let parts: Vec<String> = wall.into_iter().chain(cpu).collect();
    if parts.is_empty() { String::new() } else { format!("{}; ", parts.join(", ")) }
}

/// What a reader must know about the seconds.
pub fn basis(basis: Basis) -> Option<String> {
    match basis {
        Basis::WholeRuns => None,
        Basis::Work(work) => Some(format!("Seconds and totals are for {work} units of work on both sides.")),
        Basis::Unknown => Some(
            "A recording covers a stretch of time and not a command's whole run, so its seconds do not tell how fast \
             the program is. Give the work that each run did, such as its requests, with --work N,M."
                .to_owned(),
        ),
    }
}

/// What the intervals mean.
pub fn method(diff: &Diff) -> &'static str {
    if diff.has_measured_spread() {
        "A change is clear when its interval leaves out 0. The intervals come from how the runs of each side differ. \
         Shares change in percentage points."
    } else {
        "A change is clear when its interval leaves out 0. The intervals have a fixed allowance for how identical runs \
         differ; two or more recordings a side would measure that. Shares change in percentage points."
    }
}

/// A subject's name for people.
pub fn subject(subject: &DiffSubject) -> String {
    match subject {
        DiffSubject::Class(Some(class)) => cpu_time::class(*class).to_owned(),
        DiffSubject::Class(None) => "not sampled".to_owned(),
        &DiffSubject::Nodes(from, home) => {
            format!("CPU node {} → memory node {}", Value::from(from), Value::from(home))
        }
        DiffSubject::Level(Some(level)) => level.to_string(),
        DiffSubject::Object(Some(identity)) => identity.to_string(),
        DiffSubject::Function(Some(StableCode::Function(name))) => name.to_string(),
        DiffSubject::Function(Some(StableCode::Unnamed(module))) => format!("[{}]", module.trim_matches(['[', ']'])),
        DiffSubject::Field(Some((type_name, field))) => format!("{type_name}.{field}"),
        DiffSubject::Overall => "all".to_owned(),
        _ => Value::Null.to_string(),
    }
}

/// Why a rule cannot be checked.
pub fn obstacle(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::NotMeasured => "this source does not measure it",
        Obstacle::NoLoads => "a recording has no selected loads",
        Obstacle::NoHomes => {
            "in a recording no load left the caches, or most have no known node (perf needs --phys-data)"
        }
        Obstacle::NotRecorded => "a recording does not hold it for the selected samples",
        Obstacle::TooFewSamples => "a recording has too few samples for it",
        Obstacle::UnknownWork => {
            "a recording is not of a command's whole run; give the work that each did with --work N,M"
        }
    }
}
