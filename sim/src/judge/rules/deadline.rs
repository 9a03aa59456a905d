//! `deadline`: a request that does not run is answered within its wait and twice the store's
//! deadline, not counting pauses. On a healthy store, the wait and one more poll are all it gets.

use crate::judge::case::{Case, Exchange, Trouble};
use crate::judge::finding::Finding;
use crate::judge::time::{Ms, Time, micros, span};
use crate::terms::{HARNESS, Rule};

pub(super) fn of_request(case: &Case<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let (server, wait) = (request.server, case.wait(request.server));
    if server == HARNESS {
        return None;
    }
    let finding = |at, message| Finding::new(Rule::Deadline, request, at, message).timed();
    let resolved = case.resolved(request);
    // Others may finish the sleep in which the wait runs out.
    let last_gap = if case.is_reference(server) || wait == 0 {
        0
    } else {
        micros(case.behaviour(server).max_poll)
    };
    if let Some((due, store)) =
        overdue(case, request, request.sent.at, wait + last_gap, resolved.at)
    {
        let message = format!(
            "{request} {}, not by {}: its wait is {}, and {}",
            case.fate(request),
            Ms(due),
            Ms(wait),
            told(store)
        );
        return Some(finding(resolved, message).beyond_if(store.is_some()));
    }
    let ended = case.run_of(request)?.ended?;
    let (due, store) = overdue(
        case,
        request,
        ended.at,
        micros(case.behaviour(server).store_deadline?),
        request.closed.at,
    )?;
    let message = format!(
        "{request} {}, not by {}: its handler ended at {}, and {}",
        case.answer(request),
        Ms(due),
        Ms(ended.at),
        told(store)
    );
    Some(finding(request.closed, message).with_event(ended).beyond_if(store.is_some()))
}

/// If `done` is too long after `from`: when it was due, and the store's deadline if that counted.
fn overdue(
    case: &Case<'_>,
    request: &Exchange<'_>,
    from: Time,
    length: Time,
    done: Time,
) -> Option<(Time, Option<Time>)> {
    let (server, troubles) = (request.server, case.troubles(request.server));
    if done <= from + length {
        return None;
    }
    let calm =
        from + length + case.trip(server, from) + case.trip(server, from + length) + case.drift;
    let (due, store) = match troubles.any(Trouble::SETBACKS, span(from, calm)) {
        false => (calm, None),
        true => {
            let deadline = micros(case.behaviour(server).store_deadline?);
            (
                calm + 2 * deadline + troubles.total(Trouble::Paused, span(from, done)),
                Some(deadline),
            )
        }
    };
    (done > due && !troubles.any(&[Trouble::Down], span(request.sent.at, due)))
        .then_some((due, store))
}

fn told(store_deadline: Option<Time>) -> String {
    match store_deadline {
        Some(deadline) => format!("a store call may hold it for {} at most", Ms(deadline)),
        None => "its store was healthy".to_owned(),
    }
}
