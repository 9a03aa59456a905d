//! Judges a soak, which is played only once and may not have reached its end.

use std::collections::BTreeMap;

use crate::history::History;
use crate::judge::{Judgement, Verdict, Violation, judge};
use crate::live::fleet::Fleet;
use crate::live::{Case, LiveError};
use crate::report::{Replays, Report};
use crate::terms::Rule;

/// In many thousands of requests a few are late on any machine. A rule's lateness is put down to
/// that while it shows in no more than this many checks, or in no more than this share of them.
const RARE_COUNT: u64 = 3;
const RARE_PERCENT: u64 = 2;

/// Adds what `fleet` has `performed` to `report`, and passes on the error that ended it.
pub(super) fn add_run(
    fleet: &Fleet<'_>,
    case: &Case,
    performed: Result<History, LiveError>,
    report: &mut Report,
) -> Result<(), LiveError> {
    let (history, ending) = match performed {
        Ok(history) => (history, Ok(())),
        Err(error) => (fleet.history_so_far(case), Err(error)),
    };
    let mut judgement = judge(&history);
    let late = match &ending {
        Ok(()) => set_lateness_aside(&mut judgement),
        Err(error) => {
            if matches!(error, LiveError::Shortage(_)) {
                judgement.violations.clear();
            }
            keep_only_certainties(&mut judgement);
            Vec::new()
        }
    };
    if !late.is_empty() {
        let suspect = Judgement { verdict: Verdict::Fail, violations: late, ..judgement.clone() };
        report.add_not_reproduced(fleet.run(case, suspect, history.clone()), Replays::default());
    }
    report.add(fleet.run(case, judgement, history));
    ending
}

/// Lateness convicts only if it shows twice. So it is taken out, and if there is much of it the soak
/// is inconclusive.
fn set_lateness_aside(judgement: &mut Judgement) -> Vec<Violation> {
    let is_late = |it: &mut Violation| it.rests_on_timing && it.known.is_none();
    let late = Vec::from_iter(judgement.violations.extract_if(.., is_late));
    if late.is_empty() {
        return late;
    }
    let mut counts = BTreeMap::<Rule, u64>::new();
    late.iter().for_each(|violation| *counts.entry(violation.rule).or_default() += 1);
    let made = |rule| judgement.checks.get(&rule).map_or(0, |checks| checks.made);
    let is_common =
        |it: &&Violation| counts[&it.rule] > RARE_COUNT.max(made(it.rule) * RARE_PERCENT / 100);
    let doubt = late.iter().find(is_common).map(|Violation { rule, message, .. }| {
        format!(
            "{rule} was late in {} of {} checks, which a busy machine can cause: {message}",
            counts[rule],
            made(*rule)
        )
    });
    conclude(judgement, doubt);
    late
}

/// A history that breaks off has requests that were never answered, and servers never got back.
fn keep_only_certainties(judgement: &mut Judgement) {
    judgement.violations.retain(|it| !it.rests_on_timing && it.rule != Rule::Survives);
    conclude(judgement, Some("an error ended the soak before it had settled".to_owned()));
}

/// Sets the verdict from the violations that are left.
fn conclude(judgement: &mut Judgement, doubt: Option<String>) {
    let of_violation =
        |it: &Violation| if it.known.is_some() { Verdict::Known } else { Verdict::Fail };
    let verdicts = judgement.violations.iter().map(of_violation);
    let doubted = doubt.is_some().then_some(Verdict::Inconclusive);
    judgement.verdict = verdicts.chain(doubted).max().unwrap_or(Verdict::Pass);
    judgement.reason = doubt.filter(|_| judgement.verdict == Verdict::Inconclusive);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample::failed;

    fn verdict(late: usize, wrong: usize) -> (Verdict, usize) {
        let mut judgement = failed("soak", Rule::PollBound, 0).judgement;
        let violation = judgement.violations.remove(0);
        let copies = |count, rests_on_timing| {
            std::iter::repeat_n(Violation { rests_on_timing, ..violation.clone() }, count)
        };
        judgement.violations = copies(late, true).chain(copies(wrong, false)).collect();
        judgement.checks.entry(Rule::PollBound).or_default().made = 1_000;
        let listed = set_lateness_aside(&mut judgement).len();
        (judgement.verdict, listed)
    }

    #[test]
    fn rare_lateness_is_only_listed_and_hides_no_wrong_outcome() {
        assert_eq!(verdict(20, 0), (Verdict::Pass, 20));
        assert_eq!(verdict(21, 0), (Verdict::Inconclusive, 21));
        assert_eq!(verdict(21, 1), (Verdict::Fail, 21));
    }
}
