//! Records workloads with known answers, and checks the level, the node and the latency that come out.

use std::path::Path;

use anyhow::Result;
use memlat_analysis::Recording;
use memlat_analysis::analyses::sharing::{Sharing, Verdict};
use memlat_analysis::model::header::Source;
use memlat_analysis::model::ids::Cycles;
use memlat_analysis::model::quantity::{counted, percent};
use memlat_analysis::query::table::{Field, Table, Unit, Value};
use memlat_analysis::query::{Breakdown, Filter, Key, Scan};

use crate::scenarios::{Resources, Scenario};

const SECONDS: &str = "0.7";
/// The expected value must hold for this part of the loads.
const MOST: f64 = 0.6;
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

pub fn run(source: Source, sysroot: &Path, can_sample_stores: bool) -> Result<Vec<Outcome>> {
    let (folder, resources) = (tempfile::tempdir()?, Resources::find()?);
    let mut outcomes = Vec::new();
    let mut local_latency = None;
    for scenario in [Scenario::L1, Scenario::Dram, Scenario::RemoteDram, Scenario::FalseSharing] {
        let obstacle = match scenario {
            _ if !resources.meet(scenario.requirement()) => Some(format!("needs {}", scenario.requirement())),
            Scenario::L1 if source == Source::Ibs => Some("IBS gives L1 hits no latency".to_owned()),
            _ => None,
        };
        if let Some(seen) = obstacle {
            outcomes.push(Outcome { scenario, check: "all", expected: String::new(), seen, passed: None });
            continue;
        }
        let mut options = vec!["--source", source.into()];
        options.extend(match scenario {
            Scenario::L1 if source.is_hardware() => &["--ldlat", "3"][..],
            Scenario::FalseSharing if can_sample_stores => &["--stores"],
            _ => &[],
        });
        let path = folder.path().join("test.mlat");
        scenario.record(sysroot, &path, &options, &["--seconds", SECONDS])?;
        let recordings = [Recording::open(&path)?];
        // Starting up and filling the data are not what is tested.
        let filter: Filter =
            ["function!=*fill_grid", "module!=[kernel]"].into_iter().map(str::parse).collect::<Result<_, _>>()?;
        let trial = Trial { scenario, source, scan: Scan { filter, ..Scan::new(&recordings) } };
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
            if self.source.is_hardware() {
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
        if self.source.is_hardware() {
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
            expected.contains(&value.as_str()) && *share >= MOST && !sums.is_thin()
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
