//! When each server was disturbed, and in what way. Every excuse that a rule accepts comes from here.

use super::facts::{Call, Facts, Injection};
use crate::history::{Fate, Server, Setup};
use crate::judge::time::{MILLISECOND, NEVER, SECOND, Span, Spans, Time, micros, span};
use crate::terms::{FaultKind, ServerId, Site};

/// How long a client may back off after a failure.
const BACK_OFF: Time = SECOND;
/// A profile's `store_deadline` is only an upper bound. The shortest default among the usual
/// clients is 500 ms.
const SHORTEST_TIMEOUT: Time = 450 * MILLISECOND;
/// A store call that lasts longer than this many hops was held up.
const SLOW_CALL_HOPS: Time = 4;

/// A way in which a server can be disturbed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::judge) enum Trouble {
    /// Its process is being ended.
    Dying,
    /// It is dead, or starting.
    Down,
    /// It is frozen, or the harness is.
    Paused,
    /// Its store calls are held up.
    Slow,
    /// Its store calls fail, or it is backing off since they did.
    Failing,
    /// A store call may fail though none need be late: a pool may hold a broken connection.
    Fragile,
    /// Notifications may not reach it, or not in time.
    Deaf,
    /// Its announcements may not get through.
    Mute,
    /// Its notifier may still be coming back from a fault.
    Mending,
    /// Any notifier fault is acting on it, even a harmless one.
    Meddled,
    /// One of the faults that only a heartbeat can reveal has hit its listener.
    Silenced,
}

const KINDS: usize = Trouble::Silenced as usize + 1;

impl Trouble {
    /// What can hold up a live server's work on the store.
    pub const DELAYS: &[Self] = &[Self::Paused, Self::Slow, Self::Failing];
    /// What can make a store call fail.
    pub const FAILURES: &[Self] = &[Self::Failing, Self::Fragile];
    /// What can keep a server from doing its work in time, or at all.
    pub const SETBACKS: &[Self] =
        &[Self::Down, Self::Paused, Self::Slow, Self::Failing, Self::Fragile];
}

/// The troubles of one server.
pub(in crate::judge) struct Troubles([Spans; KINDS]);

impl Troubles {
    /// Whether any of `kinds` was there at some time in `window`.
    pub fn any(&self, kinds: &[Trouble], window: Span) -> bool {
        self.extent(kinds, window).is_some()
    }

    /// From the start of the first of `kinds` that meets `window` to the end of the last.
    pub fn extent(&self, kinds: &[Trouble], window: Span) -> Option<Span> {
        let extents = kinds.iter().filter_map(|&kind| {
            let met = self.0[kind as usize].meeting(window);
            Some(span(met.first()?.from, met.last()?.to))
        });
        extents.reduce(|a, b| span(a.from.min(b.from), a.to.max(b.to)))
    }

    /// How much of `window` had `kind`.
    pub fn total(&self, kind: Trouble, window: Span) -> Time {
        let met = self.0[kind as usize].meeting(window).iter();
        met.map(|met| met.to.min(window.to) - met.from.max(window.from)).sum()
    }

    /// When work that began at `start`, and needs `length` without delays, is surely done.
    pub fn done_by(&self, mut start: Time, length: Time) -> Time {
        while let Some(delay) = self.extent(Trouble::DELAYS, span(start, start + length)) {
            start = delay.to + 1;
        }
        start + length
    }

    /// The earliest that such work can have begun, if it was done at `end`.
    pub fn begun_after(&self, mut end: Time, length: Time, floor: Time) -> Time {
        while end > floor
            && let Some(delay) = self.extent(Trouble::DELAYS, span(end - length, end))
        {
            end = delay.from - 1;
        }
        floor.max(end - length)
    }
}

/// How long a store call must be held up before `server` may give up on it.
pub(in crate::judge) fn patience(server: &Server) -> Time {
    match server.behaviour.store_deadline.map(micros) {
        None => NEVER,
        Some(deadline) if server.is_reference => deadline - deadline / 10,
        Some(deadline) => deadline.min(SHORTEST_TIMEOUT),
    }
}

/// The troubles of every server, by its id.
pub(super) fn survey(facts: &Facts<'_>, setup: &Setup) -> Vec<Troubles> {
    let of_server = |id: usize| {
        let id = ServerId::try_from(id).unwrap_or(ServerId::MAX);
        let hop = micros(setup.precision.hop);
        let mut survey =
            Survey { setup, id, server: setup.server(id), hop, found: Default::default() };
        let traffic = &facts.traffic[usize::from(id)];
        facts.faults.iter().for_each(|fault| survey.fault(fault));
        traffic.calls.iter().for_each(|call| survey.call(call));
        facts.stalls.iter().for_each(|&stall| survey.held_up(Trouble::Paused, stall));
        survey.back_offs_after_pauses();
        if let Some((crash, _)) = traffic.crash {
            // A process that exits is noticed only some time later.
            survey.add(Trouble::Dying, span(crash.at - 8 * hop, crash.at));
            survey.add(Trouble::Down, span(crash.at - 8 * hop, NEVER));
        }
        Troubles(survey.found.map(Spans::new))
    };
    (0..facts.traffic.len()).map(of_server).collect()
}

struct Survey<'a> {
    setup: &'a Setup,
    id: ServerId,
    server: &'a Server,
    hop: Time,
    found: [Vec<Span>; KINDS],
}

impl Survey<'_> {
    fn add(&mut self, kind: Trouble, when: Span) {
        self.found[kind as usize].push(when);
    }

    /// A long enough delay makes calls time out, and takes their connections with them.
    fn held_up(&mut self, kind: Trouble, when: Span) {
        self.add(kind, when);
        if when.length() >= patience(self.server) {
            self.add(Trouble::Fragile, span(when.from + patience(self.server), when.to + BACK_OFF));
        }
    }

    /// A server that is paused when a call fails learns of it, and backs off, only once it resumes.
    fn back_offs_after_pauses(&mut self) {
        let pauses = Spans::new(self.found[Trouble::Paused as usize].clone());
        for failing in &mut self.found[Trouble::Failing as usize] {
            let failed = failing.to - BACK_OFF;
            if let Some(pause) = pauses.meeting(span(failed, failed + self.hop)).last() {
                failing.to = failing.to.max(pause.to.min(NEVER) + BACK_OFF);
            }
        }
    }

    fn mends_after(&mut self, when: Span) {
        let within = self.server.behaviour.relisten_within.map_or(NEVER, micros);
        self.add(Trouble::Mending, span(when.from, when.to + within));
    }

    fn call(&mut self, call: &Call) {
        let lasted = span(call.sent.at, call.ended.map_or(NEVER, |(ended, _)| ended.at));
        if lasted.length() > SLOW_CALL_HOPS * self.hop {
            self.held_up(Trouble::Slow, lasted);
        }
        if let Some((_, Fate::Discarded | Fate::ReplyLost)) = call.ended {
            self.add(Trouble::Failing, span(lasted.from, lasted.to + BACK_OFF));
        }
    }

    fn fault(&mut self, fault: &Injection<'_>) {
        let site = fault.plan.kind.site();
        let id = self.id;
        let hits = || {
            fault
                .hits
                .iter()
                .filter(move |hit| hit.server == id || site == Site::Database)
                .map(|hit| hit.at)
        };
        let (Some(first), Some(last)) = (hits().next(), hits().next_back()) else { return };
        let whole = span(first, fault.ended.max(last));
        match site {
            _ if fault.plan.kind.is_notifier_fault() => {
                self.notifier_fault(fault.plan.kind, whole, last)
            }
            Site::Store => self.store_fault(fault, whole, hits()),
            Site::Database => self.outage(fault, whole),
            _ if fault.plan.kind == FaultKind::PauseServer => {
                self.held_up(Trouble::Paused, span(first, whole.to + self.hop));
                // Its heartbeat may have timed out meanwhile.
                self.mends_after(whole);
            }
            _ => {
                self.add(Trouble::Dying, span(first, first + 2 * self.hop));
                self.add(Trouble::Down, span(first, whole.to + 2 * self.hop));
                self.mends_after(whole);
            }
        }
    }

    fn store_fault(
        &mut self,
        fault: &Injection<'_>,
        whole: Span,
        hits: impl Iterator<Item = Time>,
    ) {
        let (trouble, lasts) = match fault.plan.kind {
            FaultKind::HoldCalls | FaultKind::HoldReplies => {
                return self.held_up(Trouble::Slow, whole);
            }
            FaultKind::SlowStore => (Trouble::Slow, micros(fault.plan.delay())),
            FaultKind::ForgetScripts => (Trouble::Fragile, 8 * self.hop),
            _ => (Trouble::Failing, BACK_OFF),
        };
        hits.for_each(|hit| self.add(trouble, span(hit, hit + lasts)));
    }

    fn outage(&mut self, fault: &Injection<'_>, whole: Span) {
        let database = fault.plan.database.unwrap_or(self.setup.pair.store);
        if database == self.setup.pair.store && self.server.is_reference {
            self.add(Trouble::Failing, span(whole.from, whole.to + BACK_OFF));
        } else if database == self.setup.pair.store {
            // A back-off that doubles can outlast the outage by as long again.
            self.add(Trouble::Failing, span(whole.from, whole.to + whole.length() + BACK_OFF));
            self.add(Trouble::Fragile, span(whole.from, NEVER));
        }
        if Some(database) == self.setup.pair.notifier.database() {
            self.notifier_fault(FaultKind::CloseNotifier, whole, whole.to);
        }
    }

    fn notifier_fault(&mut self, kind: FaultKind, whole: Span, last_hit: Time) {
        use FaultKind::*;
        use Trouble::{Deaf, Mute, Silenced};
        let whole = if kind.is_momentary() && whole.to == NEVER {
            span(whole.from, last_hit)
        } else {
            whole
        };
        let (troubles, mends): (&[Trouble], bool) = match kind {
            DuplicateNotifications | ForgeEarly | ForgeForeign | ForgeGarbage | RaceHeartbeat => {
                (&[], false)
            }
            DropNotifications | FloodNotifications => (&[Deaf], false),
            // A probe that comes late counts as lost.
            DelayNotifications | ReorderNotifications => (&[Deaf], true),
            HalfOpenListener | DeafenListener => (&[Deaf, Silenced], true),
            FailPublish | HangPublish => (&[Mute], true),
            CloseNotifier | ReplaceNotifier => (&[Deaf, Mute], true),
            _ => (&[Deaf], true),
        };
        troubles.iter().for_each(|&trouble| self.add(trouble, whole));
        self.add(Trouble::Meddled, whole);
        if mends {
            self.mends_after(whole);
        }
    }
}
