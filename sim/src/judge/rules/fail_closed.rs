//! `fail-closed`: no handler starts for a request whose server cannot know that it holds the key.

use crate::history::Fate;
use crate::judge::case::{Case, Exchange, Injection};
use crate::judge::finding::Finding;
use crate::judge::time::{Moment, Ms, span};
use crate::terms::{FaultKind, HARNESS, Rule};

pub(super) fn of_request(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let started = case.run_of(request)?.started;
    if request.ledger.is_none() || request.server == HARNESS {
        return None;
    }
    let why =
        match case.facts.faults.iter().find(|fault| bars_writes(case, fault, request, started)) {
            Some(fault) => format!(
                "`{}` had kept its server from writing to the store all that time",
                fault.plan.kind
            ),
            None if case.sees_calls && !was_told(case, request, started) => {
                "none of its server's store calls had succeeded since".to_owned()
            }
            None => return None,
        };
    let message = format!("{request} ran at {}, though {why}", Ms(started.at));
    Some(Finding::new(Rule::FailClosed, request, started, message))
}

fn bars_writes(
    case: &Case<'_>,
    fault: &Injection<'_>,
    request: &Exchange<'_>,
    started: Moment,
) -> bool {
    use FaultKind::*;
    let plan = fault.plan;
    let is_total = match plan.kind {
        RefuseWrites | SerializationFailure | HoldCalls | CutBeforeWrite => {
            plan.times.is_none() && plan.nth.is_none()
        }
        // A database takes time to stop and serves before the fault ends, so calls tell better.
        StopDatabase => {
            !case.sees_calls && plan.database.is_none_or(|it| it == case.setup.pair.store)
        }
        _ => false,
    };
    is_total
        && plan.targets(request.server)
        && fault.began.is_some_and(|began| began < request.sent)
        && fault.ended > started.at
        && fault.hits.iter().any(|hit| hit.server == request.server && hit.at <= started.at)
}

/// Waiters may share a try, so the call that won can be older than the request.
fn was_told(case: &Case<'_>, request: &Exchange<'_>, started: Moment) -> bool {
    let earlier = span(case.trip_start(request.server, request.sent.at, 0), request.sent.at);
    let is_fresh = |ended: Moment| request.sent.at - case.hop <= ended.at && ended < started;
    case.had_reply(request, request.sent, started)
        || case.calls_for(request, earlier).any(|call| {
            call.about.is_some()
                && matches!(call.ended, Some((ended, Fate::Replied)) if is_fresh(ended))
        })
}
