//! `deadline`: a request that does not run is answered within its wait and twice the store's
//! deadline, not counting pauses. On a healthy store, the wait and one more poll are all it gets.
//!
//! A check is a request that waited to the end, or that met a slow or failing store.

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::{Allowance, Kind};
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Ms, Time, micros, span};
use crate::profile::{InFlight, LastTry};
use crate::terms::{HARNESS, Rule};

/// When an answer is due.
struct Due {
    at: Time,
    /// The store's deadline, if the store was slow or failing so that it counts.
    store_deadline: Option<Time>,
}

pub(super) fn check<'c>(case: &'c Case<'c>, keys: &[KeyHistory<'c>], log: &mut Log) {
    for request in case.facts.requests.iter().filter(|request| request.server != HARNESS) {
        let (behaviour, limit) = (case.behaviour(request.server), wait_limit(case, keys, request));
        let wait = limit.unwrap_or(case.limits(request.server).wait);
        let finding = |at, message, due: &Due| {
            Finding::new(Rule::Deadline, request, at, message)
                .because(due.store_deadline.map_or(Cause::WaitsTooLong, |_| Cause::NoStoreDeadline))
                .timed()
                .beyond_if(due.store_deadline.is_some())
        };
        let last_gap = match behaviour.last_try {
            LastTry::AroundDeadline if wait > 0 => micros(behaviour.max_poll),
            _ => 0,
        };
        let resolved = case.resolved(request);
        let due = due(case, request, request.arrived(), wait + last_gap, resolved.at);
        let met_trouble = case
            .allowed(request.server)
            .find(&[Kind::BackOff, Kind::Slow, Kind::Overloaded], case.waiting(request));
        let is_refused = matches!(request.outcome, Outcome::Conflict | Outcome::Refusal);
        if limit.is_some() && (is_refused || met_trouble.is_some()) {
            log.count_for(case, request, due.as_ref().err().copied());
        }
        if let Some(due) = due.ok().filter(|due| resolved.at > due.at) {
            let (fate, at, wait) = (case.fate(request), Ms(due.at), Ms(wait));
            let message =
                format!("{request} {fate}, not by {at}: its wait is {wait}, and {}", due.store());
            log.report([finding(resolved, message, &due)]);
        } else if let Some(ended) = case.run_of(request).and_then(|run| run.ended)
            && let Some(saving) = behaviour.store_deadline.map(micros)
            && let Ok(due) = self::due(case, request, ended.at, saving, request.closed.at)
            && request.closed.at > due.at
        {
            let (answer, at, end) = (case.answer(request), Ms(due.at), Ms(ended.at));
            let message = format!(
                "{request} {answer}, not by {at}: its handler ended at {end}, and {}",
                due.store()
            );
            log.report([finding(request.closed, message, &due).with_event(ended)]);
        }
    }
}

/// How long `request` may wait for its key. Where a wait has no limit, one that finds nobody else on
/// its key still has nothing to wait for.
fn wait_limit(case: &Case<'_>, keys: &[KeyHistory<'_>], request: &Exchange<'_>) -> Option<Time> {
    if case.behaviour(request.server).in_flight != InFlight::Block {
        return Some(case.limits(request.server).wait);
    }
    let others = request.identity.iter().flat_map(|&key| &keys[key].requests);
    let resolved = case.resolved(request);
    let is_alone = others.filter(|it| it.id != request.id).all(|it| it.sent > resolved);
    is_alone.then(|| micros(case.setup.settings.wait))
}

/// When something that may take `length` after `from`, and was `done` then, was due. An error is the
/// allowance for it never to be.
fn due(
    case: &Case<'_>,
    request: &Exchange<'_>,
    from: Time,
    length: Time,
    done: Time,
) -> Result<Due, Allowance> {
    let (server, allowed) = (request.server, case.allowed(request.server));
    let tries = case.operation_time(server, from) + case.operation_time(server, from + length);
    let calm = from + length + tries + case.drift;
    let due = match allowed.find(Kind::SETBACKS, span(from, calm)) {
        None => Due { at: calm, store_deadline: None },
        Some(setback) => {
            let deadline = micros(case.behaviour(server).store_deadline.ok_or(setback)?);
            let at = calm + 2 * deadline + allowed.total(Kind::Paused, span(from, done));
            Due { at, store_deadline: Some(deadline) }
        }
    };
    case.down(server, span(request.sent.at, due.at.min(done))).map_or(Ok(due), Err)
}

impl Due {
    fn store(&self) -> String {
        match self.store_deadline {
            Some(deadline) => format!("a store call may hold it for {} at most", Ms(deadline)),
            None => "its store was healthy".to_owned(),
        }
    }
}
