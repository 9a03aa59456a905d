//! Failures that are expected: those under `[known]`, and those in a baseline.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use wildmatch::WildMatch;

use crate::terms::{Pair, Rule};

/// The failures that are shown, and do not fail a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Known {
    listed: BTreeMap<Key, Reason>,
    #[serde(skip)]
    baseline: BTreeMap<(String, Pair), BTreeMap<Rule, String>>,
}

/// A rule, or the name of a scenario, in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(with = "String", inline)]
enum Key {
    Rule(Rule),
    Scenarios(String),
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        // No rule has one of these in its name, and every scenario has.
        match key.contains(['/', '.', ' ']) {
            true => Ok(Self::Scenarios(key)),
            false => key.parse().map(Self::Rule).map_err(D::Error::custom),
        }
    }
}

/// Why it fails. For a scenario, this may also be a table from rules to reasons.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
enum Reason {
    Text(String),
    ByRule(BTreeMap<Rule, String>),
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => Ok(Self::Text(text)),
            toml::Value::Table(table) => {
                let by_rule = table.try_into().map(Self::ByRule);
                by_rule.map_err(|error: toml::de::Error| D::Error::custom(error.message()))
            }
            _ => Err(D::Error::custom("expected the reason for this failure, in quotes")),
        }
    }
}

/// One expected failure under `[known]`.
#[derive(Clone, Copy, Debug)]
pub struct KnownFailure<'a> {
    /// The scenarios that it is expected in. All of them if `None`.
    pub scenarios: Option<&'a str>,
    /// The rule. Any if `None`.
    pub rule: Option<Rule>,
    reason: &'a str,
}

impl KnownFailure<'_> {
    /// Whether it is expected in the scenario called `name`. A file may be named without its folder.
    pub fn is_for(&self, name: &str) -> bool {
        self.scenarios.is_none_or(|glob| {
            [glob, &format!("*/{glob}")].iter().any(|glob| WildMatch::new(glob).matches(name))
        })
    }
}

impl fmt::Display for KnownFailure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.rule.map(Rule::name).into_iter().chain(self.scenarios);
        write!(f, "`{}`", Vec::from_iter(names).join("` in `"))
    }
}

impl Known {
    /// What the profile lists. Rules come before scenarios.
    pub fn listed(&self) -> Vec<KnownFailure<'_>> {
        let mut listed = Vec::new();
        for (key, reason) in &self.listed {
            let (scenarios, rule) = match key {
                Key::Rule(rule) => (None, Some(*rule)),
                Key::Scenarios(glob) => (Some(glob.as_str()), None),
            };
            match reason {
                Reason::Text(reason) => listed.push(KnownFailure { scenarios, rule, reason }),
                Reason::ByRule(reasons) => {
                    listed.extend(reasons.iter().map(|(&rule, reason)| KnownFailure {
                        scenarios,
                        rule: Some(rule),
                        reason,
                    }))
                }
            }
        }
        listed
    }

    /// A rule that has a table in the place of its reason.
    pub(super) fn rule_with_a_table(&self) -> Option<Rule> {
        self.listed.iter().find_map(|entry| match entry {
            (Key::Rule(rule), Reason::ByRule(_)) => Some(*rule),
            _ => None,
        })
    }

    /// Expects `rule` to break in one scenario on one pair, as it did in an earlier report.
    pub fn add_from_baseline(&mut self, scenario: &str, pair: Pair, rule: Rule) {
        let rules = self.baseline.entry((scenario.to_owned(), pair)).or_default();
        rules.insert(rule, "it is in the baseline".to_owned());
    }

    /// The rules that are expected to break in one run, each with the reason.
    pub fn in_run(&self, scenario: &str, pair: Pair) -> BTreeMap<Rule, String> {
        let mut rules =
            self.baseline.get(&(scenario.to_owned(), pair)).cloned().unwrap_or_default();
        for failure in self.listed().iter().filter(|failure| failure.is_for(scenario)) {
            let meant = Rule::ALL.iter().filter(|&&rule| failure.rule.is_none_or(|it| it == rule));
            rules.extend(meant.map(|&rule| (rule, failure.reason.to_owned())));
        }
        rules
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(index: usize) -> Pair {
        Pair::all().nth(index).unwrap()
    }

    fn rules(known: &Known, scenario: &str, pair: Pair) -> Vec<Rule> {
        known.in_run(scenario, pair).into_keys().collect()
    }

    #[test]
    fn an_entry_excuses_only_what_it_names() {
        let text = r#"
            expiry = "everywhere"
            "keys/length" = "any rule"
            "leases/stale-*" = { fencing = "one rule" }
            "mine.toml" = { deadline = "a file" }
        "#;
        let known: Known = toml::from_str(text).unwrap();
        assert_eq!(rules(&known, "keys/length", pair(0)), Rule::ALL);
        assert_eq!(rules(&known, "keys/length-2", pair(0)), [Rule::Expiry]);
        let stale = known.in_run("leases/stale-release", pair(0));
        assert_eq!((stale.len(), stale[&Rule::Fencing].as_str()), (2, "one rule"));
        assert!(rules(&known, "cases/mine.toml", pair(0)).contains(&Rule::Deadline));
        assert_eq!(rules(&known, "not-mine.toml", pair(0)), [Rule::Expiry]);
    }

    #[test]
    fn a_baseline_excuses_one_rule_in_one_scenario_on_one_pair() {
        let mut known = Known::default();
        known.add_from_baseline("a/*", pair(0), Rule::Fencing);
        assert_eq!(rules(&known, "a/*", pair(0)), [Rule::Fencing]);
        assert_eq!(rules(&known, "a/*", pair(1)), []);
        assert_eq!(rules(&known, "a/b", pair(0)), []);
    }
}
