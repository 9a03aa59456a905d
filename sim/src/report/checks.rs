//! Counts of the checks that the judge made and waived, and how reports spell them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Report;
use super::tally::add_counts;
use super::text::{counted, number, plain, some_of};
use crate::judge::Checks;
use crate::terms::Rule;

/// Each column's heading, and whether it holds figures.
pub(super) const CHECK_COLUMNS: [(&str, bool); 4] =
    [("rule", false), ("made", true), ("waived", true), ("waived for", false)];

/// The checks of one run or of many, by rule. The rules and the causes of waivers are fixed lists,
/// so its size does not grow with the number of runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct CheckCounts(pub BTreeMap<Rule, Checks>);

impl CheckCounts {
    pub fn add(&mut self, more: &BTreeMap<Rule, Checks>) {
        for (&rule, checks) in more {
            add(self.0.entry(rule).or_default(), checks);
        }
    }

    pub fn made(&self, rule: Rule) -> u64 {
        self.0.get(&rule).map_or(0, |checks| checks.made)
    }

    /// The sum over all rules.
    pub fn total(&self) -> Checks {
        let mut total = Checks::default();
        self.0.values().for_each(|checks| add(&mut total, checks));
        total
    }

    /// `12 checks made, 3 waived`
    pub fn summary(&self) -> String {
        let total = self.total();
        format!("{} made, {} waived", counted(total.made, "check"), number(waived(&total)))
    }

    /// `run-once 2; survives 4 (waived: 1 for kill-server)`
    pub fn by_rule(&self) -> String {
        let of_rule = |(rule, checks): (&Rule, &Checks)| match waived(checks) {
            0 => format!("{rule} {}", number(checks.made)),
            _ => format!("{rule} {} (waived: {})", number(checks.made), causes(checks, usize::MAX)),
        };
        Vec::from_iter(self.0.iter().map(of_rule)).join("; ")
    }

    /// The cells under [`CHECK_COLUMNS`]: a row for each rule, and one for the total.
    pub fn rows(&self) -> Vec<[String; 4]> {
        let row = |name: &str, checks: &Checks| {
            let (made, waived) = (number(checks.made), number(waived(checks)));
            [name.to_owned(), made, waived, causes(checks, usize::MAX)]
        };
        let of_rules = self.0.iter().map(|(rule, checks)| row(rule.name(), checks));
        of_rules.chain([row("total", &self.total())]).collect()
    }
}

fn add(sum: &mut Checks, more: &Checks) {
    sum.made += more.made;
    add_counts(&mut sum.waived, more.waived.clone());
}

/// How many were waived, for any cause.
pub(super) fn waived(checks: &Checks) -> u64 {
    checks.waived.values().sum()
}

/// `3 for stop-database, 1 for kill-server`: the `limit` commonest causes of waivers.
pub(super) fn causes(checks: &Checks, limit: usize) -> String {
    let mut causes = Vec::from_iter(&checks.waived);
    causes.sort_by_key(|&(_, &count)| Reverse(count));
    let cause =
        |(cause, &count): (&String, &u64)| format!("{} for {}", number(count), plain(cause));
    some_of(&Vec::from_iter(causes.into_iter().map(cause)), limit)
}

impl Report {
    /// The checks of all runs, or `None` if none was recorded because an older idemlab saved them.
    pub(super) fn checks(&self) -> Option<CheckCounts> {
        self.tallies.total().recorded_checks().cloned()
    }

    /// Whether some of it comes from an idemlab that did not count checks.
    pub(super) fn lacks_checks(&self) -> bool {
        self.runs_without_checks() > 0 || self.results.0.iter().any(|it| it.checks.is_none())
    }

    pub(super) fn runs_without_checks(&self) -> u64 {
        let total = self.tallies.total();
        total.runs.saturating_sub(total.runs_with_checks)
    }

    /// What to say in place of the promises that were not tested, if those cannot be known.
    pub(super) fn unrecorded_checks_line(&self) -> Option<String> {
        let runs = match self.runs_without_checks() {
            0 => "the scenarios".to_owned(),
            runs => format!("the {}", counted(runs, "run")),
        };
        self.lacks_checks().then(|| {
            format!(
                "Checks were not recorded for {runs} that an older idemlab saved, \
                 so this report cannot say which promises were tested there."
            )
        })
    }
}
