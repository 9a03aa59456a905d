//! The stretches in which a request had nothing to wait for, and whether it made use of them.
//!
//! During an opening, any try would have run, replayed or met a mismatch. One that outlasts a poll,
//! or that ends in a conflict, was *missed*.

use super::{Freed, Hold, Ledger};
use crate::history::Fate;
use crate::judge::case::{Case, Exchange, Outcome, Trouble};
use crate::judge::finding::Finding;
use crate::judge::time::{MILLISECOND, Ms, Span, Time, Timeline, micros, span};
use crate::terms::{HARNESS, Rule};

/// The first gap in the reference's schedule. Each next one is twice as long.
const FIRST_GAP: Time = 50 * MILLISECOND;

/// A stretch of one request's life in which nobody can have been running under its key.
pub(in crate::judge) struct Opening<'c> {
    pub request: &'c Exchange<'c>,
    pub during: Span,
    /// The hold that was last in its way, by index.
    pub after: Option<usize>,
    /// When its next poll must have told it.
    pub due: Time,
    /// Whether the try that led to its conflict must have fallen in this stretch.
    pub is_refused: bool,
    /// The rule that it broke, if it was missed.
    pub missed: Option<Rule>,
}

impl Opening<'_> {
    /// Whether the request found the way clear when it came.
    pub fn is_on_arrival(&self) -> bool {
        self.during.from == self.request.sent.at
    }
}

pub(super) fn all<'c>(case: &Case<'_>, ledger: &Ledger<'c>) -> Vec<Opening<'c>> {
    let holds = &ledger.holds;
    let blocking = Timeline::new(holds.iter().map(Hold::blocking).zip(0..));
    let mut by_end: Vec<usize> =
        (0..holds.len()).filter(|&hold| holds[hold].blocking().length() >= 0).collect();
    by_end.sort_by_key(|&hold| (holds[hold].freed().0, holds[hold].run.is_some()));
    let mut openings = Vec::new();
    for &request in ledger.requests.iter().filter(|request| request.server != HARNESS) {
        let life = span(request.sent.at, case.resolved(request).at);
        let blocks = |&hold: &usize| {
            let hold: &Hold<'_> = &holds[hold];
            (hold.is_for(request) || case.behaviour(request.server).mismatch_waits)
                && (hold.request.id != request.id || hold.run.is_none())
        };
        // With nobody else in its way, a request has no call to lose to a claim of its own.
        let is_alone = request.outcome == Outcome::Conflict
            && blocking
                .meeting(life)
                .filter(blocks)
                .all(|hold| holds[hold].request.id == request.id);
        let mut after = by_end[..by_end.partition_point(|&hold| holds[hold].freed().0 < life.from)]
            .last()
            .copied();
        let mut from = life.from;
        for hold in blocking.meeting(life).filter(blocks).filter(|_| !is_alone) {
            let blocked = holds[hold].blocking();
            if blocked.from > from {
                openings.push(open(case, ledger, request, span(from, blocked.from - 1), after));
            }
            if blocked.to >= from {
                (from, after) = (blocked.to + 1, Some(hold));
            }
            if from > life.to {
                break;
            }
        }
        if from <= life.to {
            openings.push(open(case, ledger, request, span(from, life.to), after));
        }
    }
    openings
}

fn open<'c>(
    case: &Case<'_>,
    ledger: &Ledger<'_>,
    request: &'c Exchange<'c>,
    during: Span,
    after: Option<usize>,
) -> Opening<'c> {
    let due = next_poll(case, request, during.from);
    let is_refused = match request.outcome {
        Outcome::Conflict | Outcome::Refusal => {
            let last_try = ledger.last_try(case, request);
            let may_mismatch = request.outcome == Outcome::Refusal
                && ledger.rivals(request, request.life()).next().is_some();
            during.contains(last_try.from) && during.contains(last_try.to) && !may_mismatch
        }
        _ => false,
    };
    let mut opening = Opening { request, during, after, due, is_refused, missed: None };
    let freed = after.map(|hold| ledger.holds[hold].freed().1);
    let must_notice = case.behaviour(request.server).waiter_takes_over
        || opening.is_on_arrival()
        || freed == Some(Freed::Stored);
    let is_overdue = must_notice
        && due < during.to
        && !case.troubles(request.server).any(&[Trouble::Down], span(request.sent.at, due));
    // A conflict status can also be how a subject reports a store that failed.
    let is_failure = request.response().is_some_and(|response| response.status >= 500)
        && case.may_have_failed(request.server, request.life());
    if is_overdue || is_refused && !is_failure {
        opening.missed = Some(blame(case, ledger, &opening, is_overdue));
    }
    opening
}

/// When a waiter must have acted on what was in the store at `from`.
fn next_poll(case: &Case<'_>, request: &Exchange<'_>, from: Time) -> Time {
    let (server, waited) = (request.server, from - request.sent.at);
    let troubles = case.troubles(server);
    let (longest, errand) =
        (micros(case.behaviour(server).max_poll), case.trip(server, from) + case.drift);
    // The gap that holds `from` began no later, and each gap is the time waited plus the first.
    let current = (FIRST_GAP << (waited / FIRST_GAP + 1).max(1).ilog2()).min(longest);
    match case.is_reference(server)
        && !troubles.any(Trouble::DELAYS, span(from, from + current + errand))
    {
        true => from + current + errand,
        false => troubles.done_by(from, longest + errand),
    }
}

fn blame(case: &Case<'_>, ledger: &Ledger<'_>, opening: &Opening<'_>, is_overdue: bool) -> Rule {
    let request = opening.request;
    let fallback = if is_overdue { Rule::PollBound } else { Rule::HonestConflict };
    if ledger.rivals(request, opening.during).next().is_some() && request.outcome.is_refusal() {
        return if case.behaviour(request.server).mismatch_waits {
            fallback
        } else {
            Rule::Mismatch
        };
    }
    let is_hindered = is_overdue
        && opening.is_on_arrival()
        && !opening.is_refused
        && case
            .troubles(request.server)
            .any(&[Trouble::Meddled], span(request.sent.at, opening.due));
    let Some(hold) = opening.after.map(|hold| &ledger.holds[hold]) else {
        return match () {
            () if is_hindered => Rule::Unhindered,
            () if ledger.lost_own_claim(request)
                || ledger.namesake(case, opening.during).is_none() =>
            {
                if opening.is_refused {
                    Rule::HonestConflict
                } else {
                    fallback
                }
            }
            () => Rule::Isolation,
        };
    };
    // A request that asked the store and was still turned away shows a fault in the record. One
    // that did not ask shows a fault in the waiting.
    let has_asked_by = |time: Time| {
        let asking = span(
            case.trip_end(request.server, opening.during.from),
            time.min(opening.during.to) - 4 * case.hop,
        );
        opening.is_on_arrival() && !is_hindered
            || case
                .calls_for(request, asking)
                .any(|call| matches!(call.ended, Some((_, Fate::Replied))))
    };
    let has_asked = has_asked_by(opening.due);
    // A call after the key's end cannot show that the response was never stored.
    let was_missing = has_asked_by(opening.due.min(hold.key_end.from))
        && hold.request.outcome == Outcome::Own
        && hold.run.is_some_and(|run| run.replayed.is_none_or(|at| at > request.closed));
    match hold.freed().1 {
        _ if has_asked && hold.key_end.to < opening.during.from => Rule::Expiry,
        Freed::Released | Freed::KeyEnded if has_asked => Rule::Expiry,
        Freed::LeaseEnded if has_asked || is_overdue => Rule::Takeover,
        Freed::Stored if was_missing => Rule::StoredBeforeAnswer,
        _ if is_hindered => Rule::Unhindered,
        _ if has_asked && opening.is_refused => Rule::HonestConflict,
        _ => fallback,
    }
}

impl<'c> Ledger<'c> {
    /// When the try that led to `request`'s conflict can have reached the store.
    pub fn last_try(&self, case: &Case<'_>, request: &Exchange<'_>) -> Span {
        let (server, life) = (request.server, request.life());
        if !case.behaviour(server).waiter_takes_over {
            return life;
        }
        let wait_end = (life.from + case.wait(server) - case.drift).clamp(life.from, life.to);
        // Others may count a try as the last if the wait ran out while it was on its way.
        span(
            if case.is_reference(server) {
                wait_end
            } else {
                case.trip_start(server, wait_end, life.from)
            },
            life.to,
        )
    }

    /// Whether a claim of `request`'s own can have won without its knowing.
    pub fn lost_own_claim(&self, request: &Exchange<'_>) -> bool {
        self.present(request.life()).any(|hold| hold.request.id == request.id && hold.run.is_none())
    }

    /// A request with a like key, or this key in another scope, that had run by the end of `window`.
    pub fn namesake<'a>(&self, case: &'a Case<'a>, window: Span) -> Option<&'a Exchange<'a>> {
        const MOST_CONSIDERED: usize = 64;
        let facts = &case.facts;
        let others = facts.families[self.requests.first()?.family?]
            .iter()
            .filter(|&&ledger| ledger != self.index);
        let requests = others.flat_map(|&ledger| &facts.keys[ledger]).take(MOST_CONSIDERED);
        requests
            .map(|&request| &facts.requests[request])
            .find(|other| case.run_of(other).is_some_and(|run| run.started.at <= window.to))
    }

    /// The first missed opening that is `rule`'s. `why` adds what that rule has to say.
    pub fn missed_under(
        &self,
        case: &Case<'_>,
        rule: Rule,
        why: impl FnOnce(&Opening<'_>) -> String,
    ) -> Option<Finding> {
        let opening = self.openings.iter().find(|opening| opening.missed == Some(rule))?;
        let (request, hold) = (opening.request, opening.after.map(|hold| &self.holds[hold]));
        let state =
            hold.map_or("no other request with its key can have been running".to_owned(), freeing);
        let due = if opening.is_refused {
            String::new()
        } else {
            format!(", so it was due by {}", Ms(opening.due))
        };
        let message =
            format!("{request} {}, though {state}{due}{}", case.fate(request), why(opening));
        let finding = Finding::new(rule, request, case.resolved(request), message);
        let finding = hold.into_iter().fold(finding, Finding::with_hold);
        let is_timeless = opening.is_refused && opening.is_on_arrival();
        Some(
            finding
                .timed_if(!is_timeless)
                .beyond_if(hold.is_none() && self.lost_own_claim(request)),
        )
    }
}

fn freeing(hold: &Hold<'_>) -> String {
    let ((by, freed), name) = (hold.freed(), hold.request.name);
    let by = Ms(by);
    match freed {
        Freed::Stored => format!("the response of `{name}` had to be stored by {by}"),
        Freed::Released => format!("`{name}` had to release the key by {by}"),
        Freed::LeaseEnded if hold.run.is_none() => {
            format!("any lease that `{name}` left behind had ended by {by}")
        }
        Freed::LeaseEnded => format!("the lease of `{name}` had ended by {by}"),
        Freed::KeyEnded => format!("the key of `{name}` had ended by {by}"),
        Freed::Replaced => format!("`{name}` had lost the key by {by}"),
    }
}
