//! What a report has to say to the author of a scenario.

use serde::{Deserialize, Serialize};

use super::Report;
use super::tally::Remarks;
use crate::judge::Verdict;
use crate::scenario::Scenario;
use crate::terms::Pair;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Advice {
    warnings: Remarks,
    remedies: Remarks,
}

impl Advice {
    pub fn add_skipped(&mut self, scenario: &Scenario, pair: Pair, reason: &str) {
        if let Some(remedy) = scenario.remedy(pair, reason) {
            self.remedies.add(&format!("To make {} apply: {remedy}.", scenario.name));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.warnings.merge(other.warnings);
        self.remedies.merge(other.remedies);
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lines()
    }
}

impl Report {
    /// Notes each option in `scenarios` that has no effect on its step.
    pub fn warn_of(&mut self, scenarios: &[Scenario]) {
        let warnings = scenarios.iter().flat_map(Scenario::warnings);
        warnings.for_each(|warning| self.advice.warnings.add(&warning));
    }

    /// What would make the scenarios apply, if none did.
    pub(super) fn remedies(&self) -> Vec<String> {
        match self.verdict() {
            Verdict::NotApplicable => self.advice.remedies.lines(),
            _ => Vec::new(),
        }
    }

    /// The warnings and the remedies, as a summary shows them.
    pub(super) fn advice_lines(&self) -> impl Iterator<Item = String> {
        let warnings = self.advice.warnings().into_iter().map(|it| format!("warning: {it}"));
        warnings.chain(self.remedies())
    }
}
