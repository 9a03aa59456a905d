//! What a reader needs first: broken rules, and why runs decided nothing.

use std::collections::BTreeMap;

use super::Report;
use super::results::Listed;
use super::tables::verdict_counts;
use super::text::{counted, number, plain, span};
use super::untested::promises;
use crate::judge::{Verdict, Violation};
use crate::terms::{Pair, Rule};

/// A rule that was broken.
pub(super) struct BrokenRule<'a> {
    pub rule: Rule,
    /// Whether the profile lists it under `[known]`.
    pub is_known: bool,
    /// How many runs broke it, listed or not.
    pub runs: u64,
    /// The listed runs that broke it. The one that explains it best is first.
    pub examples: Vec<Example<'a>>,
}

/// A run that broke a rule, and how.
#[derive(Clone, Copy)]
pub(super) struct Example<'a> {
    pub listed: &'a Listed<'a>,
    pub violation: &'a Violation,
}

impl BrokenRule<'_> {
    pub fn class(&self) -> &'static str {
        match self.rule {
            Rule::Expectation => "scenario",
            rule if rule.is_correctness() => "correctness",
            _ => "waiting",
        }
    }

    /// The reason that the profile gives for a known failure.
    pub fn known_because(&self) -> Option<String> {
        self.examples.first()?.violation.known.as_deref().map(plain)
    }

    /// The best example of each scenario.
    pub fn scenarios(&self) -> Vec<Example<'_>> {
        let mut best: Vec<Example> = Vec::new();
        for example in &self.examples {
            let name = &example.listed.entry.scenario;
            if best.iter().all(|other| other.listed.entry.scenario != *name) {
                best.push(*example);
            }
        }
        best
    }
}

/// Runs with one verdict for one reason.
pub(super) struct Reason<'a> {
    pub reason: String,
    pub runs: Vec<&'a Listed<'a>>,
}

impl Reason<'_> {
    pub fn scenarios(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.runs.iter().map(|run| plain(&run.entry.scenario)));
        names.dedup();
        names
    }
}

/// The listed runs with `verdict`, by reason, the commonest first.
pub(super) fn reasons<'a>(listed: &'a [Listed<'a>], verdict: Verdict) -> Vec<Reason<'a>> {
    let mut groups: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for run in listed.iter().filter(|run| run.entry.verdict == verdict) {
        let reason = run.entry.reason.as_deref().unwrap_or("no reason was given");
        groups.entry(plain(reason)).or_default().push(run);
    }
    let mut reasons =
        Vec::from_iter(groups.into_iter().map(|(reason, runs)| Reason { reason, runs }));
    reasons.sort_by_key(|reason| std::cmp::Reverse(reason.runs.len()));
    reasons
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

    /// Failures and then known failures, each with correctness first.
    pub(super) fn findings<'a>(&self, listed: &'a [Listed<'a>]) -> Vec<BrokenRule<'a>> {
        let total = self.tallies.total();
        let broken = total.broken.into_iter().map(|count| (count, false));
        let known = total.known.into_iter().map(|count| (count, true));
        let finding = |((rule, runs), is_known)| BrokenRule {
            rule,
            is_known,
            runs,
            examples: examples(listed, rule, is_known),
        };
        broken.chain(known).map(finding).collect()
    }

    /// The verdict, in a sentence.
    pub(super) fn headline(&self) -> String {
        let total = self.tallies.total();
        let runs = counted(total.runs, "run");
        let failed = total.verdicts.get(&Verdict::Fail).copied().unwrap_or(0);
        let untested = self.untested().len();
        let caveat = match untested {
            0 => String::new(),
            1 => format!(" 1 of {} promises was not tested.", promises().count()),
            _ => format!(" {untested} of {} promises were not tested.", promises().count()),
        };
        match self.verdict() {
            Verdict::NotApplicable => "No scenario applied, so nothing was tested.".to_owned(),
            Verdict::Pass if untested == 0 => format!("Every rule held in {runs}."),
            Verdict::Pass => format!("No rule was broken in {runs}.{caveat}"),
            Verdict::Known => format!("Only rules listed as known were broken in {runs}.{caveat}"),
            Verdict::Inconclusive => {
                format!("Nothing failed in {runs}, but not everything was shown.")
            }
            Verdict::Fail if total.broken.is_empty() => {
                "A check on the whole run failed.".to_owned()
            }
            Verdict::Fail => {
                let rules = counted(total.broken.len() as u64, "rule");
                format!("{rules} broken, in {} of {runs}.", number(failed))
            }
        }
    }

    pub(super) fn verdict_counts(&self) -> String {
        verdict_counts(&self.tallies.total().verdicts)
    }

    /// How much was done, as values and what they are.
    pub(super) fn totals(&self) -> Vec<(String, &'static str)> {
        let total = self.tallies.total();
        let mut totals = vec![
            (number(total.runs), if total.runs == 1 { "run" } else { "runs" }),
            (number(total.requests), if total.requests == 1 { "request" } else { "requests" }),
        ];
        totals.extend(self.tallies.simulated.map(|simulated| (span(simulated.time), "simulated")));
        totals
    }
}

fn examples<'a>(listed: &'a [Listed<'a>], rule: Rule, is_known: bool) -> Vec<Example<'a>> {
    let example = |listed: &'a Listed| {
        let mut violations = listed.entry.violations.iter();
        let violation = violations.find(|it| it.rule == rule && it.known.is_some() == is_known)?;
        Some(Example { listed, violation })
    };
    let mut examples = Vec::from_iter(listed.iter().filter_map(example));
    examples.sort_by_key(|Example { listed: Listed { entry, .. }, violation }| {
        let is_side_effect = entry.chief() != Some(violation);
        (entry.evidence.is_none(), is_side_effect, entry.generated, entry.shrunk.is_none())
    });
    examples
}
