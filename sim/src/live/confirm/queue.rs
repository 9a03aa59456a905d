//! The cases that are due to be played again, and which of them get the machine to themselves.
//!
//! A replay alone holds everything else up, so two things bound them. Once a rule is confirmed for a
//! subject, its other suspects are replayed side by side. So are all suspects once the time for
//! playing alone is spent: other runs can only make a server later, so a clean replay beside them
//! counts, and a late one sends the case back to be replayed alone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Alone, Confirmation};
use crate::live::Case;
use crate::report::Run;
use crate::terms::Rule;

pub(super) const TIME_ALONE: Duration = Duration::from_secs(90);

/// A case that has no verdict yet.
pub(in crate::live) struct Pending {
    pub case: Case,
    pub confirmation: Confirmation,
}

impl Pending {
    pub fn new(case: Case) -> Self {
        Self { case, confirmation: Confirmation::default() }
    }

    /// The names of the fleet's implementations.
    fn subject(&self) -> BTreeSet<String> {
        self.case.fleet.iter().map(|profile| profile.name.clone()).collect()
    }
}

#[derive(Default)]
pub(in crate::live) struct Queue {
    pub waiting: Vec<Pending>,
    pub time_spent_alone: Duration,
    /// For each subject, the timing rules that it broke again in a replay alone.
    confirmed: BTreeMap<BTreeSet<String>, BTreeSet<Rule>>,
}

impl Queue {
    /// Takes in a run of `pending`. Gives the run that stands, or `None` if another is due.
    pub fn weigh(&mut self, pending: &mut Pending, run: Run, was_alone: bool) -> Option<Run> {
        let confirmed = self.confirmed.entry(pending.subject()).or_default();
        pending.confirmation.weigh(run, was_alone, confirmed)
    }

    /// Cases take turns, the shortest first, so that a bug is confirmed at the least cost.
    pub fn next_alone(&mut self) -> Option<Pending> {
        let due = self.waiting.iter().enumerate().filter(|(_, it)| self.is_due_alone(it));
        let (index, _) = due.min_by_key(|(_, it)| (it.confirmation.runs, it.case.length()))?;
        Some(self.waiting.remove(index))
    }

    /// The longest first, which ends a round soonest.
    pub fn next_side_by_side(&mut self) -> Option<Pending> {
        let due = self.waiting.iter().enumerate().filter(|(_, it)| !self.is_due_alone(it));
        let (index, _) = due.max_by_key(|(_, it)| it.case.length())?;
        Some(self.waiting.remove(index))
    }

    fn is_due_alone(&self, pending: &Pending) -> bool {
        let none = BTreeSet::new();
        match pending.confirmation.alone(self.confirmed.get(&pending.subject()).unwrap_or(&none)) {
            Alone::No => false,
            Alone::IfThereIsTime => self.time_spent_alone < TIME_ALONE,
            Alone::Yes => true,
        }
    }
}
