//! Fills in each server's allowances, from what the harness did to it and the limits in its profile.

mod external;
mod failover;
mod load;
mod notifier;
mod store;

use super::{Allowance, Allowances, Cause, Covers, Kind};
use crate::history::Setup;
use crate::judge::case::{Closing, Facts, Injection, Limits};
use crate::judge::time::{NEVER, Span, Time, micros, span};
use crate::terms::{FaultKind, ServerId, Site};

/// The table of every server, by its id.
pub(in crate::judge) fn grant(
    facts: &Facts<'_>,
    setup: &Setup,
    limits: &[Limits],
) -> Vec<Allowances> {
    let of_server = |(server, &limits): (ServerId, &Limits)| {
        let hop = micros(setup.precision.hop);
        let mut grant = Grant { facts, setup, server, limits, hop, granted: Vec::new() };
        facts.faults.iter().for_each(|fault| grant.for_fault(fault));
        grant.for_the_rest();
        grant
    };
    let mut grants: Vec<Grant<'_>> = (0..=ServerId::MAX).zip(limits).map(of_server).collect();
    // One server's fault can hold up another's calls, so calls are looked at once all faults are in.
    let direct: Vec<Allowances> = grants.iter().map(|it| Allowances::new(&it.granted)).collect();
    let finish = |grant: &mut Grant<'_>| {
        grant.for_calls(&direct);
        grant.for_unseen_calls(&direct);
        grant.for_timeouts();
        grant.for_failures_seen_late();
        grant.for_overload();
        Allowances::new(&grant.granted)
    };
    grants.iter_mut().map(finish).collect()
}

/// One server's table, while it is being filled in.
struct Grant<'a> {
    facts: &'a Facts<'a>,
    setup: &'a Setup,
    server: ServerId,
    limits: Limits,
    hop: Time,
    granted: Vec<Allowance>,
}

impl Grant<'_> {
    fn allow(&mut self, kind: Kind, cause: Cause, during: Span) {
        self.allow_only(Covers::AllKeys, kind, cause, during);
    }

    fn allow_only(&mut self, covers: Covers, kind: Kind, cause: Cause, during: Span) {
        let may_be_endless = match kind {
            Kind::BackOff => self.limits.back_off == NEVER,
            Kind::Relisten => self.limits.relisten == NEVER,
            Kind::Mute => self.limits.relisten == NEVER || !self.follows_failover(),
            _ => cause == Cause::Crash,
        };
        assert!(during.to < NEVER || may_be_endless, "{kind} for {cause} has no end");
        self.granted.push(Allowance { kind, cause, during, covers });
    }

    /// From the first time that `fault` acted on this server to its end.
    fn in_force(&self, fault: &Injection<'_>) -> Option<Span> {
        let mut hits = fault.hits_on(self.server);
        let first = hits.next()?.at;
        if fault.plan.kind == FaultKind::RollingRestart {
            // The next server's turn comes once this one serves again.
            let next = fault.hits.iter().find(|hit| hit.server > self.server);
            return Some(span(first, next.map_or(fault.ended, |hit| hit.at).max(first)));
        }
        Some(span(first, fault.ended.max(hits.next_back().map_or(first, |last| last.at))))
    }

    fn for_fault(&mut self, fault: &Injection<'_>) {
        let Some(in_force) = self.in_force(fault) else { return };
        let (kind, cause) = (fault.plan.kind, Cause::Fault(fault.plan.kind));
        match kind.site() {
            _ if kind.is_notifier_fault() => self.for_notifier_fault(fault, in_force),
            Site::Store => self.for_store_fault(fault, in_force),
            Site::Database => {
                if fault.database == Some(self.setup.pair.store) {
                    self.for_store_state(kind, in_force);
                }
                if fault.database == self.setup.pair.notifier.database() {
                    self.for_notifier_state(kind, in_force);
                }
            }
            // A subject that needs good clocks says so, and then every stored time has a margin.
            Site::Clock => {}
            _ if kind == FaultKind::PauseServer => {
                self.for_delay(Kind::Paused, cause, span(in_force.from, in_force.to + self.hop));
                // Its heartbeat may have timed out meanwhile.
                self.for_broken_notifier(&[], cause, in_force);
            }
            _ => {
                let last_hit = fault.hits_on(self.server).next_back().map_or(0, |hit| hit.at);
                let last_alive = if kind.sends_sigterm() { in_force.to } else { last_hit };
                self.allow(Kind::Killed, cause, span(in_force.from, last_alive + 2 * self.hop));
                self.allow(Kind::Down, cause, span(in_force.from, in_force.to + 2 * self.hop));
                self.for_broken_notifier(&[], cause, in_force);
                self.for_start_without_store(in_force);
            }
        }
    }

    /// The causes that are not faults.
    fn for_the_rest(&mut self) {
        let (facts, server) = (self.facts, self.server);
        for &stall in &facts.stalls {
            self.for_delay(Kind::Paused, Cause::BusyMachine, stall);
        }
        for request in facts.requests.iter().filter(|request| request.server == server) {
            let covers = Covers::Request(request.id);
            if request.closing == Closing::Disconnected {
                // A server need not notice that its client has gone, and may wait on.
                let left = request.closed.at;
                let unseen = span(left, left.max(request.arrived() + self.limits.wait));
                self.allow_only(covers, Kind::ClientLeft, Cause::ClientLeft, unseen);
            }
            let run = request.run.map(|run| &facts.runs[run]);
            if let Some(threw) = run.filter(|run| run.response.is_none()).and_then(|run| run.ended)
            {
                self.allow_only(covers, Kind::Threw, Cause::HandlerThrew, span(threw.at, threw.at));
            }
        }
        if let Some((crash, _)) = facts.traffic[usize::from(server)].crash {
            // A process that exits is noticed only some time later.
            let died = crash.at - 8 * self.hop;
            self.allow(Kind::Killed, Cause::Crash, span(died, crash.at));
            self.allow(Kind::Down, Cause::Crash, span(died, NEVER));
        }
    }
}
