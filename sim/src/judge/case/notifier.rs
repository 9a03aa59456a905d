//! Whether the notifier could be relied on to carry one ending to one waiter.
//!
//! Allowances decide that, not the subject's own traffic: a subject that never listens has a healthy
//! notifier and is slow. Traffic can only show that a notifier was back before it had to be.

use super::{Case, Exchange, Facts, Limits};
use crate::judge::NotifierState;
use crate::judge::allowance::{Allowance, Kind};
use crate::judge::time::{Span, Time, Timeline, span, within};
use crate::profile::Listens;
use crate::terms::{FaultKind, HARNESS, Notifier, Pair, ServerId, Site};

/// The faults on `server`'s notifier alone, each with the time of its first hit.
pub(super) fn faults(
    facts: &Facts<'_>,
    pair: Pair,
    server: ServerId,
    limits: Limits,
) -> Timeline<(Time, FaultKind)> {
    Timeline::new(facts.faults.iter().filter_map(|fault| {
        let (kind, hit) = (fault.plan.kind, fault.hits_on(server).next()?.at);
        let is_on_notifier =
            kind.is_notifier_fault() || fault.database.is_some() && !fault.is_on_store(pair);
        let coming_back = if kind.site() == Site::Notifications { 0 } else { limits.relisten };
        is_on_notifier.then_some((span(hit, fault.ended.max(hit) + coming_back), (hit, kind)))
    }))
}

impl Case<'_> {
    pub fn has_notifier(&self, holder: &Exchange<'_>) -> bool {
        self.setup.pair.notifier != Notifier::None && holder.server != HARNESS
    }

    /// The notifier's state between `holder` and `waiter`, all through `window`.
    pub fn notifier(
        &self,
        holder: &Exchange<'_>,
        waiter: &Exchange<'_>,
        window: Span,
    ) -> NotifierState {
        match self.unannounced(holder, window).or_else(|| self.unheard(waiter, window)) {
            _ if !self.has_notifier(holder) => NotifierState::None,
            Some(_) => NotifierState::Faulty,
            None => NotifierState::Healthy,
        }
    }

    /// The allowance for `holder`'s ending not to be announced in `window`.
    pub fn unannounced(&self, holder: &Exchange<'_>, window: Span) -> Option<Allowance> {
        let announced = within(&self.traffic(holder.server).announcements, window, |&(at, _)| at);
        let is_its_key = |about| self.facts.requests[about as usize].identity == holder.identity;
        let is_back = announced.iter().any(|(_, about)| about.is_some_and(is_its_key));
        let kinds: &[Kind] = if is_back { &[Kind::Mute] } else { &[Kind::Mute, Kind::Relisten] };
        self.allowed(holder.server).find(kinds, window)
    }

    /// The allowance for `waiter` not to be woken by an announcement in `window`.
    pub fn unheard(&self, waiter: &Exchange<'_>, window: Span) -> Option<Allowance> {
        let (server, allowed) = (waiter.server, self.allowed(waiter.server));
        let is_on_demand = self.behaviour(server).listens == Listens::OnDemand;
        // On demand, the listener that counts is the one that the waiter found when it came:
        // 1. A duplicate starts to wait, through the server's notifier.
        // 2. That notifier's listener fails, and the server makes a new notifier.
        // 3. The new one hears of the ending, but knows nothing of the duplicate.
        let came = waiter.sent.at.min(window.from);
        let since =
            if is_on_demand { came - self.operation_time(server, came) } else { window.from };
        let needed = span(since, window.to.min(self.resolved(waiter).at));
        let away = [Kind::Relisten, Kind::BackOff, Kind::Paused, Kind::Overloaded];
        allowed.find_for(waiter, &[Kind::Missed, Kind::Deaf], window).or_else(|| {
            let at_risk = span(allowed.extent(&away, needed)?.from.max(needed.from), needed.to);
            let is_new = is_on_demand && self.traffic(server).subscriptions.during(at_risk) > 0;
            allowed.find(&away, needed).filter(|_| is_new || !self.listens(server, at_risk))
        })
    }

    /// The last fault on `server`'s notifier alone that was in force in `window`, or that the
    /// notifier may still have been coming back from.
    pub fn notifier_fault(&self, server: ServerId, window: Span) -> Option<(Time, FaultKind)> {
        self.notifier_faults[usize::from(server)].meeting(window).max()
    }

    /// Whether the wire shows `server` listening all through `window`.
    pub fn listens(&self, server: ServerId, window: Span) -> bool {
        let changes = &self.traffic(server).listeners;
        let before = within(changes, span(0, window.from - 1), |&(at, _)| at).last();
        let during = within(changes, window, |&(at, _)| at);
        before.is_some() && before.into_iter().chain(during).all(|&(_, listeners)| listeners > 0)
    }
}
