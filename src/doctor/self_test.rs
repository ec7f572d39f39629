//! Records workloads with known answers, and checks the level, the node and the latency that come out.

use anyhow::Result;
use memlat_analysis::Recording;
use memlat_analysis::analyses::sharing::{Sharing, Verdict};
use memlat_analysis::model::header::Source;
use memlat_analysis::model::ids::Cycles;
use memlat_analysis::model::processor::Processor;
use memlat_analysis::model::quantity::{counted, percent};
use memlat_analysis::query::table::{Field, Table, Unit, Value};
use memlat_analysis::query::{Breakdown, Filter, Key, Scan};

use crate::machine::Machine;
use crate::scenarios::{Resources, Scenario};

const SECONDS: &str = "0.7";
/// The expected value must hold for this part of the loads.
const MIN_SHARE: f64 = 0.6;
const L1_CYCLES: std::ops::Range<u32> = 3..40;
const MEMORY_CYCLES: std::ops::Range<u32> = 80..5000;

pub struct Outcome {
    scenario: Scenario,
    check: &'static str,
    expected: String,
    seen: String,
    /// `None` if it cannot be tested here.
    pub passed: Option<bool>,
}

pub fn table(outcomes: &[Outcome]) -> Table<'_> {
    let fields = ["workload", "check", "result", "expected", "seen"].map(|name| Field::new(name, Unit::Label));
    let row = |outcome: &Outcome| {
        let result = outcome.passed.map_or("skipped", |passed| if passed { "passed" } else { "FAILED" });
        [&outcome.scenario.to_string(), outcome.check, result, &outcome.expected, &outcome.seen].map(Value::from).into()
    };
    Table::new(fields, outcomes.iter().map(row))
}

/// Why a source cannot give a scenario's known answer on this processor, however well it works.
fn blind_spot(scenario: Scenario, source: Source, processor: &Processor) -> Option<&'static str> {
    match (source, scenario) {
        (Source::Ibs, Scenario::L1) => Some("IBS gives L1 hits no latency"),
        (Source::Ibs, Scenario::FalseSharing) if !processor.reports_hitm() => {
            Some("Zen 3 does not report modified lines")
        }
        _ => None,
    }
}

pub fn run(source: Source, machine: &Machine, can_sample_stores: bool) -> Result<Vec<Outcome>> {
    let (folder, resources) = (tempfile::tempdir()?, Resources::find()?);
    let mut outcomes = Vec::new();
    let mut local_latency = None;
    for scenario in [Scenario::L1, Scenario::Dram, Scenario::RemoteDram, Scenario::FalseSharing] {
        let obstacle = if resources.meet(scenario.requirement()) {
            blind_spot(scenario, source, &machine.processor).map(str::to_owned)
        } else {
            Some(format!("needs {}", scenario.requirement()))
        };
        if let Some(seen) = obstacle {
            outcomes.push(Outcome { scenario, check: "all", expected: String::new(), seen, passed: None });
            continue;
        }
        let mut options = vec!["--source", source.into()];
        options.extend(match scenario {
            Scenario::L1 if source.tells_latency() => &["--ldlat", "3"][..],
            Scenario::FalseSharing if can_sample_stores => &["--stores"],
            _ => &[],
        });
        let path = folder.path().join("test.mlat");
        scenario.record(machine.root.path(), &path, &options, &["--seconds", SECONDS])?;
        let recording = Recording::open(&path)?;
        // Starting up and filling the data are not what is tested.
        let filter: Filter =
            ["function!=*fill_grid", "module!=[kernel]"].into_iter().map(str::parse).collect::<Result<_, _>>()?;
        let trial = Trial { scenario, source, scan: Scan { filter, ..Scan::of(&recording) } };
        outcomes.extend(trial.checks(&mut local_latency));
    }
    Ok(outcomes)
}

struct Trial<'a> {
    scenario: Scenario,
    source: Source,
    scan: Scan<'a>,
}

impl Trial<'_> {
    /// `local_latency` is set by the local workload and used by the remote one.
    fn checks(&self, local_latency: &mut Option<Cycles>) -> Vec<Outcome> {
        let served = |levels, reach| {
            if self.source.tells_latency() {
                self.mostly("level", Key::Level, levels)
            } else {
                self.mostly("reach", Key::Reach, reach)
            }
        };
        let mut outcomes = match self.scenario {
            Scenario::L1 => vec![served(&["l1"], &["cached"])],
            Scenario::Dram => {
                vec![served(&["local-dram"], &["memory"]), self.mostly("node", Key::Locality, &["local"])]
            }
            // A processor can call the other cluster of its own socket local.
            Scenario::RemoteDram => {
                let node = self.mostly("node", Key::Locality, &["remote", "same-socket"]);
                let levels: &[&str] = if node.seen.starts_with("same-socket") {
                    &["remote-dram", "local-dram"]
                } else {
                    &["remote-dram"]
                };
                vec![served(levels, &["memory"]), node]
            }
            _ => return vec![self.shared_line()],
        };
        if self.source.tells_latency() {
            let all = Breakdown::new(&self.scan, &[], None);
            let median = all.rows().next().and_then(|(.., spread)| spread.percentiles([50])[0]);
            let range = match (self.scenario, *local_latency) {
                (Scenario::L1, _) => L1_CYCLES,
                (Scenario::RemoteDram, Some(local)) => local.0..MEMORY_CYCLES.end,
                _ => MEMORY_CYCLES,
            };
            *local_latency = median.filter(|_| self.scenario == Scenario::Dram);
            let seen = median.map_or("no latency".to_owned(), |median| format!("p50 {median} cycles"));
            outcomes.push(self.outcome(
                "latency",
                format!("{} to {}", range.start, range.end),
                seen,
                median.is_some_and(|median| range.contains(&median.0)),
            ));
        }
        outcomes
    }

    fn outcome(&self, check: &'static str, expected: String, seen: String, passed: bool) -> Outcome {
        Outcome { scenario: self.scenario, check, expected, seen, passed: Some(passed) }
    }

    /// Whether the costliest value of a key is an expected one, and has most of the cost.
    fn mostly(&self, check: &'static str, key: Key, expected: &[&str]) -> Outcome {
        let breakdown = Breakdown::new(&self.scan, &[key], Some(1));
        let top = breakdown
            .rows()
            .next()
            .map(|(values, sums, _)| (values[0].to_string(), sums.cost_share(&breakdown.total), *sums));
        let passed = top.as_ref().is_some_and(|(value, share, sums)| {
            expected.contains(&value.as_str()) && *share >= MIN_SHARE && !sums.is_thin()
        });
        let seen = top.map_or("no samples".to_owned(), |(value, share, sums)| {
            format!("{value} {} ({})", percent(share), counted(sums.samples, "sample"))
        });
        self.outcome(check, expected.join(" or "), seen, passed)
    }

    fn shared_line(&self) -> Outcome {
        let sharing = Sharing::new(&self.scan, 0);
        let worst = sharing.lines.first();
        let seen = worst.map_or("no contended line".to_owned(), |line| {
            format!("{} ({})", line.verdict, counted(line.contended.samples, "sample"))
        });
        self.outcome(
            "verdict",
            Verdict::False.to_string(),
            seen,
            worst.is_some_and(|line| line.verdict == Verdict::False),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::test_kernel::Model;

    #[test]
    fn only_zen_3_is_spared_the_test_of_sharing() {
        let is_spared =
            |name| blind_spot(Scenario::FalseSharing, Source::Ibs, &Model::new(name).machine.processor).is_some();
        assert_eq!(["zen2", "zen3", "zen4"].map(is_spared), [false, true, false]);
    }
}
