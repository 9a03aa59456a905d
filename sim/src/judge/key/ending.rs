//! When a run's complete or release reached the store, and whether it must have.

use crate::judge::allowance::Allowance;
use crate::judge::case::{Case, Exchange, Outcome, Run};
use crate::judge::time::{Moment, Span, Time, span};
use crate::profile::OnThrow;
use crate::terms::HARNESS;

/// A complete or a release.
#[derive(Clone, Copy)]
pub(in crate::judge) struct Ending {
    /// Whether it stores the response. If not, it frees the key.
    pub stores: bool,
    /// Whether it can have freed the key: it was to, or it was a commit of work that may have failed.
    pub may_free: bool,
    /// When the handler ended.
    pub began: Moment,
    /// When it reached the store, if it did.
    pub window: Span,
    /// The allowance for it never to have.
    pub doubt: Option<Allowance>,
}

impl Ending {
    /// `None` if the handler never ended, or threw and leaves the key to its lease.
    pub(super) fn of(case: &Case<'_>, request: &Exchange<'_>, run: &Run<'_>) -> Option<Self> {
        let (server, began) = (request.server, run.ended?);
        let behaviour = case.behaviour(server);
        let stores = match run.response {
            Some(response) => !behaviour.frees(response.status),
            None if behaviour.on_throw == OnThrow::Hold => return None,
            None => behaviour.on_throw == OnThrow::Store,
        };
        // The answer comes after the ending, unless the wire shows otherwise.
        let is_answered = request.closed > began
            && (request.outcome == Outcome::Own
                || request.outcome == Outcome::BodyRefused
                || run.response.is_none() && request.outcome == Outcome::Error)
            && !(stores && case.stores_after_answer(request, began));
        let done =
            if is_answered { request.closed.at } else { case.operation_end(server, began.at) };
        let died = case.down(server, span(run.started.at, done)).filter(|_| !is_answered);
        let doubt =
            died.or(case.failure(server, span(began.at, done))).filter(|_| server != HARNESS);
        let last = match (doubt, is_answered) {
            (None, _) => done,
            (Some(_), true) => last_retry(case, request, case.operation_end(server, done)),
            (Some(_), false) => last_retry(case, request, case.drained(server, done)),
        };
        // A replay proves that the response was stored.
        let replayed = run.replayed.filter(|&replayed| stores && replayed > began);
        let window = span(began.at, replayed.map_or(last, |replayed| replayed.at.min(last)));
        assert!(window.length() >= 0, "no ending reaches the store before its handler has ended");
        let doubt = doubt.filter(|_| replayed.is_none());
        let may_free = !stores || behaviour.exactly_once && doubt.is_some() && !is_answered;
        let doubt = doubt.or(case.lost_write(server, window));
        Some(Self { stores, may_free, began, window, doubt })
    }

    pub fn is_sure(&self) -> bool {
        self.doubt.is_none()
    }
}

/// A server may go on retrying an ending that failed, in the background, while it holds the lease.
fn last_retry(case: &Case<'_>, request: &Exchange<'_>, failed: Time) -> Time {
    let retrying = span(failed, case.operation_end(request.server, failed + case.lease));
    let last = case.calls_for(request, retrying).next_back();
    last.map_or(failed, |call| call.drained.min(case.end.at).max(failed))
}

impl Case<'_> {
    /// Whether the wire shows `request` answered before the store had confirmed anything since
    /// its handler `ended`.
    pub fn is_answered_unconfirmed(&self, request: &Exchange<'_>, ended: Moment) -> bool {
        self.sees_calls
            && request.server != HARNESS
            && !self.had_reply(request, ended, request.closed)
    }

    /// Whether it also shows the response being stored straight afterwards.
    pub fn stores_after_answer(&self, request: &Exchange<'_>, ended: Moment) -> bool {
        let soon = span(ended.at, self.operation_end(request.server, ended.at));
        // Another request's call proves nothing.
        let is_its_own =
            |about: Option<u32>| about.is_some() || self.is_alone(request.server, soon);
        self.is_answered_unconfirmed(request, ended)
            && self.calls_for(request, soon).any(|call| call.is_replied() && is_its_own(call.about))
    }
}
