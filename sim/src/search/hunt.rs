//! Runs generated scenarios on a mutant until one fails. Nothing here knows what the bug is.

use std::sync::{Mutex, PoisonError};

use super::{Pool, Target, pair_of_seed, shrink};
use crate::judge::Violation;
use crate::mutants::Mutant;
use crate::scenario::Scenario;
use crate::simulated::Breakdown;
use crate::terms::{Pair, Rule};

/// A bug that this many seeds do not show counts as missed.
const MOST_SEEDS: u64 = 1_000;
/// How many seeds a lawful variant has to pass.
const LAWFUL_SEEDS: u64 = 60;

/// How one mutant fared.
pub struct Hunt {
    /// The mutant.
    pub mutant: Mutant,
    /// The seeds that were run, from 0.
    pub seeds: u64,
    /// The rule that the last of them broke, and that scenario shrunk.
    pub catch: Option<(Rule, Scenario)>,
}

impl Hunt {
    /// Hunts each of `mutants`, and gives the outcomes in the order of the catalogue.
    pub fn all(mutants: &[Mutant], pool: &Pool<'_>) -> Result<Vec<Self>, Breakdown> {
        let hunts = Mutex::new(Vec::new());
        pool.work_through("mutants", mutants.iter().copied(), |mutant, report| {
            let hunt = Self::of(mutant)?;
            if !hunt.is_right() {
                // This is what a pool that fails fast looks at.
                report.fail(mutant.to_string());
            }
            hunts.lock().unwrap_or_else(PoisonError::into_inner).push(hunt);
            Ok(())
        })?;
        let mut hunts = hunts.into_inner().unwrap_or_else(PoisonError::into_inner);
        hunts.sort_by_key(|hunt| hunt.mutant);
        Ok(hunts)
    }

    fn of(mutant: Mutant) -> Result<Self, Breakdown> {
        let target = Target::mutant(mutant);
        let pairs: Vec<Pair> =
            Pair::all().filter(|&pair| target.implementation.profile.supports(pair)).collect();
        let seeds = if mutant.rule().is_some() { MOST_SEEDS } else { LAWFUL_SEEDS };
        for seed in 0..seeds {
            let pair = pair_of_seed(seed, &pairs);
            let scenario = target.generate(seed, pair);
            let judgement = target.run(&scenario, pair, &[])?.judgement;
            if let Some(rule) = most_broken(&judgement.violations) {
                let shrunk = shrink(&target, &scenario, pair, rule)?;
                return Ok(Self { mutant, seeds: seed + 1, catch: Some((rule, shrunk)) });
            }
        }
        Ok(Self { mutant, seeds, catch: None })
    }

    /// Whether a bug was caught, or a lawful variant let be.
    pub fn is_right(&self) -> bool {
        self.catch.is_some() == self.mutant.rule().is_some()
    }
}

/// One bug breaks several rules over many keys, and the commonest describes it best.
fn most_broken(violations: &[Violation]) -> Option<Rule> {
    let rules = || violations.iter().map(|violation| violation.rule);
    rules().rev().max_by_key(|&rule| rules().filter(|&other| other == rule).count())
}
