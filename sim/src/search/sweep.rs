//! Runs generated scenarios, seed after seed, and checks the harness itself along the way.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Pool, Target, Twins, shrink};
use crate::judge::{Cause, Violation};
use crate::report::{Report, Run, trace_hash};
use crate::scenario::Scenario;
use crate::simulated::Breakdown;
use crate::terms::{Pair, Rule};

/// One seed in this many is also run as twins.
const TWINS_EVERY: u64 = 10;
/// One seed in this many is run twice. A prime, so that every pair and shard gets its share.
const RERUN_EVERY: u64 = 47;

/// Which seeds to run.
#[derive(Clone, Copy, Debug)]
pub struct Seeds {
    /// The first.
    pub first: u64,
    /// How many, over all shards. `None` for no end.
    pub count: Option<u64>,
    /// How long to go on starting new ones.
    pub time: Option<Duration>,
    /// This shard, counted from 0, and the number of shards.
    pub shard: (u64, u64),
}

impl Seeds {
    /// The seeds of this shard. They come in runs of six, so that each shard has every pair.
    pub fn iter(self) -> impl Iterator<Item = u64> + Send {
        let (began, (shard, shards)) = (Instant::now(), self.shard);
        (0..self.count.unwrap_or(u64::MAX))
            .filter(move |offset| offset / 6 % shards == shard)
            .take_while(move |_| self.time.is_none_or(|time| began.elapsed() < time))
            .map(move |offset| self.first.wrapping_add(offset))
    }
}

/// The one of `pairs` that `seed` runs on.
pub fn pair_of_seed(seed: u64, pairs: &[Pair]) -> Pair {
    pairs[(seed % pairs.len() as u64) as usize]
}

/// A sweep of one implementation.
pub struct Sweep<'a> {
    target: &'a Target,
    pairs: &'a [Pair],
    is_against_model: bool,
    /// The lowest seed for each rule and likeliest cause. No other is shrunk, so the cost has a bound.
    to_shrink: Mutex<Failures>,
    shrinks: bool,
}

type Failures = BTreeMap<(Rule, Option<Cause>), Played>;

struct Played {
    seed: u64,
    scenario: Scenario,
    run: Run,
}

impl<'a> Sweep<'a> {
    /// The seeds take `pairs` in turn, which must not be empty.
    pub fn new(target: &'a Target, pairs: &'a [Pair]) -> Self {
        Self { target, pairs, is_against_model: false, to_shrink: Mutex::default(), shrinks: true }
    }

    /// Whether failures are shrunk, as they are by default.
    pub fn shrinking(self, shrinks: bool) -> Self {
        Self { shrinks, ..self }
    }

    /// Whether to hold each seed to its run on the model of Postgres as well.
    pub fn against_model(self, is_against_model: bool) -> Self {
        Self { is_against_model, ..self }
    }

    /// Runs the seeds.
    pub fn run(self, seeds: Seeds, pool: &Pool<'_>) -> Result<Report, Breakdown> {
        let is_wanted = |_: &u64| !pool.fail_fast || self.failures().is_empty();
        let mut started = 0;
        let wanted = seeds.iter().take_while(is_wanted).inspect(|_| started += 1);
        let mut report =
            pool.work_through("sim", wanted, |seed, report| self.run_seed(seed, report))?;

        let failures = distinct(std::mem::take(&mut *self.failures()), &mut report);
        let quietly = Pool { fail_fast: false, on_progress: &|| {}, stop: None, ..*pool };
        report.merge(quietly.work_through(
            "sim",
            failures.into_iter(),
            |(rule, Played { scenario, mut run, .. }), report| {
                let pair = run.history.setup.pair;
                let shrunk = (self.shrinks && !pool.is_cancelled())
                    .then(|| shrink(self.target, &scenario, pair, rule))
                    .transpose();
                // The failure is reported even if shrinking it breaks down.
                let outcome = shrunk.and_then(|shrunk| {
                    shrunk.map_or(Ok(()), |it| self.target.attach_shrunk(&mut run, &it.scenario))
                });
                report.add(run);
                outcome
            },
        )?);
        if self.pairs.len() == Pair::all().count()
            && self.target.implementation.profile.is_reference
        {
            report.count_for_coverage(started);
        }
        Ok(report)
    }

    fn failures(&self) -> std::sync::MutexGuard<'_, Failures> {
        self.to_shrink.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run_seed(&self, seed: u64, report: &mut Report) -> Result<(), Breakdown> {
        let pair = pair_of_seed(seed, self.pairs);
        let scenario = self.target.generate(seed, pair);
        let run = self.target.run(&scenario, pair, &["--seed", &seed.to_string()])?;
        report.add_seed(seed);
        if seed.is_multiple_of(RERUN_EVERY) {
            report.count("seeds_rerun", 1);
            let again = self.target.play(&scenario, pair)?;
            if trace_hash(&again) != trace_hash(&run.history) {
                report.fail_as_unrepeatable(seed, &run.rerun);
            }
        }
        if self.is_against_model {
            let comparison = self.target.compare_with_model(seed, &run)?;
            report.count("seeds_compared_with_model", 1);
            report.count("keys_compared_with_model", comparison.compared);
            if let Some(difference) = comparison.differences.first() {
                let rerun = &run.rerun;
                report
                    .fail(format!("real Postgres differs: {difference}: {rerun} --against-model"));
            }
        }
        let mut runs = Vec::new();
        if seed.is_multiple_of(TWINS_EVERY) && Twins::apply_to(self.target) {
            // With the seed's own pair, every tenth seed would meet only every other pair.
            let pair = pair_of_seed(seed / TWINS_EVERY, self.pairs);
            runs = Twins::run(self.target, seed, pair)?.add_to(report);
        }
        runs.push((run, scenario));
        for (run, scenario) in runs {
            if let Some(played) = self.keep_if_lowest_failure(Played { seed, scenario, run }) {
                report.add(played.run);
            }
        }
        Ok(())
    }

    /// Gives back whichever run is not to be shrunk.
    fn keep_if_lowest_failure(&self, played: Played) -> Option<Played> {
        let Some(broken) = played.broken() else { return Some(played) };
        let kind = (broken.rule, broken.causes.first().copied());
        let mut failures = self.failures();
        match failures.get(&kind) {
            Some(lowest) if lowest.seed < played.seed => Some(played),
            _ => failures.insert(kind, played),
        }
    }
}

impl Played {
    fn broken(&self) -> Option<&Violation> {
        self.run.judgement.violations.iter().find(|violation| violation.known.is_none())
    }
}

/// The lowest failure of each rule, and any other that those do not explain. The
/// rest go into `report` as they are.
fn distinct(failures: Failures, report: &mut Report) -> Vec<(Rule, Played)> {
    let mut failures = Vec::from_iter(failures);
    failures.sort_by_key(|(_, played)| played.seed);
    let mut kept: Vec<(Rule, Played)> = Vec::new();
    for ((rule, cause), played) in failures {
        let causes = |it: &Played| it.broken().map(|it| it.causes.clone()).unwrap_or_default();
        let is_alike = |(its_rule, other): &(Rule, Played)| {
            let its_causes = causes(other);
            *its_rule == rule
                && (cause.is_some_and(|cause| its_causes.contains(&cause))
                    || its_causes.first().is_some_and(|first| causes(&played).contains(first)))
        };
        if kept.iter().any(is_alike) { report.add(played.run) } else { kept.push((rule, played)) }
    }
    kept
}
