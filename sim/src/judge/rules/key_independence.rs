//! `key-independence`: while one record is locked or unreadable, a request with a new key starts, and
//! is answered after its run, within `isolates_keys_within`.
//!
//! A check is such a request. The allowances that the bad record earns do not count here.

use super::Log;
use super::survives::has_failed;
use crate::judge::Cause;
use crate::judge::allowance::{self, Allowance, Kind};
use crate::judge::case::{Case, Closing, Exchange, Injection};
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Moment, Ms, Span, Time, micros, span};
use crate::terms::Rule;

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for fault in case.facts.faults.iter().filter(|fault| fault.plan.kind.acts_on_a_record()) {
        let Some((began, Some(owner))) = fault.hits.first().map(|hit| (hit.at, hit.about)) else {
            continue;
        };
        let (owner, in_force) = (&case.facts.requests[owner as usize], span(began, fault.ended));
        for key in keys {
            // With no duplicate in its time, nothing but the store can keep it waiting.
            if let [request, later @ ..] = &key.requests[..]
                && later.first().is_none_or(|next| next.sent > request.closed)
                && request.family != owner.family
                && request.life().meets(in_force)
            {
                check_request(case, keys, request, (fault, owner), log);
            }
        }
    }
}

fn check_request(
    case: &Case<'_>,
    keys: &[KeyHistory<'_>],
    request: &Exchange<'_>,
    (fault, owner): (&Injection<'_>, &Exchange<'_>),
    log: &mut Log,
) {
    let Some(limit) = case.load_limits(request.server).isolates_keys_within.map(micros) else {
        return;
    };
    let run = case.run_of(request);
    if request.closing == Closing::Disconnected || run.is_some_and(|run| run.response.is_none()) {
        return;
    }
    let may_fail = [Kind::Down, Kind::BackOff, Kind::Overloaded];
    let waiver = other_setbacks(case, request, &may_fail, request.life()).next();
    log.count_for(case, request, waiver);
    if waiver.is_some() {
        return;
    }
    let late = |what: &str, from: Time, at: Moment| {
        let due = due(case, request, from, limit);
        (at.at > due).then(|| (format!("{what} at {}, not by {}", Ms(at.at), Ms(due)), at))
    };
    let is_failure = has_failed(case, keys, request);
    let trouble = late("got past its claim", request.arrived(), case.resolved(request))
        .or_else(|| late("was answered", run?.ended?.at, request.closed))
        .map(|(what, at)| (what, at, Cause::WaitsForAnotherKey))
        .or_else(|| {
            is_failure.then(|| (case.answer(request), request.closed, Cause::FailsWithAnotherKey))
        });
    log.report(trouble.map(|(what, at, cause)| {
        let kind = fault.plan.kind;
        let message =
            format!("{request} {what}, though `{kind}` was only on the key of `{}`", owner.name);
        Finding::new(Rule::KeyIndependence, request, at, message)
            .because(cause)
            .timed_if(cause == Cause::WaitsForAnotherKey)
            .beyond_if(true)
    }));
}

fn other_setbacks(
    case: &Case<'_>,
    request: &Exchange<'_>,
    kinds: &[Kind],
    window: Span,
) -> impl Iterator<Item = Allowance> {
    let is_other = |it: &Allowance| !matches!(it.cause, allowance::Cause::Fault(kind) if kind.acts_on_a_record());
    case.allowed(request.server).lasting(kinds, window).filter(is_other)
}

/// When a store operation that began at `start` must be over. It may be made twice, in a batch and
/// then alone, and any other setback starts the count again.
fn due(case: &Case<'_>, request: &Exchange<'_>, mut start: Time, limit: Time) -> Time {
    loop {
        let window = span(start, start + limit + 2 * case.operation_time(request.server, start));
        match other_setbacks(case, request, Kind::SETBACKS, window).map(|it| it.during.to).max() {
            Some(end) if end < case.end.at => start = end + 1,
            Some(_) => return case.end.at,
            None => return window.to + case.allowed(request.server).total(Kind::Paused, window),
        }
    }
}
