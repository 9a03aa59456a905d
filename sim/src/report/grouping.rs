//! Picks the fewest causes that explain every failure.
//!
//! The judge gives each violation all the causes that could be behind it. A plain run leaves few, and
//! a busy one many. So the plainest failures choose the causes, and the others join one of those:
//!
//! 1. A retry runs again after a refusal. Only `refusal-frees` or `not-replayed` can explain that.
//! 2. Another does after a refusal and the end of a lease, so `ends-with-lease` could explain it too.
//! 3. The first chooses `refusal-frees`, which explains the second as well. That is one finding.
//!
//! A failure that no chosen cause explains is another finding, even under the same rule.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::results::chief;
use super::tally::add_counts;
use crate::judge::{Cause, Violation};
use crate::terms::Rule;

/// What a finding is put down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Blame {
    Cause(Cause),
    /// The judge named no cause, or an older idemlab saved the run.
    Rule(Rule),
}

/// All that grouping needs to know of a violation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Symptom {
    pub is_known: bool,
    pub rule: Rule,
    /// The likeliest first.
    causes: Vec<Cause>,
}

impl Symptom {
    pub fn of(violation: &Violation) -> Self {
        let Violation { rule, causes, known, .. } = violation;
        Self { is_known: known.is_some(), rule: *rule, causes: causes.clone() }
    }

    fn blames(&self) -> impl Iterator<Item = Blame> {
        let of_rule = self.causes.is_empty().then_some(Blame::Rule(self.rule));
        self.causes.iter().copied().map(Blame::Cause).chain(of_rule)
    }

    /// The likeliest of `chosen` to explain it.
    pub fn blame_among(&self, chosen: &[Blame]) -> Option<Blame> {
        self.blames().find(|blame| chosen.contains(blame))
    }
}

/// Each symptom that was seen, and how many runs it came first in. So each run counts once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(Symptom, u64)>", into = "Vec<(Symptom, u64)>")]
pub(super) struct Symptoms(pub BTreeMap<Symptom, u64>);

impl From<Vec<(Symptom, u64)>> for Symptoms {
    fn from(counts: Vec<(Symptom, u64)>) -> Self {
        Self(counts.into_iter().collect())
    }
}

impl From<Symptoms> for Vec<(Symptom, u64)> {
    fn from(symptoms: Symptoms) -> Self {
        symptoms.0.into_iter().collect()
    }
}

impl Symptoms {
    /// Adds the violations of one run.
    pub fn add(&mut self, violations: &[Violation]) {
        add_counts(&mut self.0, violations.iter().map(|violation| (Symptom::of(violation), 0)));
        add_counts(&mut self.0, chief(violations).map(|violation| (Symptom::of(violation), 1)));
    }

    pub fn merge(&mut self, other: &Self) {
        add_counts(&mut self.0, other.0.clone());
    }

    /// Causes that explain all the symptoms that are known, or all that are not. `hints` come from
    /// shrunk runs: they help to choose, but need no explaining.
    pub fn explain(&self, is_known: bool, hints: &[Symptom]) -> Vec<Blame> {
        let seen = Vec::from_iter(self.0.iter().filter(|(it, _)| it.is_known == is_known));
        let mut plainest = seen.clone();
        plainest.extend(hints.iter().filter(|it| it.is_known == is_known).map(|it| (it, &0)));
        plainest.sort_by_key(|&(symptom, runs)| (symptom.causes.len(), Reverse(runs)));
        let mut chosen = Vec::new();
        for (symptom, _) in plainest {
            if symptom.blame_among(&chosen).is_none() {
                chosen.extend(symptom.blames().next());
            }
        }
        // A later choice may explain all that an earlier one did.
        for index in (0..chosen.len()).rev() {
            let blame = chosen.remove(index);
            if seen.iter().any(|(symptom, _)| symptom.blame_among(&chosen).is_none()) {
                chosen.insert(index, blame);
            }
        }
        chosen
    }
}
