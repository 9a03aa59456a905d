//! Runs generated scenarios on a mutant until one fails. Nothing here knows what the bug is.

use std::sync::{Mutex, PoisonError};

use super::{AfterHealing, Pool, Shrunk, Target, healed_faults, pair_of_seed, shrink};
use crate::judge::Violation;
use crate::mutants::Mutant;
use crate::simulated::Breakdown;
use crate::terms::{Fault, Pair, Rule};

/// A bug that this many seeds do not show counts as missed.
const MOST_SEEDS: u64 = 3_000;
/// The most failing seeds that are shrunk in search of a robust case.
const MOST_SHRUNK: usize = 8;
/// How many seeds a lawful variant has to pass.
const LAWFUL_SEEDS: u64 = 60;

/// How one mutant fared.
pub struct Hunt {
    /// The mutant.
    pub mutant: Mutant,
    /// The seeds that were run, from 0, until one failed.
    pub seeds: u64,
    /// The surest case that a failing seed was shrunk to.
    pub catch: Option<Shrunk>,
    /// How that case fared after each fault that had healed, if that was asked for.
    pub healed: Vec<(Fault, AfterHealing)>,
}

impl Hunt {
    /// Hunts each of `mutants`, and gives the outcomes in the order of the catalogue. With
    /// `after_healing`, each shrunk case is also played after each fault that has healed.
    pub fn all(
        mutants: &[Mutant],
        after_healing: bool,
        pool: &Pool<'_>,
    ) -> Result<Vec<Self>, Breakdown> {
        let hunts = Mutex::new(Vec::new());
        pool.work_through("mutants", mutants.iter().copied(), |mutant, report| {
            let target = Target::mutant(mutant).on_what_it_needs()?;
            let mut hunt = Self::of(mutant, &target)?;
            if after_healing {
                hunt.play_after_healing(&target)?;
            }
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

    fn of(mutant: Mutant, target: &Target) -> Result<Self, Breakdown> {
        let pairs: Vec<Pair> =
            Pair::all().filter(|&pair| target.implementation.profile.supports(pair)).collect();
        let seeds = if mutant.rule().is_some() { MOST_SEEDS } else { LAWFUL_SEEDS };
        let mut hunt = Self { mutant, seeds, catch: None, healed: Vec::new() };
        let mut failures = 0;
        for seed in 0..seeds {
            let pair = pair_of_seed(seed, &pairs);
            let scenario = target.generate(seed, pair);
            let judgement = target.run(&scenario, pair, &[])?.judgement;
            let Some(rule) = most_broken(&judgement.violations) else { continue };
            let shrunk = shrink(target, &scenario, pair, rule)?;
            (hunt.seeds, failures) = (hunt.seeds.min(seed + 1), failures + 1);
            // A load is too dear to shrink again and again.
            let is_enough =
                shrunk.is_robust() || failures == MOST_SHRUNK || shrunk.scenario.has_load();
            if hunt.catch.as_ref().is_none_or(|best| shrunk.is_surer_than(best)) {
                hunt.catch = Some(shrunk);
            }
            if is_enough {
                break;
            }
        }
        Ok(hunt)
    }

    fn play_after_healing(&mut self, target: &Target) -> Result<(), Breakdown> {
        let Some(Shrunk { scenario, pair, .. }) = &self.catch else { return Ok(()) };
        for fault in healed_faults(target, *pair) {
            let outcome = AfterHealing::of(target, scenario, *pair, &fault)?;
            self.healed.push((fault, outcome));
        }
        Ok(())
    }

    /// The healed faults after which the shrunk case had this outcome.
    pub fn faults_with(&self, outcome: AfterHealing) -> impl Iterator<Item = &Fault> {
        self.healed.iter().filter(move |(_, it)| *it == outcome).map(|(fault, _)| fault)
    }

    /// Whether a bug was caught, or a lawful variant let be.
    pub fn has_right_verdict(&self) -> bool {
        self.catch.is_some() == self.mutant.rule().is_some()
    }

    /// Whether it has the right verdict, and no healed fault hid a case that needs no luck.
    pub fn is_right(&self) -> bool {
        let is_missed = self.faults_with(AfterHealing::Missed).next().is_some();
        self.has_right_verdict()
            && !(is_missed && self.catch.as_ref().is_some_and(Shrunk::is_robust))
    }
}

/// One bug breaks several rules over many keys, and the commonest describes it best.
fn most_broken(violations: &[Violation]) -> Option<Rule> {
    let rules = || violations.iter().map(|violation| violation.rule);
    rules().rev().max_by_key(|&rule| rules().filter(|&other| other == rule).count())
}
