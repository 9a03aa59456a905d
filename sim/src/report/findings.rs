//! A report's failures, grouped by cause. Each finding is led by the smallest run that shows it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Report;
use super::grouping::{Blame, Symptom, Symptoms};
use super::results::Listed;
use super::text::{counted, plain};
use crate::judge::{Cause, Verdict, Violation};
use crate::terms::{Notifier, Pair, Rule};

/// The failures that one cause explains.
pub(super) struct Finding<'a> {
    /// `None` if only the rule is known.
    pub cause: Option<Cause>,
    /// The rule that its best example breaks.
    pub rule: Rule,
    /// The other rules that it broke.
    pub other_rules: BTreeSet<Rule>,
    /// Whether the profile or a baseline expects it.
    pub is_known: bool,
    /// How many runs, listed or not, it was the first failure of.
    pub runs: u64,
    /// The store or the notifier that it never showed without, if others were tried.
    pub only_with: Option<String>,
    /// The listed runs that show it, the best first.
    pub examples: Vec<Example<'a>>,
}

/// A run that broke a rule, and how.
#[derive(Clone, Copy)]
pub(super) struct Example<'a> {
    pub listed: &'a Listed<'a>,
    pub violation: &'a Violation,
}

impl Finding<'_> {
    pub fn verdict(&self) -> Verdict {
        if self.is_known { Verdict::Known } else { Verdict::Fail }
    }

    /// What was seen, in a short sentence.
    pub fn seen(&self) -> String {
        let of_example = || self.examples.first().map(|example| plain(&example.violation.message));
        let of_cause = self.cause.map(|cause| cause.about().to_owned());
        of_cause.or_else(of_example).unwrap_or_else(|| self.rule.about().to_owned())
    }

    /// The usual cause, or else the rule, with a label that says which.
    pub fn explanation(&self) -> String {
        match self.cause {
            Some(cause) => format!("Usual cause: {}", cause.usual()),
            None => format!("The rule: {}", self.rule.about()),
        }
    }

    /// How often and where it showed.
    pub fn extent(&self) -> String {
        let mut text = match self.runs {
            0 => "Seen only in runs that are counted under another finding".to_owned(),
            runs => format!("Seen in {}", counted(runs, "run")),
        };
        text.extend(self.only_with.iter().map(|part| format!(", and only with {part}")));
        let others = Vec::from_iter(self.other_rules.iter().map(|rule| rule.name())).join(", ");
        text.extend((!others.is_empty()).then(|| format!(". It also broke {others}")));
        text + "."
    }

    /// The reason that is given for a known failure.
    pub fn known_because(&self) -> Option<String> {
        self.examples.first()?.violation.known.as_deref().map(plain)
    }

    /// The shrunk runs that show it.
    pub fn shrunk(&self) -> impl Iterator<Item = &Example<'_>> {
        self.examples.iter().filter(|example| example.listed.entry.is_shrunk)
    }
}

/// The failing run that explains the most.
pub(crate) struct FirstFailure {
    pub rule: Rule,
    pub scenario: String,
    pub pair: Pair,
    pub shrunk: Option<String>,
    pub rerun: String,
}

impl Report {
    /// `None` if no run broke a rule.
    pub(crate) fn first_failure(&self) -> Option<FirstFailure> {
        let listed = self.results.listed();
        let failed = listed.iter().map(|run| run.entry).filter(|it| it.verdict == Verdict::Fail);
        let entry = failed.min_by_key(|entry| entry.generated && entry.shrunk.is_none())?;
        Some(FirstFailure {
            rule: entry.chief()?.rule,
            scenario: entry.scenario.clone(),
            pair: entry.pair,
            shrunk: entry.shrunk.clone(),
            rerun: entry.rerun.clone()?,
        })
    }

    /// Failures and then known failures. Of each, correctness comes first, and then the commonest.
    pub(super) fn findings<'a>(&self, listed: &'a [Listed<'a>]) -> Vec<Finding<'a>> {
        let by_pair = self.symptoms_by_pair();
        let mut all = Symptoms::default();
        by_pair.iter().for_each(|(_, symptoms)| all.merge(symptoms));
        let shrunk = self.shrunk.0.iter().flat_map(|entry| &entry.violations);
        let hints = Vec::from_iter(shrunk.map(Symptom::of));
        let mut findings = Vec::new();
        for is_known in [false, true] {
            let chosen = all.explain(is_known, &hints);
            for &blame in &chosen {
                let is_its = |it: &Symptom| {
                    it.is_known == is_known && it.blame_among(&chosen) == Some(blame)
                };
                let own = Vec::from_iter(all.0.iter().filter(|(symptom, _)| is_its(symptom)));
                let cause = if let Blame::Cause(cause) = blame { Some(cause) } else { None };
                let examples = examples(listed, cause, is_its);
                let of_example = examples.first().map(|example| example.violation.rule);
                let Some(rule) = of_example.or(own.first().map(|(it, _)| it.rule)) else {
                    continue;
                };
                let shown_on = by_pair.iter().filter(|(_, it)| it.0.keys().any(is_its));
                findings.push(Finding {
                    cause,
                    rule,
                    other_rules: own
                        .iter()
                        .map(|(it, _)| it.rule)
                        .filter(|&it| it != rule)
                        .collect(),
                    is_known,
                    runs: own.iter().map(|(_, runs)| *runs).sum(),
                    only_with: self.common_part(&Vec::from_iter(shown_on.map(|(pair, _)| *pair))),
                    examples,
                });
            }
        }
        findings
            .sort_by_key(|it| (it.is_known, !it.rule.is_correctness(), Reverse(it.runs), it.rule));
        findings
    }

    fn symptoms_by_pair(&self) -> Vec<(Pair, Symptoms)> {
        let with_older_runs = |(pair, tally): (Pair, &super::tally::Tally)| {
            let mut symptoms = tally.symptoms.clone();
            // An older idemlab counted none, so its listed runs stand in.
            let older = self.results.0.iter().filter(|it| it.pair == pair && it.size.is_none());
            older.for_each(|entry| symptoms.add(&entry.violations));
            (pair, symptoms)
        };
        self.tallies.pairs().map(with_older_runs).collect()
    }

    /// The store or the notifier that all of `pairs` have, if they are several or the only ones with
    /// it, and something else was tried too.
    fn common_part(&self, pairs: &[Pair]) -> Option<String> {
        // A pair that had only a sweep's twins was hardly tried.
        let most = self.tallies.pairs().map(|(_, tally)| tally.runs).max().unwrap_or(0);
        let tried = self.tallies.pairs().filter(|(_, tally)| tally.runs * 4 > most);
        let tried = Vec::from_iter(tried.map(|(pair, _)| pair));
        let divides = |has_it: &dyn Fn(&Pair) -> bool| {
            pairs.len() < tried.len() && tried.iter().all(|it| has_it(it) == pairs.contains(it))
        };
        let Pair { store, notifier } = *pairs.first()?;
        let of_notifier = match notifier {
            Notifier::None => "no notifier".to_owned(),
            notifier => format!("notifier {notifier}"),
        };
        let of_store = divides(&|pair| pair.store == store).then(|| format!("store {store}"));
        of_store.or(divides(&|pair| pair.notifier == notifier).then_some(of_notifier))
    }
}

fn examples<'a>(
    listed: &'a [Listed<'a>],
    cause: Option<Cause>,
    is_its: impl Fn(&Symptom) -> bool,
) -> Vec<Example<'a>> {
    let is_indirect = |violation: &Violation| violation.causes.first() != cause.as_ref();
    let example = |listed: &'a Listed<'a>| {
        let violations = listed.entry.violations.iter().filter(|it| is_its(&Symptom::of(it)));
        Some(Example { listed, violation: violations.min_by_key(|it| is_indirect(it))? })
    };
    let shrunk = listed.iter().filter_map(|run| run.shrunk_run.as_deref());
    let mut examples = Vec::from_iter(listed.iter().chain(shrunk).filter_map(example));
    examples.sort_by_key(|Example { listed: Listed { entry, .. }, violation }| {
        let is_side_effect = entry.chief() != Some(violation);
        let size = entry.size.unwrap_or_default();
        let plainness = (size.actors, violation.causes.len(), size.events);
        (entry.evidence.is_none(), is_indirect(violation), is_side_effect, plainness)
    });
    examples
}
