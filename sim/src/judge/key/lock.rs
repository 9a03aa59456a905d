//! Claims that are locks, as under `freed_by = "connection"`.
//!
//! A lock is judged as a lease with no length of its own. It may end when its connection may have
//! broken, and has ended once its server is dead or done with the request.

use super::{Claim, KeyHistory};
use crate::judge::allowance::{Allowance, Cause, Kind};
use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::time::{NEVER, Span, Time, span};
use crate::terms::FaultKind;

/// How long the harness may take to see that a process has exited.
const EXIT_HOPS: Time = 8;

/// What is known of the lock under which a request ran.
#[derive(Clone, Copy)]
pub(in crate::judge) struct Lock {
    /// The first allowance for its connection to have broken, from when that can have been.
    pub lost: Option<Allowance>,
}

impl Claim<'_> {
    /// Puts the bounds of a lock in the place of a lease's, if the server takes locks.
    pub(super) fn hold_lock(&mut self, case: &Case<'_>) {
        let server = self.request.server;
        if !case.behaviour(server).holds_a_lock() {
            return;
        }
        let done = match self.run {
            Some(_) => self.ending.map_or(NEVER, |ending| ending.window.to),
            None => self.last_granted,
        };
        let killed = self
            .run
            .and_then(|run| case.allowed(server).find(&[Kind::Killed], span(run.started.at, done)));
        let given_up = killed.map_or(done, |killed| killed.during.to.min(done));
        let freed = case.operation_end(server, given_up);
        let lost = self.loss(case, span(self.granted.from, given_up));
        self.lock = Some(Lock { lost });
        self.lease_end = match self.run {
            Some(_) => span(lost.map_or(NEVER, |lost| lost.during.from), freed),
            None => span(self.granted.from, freed),
        };
        // A transaction may take its time from its start, which is before it waited for the lock.
        let expires = |claimed| claimed + case.ttl;
        self.key_end = span(
            expires(self.request.sent.at) - case.drift,
            freed.max(expires(self.last_granted) + case.drift),
        );
    }

    /// The first allowance for its connection to break during `held`, or for its commit to fail.
    fn loss(&self, case: &Case<'_>, held: Span) -> Option<Allowance> {
        let (server, allowed) = (self.request.server, case.allowed(self.request.server));
        // A server that is merely backing off from an earlier failure loses no new connection.
        let breaks = |it: &Allowance| {
            it.during.to - case.limits(server).back_off >= held.from && may_disconnect(it.cause)
        };
        let broken = allowed.lasting(Kind::FAILURES, held).filter(breaks);
        // A server that is shutting down must keep the lock for as long as its handler runs.
        let left = self.run.and_then(|run| run.abandoned.or(run.ended)).map_or(NEVER, |it| it.at);
        let killed = allowed.find(&[Kind::Killed], held).map(|it| {
            let dying = left.min(it.during.to) - EXIT_HOPS * case.hop;
            (it, dying.max(it.during.from).max(held.from))
        });
        let unsaved = self.ending.and_then(|it| Some((it.doubt?, it.began.at)));
        let losses = broken.map(|it| (it, it.during.from.max(held.from))).chain(killed);
        let (first, from) = losses.chain(unsaved).min_by_key(|&(_, from)| from)?;
        Some(Allowance { during: span(from, first.during.to.max(from)), ..first })
    }
}

/// Whether `cause` can break a connection that is idle, as a lock's is while its handler runs.
fn may_disconnect(cause: Cause) -> bool {
    use FaultKind::*;
    let Cause::Fault(kind) = cause else { return false };
    let only_delays = matches!(
        kind,
        SlowStore | LimitCapacity | HoldCalls | HoldReplies | LockTable | PauseServer
    );
    !only_delays && !kind.is_refusal()
}

impl KeyHistory<'_> {
    /// Whether `request` can have met a lock in `window` under which nothing ran:
    /// 1. `a` takes the lock, in order to read the stored response.
    /// 2. `b` does not wait, or has waited long enough, and gets a conflict.
    ///
    /// A lock on the whole table gives `b` the same error, so that it cannot tell the two apart.
    pub fn may_meet_another_lock(
        &self,
        case: &Case<'_>,
        request: &Exchange<'_>,
        window: Span,
    ) -> bool {
        let may_read = |other: &&Exchange<'_>| {
            let unseen = case.left(other).map_or(other.closed.at, |left| left.during.to);
            let last = match other.outcome {
                Outcome::Error | Outcome::Nothing => case.operation_end(other.server, unseen),
                _ => other.closed.at,
            };
            other.id != request.id
                && other.run.is_none()
                && !self.is_conflict(case, other)
                && span(other.sent.at, last).meets(window)
        };
        let locks_table = |it: Allowance| it.cause == Cause::Fault(FaultKind::LockTable);
        case.behaviour(request.server).holds_a_lock()
            && (self.requests.iter().any(may_read)
                || case.allowed(request.server).lasting(&[Kind::Slow], window).any(locks_table))
    }
}
