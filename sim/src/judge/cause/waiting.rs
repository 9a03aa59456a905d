//! Why a waiter can have been late or a server have failed: how far a notification got, and which
//! faults came before.

use super::{Cause, Inquiry};
use crate::history::About;
use crate::judge::case::Exchange;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Span, span, within};
use crate::terms::{FaultKind, ServerId, Site};

impl<'c> Inquiry<'_, 'c> {
    pub(super) fn of_server(&mut self) {
        let server = self.symptom.server;
        match self.symptom.cause {
            Cause::Crashes => {
                for kind in self.faults_on(server, span(0, self.symptom.at.at)) {
                    let site = kind.site();
                    let on_listener = [Site::Listener, Site::Publisher, Site::Database];
                    self.add_if(site == Site::Notifications, Cause::PayloadIsFatal);
                    self.add_if(
                        [Site::Store, Site::Database].contains(&site),
                        Cause::StoreErrorIsFatal,
                    );
                    self.add_if(on_listener.contains(&site), Cause::ListenerErrorIsFatal);
                }
            }
            Cause::NoResubscribe => self.of_listener(server),
            _ => {}
        }
    }

    pub(super) fn of_waiter(&mut self, key: &KeyHistory<'c>, waiter: &'c Exchange<'c>) {
        let (case, server) = (self.case, waiter.server);
        let waiting = case.waiting(waiter);
        match self.symptom.cause {
            Cause::NoWake => _ = self.of_wake(key, waiter),
            Cause::GivesUpEarly => {
                let from = case.operation_start(server, waiting.to, waiting.from);
                // A listener that has subscribed again wakes every waiter.
                let has_resubscribed = case.traffic(server).subscriptions.during(waiting) > 0;
                let was_woken = self.was_notified(waiter, span(from, waiting.to));
                self.add_if(was_woken || has_resubscribed, Cause::WakeIsFinal);
            }
            Cause::WaitsTooLong => {
                let has_resubscribed = case.traffic(server).subscriptions.during(waiting) > 0;
                let was_woken = self.was_notified(waiter, waiting) || has_resubscribed;
                self.add_if(was_woken, Cause::WakeRestartsWait);
            }
            _ => {}
        }
    }

    /// Follows the wake from the holder's announcement to the waiter, and sees where it stopped.
    fn of_wake(&mut self, key: &KeyHistory<'c>, waiter: &'c Exchange<'c>) -> Option<()> {
        let (case, holder) = (self.case, self.request(1)?);
        let claim = &key.claims[key.place_of(holder.id as usize)?];
        let (ending, now) = (claim.ending?, self.symptom.at.at);
        // What comes later is about the key's next run.
        let announcing = span(ending.began.at, case.operation_end(holder.server, ending.window.to));
        let since =
            span(announcing.from, case.operation_end(waiter.server, announcing.to).min(now));
        let announcements =
            within(&case.traffic(holder.server).announcements, announcing, |it| it.0);
        let is_announced = announcements.iter().any(|&(_, about)| self.is_about(holder, about));
        let on_publisher = self.faults_on(holder.server, span(0, now));
        self.add_if(!is_announced && !ending.stores, Cause::ReleaseNotAnnounced);
        if self.was_notified(waiter, since) {
            let is_beside = |other: &&&Exchange<'_>| {
                (other.server == waiter.server && other.id != waiter.id)
                    && (case.waiting(other).contains(ending.began.at) || case.left(other).is_some())
            };
            let deliveries = within(&case.traffic(waiter.server).deliveries, since, |it| it.at);
            let heard = deliveries.iter().find(|it| self.is_about(waiter, it.about))?.at;
            let mut calls = case.calls_for(waiter, span(waiter.sent.at, heard));
            let open =
                calls.rfind(|it| it.ended.is_none_or(|(ended, _)| ended.at + case.hop >= heard));
            let races = self.faults_on(waiter.server, span(0, now));
            self.add_if(races.contains(&FaultKind::RaceHeartbeat), Cause::HeartbeatSwallows);
            if let Some(call) = open {
                self.blame(Cause::WakeLostInClaim, vec![call.sent.event]);
            }
            self.add_if(key.requests.iter().any(|it| is_beside(&it)), Cause::WakesOneWaiter);
        } else if on_publisher.contains(&FaultKind::FailOver) && is_announced {
            self.add_if(true, Cause::PublisherStaysDown);
            self.of_listener(waiter.server);
        } else if is_announced {
            self.of_listener(waiter.server);
        } else {
            let sites = [Site::Publisher, Site::Database];
            let had_fault = on_publisher.iter().any(|kind| sites.contains(&kind.site()));
            self.add_if(had_fault, Cause::PublisherStaysDown);
            self.add_if(true, Cause::NotAnnounced);
        }
        Some(())
    }

    /// `server` did not hear what was announced.
    fn of_listener(&mut self, server: ServerId) {
        let before = span(0, self.symptom.at.at);
        let mut faults = self.faults_on(server, before);
        faults.retain(|kind| [Site::Listener, Site::Database].contains(&kind.site()));
        let is_silent = |kind: &FaultKind| {
            matches!(kind, FaultKind::HalfOpenListener | FaultKind::DeafenListener)
        };
        let has_come_back = self.case.traffic(server).subscriptions.during(before) > 1;
        self.add_if(faults.iter().any(is_silent), Cause::NoHeartbeat);
        self.add_if(!faults.is_empty() && has_come_back, Cause::ResubscribesOnce);
        self.add_if(!faults.is_empty(), Cause::NoResubscribe);
        self.add_if(true, Cause::NotListening);
    }

    fn was_notified(&self, waiter: &Exchange<'_>, window: Span) -> bool {
        let deliveries = within(&self.case.traffic(waiter.server).deliveries, window, |it| it.at);
        deliveries.iter().any(|delivery| self.is_about(waiter, delivery.about))
    }

    /// A notification that names no key is a heartbeat, unless none in the run names one.
    fn is_about(&self, request: &Exchange<'_>, about: About) -> bool {
        let facts = &self.case.facts;
        let mut all = facts.traffic.iter().flat_map(|traffic| &traffic.announcements);
        match about {
            Some(about) => facts.requests[about as usize].family == request.family,
            None => all.all(|(_, about)| about.is_none()),
        }
    }
}
