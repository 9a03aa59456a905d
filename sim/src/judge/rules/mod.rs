//! One checker for each rule. Each reads the case and its keys, and writes to a [`Log`] what it
//! checked, what an allowance made it waive, and what it found. None knows of the others' results,
//! but for `linearizable`, which looks only where they found nothing.

mod bounded_connections;
mod bounded_load;
mod deadline;
mod exactly_once;
mod expiry;
mod fail_closed;
mod fencing;
mod frees_refused;
mod honest_conflict;
mod isolation;
mod keeps_response;
mod key_independence;
mod key_syntax;
mod layout;
mod linearizable;
mod mismatch;
mod poll_bound;
mod prompt_wake;
mod recovery;
mod resumes;
mod run_once;
mod sheds_load;
mod stored_before_answer;
mod survives;
mod takeover;
mod true_replay;
mod unhindered;

use std::collections::BTreeMap;

use super::Checks;
use super::allowance::Allowance;
use super::case::{Case, Exchange};
use super::finding::Finding;
use super::key::KeyHistory;
use crate::terms::Rule;

type Checker = for<'c> fn(&'c Case<'c>, &[KeyHistory<'c>], &mut Log);

/// From the particular to the general: where two rules object to one event, the first is told.
const CHECKERS: [(Rule, Checker); 27] = [
    (Rule::ExactlyOnce, exactly_once::check),
    (Rule::KeySyntax, key_syntax::check),
    (Rule::FailClosed, fail_closed::check),
    (Rule::Isolation, isolation::check),
    (Rule::Expiry, expiry::check),
    (Rule::Fencing, fencing::check),
    (Rule::Mismatch, mismatch::check),
    (Rule::Takeover, takeover::check),
    (Rule::StoredBeforeAnswer, stored_before_answer::check),
    (Rule::KeepsResponse, keeps_response::check),
    (Rule::FreesRefused, frees_refused::check),
    (Rule::RunOnce, run_once::check),
    (Rule::TrueReplay, true_replay::check),
    (Rule::Unhindered, unhindered::check),
    (Rule::HonestConflict, honest_conflict::check),
    (Rule::Linearizable, linearizable::check),
    (Rule::KeyIndependence, key_independence::check),
    (Rule::Survives, survives::check),
    (Rule::PollBound, poll_bound::check),
    (Rule::Recovery, recovery::check),
    (Rule::PromptWake, prompt_wake::check),
    (Rule::Deadline, deadline::check),
    (Rule::Layout, layout::check),
    (Rule::BoundedLoad, bounded_load::check),
    (Rule::BoundedConnections, bounded_connections::check),
    (Rule::Resumes, resumes::check),
    (Rule::ShedsLoad, sheds_load::check),
];

/// What the rules made of a run.
pub(super) struct Log {
    /// The one whose checker is running.
    rule: Rule,
    pub findings: Vec<Finding>,
    pub checks: BTreeMap<Rule, Checks>,
    /// Why a rule could not be decided.
    pub doubt: Option<String>,
}

impl Log {
    /// Counts a check: the situation that the rule is about arose. With a `waiver`, the subject
    /// could not have failed it.
    fn count(&mut self, waiver: Option<Allowance>) {
        let checks = self.checks.entry(self.rule).or_default();
        let Some(Allowance { kind, cause, .. }) = waiver else { return checks.made += 1 };
        assert!(kind.relaxes(self.rule), "the table does not let `{kind}` relax `{}`", self.rule);
        *checks.waived.entry(cause.to_string()).or_default() += 1;
    }

    /// Counts a check on `request`, unless it is a probe: every run ends with those, so they must not
    /// make a scenario seem to have reached its rule.
    fn count_for(&mut self, case: &Case<'_>, request: &Exchange<'_>, waiver: Option<Allowance>) {
        if !case.is_probe(request) {
            self.count(waiver);
        }
    }

    fn report(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
    }
}

pub(super) fn apply<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>]) -> Log {
    let mut log =
        Log { rule: CHECKERS[0].0, findings: Vec::new(), checks: BTreeMap::new(), doubt: None };
    for (rule, check) in CHECKERS {
        log.rule = rule;
        check(case, keys, &mut log);
    }
    log
}
