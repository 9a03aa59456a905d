//! `poll-bound`: whatever the notifier does, a waiter learns of an ending by its next poll.

use crate::history::Fate;
use crate::judge::case::{Call, Case, Trouble};
use crate::judge::finding::Finding;
use crate::judge::ledger::{Hold, Ledger};
use crate::judge::time::{Ms, micros, span};
use crate::terms::Rule;

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    found.extend(ledger.missed_under(case, Rule::PollBound, |opening| {
        let max_poll = Ms(micros(case.behaviour(opening.request.server).max_poll));
        format!("; a waiter must poll, notifier or not, and at least every {max_poll}")
    }));
    found.extend(ledger.runs().find_map(|hold| outwaited_itself(case, ledger, hold)));
}

/// A request that lost one reply, got through to the store again, and yet sat out a whole lease.
fn outwaited_itself(case: &Case<'_>, ledger: &Ledger<'_>, hold: &Hold<'_>) -> Option<Finding> {
    let (request, started) = (hold.request, hold.run?.started);
    let waited = span(request.sent.at, started.at);
    let is_alone = || {
        ledger
            .present(span(waited.from, started.at - 1))
            .all(|other| other.request.id == request.id)
    };
    let is_held_up = || {
        case.troubles(request.server)
            .any(&[Trouble::Paused, Trouble::Slow, Trouble::Fragile], waited)
    };
    if waited.length() < case.lease - case.drift || !is_alone() || is_held_up() {
        return None;
    }
    let is_replied = |call: &&Call| matches!(call.ended, Some((_, Fate::Replied)));
    let mut failures = case.calls_for(request, waited).filter(|call| !is_replied(call));
    let (Some((lost, Fate::ReplyLost)), None) = (failures.next()?.ended, failures.next()) else {
        return None;
    };
    let mut later = case
        .calls_for(request, span(lost.at, started.at - case.trip(request.server, started.at)))
        .filter(is_replied);
    let retry = later.find(|call| call.about.is_some() && call.sent > lost)?.sent;
    let message = format!(
        "{request} ran only at {}, though it was alone on its key and reached the store at {}; \
         the reply to its claim was lost at {}, and a claim that is retried must not lose to itself",
        Ms(started.at),
        Ms(retry.at),
        Ms(lost.at),
    );
    Some(
        Finding::new(Rule::PollBound, request, started, message)
            .with_event(lost)
            .timed()
            .beyond_if(true),
    )
}
