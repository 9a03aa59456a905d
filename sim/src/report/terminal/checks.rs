//! What was checked and what was not, in a few lines.

use super::screen::{BOLD, DIM, Screen};
use super::{MAX_NAMES, MAX_REASONS};
use crate::judge::Checks;
use crate::report::Report;
use crate::report::checks::{CHECK_COLUMNS, causes, waived};
use crate::report::text::{counted, number, some_of};
use crate::report::untested::abridged;
use crate::terms::Rule;

const RULES_ACROSS: usize = 3;
/// With more rules than this that waived a check, the causes are given for all of them together.
const MAX_RULES_WITH_CAUSES: usize = 4;
const MAX_CAUSES: usize = 4;
const MAX_REASONS_OF_A_RULE: usize = 3;

impl Screen<'_> {
    pub fn checks(&mut self, report: &Report) {
        let Some(counts) = report.checks().filter(|counts| !counts.0.is_empty()) else { return };
        self.line(0, self.paint(BOLD, &counts.summary()));
        let rules = Vec::from_iter(&counts.0);
        let waiving = Vec::from_iter(rules.iter().filter(|(_, checks)| waived(checks) > 0));
        let columns = &CHECK_COLUMNS[..if waiving.is_empty() { 2 } else { 3 }];
        let cells = |&(rule, checks): &(&Rule, &Checks)| {
            let cells = [rule.to_string(), number(checks.made), number(waived(checks))];
            cells.into_iter().take(columns.len())
        };
        let down = rules.len().div_ceil(RULES_ACROSS);
        let row = |first| rules[first..].iter().step_by(down).flat_map(cells).collect();
        self.table(&columns.repeat(rules.len().div_ceil(down)), (0..down).map(row).collect());
        if waiving.len() > MAX_RULES_WITH_CAUSES {
            self.line(2, format!("Waived: {}", causes(&counts.total(), MAX_CAUSES)));
        } else {
            for (rule, checks) in waiving {
                self.line(2, format!("Waived under {rule}: {}", causes(checks, MAX_CAUSES)));
            }
        }
        self.gap();
    }

    /// One line for what was checked and what was not.
    pub fn checks_in_brief(&mut self, report: &Report) {
        let untested = Vec::from_iter(report.untested().iter().map(|it| it.rule.to_string()));
        let untested = (!untested.is_empty())
            .then(|| format!("not tested: {}", some_of(&untested, MAX_NAMES)));
        let parts = report.checks().map(|counts| counts.summary()).into_iter().chain(untested);
        let line = Vec::from_iter(parts.chain(report.unrecorded_checks_line())).join("; ");
        self.field(0, "checks", Some(&line));
    }

    pub fn untested(&mut self, report: &Report) {
        let untested = report.untested();
        if !untested.is_empty() {
            self.heading(
                &self.paint(BOLD, "NOT TESTED"),
                &counted(untested.len() as u64, "promise"),
            );
        }
        let (spelt_out, rest) = abridged(untested);
        for it in spelt_out {
            self.line(2, format!("{}: {}", self.paint(BOLD, it.rule.name()), it.rule.about()));
            let reasons = it.reasons();
            for reason in reasons.iter().take(MAX_REASONS_OF_A_RULE) {
                self.line(4, self.paint(DIM, reason));
            }
            self.left_out(reasons.len(), MAX_REASONS_OF_A_RULE, "more reason");
        }
        rest.into_iter().for_each(|line| self.line(2, line));
        report.unrecorded_checks_line().into_iter().for_each(|line| self.line(0, line));
        self.gap();
    }

    pub fn partly_tested(&mut self, report: &Report) {
        let groups = report.partly_tested();
        if !groups.is_empty() {
            let aside = "the subject's profile or traffic ruled out some scenarios";
            self.heading(&self.paint(BOLD, "PARTLY TESTED"), aside);
        }
        groups.iter().take(MAX_REASONS).for_each(|group| self.line(2, group.line()));
        self.left_out(groups.len(), MAX_REASONS, "more reason");
        self.gap();
    }
}
