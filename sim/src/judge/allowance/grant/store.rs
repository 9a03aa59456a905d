//! What is allowed when a server's way to the store is slow or broken.

use super::Grant;
use crate::history::Fate;
use crate::judge::allowance::{Allowances, Cause, Kind};
use crate::judge::case::{Call, Injection};
use crate::judge::time::{NEVER, Span, Spans, Time, micros, span, within};
use crate::profile::Reconnects;
use crate::terms::FaultKind::{self, *};
use crate::terms::{ServerId, Site};

/// A store call that lasts longer than this many hops was held up.
const SLOW_CALL_HOPS: Time = 4;

impl Grant<'_> {
    pub(super) fn for_store_fault(&mut self, fault: &Injection<'_>, in_force: Span) {
        let cause = Cause::Fault(fault.plan.kind);
        if matches!(fault.plan.kind, HoldCalls | HoldReplies | LimitCapacity) {
            return self.for_delay(Kind::Slow, cause, in_force);
        }
        for hit in fault.hits_on(self.server) {
            let lasting = |length| span(hit.at, hit.at + length);
            match fault.plan.kind {
                SlowStore => self.for_delay(Kind::Slow, cause, lasting(micros(fault.plan.delay()))),
                // Sending the script again is part of the operation, and needs no back-off.
                ForgetScripts => self.allow(Kind::BackOff, cause, lasting(8 * self.hop)),
                _ => self.for_failure(cause, lasting(0)),
            }
        }
    }

    /// A fault on the whole database that holds the store.
    pub(super) fn for_store_state(&mut self, kind: FaultKind, in_force: Span) {
        let cause = Cause::Fault(kind);
        // A server with one connection, or a batch, may have every key wait behind one row.
        if matches!(kind, LockTable | LockRow) {
            self.for_delay(Kind::Slow, cause, in_force);
            return self.for_stranded_backends(in_force);
        }
        let doubled = match self.setup.server(self.server).behaviour.reconnects {
            Reconnects::Doubling => in_force.length(),
            Reconnects::Steady => 0,
        };
        self.for_failure(cause, span(in_force.from, in_force.to + doubled));
        if kind == WipeDatabase {
            self.allow(Kind::DataLoss, cause, in_force);
        } else if kind.fails_over() {
            self.for_demoted_store(kind, in_force);
        }
    }

    /// A server cannot always cancel what waits for a lock:
    /// 1. Its statement is held on the way, or waits in the database while the server is killed.
    /// 2. The cancel request finds nothing running, or is never sent.
    /// 3. The backend stays until the lock is given up.
    fn for_stranded_backends(&mut self, locked: Span) {
        for fault in &self.facts.faults {
            let kind = fault.plan.kind;
            let hinders = matches!(kind, SlowStore | LimitCapacity | HoldCalls | HoldReplies)
                || kind.site() == Site::Server && !kind.is_notifier_fault();
            if let Some(both) =
                self.in_force(fault).and_then(|it| it.overlap(locked)).filter(|_| hinders)
            {
                self.allow(Kind::Stranded, Cause::Fault(kind), span(both.from, locked.to));
            }
        }
    }

    /// The subject contract does not ask a server to start without its store.
    pub(super) fn for_start_without_store(&mut self, down: Span) {
        for fault in self.facts.faults.iter().filter(|fault| fault.is_on_store(self.setup.pair)) {
            if let Some(both) = self.in_force(fault).and_then(|it| it.overlap(down)) {
                self.allow(Kind::NoStart, Cause::Fault(fault.plan.kind), both);
            }
        }
    }

    /// A delay that outlasts the server's patience makes its calls time out.
    pub(super) fn for_delay(&mut self, kind: Kind, cause: Cause, delay: Span) {
        self.allow(kind, cause, delay);
        if delay.length() >= self.limits.patience {
            self.for_failure(cause, span(delay.from + self.limits.patience, delay.to));
        }
    }

    fn for_failure(&mut self, cause: Cause, failing: Span) {
        self.allow(Kind::BackOff, cause, span(failing.from, failing.to + self.limits.back_off));
    }

    /// What the faults in `direct`, by server, went on to do to this server's calls. A call that is
    /// slow or lost with no fault to account for it gets nothing.
    pub(super) fn for_calls(&mut self, direct: &[Allowances]) {
        let traffic = &self.facts.traffic[usize::from(self.server)];
        for call in &traffic.calls {
            let life = span(call.sent.at, call.ended.map_or(self.facts.end.at, |(end, _)| end.at));
            if life.length() > SLOW_CALL_HOPS * self.hop
                && let Some((cause, until)) = self.blocker(life, direct)
            {
                self.for_delay(Kind::Slow, cause, span(life.from, life.to.min(until + self.hop)));
            }
            // The back-off starts when the failure reaches the server, not when the fault hits:
            // 1. `refuse-writes` hits a call at 0 s.
            // 2. `hold-replies` holds an earlier reply on that connection, and so this one, until 2 s.
            // 3. The server backs off from 2 s to 3 s.
            if let Some(cause) = self.breaker(call, life) {
                self.for_failure(cause, life);
            }
        }
        for &(at, database) in &traffic.stale_connections_used {
            if database == self.setup.pair.store {
                self.for_stale_connection(at);
            }
        }
    }

    /// Delays that are each too short to give up on can add up, and a timeout has other victims:
    /// 1. `a`'s call is held for 2 s by one fault, and its retry for 3 s by another.
    /// 2. `a` gives up, and closes the connection.
    /// 3. `b` has only just sent its call on that connection, and fails too.
    pub(super) fn for_timeouts(&mut self) {
        let (allowed, patience) = (Allowances::new(&self.granted), self.limits.patience);
        let deadline = self.setup.server(self.server).behaviour.store_deadline.map_or(0, micros);
        for call in &self.facts.traffic[usize::from(self.server)].calls {
            let Some((lost, Fate::ReplyLost | Fate::Discarded)) = call.ended else { continue };
            let before = span(lost.at - deadline, lost.at);
            if let Some(delay) = allowed.find(&[Kind::Slow], span(call.sent.at, lost.at))
                && allowed.total(Kind::Slow, before) + allowed.total(Kind::Paused, before)
                    >= patience
            {
                self.for_failure(delay.cause, span(lost.at, lost.at));
            }
        }
    }

    /// What can have held up a call without hitting it, and until when.
    fn blocker(&self, life: Span, direct: &[Allowances]) -> Option<(Cause, Time)> {
        let announces_in_calls = self.facts.traffic[usize::from(self.server)].announces_in_calls;
        // A connection keeps its order, so a call that shares one with the notifier waits too.
        let on_its_connection = self.facts.faults.iter().filter_map(|fault| {
            let stuck = match fault.plan.kind {
                // To make a write wait for its announcement is the subject's own doing.
                HangPublish if !announces_in_calls => self.in_force(fault)?,
                HalfOpenListener if self.limits.relisten < NEVER => {
                    let silenced = self.in_force(fault)?.from;
                    span(silenced, silenced + self.limits.relisten)
                }
                HalfOpenListener => span(self.in_force(fault)?.from, life.to),
                _ => return None,
            };
            let is_shared = self.setup.pair.notifier.database() == Some(self.setup.pair.store);
            (is_shared && stuck.meets(life)).then_some((Cause::Fault(fault.plan.kind), stuck.to))
        });
        // A server that is held up in a transaction keeps its locks.
        let held_up = [Kind::Slow, Kind::Paused];
        let behind_a_lock = direct.iter().filter_map(|other| {
            Some((other.find(&held_up, life)?.cause, other.extent(&held_up, life)?.to))
        });
        on_its_connection.chain(behind_a_lock).max_by_key(|&(_, until)| until)
    }

    /// The fault that made a call fail. A publisher fault is none: a write must not depend on it.
    fn breaker(&self, call: &Call, life: Span) -> Option<Cause> {
        let fate = call.ended.map(|(_, fate)| fate).filter(|&fate| fate != Fate::Replied)?;
        let is_lost = matches!(fate, Fate::Discarded | Fate::ReplyLost);
        let breaks = |fault: &&Injection<'_>| match fault.plan.kind.site() {
            // A call may give up on a locked row. One that fails once the row is free has another cause.
            _ if fault.plan.kind == LockRow => self.in_force(fault).is_some_and(|locked| {
                locked.meets(span(life.to - SLOW_CALL_HOPS * self.hop, life.to))
            }),
            Site::Database => {
                fault.is_on_store(self.setup.pair)
                    && self.in_force(fault).is_some_and(|outage| outage.meets(life))
            }
            _ if fault.plan.kind.is_refusal()
                || is_lost && fault.plan.kind.closes_connections() =>
            {
                fault.hit_during(self.server, life)
            }
            _ => false,
        };
        let breaker = self.facts.faults.iter().find(breaks).map(|it| Cause::Fault(it.plan.kind));
        breaker.or_else(|| self.demotion_during(life))
    }

    /// A pool learns that a connection is closed, or on a demoted node, only when it next uses it:
    /// 1. The store restarts at 0 s, and closes the server's idle connection.
    /// 2. At 60 s the server sends a claim on it, which fails.
    ///
    /// The allowance ends with the next call that gets through. A call that a demoted node refused
    /// earns the whole back-off, as any refusal does: a renewal may get through before its retry.
    fn for_stale_connection(&mut self, used: Time) {
        let closers = self.facts.faults.iter().filter(|fault| {
            let kind = fault.plan.kind;
            kind.closes_connections()
                || (kind.stops_database() || kind.fails_over())
                    && fault.is_on_store(self.setup.pair)
        });
        let last_hit = |fault: &Injection<'_>, server: ServerId| {
            fault.hits_on(server).rfind(|hit| hit.at <= used).map(|hit| hit.at)
        };
        let last = closers.filter_map(|it| Some((last_hit(it, self.server)?, it.plan.kind))).max();
        // If a listener fault came last, the connection was the listener's.
        let Some((_, kind)) = last.filter(|(_, kind)| !kind.is_notifier_fault()) else { return };
        let backing_off = span(used, used + self.limits.back_off);
        let calls = &self.facts.traffic[usize::from(self.server)].calls;
        let through =
            within(calls, backing_off, |call| call.sent.at).iter().find(|it| it.is_replied());
        // A demoted Valkey gives its own error, so its calls have failed rather than been refused.
        let was_refused = within(calls, span(used - self.hop, used), |call| call.sent.at)
            .iter()
            .any(|call| matches!(call.ended, Some((_, Fate::Refused | Fate::Failed))));
        let until = through.filter(|_| !was_refused).map_or(backing_off.to, |call| call.sent.at);
        self.allow(Kind::BackOff, Cause::Fault(kind), span(used, until));
    }

    /// A paused server learns of a failure, and backs off, only once it resumes:
    /// 1. The server is paused from 0 s to 2 s.
    /// 2. Its call is cut at 0.1 s.
    /// 3. It backs off from 2 s to 3 s.
    pub(super) fn for_failures_seen_late(&mut self) {
        let (back_off, hop) = (self.limits.back_off, self.hop);
        let pauses = self.granted.iter().filter(|it| it.kind == Kind::Paused);
        let pauses = Spans::new(pauses.map(|it| it.during).collect());
        for failure in self.granted.iter_mut().filter(|it| it.kind == Kind::BackOff) {
            let failed = (failure.during.to - back_off).max(failure.during.from);
            if let Some(pause) = pauses.meeting(span(failed, failed + hop)).last() {
                failure.during.to = failure.during.to.max(pause.to + back_off);
            }
        }
    }
}
