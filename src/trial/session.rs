//! One trial from start to end.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use memlat_analysis::Recording;
use memlat_analysis::analyses::findings::Kind;
use memlat_reports::escape::printable;
use memlat_reports::trial::{Outcome, RunUsage, Trial, TrialRow, TrialVerdict};

use super::changes::{Situation, Tweak, WhyLeftOut};
use super::choice;
use super::line::CommandLine;
use super::race::{self, Race, RaceBudget};
use super::runner::{self, RunError, Runner};
use super::statistics::{MIN_ROUNDS, mean_usage};
use crate::machine::Machine;
use crate::output::say;

/// A changed run has hung if it takes this many times as long as the slowest unchanged one, and this much more.
const HANG_FACTOR: f64 = 10.0;
const HANG_EXTRA: Duration = Duration::from_secs(5);

pub struct TrialConfig {
    pub command: CommandLine,
    /// `None` leaves the choice to the findings.
    pub changes: Option<BTreeSet<Tweak>>,
    /// The user's own changes.
    pub prefixes: Vec<CommandLine>,
    pub budget: RaceBudget,
}

pub struct Ended {
    /// `None` if it was interrupted before the first timed run.
    pub trial: Option<Trial>,
    /// The signal that interrupted it.
    pub signal: Option<u8>,
}

/// One change, or several together.
#[derive(Clone, Default)]
struct Candidate {
    prefixes: Vec<CommandLine>,
    changes: BTreeSet<Tweak>,
}

impl Candidate {
    fn name(&self) -> String {
        let prefixes = self.prefixes.iter().map(|prefix| prefix.to_string().trim_start_matches("env ").to_owned());
        self.changes.iter().map(Tweak::to_string).chain(prefixes).join(" + ")
    }

    fn line(&self, command: &CommandLine, situation: &Situation) -> Result<CommandLine, WhyLeftOut> {
        let (mut line, mut situation) = (command.clone(), situation.clone());
        for prefix in &self.prefixes {
            line.variables.extend(prefix.variables.clone());
            line.wrap(prefix.words.iter().cloned());
        }
        self.changes.iter().try_for_each(|change| change.apply(&mut line, &mut situation))?;
        Ok(line)
    }

    /// Both together, unless one would undo the other.
    fn with(&self, other: &Self) -> Option<Self> {
        let both = Self {
            prefixes: [&self.prefixes[..], &other.prefixes[..]].concat(),
            changes: &self.changes | &other.changes,
        };
        let mut variables = both.prefixes.iter().flat_map(|prefix| prefix.variables.keys());
        let programs_differ = both.prefixes.iter().filter_map(|prefix| prefix.words.first()).all_unique();
        let is_excluded = self.changes.iter().cartesian_product(&other.changes).any(|(a, &b)| a.excludes(b));
        (variables.all_unique() && programs_differ && !is_excluded).then(|| both.clone())
    }
}

/// A candidate that can be run here.
struct Entrant {
    candidate: Candidate,
    line: CommandLine,
}

pub fn run(config: &TrialConfig, machine: &Machine) -> Result<Ended> {
    let runner = Runner::new()?;
    announce(config, &runner);
    let mut session = TrialSession { config, runner, situation: Situation::on(machine), slowest: 0.0 };
    match session.run(machine.root.path()) {
        Ok(ended) => Ok(ended),
        Err(RunError::Interrupted(signal)) => Ok(Ended { trial: None, signal: Some(signal) }),
        Err(RunError::Failed(failure)) => bail!("with no change at all, the command {failure}"),
    }
}

fn announce(config: &TrialConfig, runner: &Runner) {
    let RaceBudget { runs, time } = config.budget;
    say("memlat: this runs the command many times, so it must be safe to repeat");
    let limit = time.map(|time| format!(", or after {} s and {} runs", time.as_secs_f64(), MIN_ROUNDS.min(runs)));
    say(format_args!("memlat: each change stops when it is clear, or after {runs} runs{}", limit.unwrap_or_default()));
    let input = if runner.has_input() { "reads its input from the start" } else { "has no input" };
    say(format_args!("memlat: each run {input}, and its output is discarded"));
}

struct TrialSession<'a> {
    config: &'a TrialConfig,
    runner: Runner,
    situation: Situation,
    /// The longest unchanged run, in seconds.
    slowest: f64,
}

impl TrialSession<'_> {
    fn run(&mut self, sysroot: &Path) -> Result<Ended, RunError> {
        let config = self.config;
        self.slowest = self.runner.run(&config.command, None)?.wall_seconds;
        let needs_recording = config.changes.as_ref().is_none_or(|changes| !changes.is_empty());
        let findings = if needs_recording { self.record(sysroot)? } else { BTreeSet::new() };
        let (entrants, skipped) = self.entrants(&findings);

        let first = self.race(&entrants, config.budget);
        let mut results = entrants.into_iter().zip(first.outcomes).collect_vec();
        rank(&mut results);
        let (mut unchanged, mut stopped_by) = (first.unchanged, first.stopped_by);

        if let (None, Some(together)) = (&stopped_by, self.winners_together(&results)) {
            let time = config.budget.time.map(|time| time.saturating_sub(first.spent));
            let second = self.race(std::slice::from_ref(&together), RaceBudget { time, ..config.budget });
            results.extend([together].into_iter().zip(second.outcomes));
            rank(&mut results);
            unchanged.extend(second.unchanged);
            stopped_by = second.stopped_by;
        }

        let signal = match stopped_by {
            Some(RunError::Interrupted(signal)) if !unchanged.is_empty() => Some(signal),
            Some(error) => return Err(error),
            None => None,
        };
        let row = |(entrant, outcome): (Entrant, Outcome)| TrialRow {
            change: entrant.candidate.name(),
            command: entrant.line.to_string(),
            outcome,
        };
        let trial = Trial {
            command: config.command.to_string(),
            unchanged: mean_usage(&unchanged),
            runs: unchanged.len(),
            rows: results.into_iter().map(row).collect(),
            skipped,
        };
        Ok(Ended { trial: Some(trial), signal })
    }

    /// Records one run for its findings and its runtime. Timing needs neither, so a failure is only reported.
    fn record(&mut self, sysroot: &Path) -> Result<BTreeSet<Kind>, RunError> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("try.mlat");
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let recorder =
            [&text(&std::env::current_exe()?), "--sysroot", &text(sysroot), "record", "-o", &text(&path), "--"];
        let mut line = CommandLine { words: self.config.command.arguments(), ..CommandLine::default() };
        line.wrap(recorder.map(str::to_owned));
        let recording = match self.runner.run(&line, None) {
            Ok(_) => Recording::open(&path).ok(),
            Err(RunError::Failed(_)) => None,
            Err(interrupt @ RunError::Interrupted(_)) => return Err(interrupt),
        };
        let Some(recording) = recording else {
            say("memlat: the command could not be recorded, so there are no findings; memlat record says why");
            return Ok(BTreeSet::new());
        };
        let findings = choice::study(recording, &mut self.situation);
        runner::release_free_memory();
        if !findings.is_empty() {
            say(format_args!("memlat: found {}", findings.iter().format(", ")));
        }
        Ok(findings)
    }

    fn entrant(&self, candidate: Candidate) -> Result<Entrant, WhyLeftOut> {
        Ok(Entrant { line: candidate.line(&self.config.command, &self.situation)?, candidate })
    }

    /// What to race, and the changes that are left out with their reasons.
    fn entrants(&self, findings: &BTreeSet<Kind>) -> (Vec<Entrant>, Vec<(String, String)>) {
        let alone = |change| self.entrant(Candidate { changes: [change].into(), ..Candidate::default() });
        let asked = self.config.changes.clone().unwrap_or_else(|| choice::suggested(findings));
        let has_lead = self.config.changes.is_some() || asked.iter().any(|&change| alone(change).is_ok());
        let (mut entrants, mut skipped) = (Vec::new(), Vec::new());
        for change in if has_lead { asked.clone() } else { choice::all() } {
            match alone(change) {
                Ok(entrant) => entrants.push(entrant),
                Err(WhyLeftOut::Pointless(_)) if !asked.contains(&change) => {}
                Err(WhyLeftOut::Pointless(reason) | WhyLeftOut::Missing(reason)) => {
                    skipped.push((change.to_string(), reason.to_owned()));
                }
            }
        }
        let own = |prefix: &CommandLine| Candidate { prefixes: vec![prefix.clone()], ..Candidate::default() };
        entrants.extend(self.config.prefixes.iter().flat_map(|prefix| self.entrant(own(prefix))));
        (entrants, skipped)
    }

    /// The best change with each other winner that can join it, if any can.
    fn winners_together(&self, ranked: &[(Entrant, Outcome)]) -> Option<Entrant> {
        let mut winners = ranked.iter().filter(|(_, outcome)| outcome.verdict == TrialVerdict::Faster);
        let best = &winners.next()?.0;
        let mut together: Option<Entrant> = None;
        for (winner, _) in winners {
            let joined = together.as_ref().unwrap_or(best).candidate.with(&winner.candidate);
            together = joined.and_then(|candidate| self.entrant(candidate).ok()).or(together);
        }
        together
    }

    fn race(&mut self, entrants: &[Entrant], budget: RaceBudget) -> Race {
        if !entrants.is_empty() {
            say(format_args!(
                "memlat: trying {}",
                entrants.iter().map(|entrant| entrant.candidate.name()).format(", ")
            ));
        }
        let progress = progress_bar(budget.runs);
        race::race(entrants.len(), budget, &mut fastrand::Rng::new(), |turn| {
            let entrant = turn.change.map(|change| &entrants[change]);
            let name = entrant.map_or("unchanged".to_owned(), |entrant| entrant.candidate.name());
            progress.set_position(turn.round as u64);
            progress.set_message(printable(&name).into_owned());
            self.time(entrant)
        })
    }

    fn time(&mut self, entrant: Option<&Entrant>) -> Result<RunUsage, RunError> {
        if let Some(entrant) = entrant {
            let limit = Duration::from_secs_f64(HANG_FACTOR * self.slowest) + HANG_EXTRA;
            return self.runner.run(&entrant.line, Some(limit));
        }
        let usage = self.runner.run(&self.config.command, None)?;
        self.slowest = self.slowest.max(usage.wall_seconds);
        Ok(usage)
    }
}

/// Sorts by verdict, and then by speedup.
fn rank(results: &mut [(Entrant, Outcome)]) {
    let speedup = |outcome: &Outcome| outcome.effect.map_or(0.0, |effect| effect.speedup.value);
    results.sort_by(|(_, a), (_, b)| a.verdict.cmp(&b.verdict).then(speedup(b).total_cmp(&speedup(a))));
}

/// It is drawn only between runs, so it takes no time from them.
fn progress_bar(rounds: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("memlat: [{bar:20}] round {pos} of at most {len}, {elapsed}: {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    ProgressBar::new(rounds as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}
