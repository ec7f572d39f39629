//! Interleaves the runs of several changes, and drops each once its answer is clear.

use std::time::Duration;

use memlat_reports::trial::{Outcome, RunUsage, TrialVerdict};

use super::runner::RunError;
use super::statistics::{self, Looks, MIN_ROUNDS, PairedRuns};

/// What a race may spend.
#[derive(Clone, Copy, Debug)]
pub struct RaceBudget {
    /// The most timed runs of each change.
    pub runs: usize,
    /// No round starts that would end after this time, once there have been enough for a verdict.
    pub time: Option<Duration>,
}

/// One run to make.
#[derive(Clone, Copy, Debug)]
pub struct NextRun {
    /// The index of the change, or `None` for the unchanged command.
    pub change: Option<usize>,
    /// Round 0 warms up, and is not counted.
    pub round: usize,
}

pub struct Race {
    /// For each change.
    pub outcomes: Vec<Outcome>,
    /// The timed runs of the unchanged command.
    pub unchanged: Vec<RunUsage>,
    /// The time that all runs took.
    pub spent: Duration,
    /// What ended it early: an interrupt, or a failure of the unchanged command.
    pub stopped_by: Option<RunError>,
}

#[derive(Default)]
struct Racer {
    pairs: Vec<PairedRuns>,
    /// Set when it leaves the race.
    outcome: Option<Outcome>,
}

impl Racer {
    fn judge(&self, risk: f64) -> Outcome {
        let effect = statistics::effect(&self.pairs, risk);
        let runs: Vec<RunUsage> = self.pairs.iter().map(|pair| pair.changed).collect();
        Outcome {
            verdict: effect.map_or(TrialVerdict::Unclear, |effect| statistics::verdict(effect.speedup)),
            runs: runs.len(),
            usage: statistics::mean_usage(&runs),
            effect,
            failure: None,
        }
    }

    fn look(&mut self, risk: f64) {
        let outcome = self.judge(risk);
        if outcome.effect.is_some_and(|effect| statistics::is_settled(effect.speedup)) {
            self.outcome = Some(outcome);
        }
    }

    fn fail(&mut self, failure: String) {
        let runs = self.pairs.len();
        self.outcome =
            Some(Outcome { verdict: TrialVerdict::Failed, runs, usage: None, effect: None, failure: Some(failure) });
    }
}

/// Races this many changes against the unchanged command. `run` makes one run.
pub fn race(
    changes: usize,
    budget: RaceBudget,
    random: &mut fastrand::Rng,
    mut run: impl FnMut(NextRun) -> Result<RunUsage, RunError>,
) -> Race {
    let looks = Looks::new(budget.runs, changes);
    let mut entrants: Vec<Racer> = (0..changes).map(|_| Racer::default()).collect();
    let mut race = Race { outcomes: Vec::new(), unchanged: Vec::new(), spent: Duration::ZERO, stopped_by: None };
    for round in 0..=budget.runs {
        if entrants.iter().all(|entrant| entrant.outcome.is_some()) {
            break;
        }
        let (unchanged, changed) = match run_round(round, &mut entrants, random, &mut run) {
            Ok(runs) => runs,
            Err(error) => {
                race.stopped_by = Some(error);
                break;
            }
        };
        let seconds = unchanged.wall_seconds + changed.iter().map(|(_, usage)| usage.wall_seconds).sum::<f64>();
        let took = Duration::from_secs_f64(seconds);
        race.spent += took;
        if round == 0 {
            continue;
        }
        race.unchanged.push(unchanged);
        for (change, changed) in changed {
            entrants[change].pairs.push(PairedRuns { unchanged, changed });
            if let Some(risk) = looks.early_risk(round) {
                entrants[change].look(risk);
            }
        }
        if round >= MIN_ROUNDS && budget.time.is_some_and(|time| race.spent + took > time) {
            break;
        }
    }
    let outcome = |entrant: &Racer| entrant.outcome.clone().unwrap_or_else(|| entrant.judge(looks.last_risk()));
    race.outcomes = entrants.iter().map(outcome).collect();
    race
}

/// Runs the unchanged command and every remaining change once. The order is random, so that what one run leaves
/// behind, and a load that comes and goes, favour none of them.
fn run_round(
    round: usize,
    entrants: &mut [Racer],
    random: &mut fastrand::Rng,
    run: &mut impl FnMut(NextRun) -> Result<RunUsage, RunError>,
) -> Result<(RunUsage, Vec<(usize, RunUsage)>), RunError> {
    let remaining = (0..entrants.len()).filter(|&change| entrants[change].outcome.is_none());
    let mut order: Vec<Option<usize>> = remaining.map(Some).chain([None]).collect();
    random.shuffle(&mut order);
    let mut unchanged = RunUsage::default();
    let mut changed = Vec::new();
    for change in order {
        match (change, run(NextRun { change, round })) {
            (None, Ok(usage)) => unchanged = usage,
            (Some(change), Ok(usage)) => changed.push((change, usage)),
            (Some(change), Err(RunError::Failed(failure))) => entrants[change].fail(failure),
            (_, Err(error)) => return Err(error),
        }
    }
    Ok((unchanged, changed))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const BUDGET: RaceBudget = RaceBudget { runs: 30, time: None };

    /// A generated machine. It gives the factor by which each run is slowed.
    #[derive(Clone, Copy, Debug)]
    enum Noise {
        /// Log-normal, with this standard deviation.
        Steady(f64),
        /// A neighbour that comes and goes, and doubles the time.
        Neighbour,
        /// One run in ten takes up to five times as long.
        Outliers,
        /// Every run is slower than the one before.
        Drift,
    }

    fn normal(random: &mut Rng) -> f64 {
        (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
    }

    fn usage(seconds: f64) -> RunUsage {
        RunUsage { wall_seconds: seconds, cpu_seconds: seconds, peak_bytes: 1 << 20 }
    }

    fn simulate(speedups: &[f64], noise: Noise, seed: u64) -> Race {
        let mut random = Rng::with_seed(seed);
        let mut order = random.fork();
        let (mut is_loaded, mut drift) = (false, 1.0);
        race(speedups.len(), BUDGET, &mut order, |turn| {
            is_loaded ^= random.f64() < 0.15;
            drift *= 1.02;
            let jitter = (0.02 * normal(&mut random)).exp();
            let slowdown = match noise {
                Noise::Steady(deviation) => (deviation * normal(&mut random)).exp(),
                Noise::Neighbour if is_loaded => 2.0 * jitter,
                Noise::Outliers if random.f64() < 0.1 => 1.0 + 4.0 * random.f64(),
                Noise::Neighbour | Noise::Outliers => jitter,
                Noise::Drift => drift * jitter,
            };
            Ok(usage(slowdown / turn.change.map_or(1.0, |change| speedups[change])))
        })
    }

    /// In how many of 400 races this holds.
    fn count(speedups: &[f64], noise: Noise, holds: impl Fn(&Race) -> bool) -> usize {
        (0..400).filter(|&seed| holds(&simulate(speedups, noise, seed))).count()
    }

    #[test]
    fn five_useless_changes_seldom_give_a_winner() {
        for noise in [Noise::Steady(0.02), Noise::Steady(0.3), Noise::Neighbour, Noise::Outliers, Noise::Drift] {
            let has_winner = |race: &Race| race.outcomes.iter().any(|outcome| outcome.verdict == TrialVerdict::Faster);
            let false_winners = count(&[1.0; 5], noise, has_winner);
            println!("{noise:?}: {false_winners} false winners");
            assert!(false_winners <= 10, "{noise:?}: {false_winners}");
        }
    }

    #[test]
    fn a_real_gain_is_found_and_lies_in_its_interval() {
        for (speedup, noise) in
            [(1.05, Noise::Steady(0.02)), (1.2, Noise::Steady(0.1)), (1.5, Noise::Neighbour), (2.0, Noise::Outliers)]
        {
            let is_found = |race: &Race| {
                let Outcome { verdict, effect, .. } = &race.outcomes[0];
                let found = effect.unwrap().speedup;
                *verdict == TrialVerdict::Faster && (found.low..found.high).contains(&speedup)
            };
            let found = count(&[speedup, 1.0, 1.0, 1.0], noise, is_found);
            println!("{noise:?}: {speedup} found {found} times");
            assert!(found >= 360, "{noise:?}: {found}");
        }
    }

    #[test]
    fn clear_answers_take_few_runs() {
        let race = simulate(&[3.0, 0.5, 1.0], Noise::Steady(0.002), 1);
        let results: Vec<_> = race.outcomes.iter().map(|outcome| (outcome.verdict, outcome.runs)).collect();
        assert_eq!(results, [(TrialVerdict::Faster, 5), (TrialVerdict::Slower, 5), (TrialVerdict::NoGain, 5)]);
    }

    #[test]
    fn a_fast_change_that_fails_once_does_not_win() {
        let race = race(1, BUDGET, &mut Rng::with_seed(1), |turn| match turn {
            NextRun { change: Some(_), round: 4 } => Err(RunError::Failed("crashed".to_owned())),
            NextRun { change: Some(_), .. } => Ok(usage(0.1)),
            NextRun { change: None, .. } => Ok(usage(1.0)),
        });
        assert_eq!((race.outcomes[0].verdict, race.outcomes[0].effect), (TrialVerdict::Failed, None));
    }

    #[test]
    fn the_time_ends_an_unclear_race_and_the_warm_up_is_not_counted() {
        let budget = RaceBudget { runs: 30, time: Some(Duration::from_secs(21)) };
        let race = race(1, budget, &mut Rng::with_seed(1), |turn| {
            let swing = if turn.round % 2 == 0 { 0.5 } else { -0.5 };
            Ok(usage(1.0 + if turn.change.is_some() { swing } else { -swing }))
        });
        assert_eq!(
            (race.outcomes[0].verdict, race.outcomes[0].runs, race.spent.as_secs()),
            (TrialVerdict::Unclear, 9, 20)
        );
    }
}
