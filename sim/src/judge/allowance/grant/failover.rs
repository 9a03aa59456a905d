//! What is allowed after a failover, beyond the back-off that any outage earns.

use super::Grant;
use crate::judge::allowance::{Cause, Kind};
use crate::judge::time::{NEVER, Span, Time, span};
use crate::terms::FaultKind;

/// How long a server that promises nothing may go on using a connection to a demoted node: time for
/// a periodic health check, or for a few errors in a row, to close it.
const TIME_TO_LEAVE: Time = 10_000_000;

impl Grant<'_> {
    pub(super) fn follows_failover(&self) -> bool {
        self.setup.server(self.server).load.follows_failover
    }

    pub(super) fn for_demoted_store(&mut self, kind: FaultKind, in_force: Span) {
        let cause = Cause::Fault(kind);
        if kind == FaultKind::LoseWrites {
            self.allow(Kind::LostWrites, cause, in_force);
        }
        for &(used, database) in
            &self.facts.traffic[usize::from(self.server)].stale_connections_used
        {
            if database == self.setup.pair.store
                && used >= in_force.from
                && !self.follows_failover()
            {
                self.allow(Kind::Demoted, cause, span(used, used + TIME_TO_LEAVE));
            }
        }
    }

    /// The failover that accounts for a call's being refused during `life`.
    pub(super) fn demotion_during(&self, life: Span) -> Option<Cause> {
        let is_it = |kind, during: Span| kind == Kind::Demoted && during.meets(life);
        self.granted.iter().find(|it| is_it(it.kind, it.during)).map(|it| it.cause)
    }

    /// The wire cannot show the notifier back sooner: a demoted Valkey takes announcements as ever.
    pub(super) fn for_demoted_notifier(&mut self, cause: Cause, in_force: Span) {
        let back = if self.follows_failover() { in_force.to + self.limits.relisten } else { NEVER };
        self.allow(Kind::Mute, cause, span(in_force.from, back));
        self.for_broken_notifier(&[], cause, in_force);
    }
}
