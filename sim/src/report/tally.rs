//! What is counted of every run. Each sum here is commutative, and has a bounded size.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::checks::CheckCounts;
use super::grouping::Symptoms;
use super::histogram::Histogram;
use super::waiting::NotifierFaults;
use super::{Run, text};
use crate::history::{What, WorldKind};
use crate::judge::{NotifierState, Situation, Verdict};
use crate::terms::{Database, Notifier, Pair, Rule};

const MAX_REMARKS: usize = 50;

/// The counts for every pair, and those that belong to no pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tallies {
    pairs: BTreeMap<Database, BTreeMap<Notifier, Tally>>,
    /// How many runs reached each situation.
    pub situations: BTreeMap<Situation, u64>,
    /// `None` until a simulated run is added.
    pub simulated: Option<Simulated>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Simulated {
    pub time: Duration,
    /// A sum, because under exclusive or a run that was added twice would vanish.
    pub trace_hash: u64,
}

/// The counts for one pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    /// Scenarios that were played. Skipped ones count only among the verdicts.
    pub runs: u64,
    pub requests: u64,
    pub verdicts: BTreeMap<Verdict, u64>,
    /// The verdicts of the generated runs alone.
    pub generated: BTreeMap<Verdict, u64>,
    /// How many runs broke each rule that is not listed under `[known]`.
    pub broken: BTreeMap<Rule, u64>,
    /// How many runs broke each rule that is.
    pub known: BTreeMap<Rule, u64>,
    pub waits: BTreeMap<NotifierState, Histogram>,
    #[serde(default)]
    checks: CheckCounts,
    /// Fewer than `runs` if some come from an idemlab that did not count checks.
    #[serde(default)]
    pub runs_with_checks: u64,
    #[serde(default)]
    pub symptoms: Symptoms,
    #[serde(default)]
    pub notifier_faults: NotifierFaults,
}

impl Tallies {
    pub fn add(&mut self, run: &Run, trace_hash: u64) {
        let history = &run.history;
        self.of(history.setup.pair).add(run);
        add_counts(&mut self.situations, run.judgement.situations.iter().map(|&it| (it, 1)));
        if history.setup.world != WorldKind::Live {
            let time = history.events.last().map_or(Duration::ZERO, |event| event.at);
            self.add_simulated(Simulated { time, trace_hash });
        }
    }

    pub fn skip(&mut self, pair: Pair) {
        add_counts(&mut self.of(pair).verdicts, [(Verdict::NotApplicable, 1)]);
    }

    pub fn merge(&mut self, other: Self) {
        other.pairs().for_each(|(pair, tally)| self.of(pair).merge(tally));
        add_counts(&mut self.situations, other.situations);
        other.simulated.into_iter().for_each(|simulated| self.add_simulated(simulated));
    }

    pub fn pairs(&self) -> impl Iterator<Item = (Pair, &Tally)> {
        self.pairs.iter().flat_map(|(&store, notifiers)| {
            notifiers.iter().map(move |(&notifier, tally)| (Pair { store, notifier }, tally))
        })
    }

    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.pairs().for_each(|(_, tally)| total.merge(tally));
        total
    }

    fn of(&mut self, pair: Pair) -> &mut Tally {
        self.pairs.entry(pair.store).or_default().entry(pair.notifier).or_default()
    }

    fn add_simulated(&mut self, more: Simulated) {
        let sum = self.simulated.get_or_insert_default();
        sum.time = sum.time.saturating_add(more.time);
        sum.trace_hash = sum.trace_hash.wrapping_add(more.trace_hash);
    }
}

impl Tally {
    /// How many of the rules were broken, known or not.
    pub fn rules_broken(&self) -> usize {
        BTreeSet::from_iter(self.broken.keys().chain(self.known.keys())).len()
    }

    /// `None` if there were runs, and none had its checks counted.
    pub fn recorded_checks(&self) -> Option<&CheckCounts> {
        (self.runs == 0 || self.runs_with_checks > 0).then_some(&self.checks)
    }

    fn add(&mut self, run @ Run { history, judgement, .. }: &Run) {
        self.symptoms.add(&judgement.violations);
        self.notifier_faults.add(run);
        let sent = history.events.iter().filter(|event| matches!(event.what, What::Sent { .. }));
        self.runs += 1;
        self.runs_with_checks += 1;
        self.checks.add(&judgement.checks);
        self.requests += sent.count() as u64;
        add_counts(&mut self.verdicts, [(judgement.verdict, 1)]);
        if history.setup.generated {
            add_counts(&mut self.generated, [(judgement.verdict, 1)]);
        }
        let rules = judgement.violations.iter().map(|it| (it.rule, it.known.is_some()));
        for (rule, is_known) in BTreeSet::from_iter(rules) {
            add_counts(if is_known { &mut self.known } else { &mut self.broken }, [(rule, 1)]);
        }
        for &(state, wait) in &judgement.waits {
            self.waits.entry(state).or_default().add(wait);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.symptoms.merge(&other.symptoms);
        self.notifier_faults.merge(other.notifier_faults);
        self.runs += other.runs;
        self.runs_with_checks += other.runs_with_checks;
        self.checks.add(&other.checks.0);
        self.requests += other.requests;
        add_counts(&mut self.verdicts, other.verdicts.clone());
        add_counts(&mut self.generated, other.generated.clone());
        add_counts(&mut self.broken, other.broken.clone());
        add_counts(&mut self.known, other.known.clone());
        for (&state, waits) in &other.waits {
            self.waits.entry(state).or_default().merge(waits);
        }
    }
}

pub(super) fn add_counts<K: Ord>(
    counts: &mut BTreeMap<K, u64>,
    more: impl IntoIterator<Item = (K, u64)>,
) {
    for (key, count) in more {
        *counts.entry(key).or_default() += count;
    }
}

/// Distinct lines. Past the limit, those that sort first are kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Remarks {
    lines: BTreeSet<String>,
    has_more: bool,
}

impl Remarks {
    pub fn add(&mut self, line: &str) {
        if !self.lines.contains(line) {
            self.lines.insert(text::clip(line, text::MAX_SENTENCE));
        }
        if self.lines.len() > MAX_REMARKS {
            self.lines.pop_last();
            self.has_more = true;
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.lines.iter().for_each(|line| self.add(line));
        self.has_more |= other.has_more;
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn lines(&self) -> Vec<String> {
        let more = self.has_more.then(|| format!("… and more, past the first {MAX_REMARKS}"));
        self.lines.iter().cloned().chain(more).collect()
    }
}
