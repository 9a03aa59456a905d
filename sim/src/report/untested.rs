//! Which promises a report did not test, or tested only in part, and why.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Report;
use super::checks::{causes, waived};
use super::results::Entry;
use super::text::{counted, plain, some_of};
use crate::history::WorldKind;
use crate::judge::Checks;
use crate::scenario::{Connections, Need, Scenario};
use crate::terms::{Pair, Rule};

const MAX_CAUSES: usize = 4;
const MAX_NAMES: usize = 2;
/// Past this many, the promises that no scenario was selected for are only named.
const MAX_UNSELECTED: usize = 2;

/// What made a scenario not applicable. The greater says more about a gap in the testing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum RuledOutBy {
    /// It is about another store or notifier.
    Pair,
    /// It is for the reference or the other world, or the command's flags leave it out.
    Harness,
    /// A choice in the subject's profile, or traffic that the subject never sends.
    Subject,
}

impl RuledOutBy {
    /// For a scenario that was not played on `pair`, because of `reason`.
    pub fn of_skipped(scenario: &Scenario, pair: Pair, reason: &str) -> Self {
        // An empty fleet lacks nothing, so only the pair can be in its way.
        let is_for_another_pair = scenario.obstacle(&[], pair, WorldKind::Simulated).is_some();
        let is_for_the_reference = scenario.needs.contains(&Need::Reference)
            || scenario.settings.connections == Connections::Given;
        match Need::ALL.iter().find(|need| need.about() == reason) {
            _ if is_for_another_pair => Self::Pair,
            Some(Need::Notifier) => Self::Pair,
            _ if is_for_the_reference => Self::Harness,
            Some(Need::Reference | Need::Live | Need::Simulated) | None => Self::Harness,
            Some(_) => Self::Subject,
        }
    }
}

/// The names of scenarios that were not applicable, by reason.
pub(super) type RuledOut<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// A rule of which no run made a check.
pub(super) struct Untested<'a> {
    pub rule: Rule,
    /// Only waived ones.
    pub checks: Checks,
    /// The scenarios that are there to check it, and were not applicable.
    pub ruled_out: RuledOut<'a>,
    /// Those that were applicable, and still made no check of it.
    pub played: BTreeSet<&'a str>,
}

impl Untested<'_> {
    /// Whether all that can be said is that no scenario for it was selected.
    pub fn is_unselected(&self) -> bool {
        self.checks.waived.is_empty() && self.ruled_out.is_empty() && self.played.is_empty()
    }

    /// Each reason, in words.
    pub fn reasons(&self) -> Vec<String> {
        if self.is_unselected() {
            return vec!["no selected scenario checks it".to_owned()];
        }
        let mut reasons = Vec::new();
        if waived(&self.checks) > 0 {
            reasons.push(format!("every check was waived: {}", causes(&self.checks, MAX_CAUSES)));
        } else if !self.played.is_empty() {
            reasons.push(format!("{} ran, but never got to check it", names(&self.played)));
        }
        let not_applicable = |(reason, scenarios): (&&str, _)| {
            format!("{} did not apply: {}", names(scenarios), plain(reason))
        };
        reasons.extend(self.ruled_out.iter().map(not_applicable));
        reasons
    }
}

/// Scenarios that the subject ruled out for one reason, whose rules were checked elsewhere.
pub(super) struct PartlyTested<'a> {
    pub reason: &'a str,
    pub rules: BTreeSet<Rule>,
    pub scenarios: BTreeSet<&'a str>,
}

impl PartlyTested<'_> {
    pub fn line(&self) -> String {
        let rules = Vec::from_iter(self.rules.iter().map(|rule| rule.name())).join(", ");
        let scenarios = counted(self.scenarios.len() as u64, "scenario");
        format!("{rules}: {scenarios} did not apply, as {}", plain(self.reason))
    }
}

/// The rules that promise something of a subject. `expectation` only holds a scenario to its steps.
pub(super) fn promises() -> impl Iterator<Item = Rule> {
    Rule::ALL.iter().copied().filter(|&rule| rule != Rule::Expectation)
}

/// The promises to spell out, and a line that names the rest. Whoever picks a few scenarios knows
/// that most promises are left out.
pub(super) fn abridged(mut all: Vec<Untested<'_>>) -> (Vec<Untested<'_>>, Option<String>) {
    if all.iter().filter(|it| it.is_unselected()).count() <= MAX_UNSELECTED {
        return (all, None);
    }
    let rules =
        Vec::from_iter(all.extract_if(.., |it| it.is_unselected()).map(|it| it.rule.name()));
    (all, Some(format!("No selected scenario checks {}.", rules.join(", "))))
}

impl Report {
    /// The promises of which no check was made. None is named unless every run's checks are known.
    pub(super) fn untested(&self) -> Vec<Untested<'_>> {
        let Some(checks) = self.checks().filter(|_| !self.lacks_checks()) else {
            return Vec::new();
        };
        let untested = |rule| {
            let entries = self.results.0.iter().filter(move |it| it.meant_to_check.contains(&rule));
            let played = entries.clone().filter(|it| it.ruled_out_by.is_none());
            let played = BTreeSet::from_iter(played.map(|it| it.scenario.as_str()));
            let ruled_out = ruled_out(entries, &played);
            let checks = checks.0.get(&rule).cloned().unwrap_or_default();
            Untested { rule, checks, ruled_out, played }
        };
        promises().filter(|&rule| checks.made(rule) == 0).map(untested).collect()
    }

    /// What the subject ruled out for rules that were checked, the most scenarios first.
    pub(super) fn partly_tested(&self) -> Vec<PartlyTested<'_>> {
        let checks = self.checks().unwrap_or_default();
        let mut by_reason = BTreeMap::new();
        let entries = self.results.0.iter();
        for entry in entries.filter(|it| it.ruled_out_by == Some(RuledOutBy::Subject)) {
            let reason = entry.reason.as_deref().unwrap_or_default();
            for rule in promises().filter(|it| entry.meant_to_check.contains(it)) {
                if checks.made(rule) > 0 {
                    let (rules, scenarios) = Default::default();
                    let group = by_reason.entry(reason).or_insert(PartlyTested {
                        reason,
                        rules,
                        scenarios,
                    });
                    group.rules.insert(rule);
                    group.scenarios.insert(&entry.scenario);
                }
            }
        }
        let mut groups = Vec::from_iter(by_reason.into_values());
        groups.sort_by_key(|group| std::cmp::Reverse(group.scenarios.len()));
        groups
    }
}

/// A scenario can have another reason on each pair. Only those that say the most are kept: "there
/// is no notifier" is beside the point if the subject rules it out on the pairs that have one.
fn ruled_out<'a>(
    entries: impl Iterator<Item = &'a Entry> + Clone,
    played: &BTreeSet<&str>,
) -> RuledOut<'a> {
    let mut greatest = BTreeMap::new();
    for entry in entries.clone() {
        let by = greatest.entry(&entry.scenario).or_insert(None);
        *by = entry.ruled_out_by.max(*by);
    }
    let mut ruled_out = RuledOut::new();
    for entry in entries {
        let matters = match entry.ruled_out_by {
            None => false,
            Some(RuledOutBy::Pair) if played.contains(entry.scenario.as_str()) => false,
            by => by == greatest[&entry.scenario],
        };
        if matters {
            let reason = entry.reason.as_deref().unwrap_or_default();
            ruled_out.entry(reason).or_default().insert(&entry.scenario);
        }
    }
    ruled_out
}

fn names(scenarios: &BTreeSet<&str>) -> String {
    some_of(&Vec::from_iter(scenarios.iter().map(|name| plain(name))), MAX_NAMES)
}
