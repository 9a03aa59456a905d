//! The second runs that break no rule, each with its cause. A lawful second run is still a second
//! charge, so reports count them, and a scenario can forbid them.

use super::Violation;
use super::allowance::Kind;
use super::case::Case;
use super::key::{Claim, KeyHistory};
use super::time::{Ms, Time, span};
use crate::history::RequestId;
use crate::terms::{Rule, SecondRunCause};

/// A request that ran though an equal one had already run under its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SecondRun {
    /// The request that had run last.
    pub first: RequestId,
    /// The request that ran again.
    pub second: RequestId,
    /// What made it lawful.
    pub cause: SecondRunCause,
    /// Whether the first handler was still running when the second started.
    pub overlapped: bool,
}

/// Leaves out the runs that `violations` object to.
pub(super) fn find(
    case: &Case<'_>,
    keys: &[KeyHistory<'_>],
    violations: &[Violation],
) -> Vec<SecondRun> {
    let is_unlawful = |claim: &Claim<'_>| {
        let mut wrong = violations.iter().filter(|it| it.rule.is_correctness());
        let started = case.resolved(claim.request).event;
        wrong.any(|it| it.events.last() == Some(&started))
    };
    let mut found = Vec::new();
    // After one double run, nothing is known of why the key's other runs took place.
    for key in keys.iter().filter(|key| key.double_runs().next().is_none()) {
        let mut runs = Vec::from_iter(key.runs());
        runs.sort_by_key(|claim| case.resolved(claim.request));
        for (index, &second) in runs.iter().enumerate().filter(|(_, it)| !is_unlawful(it)) {
            let first = runs[..index].iter().rfind(|first| first.is_for(second.request));
            found.extend(first.map(|first| second_run(case, first, second)));
        }
    }
    found
}

fn second_run(case: &Case<'_>, first: &Claim<'_>, second: &Claim<'_>) -> SecondRun {
    // A holder that was held up before its handler started runs after its successor.
    let (loser, taker) =
        if first.gone() > second.granted.to { (second, first) } else { (first, second) };
    let stopped = first.run.and_then(|run| run.ended.or(run.abandoned));
    SecondRun {
        first: first.request.id,
        second: second.request.id,
        cause: cause(case, loser, taker.granted.to),
        overlapped: stopped.is_none_or(|stopped| stopped > case.resolved(second.request)),
    }
}

/// Why `claim` no longer held its key at `taken`. Of several causes, the surest is given.
fn cause(case: &Case<'_>, claim: &Claim<'_>, taken: Time) -> SecondRunCause {
    use SecondRunCause::*;
    let (request, allowed) = (claim.request, case.allowed(claim.request.server));
    let has_ended = claim.run.and_then(|run| run.ended).is_some_and(|ended| ended.at <= taken);
    let has_thrown = has_ended && claim.run.is_some_and(|run| run.response.is_none());
    let ending = claim.ending.filter(|_| has_ended);
    let is_stored = ending.is_some_and(|it| it.stores && it.is_sure() && it.window.to <= taken);
    let (is_expired, is_wiped) = (claim.key_end.from <= taken, claim.wiped() <= taken);
    let held = span(claim.granted.from, taken.max(claim.granted.from));
    let unanswered = span(held.from, held.to.min(request.closed.at + case.hop).max(held.from));
    let suffered = |kinds, window| allowed.lasting(kinds, window).next().is_some();
    let lock_loss = claim.lock.and_then(|lock| lock.lost).filter(|it| it.during.from <= taken);
    match ending {
        _ if is_stored && is_expired => KeyExpired,
        _ if is_stored && is_wiped => DataLoss,
        _ if has_thrown => HandlerThrew,
        None if lock_loss.is_some_and(|loss| loss.kind != Kind::Killed) => LockLost,
        Some(ending) if !ending.stores => Released,
        _ if is_wiped && claim.lease_end.from > taken => DataLoss,
        _ if claim.lost_write.is_some_and(|loss| loss.during.from <= taken) => DataLoss,
        _ if suffered(&[Kind::Down], unanswered) => HolderDied,
        _ if lock_loss.is_some() => SaveFailed,
        _ if suffered(&[Kind::Paused], unanswered) => HolderPaused,
        Some(ending) if !ending.is_sure() || ending.began.at < claim.lease_end.from => SaveFailed,
        _ if claim.lapses.is_some() && suffered(Kind::SETBACKS, held) => RenewalFailed,
        _ if is_expired && claim.key_end.from <= claim.lease_end.from => KeyExpired,
        _ => LeaseEnded,
    }
}

/// One violation for each of `second_runs` that the scenario forbids.
pub(super) fn forbidden(case: &Case<'_>, second_runs: &[SecondRun]) -> Vec<Violation> {
    let violation = |run: &SecondRun| {
        let [first, second] = [run.first, run.second].map(|id| &case.facts.requests[id as usize]);
        let [began, again] = [first, second].map(|request| case.resolved(request));
        Violation {
            rule: Rule::Expectation,
            message: format!(
                "{second} ran at {}, after {first} had run at {}. The rules allow that \
                 (`{}`), but this scenario forbids such a second run",
                Ms(again.at),
                Ms(began.at),
                run.cause,
            ),
            requests: vec![run.second, run.first],
            events: vec![began.event, again.event],
            beyond_specification: false,
            rests_on_timing: false,
            known: None,
            causes: Vec::new(),
            suspect_calls: Vec::new(),
        }
    };
    let is_forbidden = |run: &&SecondRun| case.setup.forbidden_second_runs.contains(&run.cause);
    second_runs.iter().filter(is_forbidden).map(violation).collect()
}
