//! What is allowed when the notifier has a fault. None of it lets a request fail, or a poll be late.

use super::Grant;
use crate::judge::allowance::{Cause, Covers, Kind};
use crate::judge::case::Injection;
use crate::judge::time::{Span, instant, micros, span};
use crate::profile::Layout;
use crate::terms::FaultKind::{self, *};
use crate::terms::Site;

impl Grant<'_> {
    pub(super) fn for_notifier_fault(&mut self, fault: &Injection<'_>, in_force: Span) {
        let cause = Cause::Fault(fault.plan.kind);
        let broken: &[Kind] = match fault.plan.kind {
            DuplicateNotifications | ForgeEarly | ForgeForeign | ForgeGarbage => return,
            DropNotifications | DelayNotifications | ReorderNotifications => {
                return self.for_missed_notifications(fault);
            }
            // What a server does to bound its work may lose a true wake among the false ones.
            FloodNotifications => return self.allow(Kind::Missed, cause, in_force),
            // Nothing is lost, unless the heartbeat times out and the listener is replaced.
            RaceHeartbeat => &[],
            FailPublish | HangPublish => &[Kind::Mute],
            CloseNotifier | ReplaceNotifier => &[Kind::Deaf, Kind::Mute],
            _ => &[Kind::Deaf],
        };
        let kind = fault.plan.kind;
        if kind == FailPublish || kind.site() == Site::Listener && kind.is_momentary() {
            // These may stay set long after they last did any harm.
            for hit in fault.hits_on(self.server) {
                self.for_broken_notifier(broken, cause, instant(hit.at));
            }
        } else {
            self.for_broken_notifier(broken, cause, in_force);
        }
    }

    /// A fault on the whole database that the notifier uses.
    pub(super) fn for_notifier_state(&mut self, kind: FaultKind, in_force: Span) {
        let cause = Cause::Fault(kind);
        if kind.stops_database() {
            self.for_broken_notifier(&[Kind::Deaf, Kind::Mute], cause, in_force);
        } else if kind.fails_over() {
            self.for_demoted_notifier(cause, in_force);
        }
    }

    /// The parts in `broken` are out for all of `in_force`, and the notifier then has time to return.
    pub(super) fn for_broken_notifier(&mut self, broken: &[Kind], cause: Cause, in_force: Span) {
        broken.iter().for_each(|&kind| self.allow(kind, cause, in_force));
        self.allow(Kind::Relisten, cause, span(in_force.from, in_force.to + self.limits.relisten));
    }

    fn for_missed_notifications(&mut self, fault: &Injection<'_>) {
        let cause = Cause::Fault(fault.plan.kind);
        let is_dropped = fault.plan.kind == DropNotifications;
        let delay = if is_dropped { 0 } else { micros(fault.plan.delay()) };
        let names_keys = self.setup.server(self.server).layout == Layout::Spec;
        for hit in fault.hits_on(self.server) {
            let away = span(hit.at, (hit.at + delay).min(fault.ended).max(hit.at));
            let family = hit.about.and_then(|about| self.facts.requests[about as usize].family);
            let covers = family.filter(|_| names_keys).map_or(Covers::AllKeys, Covers::Key);
            self.allow_only(covers, Kind::Missed, cause, away);
            // One that names no key may be the listener's own probe, and make it start again.
            if family.is_none() && (is_dropped || away.length() >= self.limits.patience) {
                self.for_broken_notifier(&[], cause, away);
            }
        }
    }
}
