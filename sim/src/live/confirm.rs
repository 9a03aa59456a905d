//! Decides whether a live judgement stands, or whether the machine may be to blame.
//!
//! A wrong outcome convicts at once. Lateness convicts only when the same rule fails twice.

use std::collections::BTreeSet;

use crate::history::{History, What};
use crate::judge::{Judgement, Verdict, Violation, judge};
use crate::terms::Rule;

const MAX_TRIES: usize = 3;

/// Judges a live run. The harness's own stalls clear a late server of blame, but prove nothing for
/// it: on a busy enough machine they would let one that only polls pass.
pub(super) fn judge_warily(history: &History) -> Judgement {
    let mut judgement = judge(history);
    let mut unexcused = history.clone();
    unexcused.events.retain(|event| !matches!(event.what, What::Stalled { .. }));
    if matches!(judgement.verdict, Verdict::Pass | Verdict::Known)
        && unexcused.events.len() < history.events.len()
        && let Some(late) = judge(&unexcused).violations.iter().find(|late| late.known.is_none())
    {
        let Violation { rule, message, .. } = late;
        judgement.verdict = Verdict::Inconclusive;
        judgement.reason = Some(format!("the machine was too busy to judge {rule}: {message}"));
    }
    judgement
}

/// What a case's earlier tries showed.
#[derive(Debug, Default)]
pub(super) struct Record {
    tries: usize,
    suspected: BTreeSet<Rule>,
}

impl Record {
    /// Counts a try that gave no judgement, and says whether another is due.
    pub fn may_retry(&mut self) -> bool {
        self.tries += 1;
        self.tries < MAX_TRIES
    }

    /// The judgement that stands, or `None` if the case has to be played again.
    pub fn weigh(&mut self, mut judgement: Judgement) -> Option<Judgement> {
        let stands = |violation: &Violation| {
            !violation.rests_on_timing
                || violation.known.is_some()
                || self.suspected.contains(&violation.rule)
        };
        let doubtful: Vec<Violation>;
        (judgement.violations, doubtful) = judgement.violations.into_iter().partition(stands);
        self.suspected.extend(doubtful.iter().map(|violation| violation.rule));
        if judgement.violations.iter().any(|violation| violation.known.is_none()) {
            return Some(judgement);
        }
        if let Some(Violation { rule, message, .. }) = doubtful.first() {
            judgement.verdict = Verdict::Inconclusive;
            judgement.reason = Some(format!("{rule} failed in one try of {MAX_TRIES}: {message}"));
        }
        (judgement.verdict != Verdict::Inconclusive || !self.may_retry()).then_some(judgement)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATE_WAKE: (Rule, bool) = (Rule::PromptWake, true);
    const LATE_POLL: (Rule, bool) = (Rule::PollBound, true);
    const LATE_ANSWER: (Rule, bool) = (Rule::Deadline, true);
    const DOUBLE_RUN: (Rule, bool) = (Rule::RunOnce, false);

    fn judged(verdict: Verdict, broken: &[(Rule, bool)]) -> Judgement {
        let violation = |&(rule, rests_on_timing): &(Rule, bool)| Violation {
            rule,
            message: String::new(),
            requests: Vec::new(),
            events: Vec::new(),
            beyond_specification: false,
            rests_on_timing,
            known: None,
        };
        let (violations, waits, situations) =
            (broken.iter().map(violation).collect(), Vec::new(), BTreeSet::new());
        Judgement {
            verdict,
            reason: None,
            violations,
            checks: Default::default(),
            waits,
            situations,
        }
    }

    /// The verdict and the rules that stand after `tries`, all of which must be needed.
    fn after(tries: &[&[(Rule, bool)]]) -> (Verdict, Vec<Rule>) {
        let mut record = Record::default();
        let mut weighed = Vec::from_iter(tries.iter().map(|broken| {
            record.weigh(judged(
                if broken.is_empty() { Verdict::Pass } else { Verdict::Fail },
                broken,
            ))
        }));
        let last = weighed.pop().flatten().expect("the last try settles it");
        assert!(weighed.iter().all(Option::is_none));
        (last.verdict, last.violations.iter().map(|violation| violation.rule).collect())
    }

    #[test]
    fn a_wrong_outcome_convicts_at_once_and_alone() {
        assert_eq!(after(&[&[DOUBLE_RUN, LATE_WAKE]]), (Verdict::Fail, vec![Rule::RunOnce]));
    }

    #[test]
    fn lateness_convicts_only_under_the_same_rule_twice() {
        assert_eq!(after(&[&[LATE_WAKE], &[]]), (Verdict::Pass, vec![]));
        let twice = after(&[&[LATE_WAKE], &[LATE_POLL, LATE_WAKE]]);
        assert_eq!(twice, (Verdict::Fail, vec![Rule::PromptWake]));
        let never_alike = after(&[&[LATE_WAKE], &[LATE_POLL], &[LATE_ANSWER]]);
        assert_eq!(never_alike, (Verdict::Inconclusive, vec![]));
    }

    #[test]
    fn an_inconclusive_run_gets_three_tries() {
        let mut record = Record::default();
        let tries = [(); 3].map(|()| record.weigh(judged(Verdict::Inconclusive, &[])).is_some());
        assert_eq!(tries, [false, false, true]);
    }
}
