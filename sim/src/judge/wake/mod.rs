//! When a notification had to wake a waiter, and whether it did. `prompt-wake` and `recovery` share this.
//!
//! A late answer shows that a wake was missed. An early one proves nothing, since a poll may have
//! caused it: that takes an [`Experiment`].

mod experiment;

pub(super) use experiment::Experiment;
pub use experiment::{Conclusion, MOST_PAIRS};

use super::Cause;
use super::allowance::{Allowance, Kind};
use super::case::{Case, Exchange};
use super::finding::Finding;
use super::key::{Claim, Freed, KeyHistory};
use super::time::{Ms, Time, instant, span, within};
use crate::profile::Listens;
use crate::terms::{FaultKind, Rule, ServerId};

/// A waiter, and the ending on another server that is to wake it.
#[derive(Clone, Copy)]
pub(super) struct Wake<'k, 'c> {
    pub waiter: &'c Exchange<'c>,
    pub claim: &'k Claim<'c>,
    /// When the ending was surely in the store.
    pub ended: Time,
    /// When the waiter must have acted.
    pub due: Time,
    /// The allowance for it not to be woken.
    pub waiver: Option<Allowance>,
}

/// The last fault that broke a wake's way, and that the notifier had to come back from.
pub(super) struct Outage {
    pub part: &'static str,
    pub server: ServerId,
    pub ended: Time,
    /// Whether only a heartbeat can have revealed it.
    pub was_silent: bool,
}

impl<'k, 'c> Wake<'k, 'c> {
    /// `None` if the protocol promises no wake here.
    fn new(case: &Case<'_>, waiter: &'c Exchange<'c>, claim: &'k Claim<'c>) -> Option<Self> {
        let (holder, ending) = (claim.request, claim.ending?);
        let is_promised = case.has_notifier(holder)
            && waiter.server != holder.server
            && claim.lost() > ending.window.to
            && (ending.stores || case.behaviour(waiter.server).waiter_takes_over);
        if !is_promised {
            return None;
        }
        // A replay can show the response stored before its holder knows, and so can announce it.
        let known = match holder.response() {
            Some(_) => holder.closed.at,
            None => case.operation_end(holder.server, ending.began.at),
        };
        let ended = ending.window.to + 1;
        let told = ended.max(known);
        let due = case
            .operation_end(waiter.server, told)
            .max(told + case.operation_time(holder.server, told));
        let window = span(ending.began.at, due);
        let waivers = [
            ending.doubt,
            case.unannounced(holder, window),
            case.unheard(waiter, window),
            case.allowed(waiter.server)
                .find(&[Kind::Down, Kind::BackOff, Kind::Overloaded], window),
            case.allowed(holder.server).find(Kind::SETBACKS, window),
        ];
        // A fault says more than a busy machine does.
        let waiver = waivers.into_iter().flatten().min_by_key(|waiver| waiver.cause);
        (!is_still_subscribing(case, waiter, ending.began.at, due)).then_some(Self {
            waiter,
            claim,
            ended,
            due,
            waiver,
        })
    }

    /// The wake that `waiter` was waiting for.
    pub fn awaited(
        case: &Case<'_>,
        key: &'k KeyHistory<'c>,
        waiter: &'c Exchange<'c>,
    ) -> Option<Self> {
        let wake = Self::new(case, waiter, key.awaited(case, waiter)?.0)?;
        Some(Self { waiver: wake.waiver.or(case.left(waiter)), ..wake })
    }

    /// The wakes that were due, and that the waiter slept through.
    pub fn missed(case: &Case<'_>, key: &'k KeyHistory<'c>) -> impl Iterator<Item = Self> {
        key.vacancies.iter().filter(|vacancy| !vacancy.is_on_arrival()).filter_map(|vacancy| {
            let has_ended =
                |claim: &&Claim<'_>| matches!(claim.freed().1, Freed::Stored | Freed::Released);
            let wake = Self::new(case, vacancy.request, key.before(vacancy).filter(has_ended)?)?;
            (wake.waiver.is_none() && wake.due < vacancy.during.to).then_some(wake)
        })
    }

    /// Whether the waiter's next poll would have come too late, going by the gap between its last two.
    pub fn is_told_from_a_poll(&self, case: &Case<'_>) -> bool {
        let before =
            span(self.waiter.sent.at, self.claim.ending.map_or(0, |ending| ending.began.at));
        let mut tries = case.calls_for(self.waiter, before).rev().map(|call| call.sent.at);
        tries
            .next()
            .zip(tries.next())
            .is_some_and(|(last, previous)| last + (last - previous) > self.due)
    }

    pub fn outage(&self, case: &Case<'_>) -> Option<Outage> {
        let last = |part, kind, server| {
            let allowed = case.allowed(server);
            let ended = allowed.extent(&[kind], span(0, self.due))?.to;
            Some(Outage { part, server, ended, was_silent: was_silent(case, server, ended) })
        };
        let heard = last("listener", Kind::Deaf, self.waiter.server);
        let told = last("publisher", Kind::Mute, self.claim.request.server);
        // Of two that ended together, the listener is the likelier to have stayed away.
        told.into_iter().chain(heard).max_by_key(|outage| outage.ended)
    }

    /// Whether the notification came while a try was on its way.
    pub fn is_during_a_claim(&self, case: &Case<'_>) -> bool {
        let server = self.waiter.server;
        let from = self.claim.granted.to.max(self.ended - case.operation_time(server, self.ended));
        case.allowed(server).find(&[Kind::Slow], span(from, self.ended)).is_some()
            || self.waiter.sent.at + 4 * case.hop > self.ended
    }

    /// The finding that it was missed, `though` something held.
    pub fn finding(&self, case: &Case<'_>, rule: Rule, though: &str) -> Finding {
        let (waiter, holder) = (self.waiter, self.claim.request);
        let message = format!(
            "{waiter} {}, not by {}, though `{}` was done on server {} by {} and {though}",
            case.fate(waiter),
            Ms(self.due),
            holder.name,
            holder.server,
            Ms(self.ended),
        );
        let finding = Finding::new(rule, waiter, case.resolved(waiter), message);
        finding.because(Cause::NoWake).with_claim(self.claim).trusting_the_record().timed()
    }
}

/// A server that listens on demand has one operation's time to subscribe for a new waiter.
fn is_still_subscribing(case: &Case<'_>, waiter: &Exchange<'_>, ended: Time, due: Time) -> bool {
    let server = waiter.server;
    let needed = span(ended - case.hop, due.min(case.resolved(waiter).at));
    let attempts = within(&case.traffic(server).subscribe_attempts, needed, |attempt| attempt.at);
    case.behaviour(server).listens == Listens::OnDemand
        && ended < case.operation_end(server, waiter.arrived())
        && !(attempts.is_empty() && case.listens(server, needed))
}

/// Whether the listener fault that ended at `ended` left the connection open.
pub(super) fn was_silent(case: &Case<'_>, server: ServerId, ended: Time) -> bool {
    use super::allowance::Cause::Fault;
    let cause = case.allowed(server).find(&[Kind::Deaf], instant(ended)).map(|it| it.cause);
    matches!(cause, Some(Fault(FaultKind::HalfOpenListener | FaultKind::DeafenListener)))
}
