//! The failures of an earlier report, and which of them are gone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::text::{counted, some_of};
use super::{FORMAT, Report};
use crate::judge::Verdict;
use crate::profile::KnownFailure;
use crate::source::{FileError, Source};
use crate::terms::{Pair, Rule};

const MAX_BYTES: u64 = 256 << 20;
const MAX_SEED_FAILURES: usize = 20_000;
const NAMES_SHOWN: usize = 3;

/// One rule, broken in one scenario on one pair.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Failure {
    /// The scenario's name.
    pub scenario: String,
    /// The store and the notifier.
    #[serde(flatten)]
    pub pair: Pair,
    /// The rule.
    pub rule: Rule,
}

/// The failures in an earlier `report.json`.
#[derive(Debug, Default)]
pub struct Baseline {
    /// Each of them.
    pub failures: BTreeSet<Failure>,
}

/// The keys of `report.json` that a baseline needs.
#[derive(Deserialize)]
struct EarlierReport {
    format: u32,
    results: Vec<EarlierRun>,
    #[serde(default)]
    not_reproduced: Vec<EarlierSuspect>,
    #[serde(default)]
    seed_failures: Vec<Failure>,
}

#[derive(Deserialize)]
struct EarlierRun {
    scenario: String,
    #[serde(flatten)]
    pair: Pair,
    violations: Vec<EarlierViolation>,
}

#[derive(Deserialize)]
struct EarlierViolation {
    rule: Rule,
}

#[derive(Deserialize)]
struct EarlierSuspect {
    #[serde(flatten)]
    failure: Failure,
    cut_short: bool,
}

impl Baseline {
    /// Reads a `report.json`, or the one in a report's folder.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let path = if path.is_dir() { &path.join("report.json") } else { path };
        let source = Source::read_up_to(path, MAX_BYTES)?;
        let earlier: EarlierReport =
            serde_json::from_str(source.text.trim_start_matches('\u{feff}')).map_err(|error| {
                source
                    .error(format!("a baseline must be a report.json that idemlab wrote: {error}"))
            })?;
        if earlier.format > FORMAT {
            return Err(source.error("a newer idemlab wrote this report: use that one"));
        }
        let broken =
            earlier.results.iter().flat_map(|EarlierRun { scenario, pair, violations }| {
                violations.iter().map(|it| Failure {
                    scenario: scenario.clone(),
                    pair: *pair,
                    rule: it.rule,
                })
            });
        // A run that has failed is not replayed to confirm its lateness too. With that failure in
        // the baseline it is, and the lateness is no news.
        let unconfirmed = earlier.not_reproduced.into_iter().filter(|it| it.cut_short);
        let all = broken.chain(unconfirmed.map(|it| it.failure)).chain(earlier.seed_failures);
        Ok(Self { failures: all.collect() })
    }
}

impl Report {
    /// Says which failures of `baseline` were played again and did not happen.
    pub fn compare_with(&mut self, baseline: &Baseline) {
        let now = BTreeSet::from_iter(self.failures_of_runs());
        let decided = self.results.0.iter().filter(|entry| {
            !matches!(entry.verdict, Verdict::NotApplicable | Verdict::Inconclusive)
        });
        let played =
            BTreeSet::from_iter(decided.map(|entry| (entry.scenario.as_str(), entry.pair)));
        let was_played = |it: &&Failure| {
            let seed = it.scenario.strip_prefix("seed ").and_then(|seed| seed.parse().ok());
            played.contains(&(it.scenario.as_str(), it.pair))
                || seed.is_some_and(|seed| self.extent.has_seed(seed))
        };
        let gone = Vec::from_iter(baseline.failures.difference(&now).filter(was_played).cloned());
        let remaining = baseline.failures.intersection(&now).count();
        self.note(format!(
            "The baseline has {}: {remaining} still there, {} gone, {} not tested in this run.",
            counted(baseline.failures.len() as u64, "failure"),
            gone.len(),
            baseline.failures.len() - remaining - gone.len(),
        ));
        let mut by_rule = BTreeMap::<_, Vec<_>>::new();
        for Failure { scenario, pair, rule } in &gone {
            by_rule.entry(*rule).or_default().push(format!("{scenario} on {pair}"));
        }
        for (rule, runs) in by_rule {
            self.note(format!(
                "Gone since the baseline: {rule} in {}",
                some_of(&runs, NAMES_SHOWN)
            ));
        }
        self.gone_since_baseline.extend(gone);
    }

    /// Whether an entry under `[known]` was put to the test, and no run failed as it expects.
    pub fn disproves(&self, expected: &KnownFailure<'_>) -> bool {
        let runs = || self.results.0.iter().filter(|entry| expected.is_for(&entry.scenario));
        let is_expected = |failure: Failure| {
            expected.is_for(&failure.scenario) && expected.rule.is_none_or(|it| it == failure.rule)
        };
        let is_in_doubt =
            expected.scenarios.is_some() && runs().any(|it| it.verdict == Verdict::Inconclusive);
        runs().any(|entry| entry.verdict != Verdict::NotApplicable)
            && !is_in_doubt
            && !self.failures_of_runs().any(is_expected)
    }

    /// Keeps what a baseline needs of seeds that fail, since `results` lists only a few of them.
    pub(super) fn add_seed_failures(&mut self, failures: impl IntoIterator<Item = Failure>) {
        self.seed_failures.extend(failures);
        while self.seed_failures.len() > MAX_SEED_FAILURES {
            self.seed_failures.pop_last();
        }
    }

    fn failures_of_runs(&self) -> impl Iterator<Item = Failure> {
        let listed = self.results.0.iter().flat_map(|entry| {
            let failure =
                |rule| Failure { scenario: entry.scenario.clone(), pair: entry.pair, rule };
            entry.violations.iter().map(move |violation| failure(violation.rule))
        });
        listed.chain(self.seed_failures.iter().cloned())
    }
}
