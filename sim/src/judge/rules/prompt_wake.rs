//! `prompt-wake`: with a healthy notifier, a waiter on another server learns of an ending at once.

use crate::judge::NotifierState;
use crate::judge::case::{Case, Trouble};
use crate::judge::finding::Finding;
use crate::judge::ledger::{Freed, Hold, Ledger, Opening};
use crate::judge::time::{Ms, Time, span};
use crate::terms::Rule;

/// A waiter that a notification had to wake, and did not.
pub(super) struct Sleeper<'l, 'c> {
    pub opening: &'l Opening<'c>,
    pub hold: &'l Hold<'c>,
    pub due: Time,
}

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    found.extend(sleepers(case, ledger).next().map(|sleeper| {
        let (request, from) = (sleeper.opening.request, sleeper.opening.during.from);
        let trying = span(sleeper.hold.claim.to.max(from - case.trip(request.server, from)), from);
        let was_claiming = trying.contains(request.sent.at)
            || case.troubles(request.server).any(&[Trouble::Slow], trying);
        let why =
            if was_claiming { "; a wake that comes during a claim must be remembered" } else { "" };
        sleeper
            .finding(case, Rule::PromptWake, &format!("the notifier was healthy{why}"))
            .beyond_if(was_claiming)
    }));
}

pub(super) fn sleepers<'l, 'c>(
    case: &Case<'_>,
    ledger: &'l Ledger<'c>,
) -> impl Iterator<Item = Sleeper<'l, 'c>> {
    ledger.openings.iter().filter_map(|opening| {
        let (waiter, hold) = (opening.request, &ledger.holds[opening.after?]);
        let (ending, from) = (hold.effective_ending()?, opening.during.from);
        let is_owed = !opening.is_on_arrival()
            && waiter.server != hold.request.server
            && match hold.freed().1 {
                Freed::Stored => true,
                Freed::Released => case.behaviour(waiter.server).waiter_takes_over,
                _ => false,
            };
        if !is_owed {
            return None;
        }
        // A replay can show the response stored before its holder knows, and so can announce it.
        let known = hold
            .request
            .response()
            .map_or(case.trip_end(hold.request.server, ending.began.at), |_| {
                hold.request.closed.at
            });
        let told = from.max(known);
        let due =
            case.trip_end(waiter.server, told).max(told + case.trip(hold.request.server, told));
        let window = span(ending.began.at, due);
        let is_late = due < opening.during.to
            && !case.troubles(hold.request.server).any(Trouble::SETBACKS, window)
            && !case
                .troubles(waiter.server)
                .any(&[Trouble::Down, Trouble::Failing, Trouble::Fragile], window)
            && case.notifier(hold.request, waiter.server, window) == NotifierState::Healthy;
        is_late.then_some(Sleeper { opening, hold, due })
    })
}

impl Sleeper<'_, '_> {
    pub fn finding(&self, case: &Case<'_>, rule: Rule, though: &str) -> Finding {
        let request = self.opening.request;
        let message = format!(
            "{request} {}, not by {}, though `{}` was done on server {} by {} and {though}",
            case.fate(request),
            Ms(self.due),
            self.hold.request.name,
            self.hold.request.server,
            Ms(self.opening.during.from),
        );
        Finding::new(rule, request, case.resolved(request), message).with_hold(self.hold).timed()
    }
}
