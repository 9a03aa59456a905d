//! `poll-bound`: whatever the notifier does, a waiter learns of an ending by its next poll.
//!
//! A check is a request that was waiting when the run that it repeats ended.

use super::Log;
use crate::history::Fate;
use crate::judge::Cause;
use crate::judge::allowance::Kind;
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, KeyHistory};
use crate::judge::time::{Ms, micros, span};
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for key in keys {
        key.requests.iter().for_each(|request| count(case, key, request, log));
        log.report(key.missed().filter(|vacancy| vacancy.is_overdue).map(|vacancy| {
            let behaviour = case.behaviour(vacancy.request.server);
            let max_poll = Ms(micros(behaviour.max_poll));
            let why = match behaviour.holds_a_lock() {
                true => format!("; a waiter must get a free lock within {max_poll}"),
                false => {
                    format!(" (`max_poll` is {max_poll})")
                }
            };
            key.finding(case, Rule::PollBound, vacancy, &why)
        }));
        let leased = key.runs().filter(|claim| claim.lock.is_none());
        log.report(leased.filter_map(|claim| outwaited_itself(case, key, claim)));
    }
}

fn count(case: &Case<'_>, key: &KeyHistory<'_>, request: &Exchange<'_>, log: &mut Log) {
    let Some((claim, ending)) = key.awaited(case, request) else { return };
    let (server, waiting) = (request.server, case.waiting(request));
    if claim.lost() > ending.began.at && (ending.stores || case.behaviour(server).waiter_takes_over)
    {
        let failed = case.failure(server, waiting).filter(|_| request.outcome == Outcome::Error);
        log.count(ending.doubt.or(case.down(server, waiting)).or(case.left(request)).or(failed));
    }
}

/// A request that lost one reply, got through to the store again, and yet sat out a whole lease.
fn outwaited_itself(case: &Case<'_>, key: &KeyHistory<'_>, claim: &Claim<'_>) -> Option<Finding> {
    let (request, started) = (claim.request, claim.run?.started);
    let waited = span(request.arrived().min(started.at), started.at);
    let is_alone = || {
        key.present(span(waited.from, started.at - 1)).all(|other| other.request.id == request.id)
    };
    let held_up =
        || case.allowed(request.server).find(&[Kind::Paused, Kind::Slow, Kind::Overloaded], waited);
    if waited.length() < case.lease - case.drift || !is_alone() || held_up().is_some() {
        return None;
    }
    let mut failures = case.calls_for(request, waited).filter(|call| !call.is_replied());
    let (Some((lost, Fate::ReplyLost)), None) = (failures.next()?.ended, failures.next()) else {
        return None;
    };
    let before_the_last_try =
        span(lost.at, started.at - case.operation_time(request.server, started.at));
    let mut later = case.calls_for(request, before_the_last_try).filter(|call| call.is_replied());
    let retry = later.find(|call| call.about.is_some() && call.sent > lost)?.sent;
    let message = format!(
        "{request} ran only at {}, though it was alone on its key and reached the store at {}; \
         the reply to its claim was lost at {}",
        Ms(started.at),
        Ms(retry.at),
        Ms(lost.at),
    );
    Some(
        Finding::new(Rule::PollBound, request, started, message)
            .because(Cause::LosesToItself)
            .with_event(lost)
            .timed()
            .beyond_if(true),
    )
}
