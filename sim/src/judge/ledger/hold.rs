//! One claim of a key, and the bounds within which its lease, its ending and its record must lie.

use crate::judge::case::{Case, Closing, Exchange, Outcome, Run, Trouble};
use crate::judge::time::{Moment, NEVER, Span, Time, span};
use crate::profile::{FreedBy, OnThrow, TtlFrom};
use crate::terms::HARNESS;

/// A claim that won, or (a *ghost*) one that may have won though nothing ran for it.
pub(in crate::judge) struct Hold<'c> {
    pub request: &'c Exchange<'c>,
    /// `None` for a ghost.
    pub run: Option<&'c Run<'c>>,
    /// When the claim took effect.
    pub claim: Span,
    /// The latest that it, or a retry of it still on the wire, can have taken effect.
    pub last_claim: Time,
    pub lease_end: Span,
    pub key_end: Span,
    /// The earliest that a fault can have lost its record.
    pub wiped: Time,
    pub ending: Option<Ending>,
    /// The earliest that another request can have taken the key over.
    pub taken: Time,
    /// The earliest that a ghost can have.
    pub usurped: Time,
    /// When another record had surely replaced this one.
    pub replaced: Time,
}

/// A complete or a release.
#[derive(Clone, Copy)]
pub(in crate::judge) struct Ending {
    /// Whether it stores the response. If not, it frees the key.
    pub stores: bool,
    /// When the handler ended.
    pub began: Moment,
    /// When it reached the store, if it did.
    pub window: Span,
    /// Whether it must have.
    pub is_sure: bool,
}

/// Why a hold stopped keeping duplicates waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::judge) enum Freed {
    Stored,
    Released,
    LeaseEnded,
    KeyEnded,
    Replaced,
}

impl<'c> Hold<'c> {
    /// The hold under which `request` ran. `ghost` is what else its claims may have left.
    pub fn of_run(
        case: &'c Case<'c>,
        request: &'c Exchange<'c>,
        ghost: Option<&Self>,
    ) -> Option<Self> {
        let run = case.run_of(request)?;
        let claim = match request.server {
            HARNESS => request.life(),
            server => {
                span(case.trip_start(server, run.started.at, request.sent.at), run.started.at)
            }
        };
        let last_claim = ghost.map_or(claim.to, |ghost| ghost.last_claim.max(claim.to));
        let mut hold = Self::new(case, request, claim, last_claim);
        (hold.run, hold.ending) = (Some(run), ending(case, request, run));
        let behaviour = case.behaviour(request.server);
        if behaviour.renews && request.server != HARNESS {
            hold.renew(case, run);
        }
        if let Some(ending) = hold.ending.filter(|ending| ending.stores) {
            hold.store(case, ending, behaviour.ttl_from);
        }
        Some(hold)
    }

    /// What `request` may have left in the store without learning of it, or living to use it.
    pub fn ghost(case: &'c Case<'c>, request: &'c Exchange<'c>) -> Option<Self> {
        let (server, sent, resolved) = (request.server, request.sent.at, case.resolved(request).at);
        let troubles = case.troubles(server);
        let was_left = request.run.is_none() && request.closing == Closing::Disconnected;
        // A server need not notice that its client has gone.
        let served = span(
            sent,
            if was_left {
                resolved.max(case.trip_end(server, sent + case.wait(server)))
            } else {
                resolved
            },
        );
        let died = request.run.is_none() && troubles.any(&[Trouble::Dying], served);
        let failed = server != HARNESS && case.may_have_failed(server, served);
        let setbacks = troubles.extent(Trouble::SETBACKS, served).filter(|_| died || failed);
        let risk = match setbacks {
            Some(setbacks) if was_left => span(setbacks.from.min(resolved), served.to),
            Some(setbacks) => span(setbacks.from, setbacks.to.min(resolved)),
            None if was_left => span(resolved, resolved),
            None => return None,
        };
        // A try can outlive a waiter that left, and be retried.
        let last =
            if was_left { case.trip_end(server, risk.to) } else { case.drained(server, risk.to) };
        Some(Self::new(case, request, span(case.trip_start(server, risk.from, sent), last), last))
    }

    fn new(case: &Case<'_>, request: &'c Exchange<'c>, claim: Span, last_claim: Time) -> Self {
        let after =
            |length: Time| span(claim.from + length - case.drift, last_claim + length + case.drift);
        // Either the holder's record or the next claim may decide, so a mixed fleet gets both.
        let choices = || case.setup.servers.iter().map(|server| server.behaviour.freed_by);
        let end_by = |choice| match choice {
            Some(FreedBy::Ttl) => after(case.ttl),
            Some(FreedBy::Never) => span(after(case.ttl).from, NEVER),
            _ => after(case.lease),
        };
        let lease_end = span(end_by(choices().min()).from, end_by(choices().max()).to);
        let wipes = case.wipes.iter().filter(|wipe| wipe.to >= claim.from);
        Self {
            request,
            run: None,
            claim,
            last_claim,
            lease_end,
            key_end: span(after(case.ttl).from, after(case.ttl).to.max(lease_end.to)),
            wiped: wipes.map(|wipe| wipe.from).min().unwrap_or(NEVER),
            ending: None,
            taken: NEVER,
            usurped: NEVER,
            replaced: NEVER,
        }
    }

    /// How often a subject renews is its own affair, so its lease may end as soon as it is disturbed.
    fn renew(&mut self, case: &Case<'_>, run: &Run<'_>) {
        let (server, started) = (self.request.server, run.started.at);
        let troubles = case.troubles(server);
        let stopped = run.ended.or(run.abandoned).map_or(case.end.at, |stopped| stopped.at);
        let held = span(self.claim.from, self.ending.map_or(stopped, |ending| ending.window.to));
        let first = |kinds, window: Span| {
            troubles.extent(kinds, window).map_or(window.to + 1, |found| found.from)
        };
        let kept_until = first(Trouble::SETBACKS, held);
        let last_renewal =
            case.trip_end(server, first(&[Trouble::Dying], span(started, stopped))).max(held.to);
        let extend = |end: Span, length| {
            span(end.from.max(kept_until), end.to.max(last_renewal + length + case.drift))
        };
        self.lease_end = extend(self.lease_end, case.lease);
        self.key_end = extend(self.key_end, case.ttl);
    }

    fn store(&mut self, case: &Case<'_>, ending: Ending, ttl_from: TtlFrom) {
        let restarted = span(
            ending.window.from + case.ttl - case.drift,
            ending.window.to + case.ttl + case.drift,
        );
        let is_in_time = ending.is_sure && ending.window.to < self.key_end.from;
        if ttl_from == TtlFrom::Completion {
            self.key_end.to = self.key_end.to.max(restarted.to);
            if is_in_time {
                self.key_end.from = self.key_end.from.max(restarted.from);
            }
        }
        // Even where nothing frees a dead holder's key, a stored response has its ttl.
        if ending.is_sure && self.key_end.to >= NEVER {
            self.key_end.to = restarted.to;
        }
    }

    pub fn is_for(&self, request: &Exchange<'_>) -> bool {
        self.request.fingerprint == request.fingerprint
    }

    /// Its ending, if that must have reached the store.
    pub fn sure_ending(&self) -> Option<Ending> {
        self.ending.filter(|ending| ending.is_sure)
    }

    /// Its ending, if that must also have found the record still its own.
    pub fn effective_ending(&self) -> Option<Ending> {
        self.sure_ending().filter(|ending| self.lost() > ending.window.to)
    }

    /// The earliest that it can have lost its record by no act of its own.
    pub fn lost(&self) -> Time {
        self.key_end.from.min(self.wiped).min(self.taken)
    }

    /// The earliest that its record can have been gone.
    pub fn gone(&self) -> Time {
        let cancelled = self
            .run
            .and_then(|run| run.abandoned)
            .filter(|_| self.request.closing == Closing::Disconnected);
        let released = self.ending.filter(|ending| !ending.stores).map(|ending| ending.window.from);
        // A subject that cancels a run may release its key before the harness sees it hang up.
        self.lost().min(released.or(cancelled.map(|_| self.request.closed.at)).unwrap_or(NEVER))
    }

    /// When its record can have been in the store.
    pub fn presence(&self) -> Span {
        let released = self.sure_ending().filter(|ending| !ending.stores);
        span(
            self.claim.from,
            released
                .map_or(NEVER, |ending| ending.window.to)
                .min(self.key_end.to)
                .min(self.replaced),
        )
    }

    /// When it surely stopped keeping duplicates waiting, and why.
    pub fn freed(&self) -> (Time, Freed) {
        let ended = self.sure_ending().map_or((NEVER, Freed::Replaced), |ending| {
            (ending.window.to, if ending.stores { Freed::Stored } else { Freed::Released })
        });
        let lapsed = (self.lease_end.to, Freed::LeaseEnded).min((self.key_end.to, Freed::KeyEnded));
        ended.min(lapsed).min((self.replaced, Freed::Replaced))
    }

    /// When it can have kept duplicates waiting.
    pub fn blocking(&self) -> Span {
        span(self.claim.from, self.freed().0)
    }

    /// The events that mark its run.
    pub fn moments(&self) -> impl Iterator<Item = Moment> {
        let run = self.run.into_iter().flat_map(|run| [Some(run.started), run.ended]).flatten();
        run.chain(self.run.is_none().then_some(self.request.sent))
    }
}

fn ending(case: &Case<'_>, request: &Exchange<'_>, run: &Run<'_>) -> Option<Ending> {
    let (server, began) = (request.server, run.ended?);
    let behaviour = case.behaviour(server);
    let stores = match run.response {
        Some(response) => !behaviour.frees(response.status),
        None if behaviour.on_throw == OnThrow::Release => false,
        None => return None,
    };
    let is_answered = request.closed > began
        && (request.outcome == Outcome::Own
            || run.response.is_none() && request.outcome == Outcome::Error);
    let done = if is_answered { request.closed.at } else { case.trip_end(server, began.at) };
    let work = span(began.at, done);
    let died =
        !is_answered && case.troubles(server).any(&[Trouble::Down], span(run.started.at, done));
    let is_sure = server == HARNESS || !(died || case.may_have_failed(server, work));
    let last = match (is_sure, is_answered) {
        (true, _) => done,
        (false, true) => case.trip_end(server, done),
        (false, false) => case.drained(server, done),
    };
    // A replay proves that the response was stored.
    let replayed = run.replayed.filter(|&replayed| stores && replayed > began);
    let window = span(began.at, replayed.map_or(last, |replayed| replayed.at.min(last)));
    Some(Ending { stores, began, window, is_sure: is_sure || replayed.is_some() })
}
