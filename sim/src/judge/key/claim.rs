//! One claim of a key, and the bounds within which its lease, its ending and its record must lie.

use super::ending::Ending;
use super::lock::Lock;
use crate::judge::allowance::{Allowance, Kind};
use crate::judge::case::{Case, Closing, Exchange, Run};
use crate::judge::time::{Moment, NEVER, Span, Spans, Time, span};
use crate::profile::{FreedBy, TtlFrom};
use crate::terms::HARNESS;

/// A claim that won, or an *indeterminate* one: it may have won, though nothing ran for it.
pub(in crate::judge) struct Claim<'c> {
    pub request: &'c Exchange<'c>,
    /// `None` if it is indeterminate.
    pub run: Option<&'c Run<'c>>,
    /// The allowance that makes it indeterminate.
    pub doubt: Option<Allowance>,
    /// When the store granted it.
    pub granted: Span,
    /// The latest that it, or a retry of it still on the wire, can have been granted.
    pub last_granted: Time,
    /// When its lease ended, or its lock was lost.
    pub lease_end: Span,
    /// What can become of its lock, if it is one.
    pub lock: Option<Lock>,
    /// Whether its record stays after the lease, if it has no response by then.
    pub outlasts_lease: bool,
    /// If it is renewed: when its lease can have been over. At other times a renewal had restored it.
    pub lapses: Option<Spans>,
    pub key_end: Span,
    /// The first allowance for the store to lose its record.
    pub data_loss: Option<Allowance>,
    /// The allowance for a failover to undo the claim or its ending, and so to bring back the record
    /// that was there before.
    pub lost_write: Option<Allowance>,
    pub ending: Option<Ending>,
    /// The earliest that another claim can have taken the key over.
    pub taken: Time,
    /// The earliest that an indeterminate one can have, or that the record went with its lease.
    pub taken_unseen: Time,
    /// When another record had surely replaced this one.
    pub replaced: Time,
}

/// Why a claim stopped keeping duplicates waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::judge) enum Freed {
    Stored,
    Released,
    LeaseEnded,
    KeyEnded,
    Replaced,
}

impl<'c> Claim<'c> {
    /// The claim under which `request` ran. Its other tries may have left `indeterminate`.
    pub fn of_run(
        case: &'c Case<'c>,
        request: &'c Exchange<'c>,
        indeterminate: Option<&Self>,
    ) -> Option<Self> {
        let run = case.run_of(request)?;
        let granted = match request.server {
            HARNESS => request.life(),
            server => {
                span(case.operation_start(server, run.started.at, request.sent.at), run.started.at)
            }
        };
        let last_granted = indeterminate.map_or(granted.to, |it| it.last_granted.max(granted.to));
        let mut claim = Self::new(case, request, granted, last_granted);
        (claim.run, claim.ending) = (Some(run), Ending::of(case, request, run));
        let lost_ending = claim.ending.and_then(|it| case.lost_write(request.server, it.window));
        claim.lost_write = claim.lost_write.or(lost_ending);
        let behaviour = case.behaviour(request.server);
        if behaviour.renews && request.server != HARNESS {
            claim.renew(case, run);
        }
        claim.hold_lock(case);
        if let Some(ending) = claim.ending.filter(|ending| ending.stores) {
            claim.store(case, ending, behaviour.ttl_from);
        }
        Some(claim)
    }

    /// What `request` may have left in the store without learning of it, or living to use it:
    /// 1. Its claim reaches the store, and wins.
    /// 2. The reply is lost, its server dies, or its client has left.
    /// 3. Nothing runs, and duplicates wait until the lease ends.
    ///
    /// A reply that is held for as long as the lease is as good as lost: the server may ask again.
    pub fn indeterminate(case: &'c Case<'c>, request: &'c Exchange<'c>) -> Option<Self> {
        let (server, waiting) = (request.server, case.waiting(request));
        let (allowed, left) = (case.allowed(server), case.left(request));
        let waited_unseen =
            case.operation_end(server, request.arrived() + case.limits(server).wait);
        let served = left.map_or(waiting, |_| span(waiting.from, waiting.to.max(waited_unseen)));
        let killed = allowed.find(&[Kind::Killed], served).filter(|_| request.run.is_none());
        let has_asked_again =
            |_: &_| !case.sees_calls || case.calls_for(request, served).nth(1).is_some();
        let outdated = || case.delay_of(server, served, case.lease).filter(has_asked_again);
        let failure = case.failure(server, served).or_else(outdated);
        let broken = killed.or(failure.filter(|_| server != HARNESS));
        let doubt = Some(broken.or(left)?);
        let setbacks = broken.and(allowed.extent(Kind::SETBACKS, served));
        let (from, last) = match (setbacks, left) {
            (Some(risk), None) => (risk.from, case.drained(server, risk.to.min(waiting.to))),
            // A try can outlive a waiter that left, and be retried.
            (Some(risk), Some(_)) => {
                (risk.from.min(waiting.to), case.operation_end(server, served.to))
            }
            (None, _) => (waiting.to, case.operation_end(server, waiting.to)),
        };
        let granted = span(case.operation_start(server, from, waiting.from), last);
        let mut claim = Self { doubt, ..Self::new(case, request, granted, last) };
        claim.hold_lock(case);
        Some(claim)
    }

    fn new(case: &Case<'_>, request: &'c Exchange<'c>, granted: Span, last_granted: Time) -> Self {
        assert!(request.sent.at <= granted.from, "no claim is granted before its request is sent");
        assert!(granted.from <= granted.to && granted.to <= last_granted);
        let after = |length: Time| {
            span(granted.from + length - case.drift, last_granted + length + case.drift)
        };
        // Either the holder's record or the next claim may decide, so a mixed fleet gets both.
        let choices = || case.setup.servers.iter().map(|server| server.behaviour.freed_by);
        let end_by = |choice| match choice {
            Some(FreedBy::Ttl) => after(case.ttl),
            Some(FreedBy::Never) => span(after(case.ttl).from, NEVER),
            _ => after(case.lease),
        };
        let lease_end = span(end_by(choices().min()).from, end_by(choices().max()).to);
        let wipe = case.allowed(request.server).find(&[Kind::DataLoss], span(granted.from, NEVER));
        let lost_write = case.lost_write(request.server, span(granted.from, last_granted));
        Self {
            request,
            run: None,
            doubt: None,
            granted,
            last_granted,
            lease_end,
            lock: None,
            outlasts_lease: case.behaviour(request.server).keeps_running_records(),
            lapses: None,
            key_end: span(after(case.ttl).from, after(case.ttl).to.max(lease_end.to)),
            data_loss: wipe.into_iter().chain(lost_write).min_by_key(|loss| loss.during.from),
            lost_write,
            ending: None,
            taken: NEVER,
            taken_unseen: NEVER,
            replaced: NEVER,
        }
    }

    /// How often a subject renews is its own affair, so its lease may end at any setback. Within
    /// a lease of that setback's end it is renewed again, unless another claim has taken it.
    fn renew(&mut self, case: &Case<'_>, run: &Run<'_>) {
        let server = self.request.server;
        let stopped = run.ended.or(run.abandoned).unwrap_or(case.end).at;
        let held = span(self.granted.from, self.ending.map_or(stopped, |ending| ending.window.to));
        let first = |kinds, window: Span| {
            case.allowed(server).extent(kinds, window).map_or(window.to + 1, |found| found.from)
        };
        let kept_until = first(Kind::SETBACKS, held);
        let killed = first(&[Kind::Killed], span(run.started.at, stopped));
        let last_renewal = case.operation_end(server, killed).max(held.to);
        let setbacks = case.allowed(server).spans(Kind::SETBACKS, held);
        let lapses = setbacks.map(|it| span(it.from, it.to + case.lease + case.drift));
        self.lapses = Some(Spans::new(lapses.chain([span(killed.min(stopped), NEVER)]).collect()));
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
        let is_in_time = ending.is_sure() && ending.window.to < self.key_end.from;
        if ttl_from == TtlFrom::Completion {
            self.key_end.to = self.key_end.to.max(restarted.to);
            if is_in_time {
                self.key_end.from = self.key_end.from.max(restarted.from);
            }
        }
        // Even where nothing frees a dead holder's key, a stored response has its ttl.
        if ending.is_sure() && self.key_end.to >= NEVER {
            self.key_end.to = restarted.to;
        }
    }

    /// Whether its lease can have been over at some time in `window`.
    pub fn may_have_lapsed(&self, window: Span) -> bool {
        let window = span(window.from.max(self.lease_end.from), window.to);
        window.length() >= 0 && self.lapses.as_ref().is_none_or(|it| !it.meeting(window).is_empty())
    }

    /// The earliest that its record can have gone with its lease. A replay shows that it stayed.
    pub fn vanished(&self) -> Time {
        let ended = self.sure_ending().map_or(NEVER, |ending| ending.window.to);
        let may_vanish = !self.outlasts_lease
            && self.run.is_none_or(|run| run.replayed.is_none())
            && self.may_have_lapsed(span(0, ended));
        if may_vanish { self.lease_end.from } else { NEVER }
    }

    /// Whether `request` repeats the one that made this claim.
    pub fn is_for(&self, request: &Exchange<'_>) -> bool {
        self.request.fingerprint == request.fingerprint
    }

    /// Its ending, if that must have reached the store.
    pub fn sure_ending(&self) -> Option<Ending> {
        self.ending.filter(Ending::is_sure)
    }

    /// Its ending, if that must also have found the record still its own.
    pub fn effective_ending(&self) -> Option<Ending> {
        self.sure_ending().filter(|ending| self.lost() > ending.window.to)
    }

    /// The earliest that a fault can have lost its record.
    pub fn wiped(&self) -> Time {
        self.data_loss.map_or(NEVER, |loss| loss.during.from)
    }

    /// The earliest that it can have lost its record by no act of its own.
    pub fn lost(&self) -> Time {
        self.key_end.from.min(self.wiped()).min(self.taken)
    }

    /// The earliest that it can have given its record up.
    pub fn released(&self) -> Time {
        let released =
            self.ending.filter(|ending| ending.may_free).map(|ending| ending.window.from);
        // A subject that cancels a run may release its key before the harness sees it hang up.
        let is_cancelled = self.request.closing == Closing::Disconnected
            && self.run.is_some_and(|run| run.abandoned.is_some());
        released.or(is_cancelled.then_some(self.request.closed.at)).unwrap_or(NEVER)
    }

    /// The earliest that its record can have been gone.
    pub fn gone(&self) -> Time {
        self.lost().min(self.released())
    }

    /// When its record can have been in the store.
    pub fn presence(&self) -> Span {
        let released = self.sure_ending().filter(|ending| !ending.stores);
        let released = released.map_or(NEVER, |ending| ending.window.to);
        span(self.granted.from, released.min(self.key_end.to).min(self.replaced))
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
        span(self.granted.from, self.freed().0)
    }

    /// The events that mark its run.
    pub fn moments(&self) -> impl Iterator<Item = Moment> {
        let run = self.run.into_iter().flat_map(|run| [Some(run.started), run.ended]).flatten();
        run.chain(self.run.is_none().then_some(self.request.sent))
    }
}
