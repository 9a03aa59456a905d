//! `stored-before-answer`: a response that a client got, and that is to be kept, was already stored.
//!
//! A check is such a response that was sent within its lease. Where the store's calls are not seen,
//! it is one whose server was then killed, and that was asked for again.

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::Kind;
use crate::judge::case::{Case, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::{Claim, DoubleRun, Freed, KeyHistory, Vacancy};
use crate::judge::time::{Ms, span};
use crate::terms::{HARNESS, Rule};

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for key in keys {
        key.runs().for_each(|claim| check_the_wire(case, key, claim, log));
        log.report(key.double_runs().filter(|twice| died_answering(case, twice)).map(|twice| {
            let server = twice.first.request.server;
            let why = format!(
                ": its client had the response, which did not survive the death of server {server}"
            );
            twice.finding(case, Rule::StoredBeforeAnswer, &why)
        }));
        log.report(key.missed().filter(|it| found_nothing_stored(case, key, it)).map(|vacancy| {
            key.finding(case, Rule::StoredBeforeAnswer, vacancy, ", when its own client had it")
        }));
    }
}

/// Some call must have come back between the handler's end and the answer.
fn check_the_wire(case: &Case<'_>, key: &KeyHistory<'_>, claim: &Claim<'_>, log: &mut Log) {
    let request = claim.request;
    let Some(ended) = claim.ending.filter(|ending| ending.stores).map(|it| it.began) else {
        return;
    };
    // Leaving the key held for good is one way to keep a large response from running twice.
    if case.facts.gave_large_response(request) {
        return;
    }
    // A holder that a renewal has told of a lost lease has nothing left to store.
    let is_in_lease = match claim.lock {
        Some(lock) => lock.lost.is_none_or(|it| ended.at <= it.during.from),
        None => request.closed.at < claim.granted.from + case.lease - case.drift,
    };
    if request.outcome != Outcome::Own || request.server == HARNESS || !is_in_lease {
        return;
    }
    let saving = span(ended.at, request.closed.at);
    let waiver = case
        .failure(request.server, saving)
        .filter(|_| !case.had_reply(request, ended, request.closed));
    let is_asked_again = key.requests.last().is_some_and(|it| it.sent > request.closed);
    if case.sees_calls || is_asked_again && was_killed_answering(case, claim) {
        log.count_for(case, request, waiver);
    }
    if waiver.is_none() && case.is_answered_unconfirmed(request, ended) {
        let message = format!(
            "{request} {}, before the store had confirmed anything since its handler ended at {}",
            case.answer(request),
            Ms(ended.at),
        );
        let finding = Finding::new(Rule::StoredBeforeAnswer, request, request.closed, message)
            .because(Cause::AnswersFirst);
        // If the save is seen to follow, the record is right, and other bugs can still show on it.
        let finding =
            if case.stores_after_answer(request, ended) { finding } else { finding.corrupting() };
        log.report([finding.with_event(ended).timed_if(case.may_time_out(request.server, saving))]);
    }
}

fn died_answering(case: &Case<'_>, &DoubleRun { first, second }: &DoubleRun<'_, '_>) -> bool {
    let holder = first.request;
    holder.outcome == Outcome::Own
        && holder.closed.at <= second.granted.to
        && first.run.is_some_and(|run| run.replayed.is_none())
        && was_killed_answering(case, first)
}

fn was_killed_answering(case: &Case<'_>, claim: &Claim<'_>) -> bool {
    let holder = claim.request;
    claim.ending.is_some_and(|ending| {
        let answering = span(ending.began.at, case.operation_end(holder.server, holder.closed.at));
        case.allowed(holder.server).find(&[Kind::Killed], answering).is_some()
    })
}

/// Whether the request asked for a response that its client already had, and nobody had seen stored.
fn found_nothing_stored(case: &Case<'_>, key: &KeyHistory<'_>, vacancy: &Vacancy<'_>) -> bool {
    key.before(vacancy).is_some_and(|claim| {
        claim.freed().1 == Freed::Stored
            && claim.request.outcome == Outcome::Own
            && claim.run.is_some_and(|run| run.replayed.is_none_or(|at| at > vacancy.request.closed))
            // A call after the key's end cannot show that the response was never stored.
            && vacancy.has_asked_by(case, vacancy.due.min(claim.key_end.from))
    })
}
