//! Whether the notifier could be relied on to carry one ending to one waiter.
//!
//! Faults decide that, not the subject's own traffic: a subject that never listens has a healthy
//! notifier and is slow. Traffic only shows that a notifier was back before it had to be.

use super::{Case, Exchange, Trouble};
use crate::judge::NotifierState;
use crate::judge::time::{Span, span, within};
use crate::terms::{HARNESS, Notifier, ServerId};

impl Case<'_> {
    /// The notifier's state between `holder` and `waiter`'s server, all through `window`.
    pub fn notifier(&self, holder: &Exchange<'_>, waiter: ServerId, window: Span) -> NotifierState {
        if self.setup.pair.notifier == Notifier::None || holder.server == HARNESS {
            NotifierState::None
        } else if self.can_announce(holder, window) && self.can_hear(waiter, window) {
            NotifierState::Healthy
        } else {
            NotifierState::Faulty
        }
    }

    fn can_announce(&self, holder: &Exchange<'_>, window: Span) -> bool {
        let troubles = self.troubles(holder.server);
        let announced = within(&self.traffic(holder.server).announcements, window, |&(at, _)| at);
        let is_its_key = |about| self.facts.requests[about as usize].ledger == holder.ledger;
        !troubles.any(&[Trouble::Mute], window)
            && (!troubles.any(&[Trouble::Mending], window)
                || announced.iter().any(|(_, about)| about.is_some_and(is_its_key)))
    }

    fn can_hear(&self, server: ServerId, window: Span) -> bool {
        let troubles = self.troubles(server);
        let subscriptions = &self.traffic(server).subscriptions;
        // Some subjects subscribe only when a waiter arrives.
        let is_subscribing = !self.is_reference(server) && subscriptions.during(window) > 0;
        let is_away = troubles.any(&[Trouble::Mending, Trouble::Meddled, Trouble::Paused], window)
            && !self.listens(server, window);
        !(troubles.any(&[Trouble::Deaf], window) || is_subscribing || is_away)
    }

    /// Whether the wire shows `server` listening all through `window`.
    pub fn listens(&self, server: ServerId, window: Span) -> bool {
        let changes = &self.traffic(server).listeners;
        let before = within(changes, span(0, window.from - 1), |&(at, _)| at).last();
        let during = within(changes, window, |&(at, _)| at);
        before.is_some() && before.into_iter().chain(during).all(|&(_, listeners)| listeners > 0)
    }
}
