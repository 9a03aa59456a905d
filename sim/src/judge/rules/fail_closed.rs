//! `fail-closed`: no handler starts for a request whose server cannot know that it holds the key.
//!
//! A check is a request that came, or waited, while a fault was on its server's way to the store.

use super::Log;
use crate::history::Fate;
use crate::judge::Cause;
use crate::judge::case::{Case, Exchange, Injection};
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Moment, Ms, span};
use crate::terms::{FaultKind, HARNESS, Rule};

pub(super) fn check<'c>(case: &'c Case<'c>, _: &[KeyHistory<'c>], log: &mut Log) {
    let on_store =
        Vec::from_iter(case.facts.faults.iter().filter(|it| it.is_on_store(case.setup.pair)));
    for request in
        case.facts.requests.iter().filter(|it| it.identity.is_some() && it.server != HARNESS)
    {
        let waiting = case.waiting(request);
        let is_in_its_way = |fault: &&Injection<'_>| {
            fault.plan.targets(request.server)
                && fault.began.is_some_and(|began| span(began.at, fault.ended).meets(waiting))
        };
        if on_store.iter().any(is_in_its_way) {
            log.count_for(case, request, None);
        }
        log.report(
            unprotected(case, &on_store, request).or_else(|| on_a_late_claim(case, request)),
        );
    }
}

fn unprotected(
    case: &Case<'_>,
    faults: &[&Injection<'_>],
    request: &Exchange<'_>,
) -> Option<Finding> {
    let started = case.run_of(request)?.started;
    let why = match faults.iter().find(|fault| bars_writes(case, fault, request, started)) {
        Some(fault) => {
            format!(
                "`{}` had kept its server from writing to the store all that time",
                fault.plan.kind
            )
        }
        None if case.sees_calls && !was_told(case, request, started) => {
            "none of its server's store calls had succeeded since".to_owned()
        }
        None => return None,
    };
    let message = format!("{request} ran at {}, though {why}", Ms(started.at));
    Some(
        Finding::new(Rule::FailClosed, request, started, message)
            .because(Cause::FailsOpen)
            .corrupting(),
    )
}

/// The only reply that the server had was a whole lease in coming, so it says nothing of who holds
/// the key now.
fn on_a_late_claim(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let confirms = case.behaviour(request.server).confirms_late_claims;
    let started = case.run_of(request).filter(|_| confirms)?.started;
    let mut replied = case.calls_for(request, case.waiting(request)).filter_map(|call| {
        let (ended, _) = call.ended.filter(|&(ended, _)| call.is_replied() && ended < started)?;
        Some((call.sent, ended))
    });
    let (sent, ended) = replied.next().filter(|_| replied.next().is_none())?;
    let took = ended.at - sent.at;
    let message = format!(
        "{request} ran at {} on a claim whose reply took {}, though its lease was {}",
        Ms(started.at),
        Ms(took),
        Ms(case.lease),
    );
    let finding = || {
        Finding::new(Rule::FailClosed, request, started, message)
            .because(Cause::LateClaim)
            .with_event(ended)
    };
    (took > case.lease + case.drift).then(|| finding().beyond_if(true).timed())
}

/// Whether or not the fault hit: a server that tried no write holds no key either.
fn bars_writes(
    case: &Case<'_>,
    fault: &Injection<'_>,
    request: &Exchange<'_>,
    started: Moment,
) -> bool {
    use FaultKind::*;
    let plan = fault.plan;
    let is_total = match plan.kind {
        // A store that refuses writes still grants an advisory lock, which is all the claim there is.
        kind if kind.is_refusal() && case.behaviour(request.server).holds_a_lock() => {
            plan.times.is_none() && plan.nth.is_none() && was_refused(case, fault, request)
        }
        RefuseWrites | SerializationFailure | HoldCalls | CutBeforeWrite => {
            plan.times.is_none() && plan.nth.is_none()
        }
        // A database takes time to stop and serves before the fault ends, so calls tell better.
        StopDatabase => !case.sees_calls && !fault.hits.is_empty(),
        _ => false,
    };
    let Some(began) = fault.began.filter(|&began| began < request.sent) else { return false };
    is_total
        && plan.targets(request.server)
        && fault.ended > started.at
        && !shares_a_try(case, request, began, started)
}

/// Whether `fault` hit a call that can only have been `request`'s, before it ran.
fn was_refused(case: &Case<'_>, fault: &Injection<'_>, request: &Exchange<'_>) -> bool {
    let waiting = case.waiting(request);
    fault.hit_during(request.server, waiting) && case.is_alone(request.server, waiting)
}

fn was_told(case: &Case<'_>, request: &Exchange<'_>, started: Moment) -> bool {
    case.had_reply(request, request.sent, started)
        || shares_a_try(case, request, request.sent, started)
}

/// Whether a call that was sent `before` can have won the key for `request`:
/// 1. `a` sends a claim, and its client leaves.
/// 2. `b` comes to the same server with the same key, and joins that try.
/// 3. The claim wins, and `b` runs with no call of its own.
fn shares_a_try(case: &Case<'_>, request: &Exchange<'_>, before: Moment, started: Moment) -> bool {
    let earlier = span(case.operation_start(request.server, request.sent.at, 0), before.at);
    let is_fresh = |ended: Moment| request.sent.at - case.hop <= ended.at && ended < started;
    case.calls_for(request, earlier).any(|call| {
        call.about.is_some()
            && call.sent < before
            && matches!(call.ended, Some((ended, Fate::Replied)) if is_fresh(ended))
    })
}
